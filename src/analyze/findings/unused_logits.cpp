// A prefill that scores the vocabulary for every token of the prompt, and uses only the last.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"

namespace layerprof::analyze {
namespace {

// Of one sequence.
std::optional<double> count_scored_tokens(const Result& result) {
  const std::vector<profile::Shape>* shapes = nullptr;
  for (const NodeRow& node : result.nodes) {
    if (node.purpose == profile::Purpose::logits) shapes = &node.input_shapes;
  }
  for (const LayerOpRow& row : result.layer_ops) {
    if (row.purpose == profile::Purpose::logits) shapes = &row.op.input_shapes;
  }
  const std::optional<double> rows = shapes == nullptr ? std::nullopt : count_rows(*shapes);
  if (!rows) return std::nullopt;
  return *rows / static_cast<double>(result.context.run_case.batch.value_or(1));
}

}  // namespace

std::optional<Finding> find_unused_logits(const Result& result, std::span<const Result> all) {
  constexpr double least_share = 0.05;
  // A few, such as those that start a transcription, cost little more than one.
  constexpr double fewest_tokens = 8;
  if (result.context.phase != profile::Phase::prefill) return std::nullopt;
  const Evidence logits = find_purpose(result, profile::Purpose::logits);
  const double tokens = count_scored_tokens(result).value_or(1);
  if (tokens < fewest_tokens) return std::nullopt;
  // One token's scores still need all the weights to be read.
  double left_ms = logits.ms / tokens;
  for (const Result& other : all) {
    const bool is_its_decode = other.context.phase == profile::Phase::decode &&
                               other.context.subject == result.context.subject &&
                               other.context.backend.name == result.context.backend.name &&
                               other.context.run_case.batch == result.context.run_case.batch;
    if (is_its_decode)
      left_ms = std::max(left_ms, find_purpose(other, profile::Purpose::logits).ms);
  }
  const double saved_ms = logits.ms - left_ms;
  if (saved_ms <= least_share * leading_ms(result)) return std::nullopt;
  const std::string_view advice =
      result.executor() == Executor::other
          ? "Give the last product only the last hidden state: in transformers, logits_to_keep=1."
          : "Export with the hidden states cut to the last token: in onnxruntime-genai's builder, "
            "--extra_options prune_lm_head=true.";
  Finding finding = logits.finding(
      fmt::format("{} would be saved in {}: it scores all {:.0f} tokens of the prompt, and "
                  "generation uses only the last. {}",
                  time_and_share(saved_ms, leading_ms(result)), logits.names(), tokens, advice));
  finding.ms = saved_ms;
  return finding;
}

}  // namespace layerprof::analyze
