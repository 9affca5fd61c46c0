#include "engine/cuda/weights.h"

#include "engine/cuda/kernels/quads.h"
#include "engine/cuda/kernels/tile.h"

namespace layerprof::engine::cuda {
namespace {

constexpr int64_t float_bytes = sizeof(float);

// How many of the convolution's groups are merged into one.
int64_t groups_to_merge(const ConvShape& problem, int64_t fetch) {
  constexpr int64_t fewest_inputs = 32;  // The depth of most tiles.
  for (int64_t count = 1; count < problem.groups; ++count) {
    const int64_t inputs = count * problem.group_inputs();
    if (problem.groups % count == 0 && inputs % fetch == 0 && inputs >= fewest_inputs) return count;
  }
  return problem.groups;
}

// [tap][channel], as floats whatever the precision.
void pack_depthwise(const Convolve& work, const ChannelLayout& layout, float* packed) {
  for (int64_t channel = 0; channel < layout.outputs; ++channel) {
    const float* const taps = work.weights.floats() + channel * work.weights.output_stride;
    for (int64_t tap = 0; tap < work.shape.taps(); ++tap) {
      packed[tap * layout.padded_outputs + channel] = work.weights.scale * taps[tap];
    }
  }
}

// [group][column][tap][channel]
template <typename Element>
void pack_columns(const Convolve& work, const ChannelLayout& layout, Element* packed) {
  const ConvShape& problem = work.shape;
  const Weights& weights = work.weights;
  const int64_t taps = problem.taps();
  const int64_t inputs = problem.group_inputs();
  for (int64_t output = 0; output < problem.out_channels; ++output) {
    const auto inside = static_cast<int>(output % layout.outputs);
    const int64_t column =
        output / layout.outputs * layout.padded_outputs + column_of_channel(inside);
    const int64_t first_input = inside / problem.group_outputs() * inputs;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float* const from = weights.floats() + output * weights.output_stride + tap;
      Element* const to = packed + (column * taps + tap) * layout.inputs + first_input;
      for (int64_t input = 0; input < inputs; ++input) {
        to[input] = static_cast<Element>(weights.scale * from[input * weights.input_stride]);
      }
    }
  }
}

}  // namespace

ChannelLayout::ChannelLayout(const ConvShape& problem, Precision precision) {
  const int64_t element_bytes = storage_of(precision).element_bytes();
  int64_t weight_bytes = 0;
  if (problem.is_depthwise()) {
    inputs = outputs = problem.in_channels;
    padded_outputs = round_up(outputs, quad_size);
    weight_bytes = problem.taps() * padded_outputs * float_bytes;
  } else {
    const int64_t fetch = fetch_bytes / element_bytes;
    groups = problem.groups / groups_to_merge(problem, fetch);
    has_few_channels = problem.in_channels <= quad_size &&
                       problem.y.input * problem.x.input * quad_size <= most_few_channel_elements;
    inputs = round_up(problem.in_channels / groups, has_few_channels ? quad_size : fetch);
    outputs = problem.out_channels / groups;
    padded_outputs = round_up(outputs, column_group);
    weight_bytes = groups * padded_outputs * problem.taps() * inputs * element_bytes;
  }
  slopes_offset = groups * padded_outputs * float_bytes;
  weights_offset = round_up(2 * slopes_offset, alignment_bytes);
  constant_bytes = weights_offset + weight_bytes;
}

std::vector<std::byte> pack_weights(const Step& step, Precision precision) {
  const Convolve& work = std::get<Convolve>(step.work);
  const ChannelLayout layout(work.shape, precision);
  std::vector<std::byte> block(layout.constant_bytes);
  const auto floats_at = [&](int64_t offset) { return reinterpret_cast<float*>(&block[offset]); };
  const auto pack_channels = [&](const std::vector<float>& values, float* packed) {
    for (int64_t channel = 0; channel < std::ssize(values); ++channel) {
      packed[channel / layout.outputs * layout.padded_outputs + channel % layout.outputs] =
          values[channel];
    }
  };
  pack_channels(work.bias, floats_at(0));
  pack_channels(step.activation.slopes, floats_at(layout.slopes_offset));
  if (work.shape.is_depthwise()) {
    pack_depthwise(work, layout, floats_at(layout.weights_offset));
  } else if (precision == Precision::fp16) {
    pack_columns(work, layout, reinterpret_cast<__half*>(&block[layout.weights_offset]));
  } else {
    pack_columns(work, layout, floats_at(layout.weights_offset));
  }
  return block;
}

}  // namespace layerprof::engine::cuda
