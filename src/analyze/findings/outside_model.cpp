// Much time outside the model: in no node of ONNX Runtime's, or in the loop around a PyTorch
// decoder.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "analyze/tables/node_table.h"

namespace layerprof::analyze {
namespace {

std::string_view advice_on_sampling(const Result& result) {
  const auto samples_with = [&result](std::string_view name) {
    return std::ranges::any_of(result.layer_ops, [&](const LayerOpRow& row) {
      return result.layers[row.layer].role == profile::LayerRole::sampling && row.op.name == name;
    });
  };
  if (samples_with("aten::sort") && samples_with("aten::cumsum")) {
    return "top_p sorts the whole vocabulary at each step; sample with top_k alone, or greedily.";
  }
  return "Each rule for choosing a token, such as suppress_tokens, is a pass over the whole "
         "vocabulary; leave out those that you do not need.";
}

std::optional<Finding> find_slow_loop(const Result& result) {
  using profile::LayerRole;
  constexpr double least_share = 0.1;
  // The host's time between steps may be spent waiting for the GPU.
  if (!result.profiled_ms || result.is_led_by_device()) return std::nullopt;
  Evidence outside;
  double sampling_ms = 0;
  for (const LayerRow& layer : result.layers) {
    const bool is_outside = layer.role == LayerRole::sampling ||
                            layer.role == LayerRole::generation_loop ||
                            layer.role == LayerRole::other_work;
    if (is_outside && layer.self_ms > 0.0) outside.add(layer.path, layer.self_ms);
    if (layer.role == LayerRole::sampling) sampling_ms += layer.self_ms.value_or(0);
  }
  if (outside.ms < least_share * *result.profiled_ms) return std::nullopt;
  return outside.finding(fmt::format(
      "{} of a step is outside the model, in {}. {}",
      time_and_share(outside.ms, *result.profiled_ms), outside.names(),
      2 * sampling_ms > outside.ms
          ? advice_on_sampling(result)
          : "Move what the next token does not need, such as decoding and printing text, out of "
            "the loop."));
}

}  // namespace

std::optional<Finding> find_outside_model(const Result& result, std::span<const Result>) {
  if (result.executor() == Executor::other && result.context.phase == profile::Phase::decode) {
    return find_slow_loop(result);
  }
  constexpr double least_share = 0.25;
  constexpr double least_ms = 0.5;
  // The runtime's profiler works between the nodes. Where its cost was not measured, this is a
  // generous allowance for it.
  constexpr double profiler_ms_per_node = 0.02;
  if (result.executor() == Executor::other || result.nodes.empty() || !result.profiled_ms ||
      result.is_led_by_device() || result.context.has_warning(profile::WarningKind::events_lost)) {
    return std::nullopt;
  }
  double calls = 0;
  for (const NodeRow& node : result.nodes) calls += node.calls.value_or(0);
  const double outside_ms = time_outside_nodes(result).value_or(0);
  const double profiler_ms = result.wall_ms
                                 ? std::max(*result.profiled_ms - result.wall_ms->mean, 0.0)
                                 : profiler_ms_per_node * calls;
  if (outside_ms - profiler_ms < std::max(least_share * *result.profiled_ms, least_ms)) {
    return std::nullopt;
  }
  return Finding{
      .ms = outside_ms,
      .text = fmt::format(
          "{} of a run is outside all nodes. A provider for a GPU or another device only queues "
          "work in a node, and the runtime then waits for it and copies inputs and outputs; time "
          "the device with its own profiler, and try I/O binding. On the CPU, look for large "
          "inputs or outputs that are allocated or copied in each run.",
          time_and_share(outside_ms, *result.profiled_ms))};
}

}  // namespace layerprof::analyze
