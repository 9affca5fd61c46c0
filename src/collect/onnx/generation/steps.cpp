#include "collect/onnx/generation/steps.h"

#include <algorithm>
#include <utility>

#include "collect/onnx/inputs/input_values.h"

namespace layerprof::collect {
namespace {

using graph::DecoderInput;
using graph::InputRole;

// For each sequence, the token with the highest score. `most` is the size of the table of tokens.
TensorData choose_tokens(const TensorData& scores, graph::ElementType type,
                         std::optional<int64_t> most) {
  const auto words = static_cast<size_t>(scores.shape.back());
  const size_t choices = std::min(words, static_cast<size_t>(most.value_or(INT64_MAX)));
  TensorData tokens = TensorData::zeros(type, {scores.shape.front(), 1});
  for (size_t item = 0; item < tokens.size(); ++item) {
    size_t best = 0;
    long double best_score = scores.get(item * words);
    for (size_t word = 1; word < choices; ++word) {
      const long double score = scores.get(item * words + word);
      if (score > best_score) std::tie(best, best_score) = std::pair(word, score);
    }
    tokens.set(item, static_cast<long double>(best));
  }
  return tokens;
}

}  // namespace

Stepper::Stepper(const Runtime& runtime, const DecoderModel& model, std::optional<int64_t> capacity)
    : runtime_(runtime), model_(model), capacity_(capacity) {}

StepState Stepper::with_own_buffers(StepState state) const {
  if (!capacity_) return state;
  StepSizes full = state.sizes;
  full.past = *capacity_;
  const Shapes shapes = model_.shapes_for(full);
  for (const DecoderInput& input : model_.decoder().inputs) {
    if (input.role != InputRole::cache) continue;
    const graph::Tensor& tensor = model_.tensor(input);
    Value& buffer = state.outputs[input.source];
    buffer = to_value(runtime_, buffer ? copy_of(runtime_, buffer).value()
                                       : TensorData::zeros(tensor.type, shapes.at(tensor.name)));
  }
  return state;
}

Values Stepper::inputs_of(const StepState& state) const {
  Shapes missing = model_.shapes_for(state.sizes);
  Values values;
  Inputs made = model_.bookkeeping_for(missing, state.sizes);
  for (const DecoderInput& input : model_.decoder().inputs) {
    const graph::Tensor& tensor = model_.tensor(input);
    const Values& known = is_carried(input.role) ? state.outputs : state.inputs;
    const auto found = known.find(is_carried(input.role) ? input.source : tensor.name);
    if (found != known.end()) {
      values[tensor.name] = found->second;
      made.erase(tensor.name);
      missing.erase(tensor.name);
    } else if (is_carried(input.role)) {
      made[tensor.name] = TensorData::zeros(tensor.type, missing.at(tensor.name));
    }
  }
  values.merge(
      to_values(runtime_, generate_inputs(model_.model().graph(), missing, std::move(made))));
  return values;
}

RunResult Stepper::run(Session& session, const StepState& state) const {
  Values targets;
  for (const DecoderInput& input : model_.decoder().inputs) {
    if (capacity_ && input.role == InputRole::cache)
      targets[input.source] = state.outputs.at(input.source);
  }
  return session.run(inputs_of(state), targets);
}

StepState Stepper::advance(StepState state, const RunResult& result,
                           const DecoderModel& next) const {
  const bool was_prefill = state.sizes.past == 0;
  for (const DecoderInput& input : next.decoder().inputs) {
    // After prefill, a merged decoder returns empty tensors in place of the encoder's keys.
    const bool is_new =
        is_carried(input.role) && (input.role != InputRole::cross_cache || was_prefill);
    const auto output = result.outputs.find(input.source);
    if (is_new && output != result.outputs.end()) state.outputs[input.source] = output->second;
  }
  // What the user gave for the prompt has the prompt's length.
  for (const DecoderInput& input : model_.decoder().inputs) {
    if (input.role != InputRole::unknown && input.role != InputRole::encoder_states &&
        input.role != InputRole::encoder_mask) {
      state.inputs.erase(model_.tensor(input).name);
    }
  }
  if (!next.decoder().has_cache()) {
    ++state.sizes.tokens;
    return state;
  }
  state.sizes.past += std::exchange(state.sizes.tokens, 1);
  const DecoderInput* const tokens = next.decoder().find(InputRole::tokens);
  const auto logits = result.outputs.find(model_.logits_name());
  if (tokens == nullptr || logits == result.outputs.end()) return state;
  if (const std::optional<TensorData> scores = copy_last_rows(runtime_, logits->second)) {
    const graph::Tensor& tensor = next.tensor(*tokens);
    const auto most = count_indexed_rows(next.model().graph(), tokens->tensor);
    state.inputs[tensor.name] = to_value(runtime_, choose_tokens(*scores, tensor.type, most));
  }
  return state;
}

Driver Stepper::make_driver(const StepState& start, int steps) const {
  // Going back to the start needs no more than its sizes: the steps overwrite what came after.
  const StepState first = with_own_buffers(start);
  return [stepper = *this, first, steps, state = first, done = 0](
             Session& session, measure::RunPurpose purpose) mutable {
    const RunResult result = stepper.run(session, state);
    if (purpose != measure::RunPurpose::measure) return result.time;
    done = (done + 1) % steps;
    if (done == 0) {
      state = first;
    } else {
      state = stepper.advance(std::move(state), result, stepper.model_);
    }
    return result.time;
  };
}

}  // namespace layerprof::collect
