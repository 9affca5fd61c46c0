// Products of quantised weights that are turned into floats in every run.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {

namespace {

// A product of many rows spreads the unpacking of its weights over them all. Then floats were
// measured to be as fast as 8-bit arithmetic, or faster.
bool is_unpacked_for_few_rows(const NodeRow& node) {
  constexpr double most_rows = 8;
  // Only the model says how such a node computes, so one with no sources is not known to be slow.
  return node.op == "MatMulNBits" && !node.is_integer && !node.sources.empty() &&
         count_rows(node.input_shapes).value_or(most_rows + 1) <= most_rows;
}

}  // namespace

std::optional<Finding> find_slow_quantised(const Result& result, std::span<const Result>) {
  constexpr double least_share = 0.05;
  // With 8-bit arithmetic, these products were measured to take at most this share of their time.
  constexpr double share_left = 0.5;
  if (result.runs_on_gpu() || !result.profiled_ms) return std::nullopt;
  Evidence in_floats;
  for (const NodeRow& node : result.nodes) {
    if (is_unpacked_for_few_rows(node)) in_floats.add(name_of(node), node.self_ms);
  }
  const Evidence unpacking = find_purpose(result, profile::Purpose::weight_unpacking);
  const double saved_ms = (1 - share_left) * in_floats.ms;
  if (std::max(saved_ms, unpacking.ms) <= least_share * *result.profiled_ms) return std::nullopt;
  if (unpacking.ms > saved_ms) {
    if (result.context.runtime.fused == false) return std::nullopt;
    return unpacking.finding(fmt::format(
        "{} goes to turning quantised weights back into floats in every run, so the products gain "
        "nothing from them. Quantise the activations too, with onnxruntime.quantization's "
        "quantize_dynamic.",
        time_and_share(unpacking.ms, *result.profiled_ms)));
  }
  Finding finding = in_floats.finding(fmt::format(
      "{} goes to MatMulNBits nodes that compute in floats. With accuracy_level=4 they compute in "
      "8 bits, which would save {} or more. Set it when quantising, and then check the model's "
      "accuracy and the speed of long inputs, which may fall.",
      time_and_share(in_floats.ms, *result.profiled_ms), format_time(saved_ms)));
  finding.ms = saved_ms;
  return finding;
}

}  // namespace layerprof::analyze
