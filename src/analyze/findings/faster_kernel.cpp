// Work on which the engine is known to be clearly faster than the runtime.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "graph/graph.h"

namespace layerprof::analyze {

namespace {

constexpr double least_convolution_share = 0.3;
constexpr int64_t fewest_channels = 16;

// For these Winograd's algorithm needs far less arithmetic.
std::optional<Finding> find_image_convolutions(const Result& result, std::span<const Result> all) {
  // On a smaller map, reading Winograd's larger weights cancels the gain.
  constexpr int64_t smallest_side = 10;
  if (!engine_to_try(result, all)) return std::nullopt;
  Evidence convolutions;
  for (const NodeRow& node : result.nodes) {
    if ((node.op != "Conv" && node.op != "FusedConv") || node.input_shapes.size() < 2) continue;
    const profile::Shape& input = node.input_shapes[0];
    const profile::Shape& weight = node.input_shapes[1];
    if (input.size() != 4 || weight.size() != 4 || weight[2] != 3 || weight[3] != 3 ||
        weight[1] < fewest_channels || std::min(input[2], input[3]) < smallest_side) {
      continue;
    }
    // A stride of 2 would leave a quarter of this.
    const double unstrided = 2 * 9.0 * static_cast<double>(weight[0]) *
                             static_cast<double>(weight[1]) * static_cast<double>(input[0]) *
                             static_cast<double>(input[2]) * static_cast<double>(input[3]);
    if (node.executed.flops > 0.4 * unstrided * node.calls.value_or(1))
      convolutions.add(name_of(node), node.self_ms);
  }
  if (convolutions.rows.empty() || convolutions.ms < least_convolution_share * *result.profiled_ms)
    return std::nullopt;
  return convolutions.finding(fmt::format(
      "{} is 3x3 convolution, which has a faster algorithm here. Try: layerprof tune {}",
      time_and_share(convolutions.ms, *result.profiled_ms),
      result.context.is_demo ? "--demo" : result.context.subject));
}

bool is_signal_convolution(const NodeRow& node) {
  if (node.input_shapes.empty() || node.input_shapes[0].size() != 3) return false;
  if (node.op == "ConvInteger" || node.op == "ConvTranspose") return true;
  // A stride, which Winograd's algorithm cannot use, would leave at most half of the work.
  const profile::Shape& input = node.input_shapes[0];
  const profile::Shape weight =
      node.input_shapes.size() > 1 ? node.input_shapes[1] : profile::Shape();
  return (node.op == "Conv" || node.op == "FusedConv") && weight.size() == 3 && weight[2] >= 3 &&
         weight[1] == input[1] && std::min(weight[0], weight[1]) >= fewest_channels &&
         node.executed.flops > 1.5 * graph::element_count(weight) *
                                   static_cast<double>(input[0] * input[2]) *
                                   node.calls.value_or(1);
}

// The engine's float products are no faster than the runtime's, so they do not count.
std::optional<Finding> find_sequence_work(const Result& result, std::span<const Result> all) {
  const auto is_engine = [](const Result& other) { return other.executor() == Executor::engine; };
  if (std::ranges::any_of(all, is_engine)) return std::nullopt;
  Evidence signals;
  Evidence transformer;
  for (const NodeRow& node : result.nodes) {
    const bool is_attention = node.purpose == profile::Purpose::unfused_attention ||
                              node.purpose == profile::Purpose::cache_copy ||
                              node.op.ends_with("Attention");
    const bool is_quantised = node.op == "MatMulNBits" || node.op == "DynamicQuantizeMatMul" ||
                              node.op.starts_with("MatMulInteger");
    if (is_signal_convolution(node)) signals.add(name_of(node), node.self_ms);
    if (is_attention || is_quantised) transformer.add(name_of(node), node.self_ms);
  }
  Evidence& most = signals.ms > transformer.ms ? signals : transformer;
  if (most.rows.empty() || most.ms < least_convolution_share * *result.profiled_ms)
    return std::nullopt;
  return most.finding(fmt::format(
      "{} is {}, which layerprof's engine has faster kernels for. To see by how much, add: "
      "--backend ort --backend native",
      time_and_share(most.ms, *result.profiled_ms),
      &most == &signals ? "one-dimensional convolution" : "attention or quantised products"));
}

}  // namespace

std::optional<Finding> find_faster_kernel(const Result& result, std::span<const Result> all) {
  // Another provider has kernels of its own, and another tool's profile does not say which it was.
  if (result.context.backend.kind != profile::Backend::Kind::ort_cpu || !result.profiled_ms) {
    return std::nullopt;
  }
  std::optional<Finding> finding = find_image_convolutions(result, all);
  return finding ? finding : find_sequence_work(result, all);
}

}  // namespace layerprof::analyze
