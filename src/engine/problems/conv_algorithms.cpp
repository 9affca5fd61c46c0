// The lists of convolution algorithms. A row here is all that the engine, the tuner and the tests
// need to use an algorithm.
#include <array>

#include "engine/cpu/kernel.h"
#include "engine/problems/convolutions.h"

namespace layerprof::engine {

namespace cpu {
extern const Algorithm<FloatConv> pointwise_algorithm, direct_algorithm, few_channel_algorithm;
extern const Algorithm<FloatConv> depthwise_algorithm;
extern const Algorithm<FloatConv> winograd2_algorithm, winograd4_algorithm, winograd6_algorithm;
extern const Algorithm<DeformableConv> deformable_algorithm;

namespace int8 {
extern const Algorithm<IntegerConv> direct_algorithm, dot_algorithm, depthwise_algorithm;
extern const Algorithm<IntegerConv> winograd2_algorithm, winograd4_algorithm;
}  // namespace int8
}  // namespace cpu

std::span<const cpu::Algorithm<FloatConv>> FloatConv::algorithms() {
  static const std::array list = {cpu::pointwise_algorithm,   cpu::direct_algorithm,
                                  cpu::few_channel_algorithm, cpu::depthwise_algorithm,
                                  cpu::winograd2_algorithm,   cpu::winograd4_algorithm,
                                  cpu::winograd6_algorithm};
  return list;
}

std::span<const cpu::Algorithm<IntegerConv>> IntegerConv::algorithms() {
  static const std::array list = {cpu::int8::direct_algorithm, cpu::int8::dot_algorithm,
                                  cpu::int8::depthwise_algorithm, cpu::int8::winograd2_algorithm,
                                  cpu::int8::winograd4_algorithm};
  return list;
}

std::span<const cpu::Algorithm<DeformableConv>> DeformableConv::algorithms() {
  return {&cpu::deformable_algorithm, 1};
}

}  // namespace layerprof::engine
