// Ways to lower the peak, each with the bytes that it would save.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "graph/graph.h"
#include "platform/text.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {
namespace {

using profile::MemoryKind;

bool is_worth_saving(const Result& result, double bytes) {
  constexpr double least_share = 0.1;
  constexpr double least_bytes = 16e6;
  return bytes >= std::max(least_bytes, least_share * result.memory->peak_bytes);
}

// "188 MB (70% of the peak)"
std::string bytes_and_share(const Result& result, double bytes) {
  return fmt::format("{} ({:.0f}% of {})", format_bytes(bytes),
                     100 * bytes / result.memory->peak_bytes,
                     result.memory->failure ? "what was held" : "the peak");
}

// " in a, b and 3 more", or nothing.
std::string in_layers(const Saving& saving) {
  Evidence evidence;
  for (const std::string& layer : saving.layers) {
    if (!layer.empty() && layer != "*") evidence.add(layer, 0);
  }
  return evidence.rows.empty() ? "" : " in " + evidence.names();
}

bool has_operator(const Result& result, std::string_view name) {
  return std::ranges::count(result.ops, name, &OpRow::name) > 0;
}

bool trains(const Result& result) {
  return !result.layers.empty() && result.layers.front().backward_ms;
}

}  // namespace

std::optional<Finding> find_checkpointing(const Result& result, std::span<const Result>) {
  if (!result.memory || !result.memory->checkpointing) return std::nullopt;
  const Checkpointing& plan = *result.memory->checkpointing;
  if (!is_worth_saving(result, plan.saving.bytes)) return std::nullopt;
  const bool need_all = plan.blocks_needed + 1 >= plan.blocks;
  const std::string cost = result.memory->failure
                               ? ""
                               : ": up to " + time_and_share(plan.forward_ms, leading_ms(result));
  return Finding{
      .rows = plan.saving.layers,
      .text = fmt::format(
          "{} would be saved by checkpointing the {}{}, at the cost of running them a second time"
          "{}.{} Use torch.utils.checkpoint, or in transformers "
          "model.gradient_checkpointing_enable(), which newer versions call "
          "activation_checkpointing_enable().",
          bytes_and_share(result, plan.saving.bytes), counted(plan.blocks, "block"),
          in_layers(plan.saving), cost,
          need_all ? ""
                   : fmt::format(" Checkpointing only the first {} saves nearly as much.",
                                 plan.blocks_needed)),
      .bytes = plan.saving.bytes};
}

std::optional<Finding> find_smaller_batch(const Result& result, std::span<const Result>) {
  if (!result.memory || !result.memory->failure) return std::nullopt;
  const double half = result.memory->kinds.of(MemoryKind::activations).value_or(0) / 2;
  if (!is_worth_saving(result, half)) return std::nullopt;
  return Finding{
      .text = fmt::format("{} would be saved with half the batch. In training, add up the "
                          "gradients of two such batches before each step of the optimizer. If "
                          "nothing is being trained, torch.no_grad() frees nearly all activations.",
                          bytes_and_share(result, half)),
      .bytes = half};
}

std::optional<Finding> find_attention_scores(const Result& result, std::span<const Result>) {
  if (!result.memory) return std::nullopt;
  const Saving& saving = result.memory->without_attention_scores;
  if (!is_worth_saving(result, saving.bytes)) return std::nullopt;
  std::string_view advice =
      "Use F.scaled_dot_product_attention, or in transformers attn_implementation=\"sdpa\".";
  if (result.executor() != Executor::other) {
    advice =
        "ONNX Runtime's fused attention keeps one copy of them at most: fuse it with "
        "onnxruntime.transformers.optimizer, or run smaller batches.";
  } else if (has_operator(result, "aten::_scaled_dot_product_attention_math")) {
    advice =
        "scaled_dot_product_attention fell back to its unfused kernel. On a CPU, dropout in "
        "attention causes that; on a GPU, float32 or an unusual mask can.";
  }
  return Finding{
      .rows = saving.layers,
      .text = fmt::format("{} would be saved without attention's score matrices{}, which "
                          "are {} and grow with the square of the length. {}",
                          bytes_and_share(result, saving.bytes), in_layers(saving),
                          graph::format_shape(saving.shape), advice),
      .bytes = saving.bytes};
}

std::optional<Finding> find_large_logits(const Result& result, std::span<const Result>) {
  if (!result.memory) return std::nullopt;
  const Saving& saving = result.memory->with_few_logits;
  if (!is_worth_saving(result, saving.bytes)) return std::nullopt;
  std::string_view advice =
      "Compute the last product and the loss in eight chunks of tokens, each under "
      "torch.utils.checkpoint.";
  if (!trains(result)) {
    advice = result.executor() == Executor::other
                 ? "To generate, score only the last token: in transformers, logits_to_keep=1."
                 : "To generate, export the model so that it scores only the last token.";
  }
  return Finding{
      .rows = saving.layers,
      .text = fmt::format("{} would be saved with smaller logits: at {}, they and their "
                          "copies hold {}{}. {}",
                          bytes_and_share(result, saving.bytes), graph::format_shape(saving.shape),
                          format_bytes(saving.held_bytes), in_layers(saving), advice),
      .bytes = saving.bytes};
}

// The state is alive all the time, so the peak falls by all that is taken from it.
std::optional<Finding> find_optimizer_state(const Result& result, std::span<const Result>) {
  constexpr double least_copies = 1.5;
  constexpr double least_share = 0.2;
  if (!result.memory) return std::nullopt;
  const double state = result.memory->kinds.of(MemoryKind::optimizer).value_or(0);
  const double weights = result.memory->kinds.of(MemoryKind::weights).value_or(0);
  if (weights == 0 || state < least_copies * weights ||
      state < least_share * result.memory->peak_bytes || !is_worth_saving(result, state / 2)) {
    return std::nullopt;
  }
  return Finding{
      .rows = {std::string(path_of(profile::LayerRole::optimizer))},
      .text = fmt::format(
          "{} is the optimizer's state, {:.1f} times the weights. torch.optim.Adafactor saves "
          "nearly "
          "all of it, and SGD with momentum {}; either needs its learning rate tuned anew.",
          bytes_and_share(result, state), state / weights, format_bytes(state - weights)),
      .bytes = state};
}

std::optional<Finding> find_spare_memory(const Result& result, std::span<const Result>) {
  constexpr double least_share = 0.3;
  constexpr double least_bytes = 64e6;
  if (!result.memory) return std::nullopt;
  const double spare = result.memory->spare_bytes.value_or(0);
  if (spare < std::max(least_bytes, least_share * result.memory->peak_bytes)) return std::nullopt;
  // On a GPU, what is held matters only when little is left.
  constexpr double least_share_of_gpu = 0.05;
  const auto capacity = static_cast<double>(result.context.memory.capacity_bytes.value_or(0));
  if (result.memory->device && spare < least_share_of_gpu * capacity) return std::nullopt;
  const bool is_arena = result.executor() != Executor::other;
  return Finding{
      .text = fmt::format(
          "{} holds {} beyond the peak of {}. {}",
          is_arena ? "ONNX Runtime's arena" : "PyTorch's allocator", format_bytes(spare),
          format_bytes(result.memory->peak_bytes),
          is_arena
              ? "It grows in powers of two, and takes a second block once it has planned a "
                "run. With SessionOptions.enable_cpu_mem_arena = False the memory goes back "
                "to the system between runs. The process's peak falls less, and runs are slower."
              : "Its free blocks may be too small to reuse. Set "
                "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, and keep the shapes of "
                "batches alike."),
      .bytes = spare};
}

}  // namespace layerprof::analyze
