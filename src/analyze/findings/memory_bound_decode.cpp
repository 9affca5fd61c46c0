// Decode steps that wait for the model's weights to come from memory.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/text.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {
namespace {

// The matrix products that read weights.
struct Products {
  Evidence evidence;
  double bytes = 0;
  double flops = 0;
  double least_ms = 0;
  double memory_ms = 0;

  void add(const std::string& name, const std::string& op, const Throughput& work, double ms) {
    if (!(work.streamed_bytes > 0.0) || !work.roofline ||
        graph::category_of_operator(op) != graph::Category::matrix_product)
      return;
    evidence.add(name, ms);
    bytes += *work.streamed_bytes;
    flops += work.flops.value_or(0);
    least_ms += *work.roofline * ms;
    memory_ms += work.memory_share.value_or(0) * *work.roofline * ms;
  }
};

Products find_products(const Result& result) {
  Products products;
  for (const NodeRow& node : result.nodes) {
    if (node.purpose == profile::Purpose::unfused_attention) continue;
    products.add(name_of(node), node.op, node.executed, node.self_ms.value_or(0));
  }
  for (const LayerOpRow& row : result.layer_ops) {
    products.add(result.layers[row.layer].path, row.op.name, row.op.executed,
                 row.op.total_ms.value_or(0));
  }
  return products;
}

}  // namespace

std::optional<Finding> find_memory_bound_decode(const Result& result, std::span<const Result>) {
  constexpr double least_share = 0.4;
  constexpr double least_roofline = 0.25;
  constexpr double scale_bits = 1;  // A float32 for each block of 32 weights.
  if (result.context.phase != profile::Phase::decode || !result.tokens_per_s() ||
      !result.profiled_ms)
    return std::nullopt;
  const Products products = find_products(result);
  const double ms = products.evidence.ms;
  if (ms <= least_share * *result.profiled_ms || products.memory_ms < least_roofline * ms)
    return std::nullopt;
  // Each weight takes part in one multiply-add for each token.
  const double weights =
      products.flops / 2 / static_cast<double>(*result.context.generation.tokens);
  const double bits = 8 * products.bytes / weights;
  const auto saved_ms = [&](double new_bits) {
    return ms * std::max(1 - (new_bits + scale_bits) / bits, 0.0);
  };
  const auto rate_with = [&](double new_bits) {
    return *result.tokens_per_s() / (1 - saved_ms(new_bits) / *result.profiled_ms);
  };
  std::string advice =
      "The weights are small already. A batch shares their reading among its sequences, so it "
      "gives more tokens a second in all.";
  constexpr double most_bits_of_4 = 6.5;
  constexpr double most_bits_of_8 = 11;
  if (bits > most_bits_of_8) {
    advice = fmt::format(
        "8-bit weights would allow up to {:.0f} tokens a second, and 4-bit ones {:.0f}, which "
        "saves {} a step.",
        rate_with(8), rate_with(4), format_time(saved_ms(4)));
  } else if (bits > most_bits_of_4) {
    advice = fmt::format(
        "4-bit weights would allow up to {:.0f} tokens a second, which saves {} a step.",
        rate_with(4), format_time(saved_ms(4)));
  }
  Finding finding = products.evidence.finding(fmt::format(
      "{} goes to reading {} of weights, at {:.0f} bits each. {}",
      time_and_share(ms, *result.profiled_ms), format_bytes(products.bytes), bits, advice));
  if (bits > most_bits_of_4) finding.ms = saved_ms(4);
  return finding;
}

}  // namespace layerprof::analyze
