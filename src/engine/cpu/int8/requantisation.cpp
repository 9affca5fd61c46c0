#include "engine/cpu/int8/requantisation.h"

#include <algorithm>
#include <cmath>

namespace layerprof::engine::cpu::int8 {

Rounding rounding_to(const Encoding& encoding, const Activation& activation) {
  const auto low = static_cast<float>(encoding.traits().lowest - encoding.zero);
  const auto high = static_cast<float>(encoding.traits().highest - encoding.zero);
  if (activation.kind != Activation::Kind::clamp) return {low, high, encoding.zero};
  const auto level = [&](float bound) {
    return std::clamp(std::nearbyint(bound / encoding.scale), low, high);
  };
  return {level(activation.alpha), level(activation.beta), encoding.zero};
}

Addition addition_of(const Encoding& first, const Encoding& second, const Encoding& result,
                     const Activation& activation) {
  const float first_ratio = first.scale / result.scale;
  const float second_ratio = second.scale / result.scale;
  // The result's zero point is added before rounding.
  const auto zero = static_cast<float>(result.zero);
  const float zeros = std::fma(first_ratio, static_cast<float>(first.zero),
                               second_ratio * static_cast<float>(second.zero));
  const Rounding bounds = rounding_to(result, activation);
  return {first_ratio, second_ratio, zero - zeros, {bounds.low + zero, bounds.high + zero, 0}};
}

Requantisation::Requantisation(const Step& step)
    : input_zero(static_cast<uint8_t>(step.inputs[0].encoding.zero)) {
  const Convolve& work = std::get<Convolve>(step.work);
  const Encoding& output = step.output.encoding;
  const Encoding& own = work.residual ? work.residual->addend : output;
  scales = allocate_floats(work.shape.out_channels);
  shifts = allocate_floats(work.shape.out_channels);
  const auto in_levels = [&](float value) { return value / own.scale; };
  std::ranges::transform(work.weights.integer.scales, scales.floats(), in_levels);
  std::ranges::transform(work.bias, shifts.floats(), in_levels);

  conversion.gives_floats = !output.is_quantised();
  conversion.rounding = rounding_to(own, work.residual ? Activation() : step.activation);
  if (!work.residual) return;
  const Encoding& other = step.inputs.back().encoding;
  conversion.residual_is_first = work.residual->is_first;
  conversion.addition = work.residual->is_first ? addition_of(other, own, output, step.activation)
                                                : addition_of(own, other, output, step.activation);
}

void write_results(const cpu::Routines& routines, const Operands& operands, int64_t out_channels,
                   const Sums& sums) {
  const Requantisation& requantisation = *operands.requantisation;
  const bool gives_floats = requantisation.conversion.gives_floats;
  const int64_t offset = sums.first_pixel * out_channels + sums.first_channel;
  const auto* const residual = static_cast<const uint8_t*>(operands.residual);
  const SumBlock block{.sums = sums.values,
                       .sum_stride = sums.stride,
                       .rows = sums.pixels,
                       .columns = sums.channels,
                       .scales = requantisation.scales.floats() + sums.first_channel,
                       .shifts = requantisation.shifts.floats() + sums.first_channel,
                       .residual = residual != nullptr ? residual + offset : nullptr,
                       .output = static_cast<std::byte*>(operands.output) +
                                 offset * (gives_floats ? float_bytes : 1),
                       .output_stride = sums.pixel_step * out_channels};
  routines.int8->requantise(requantisation.conversion, block);
  if (!gives_floats || operands.activation->kind == Activation::Kind::none) return;
  const Block results{static_cast<float*>(block.output), block.output_stride, block.rows,
                      block.columns};
  routines.activate(*operands.activation, sums.first_channel, {results.data, results.row_stride},
                    results);
}

}  // namespace layerprof::engine::cpu::int8
