// Made-up operands for each kind of convolution.
#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "engine/cpu/int8/requantisation.h"
#include "engine/cpu/sample.h"
#include "engine/problems/conv_reference.h"
#include "engine/problems/convolutions.h"

namespace layerprof::engine {
namespace {

using cpu::Memory;
using cpu::Operands;
using cpu::random_floats;
using cpu::Sample;

// With `offset_groups` above 0, the convolution is deformable.
class FloatSample final : public Sample {
 public:
  FloatSample(const ConvShape& shape, int64_t offset_groups)
      : Sample(random_floats(shape.input_count(), 1), shape.output_count(),
               1e-4 * error_growth(shape)),
        shape_(shape),
        offset_groups_(offset_groups),
        offset_stride_(2 * offset_groups * shape.taps()),
        weights_(random_floats(shape.weight_count(), 3)),
        offsets_(random_floats(shape.output_pixels() * offset_stride_, 5)),
        bias_(cpu::allocate_floats(shape.out_channels)) {}

  Weights weights() const override {
    return {weights_.floats(), shape_.group_inputs() * shape_.taps(), shape_.taps()};
  }

  Operands other_operands(Use use) const override {
    return {.bias = bias_.floats(),
            .activation = use == Use::timing ? &relu_ : &none_,
            .deformation = deformation()};
  }

  double expected(int64_t index) const override {
    return reference_output(shape_, input().floats(), weights_.floats(), index, offset_groups_,
                            deformation());
  }

 private:
  // The offsets serve as the mask too.
  cpu::Deformation deformation() const {
    return {offsets_.floats(), offset_stride_, offsets_.floats(), offset_stride_};
  }

  ConvShape shape_;
  int64_t offset_groups_;
  int64_t offset_stride_;
  Memory weights_;
  Memory offsets_;
  Memory bias_;
  Activation relu_ = Activation::relu();
  Activation none_;
};

// It is not 0, so that a kernel that forgets it gives a wrong answer.
constexpr int32_t input_zero = 3;

// Bytes like those after a ReLU in a calibrated model. The distribution matters, because some
// kernels are faster when few bytes are large.
Memory random_activations(int64_t count) {
  std::normal_distribution<float> normal(0, 60);
  return cpu::random_values<uint8_t>(count, 4, [&](std::minstd_rand& generator) {
    return static_cast<uint8_t>(std::clamp(normal(generator), 0.0F, 255.0F));
  });
}

// Stores the sums as `output`, without scaling them.
cpu::int8::Requantisation unit_requantisation(const ConvShape& shape, graph::ElementType output) {
  Convolve work{shape};
  work.weights.integer.scales.assign(shape.out_channels, 1);
  return cpu::int8::Requantisation(
      {.work = work,
       .inputs = {{.encoding = {graph::ElementType::uint8, 1, input_zero}}},
       .output = {.encoding = {output}}});
}

class IntegerSample final : public Sample {
 public:
  explicit IntegerSample(const IntegerConv& problem)
      : Sample(random_activations(problem.input_count()), problem.output_count(), 0),
        shape_(problem),
        weight_zero_(problem.has_wide_weights ? 100 : 128),
        weights_(cpu::random_values<uint8_t>(
            problem.weight_count(), 3,
            [](std::minstd_rand& generator) { return static_cast<uint8_t>(generator() >> 8); })),
        to_bytes_(unit_requantisation(problem, graph::ElementType::uint8)),
        to_floats_(unit_requantisation(problem, graph::ElementType::float32)) {}

  Weights weights() const override {
    return {.data = weights_.bytes(),
            .output_stride = shape_.group_inputs() * shape_.taps(),
            .input_stride = shape_.taps(),
            .type = graph::ElementType::uint8,
            .integer = {.input_zero = input_zero,
                        .zeros = std::vector<int32_t>(shape_.out_channels, weight_zero_),
                        .bias = std::vector<int32_t>(shape_.out_channels)}};
  }

  Operands other_operands(Use use) const override {
    return {.activation = &none_, .requantisation = use == Use::timing ? &to_bytes_ : &to_floats_};
  }

  double expected(int64_t index) const override {
    return reference_output(shape_, Quantised{input().bytes(), input_zero},
                            Quantised{weights_.bytes(), weight_zero_}, index);
  }

 private:
  // An array of bytes, read as the integers that they stand for.
  struct Quantised {
    const std::byte* bytes;
    int32_t zero;

    double operator[](int64_t index) const { return std::to_integer<int32_t>(bytes[index]) - zero; }
  };

  ConvShape shape_;
  int32_t weight_zero_;
  Memory weights_;
  cpu::int8::Requantisation to_bytes_;
  cpu::int8::Requantisation to_floats_;
  Activation none_;
};

}  // namespace

std::unique_ptr<Sample> FloatConv::make_sample() const {
  return std::make_unique<FloatSample>(*this, 0);
}

std::unique_ptr<Sample> IntegerConv::make_sample() const {
  return std::make_unique<IntegerSample>(*this);
}

std::unique_ptr<Sample> DeformableConv::make_sample() const {
  return std::make_unique<FloatSample>(*this, offset_groups);
}

}  // namespace layerprof::engine
