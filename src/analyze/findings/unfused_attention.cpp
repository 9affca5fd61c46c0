// Attention that runs as separate products, a mask and a softmax, each a pass over its scores.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {
namespace {

using graph::Category;

// What fusing would spare: all of attention but its two products.
Evidence find_passes_of_nodes(const Result& result) {
  Evidence passes;
  for (const NodeRow& node : result.nodes) {
    const bool is_product = graph::category_of_operator(node.op) == Category::matrix_product;
    if (node.purpose == profile::Purpose::unfused_attention && !is_product)
      passes.add(name_of(node), working_ms(result, node));
  }
  return passes;
}

// A module that itself calls a softmax and batched products, and no operator for attention.
Evidence find_passes_of_modules(const Result& result) {
  Evidence passes;
  for (auto first = result.layer_ops.begin(); first != result.layer_ops.end();) {
    const auto last = std::find_if(first, result.layer_ops.end(), [&](const LayerOpRow& row) {
      return row.layer != first->layer;
    });
    bool has_softmax = false;
    bool has_products = false;
    bool is_fused = false;
    double ms = 0;
    for (const LayerOpRow& row : std::span(first, last)) {
      const Category category = graph::category_of_operator(row.op.name);
      const double own_ms =
          (result.is_led_by_device() ? row.op.device_ms : row.op.self_ms).value_or(0);
      has_softmax = has_softmax || row.op.name == "aten::_softmax";
      has_products = has_products || row.op.name == "aten::bmm" || row.op.name == "aten::baddbmm";
      is_fused = is_fused || category == Category::attention;
      const bool is_pass = category == Category::normalisation ||
                           category == Category::elementwise || category == Category::copy;
      if (is_pass && !row.is_backward) ms += own_ms;
    }
    if (has_softmax && has_products && !is_fused) passes.add(result.layers[first->layer].path, ms);
    first = last;
  }
  return passes;
}

std::string_view advice_for_attention(const Result& result) {
  if (result.executor() == Executor::other) {
    return "Call scaled_dot_product_attention: in transformers, attn_implementation=\"sdpa\".";
  }
  if (result.context.phase == profile::Phase::prefill) {
    return "Export with onnxruntime-genai's builder.";
  }
  return "Export with torch.onnx.export(dynamo=True, opset_version=23), or for a model like BERT "
         "run python -m onnxruntime.transformers.optimizer.";
}

}  // namespace

std::optional<Finding> find_unfused_attention(const Result& result, std::span<const Result>) {
  constexpr double least_share = 0.03;
  // ONNX Runtime's fused kernels for the CPU were measured to spare about this much of the passes.
  constexpr double share_saved_by_runtime = 0.5;
  // A step, or a prompt of a few tokens, has few rows of scores. They cost next to nothing to
  // store.
  constexpr int64_t fewest_tokens = 8;
  const profile::Context& context = result.context;
  if (context.phase == profile::Phase::decode || context.runtime.fused == false ||
      context.generation.tokens.value_or(fewest_tokens) < fewest_tokens) {
    return std::nullopt;
  }
  const bool is_graph = result.executor() != Executor::other;
  const Evidence passes = is_graph ? find_passes_of_nodes(result) : find_passes_of_modules(result);
  if (passes.ms <= least_share * leading_ms(result)) return std::nullopt;
  const double saved_ms = is_graph ? share_saved_by_runtime * passes.ms : passes.ms;
  Finding finding = passes.finding(fmt::format(
      "{} goes to the softmax, masks and transposes of attention that is not fused. One kernel "
      "would save about {}. {}",
      time_and_share(passes.ms, leading_ms(result)), format_time(saved_ms),
      advice_for_attention(result)));
  finding.ms = saved_ms;
  return finding;
}

}  // namespace layerprof::analyze
