#include "app/generation_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "platform/text.h"

namespace layerprof::app {
namespace {

using collect::DecoderModel;
using graph::DecoderInput;
using graph::InputRole;

constexpr int64_t default_prompt = 256;
constexpr int64_t default_prompt_after_audio = 4;  // Whisper's: start, language, task, timestamps.
constexpr int default_steps = 32;

bool is_batch(const collect::DimensionSweep& sweep) {
  return contains(to_lower(sweep.name), "batch");
}

std::string single_pass_advice(const DecoderModel& model) {
  return fmt::format(
      "For a single pass, give the file {} without --prompt, and its inputs with --shape or "
      "--input",
      model.model().name());
}

void refuse_unknown_inputs(const DecoderModel& model, const collect::Inputs& data) {
  const std::string& name = model.model().name();
  if (model.decoder().prompt() == nullptr) {
    throw Error(fmt::format("{} cannot generate: it has no input_ids or inputs_embeds. {}", name,
                            single_pass_advice(model)));
  }
  for (const DecoderInput& input : model.decoder().inputs) {
    if (input.role != InputRole::unknown || data.contains(model.tensor(input).name)) continue;
    throw Error(fmt::format(
        "cannot generate with {}: its input '{}' is an unknown kind of cache or state. layerprof "
        "feeds caches that are named past..., have an axis that grows, and come back as "
        "present.... {}",
        name, model.tensor(input).name, single_pass_advice(model)));
  }
  if (!model.decoder().has_cache() && model.logits_name().empty()) {
    throw Error(
        fmt::format("{} cannot generate: it has neither a cache nor logits. Leave out "
                    "--prompt and --generate, and set its length with --shape or --dim",
                    name));
  }
}

void refuse_open_sizes(const DecoderModel& model) {
  const collect::Shapes shapes = model.shapes_for({});
  for (const DecoderInput& input : model.decoder().inputs) {
    if (input.role == InputRole::unknown || input.role == InputRole::encoder_states) continue;
    const graph::Tensor& tensor = model.tensor(input);
    const graph::Shape& shape = shapes.at(tensor.name);
    const auto open = std::ranges::find(shape, graph::unknown_size);
    if (open == shape.end()) continue;
    const std::string dimension = collect::dimension_name(tensor, open - shape.begin());
    throw Error(
        fmt::format("neither {0} nor a config.json beside it gives the size '{1}' of its input "
                    "'{2}'; set it with --dim {1}=N",
                    model.model().name(), dimension, tensor.name));
  }
}

bool has_dimension(const collect::Model& model, const std::string& name) {
  return std::ranges::any_of(model.graph().inputs, [&](graph::TensorId id) {
    const graph::Tensor& input = model.graph().tensors[id];
    for (size_t axis = 0; axis < input.symbols.size(); ++axis) {
      if ((*input.shape)[axis] < 0 && collect::dimension_name(input, axis) == name) return true;
    }
    return false;
  });
}

class Planner {
 public:
  Planner(const collect::Model* encoder, const DecoderModel& first, const DecoderModel& stepper,
          const collect::ExportFiles& files, const RunRequest& request)
      : encoder_(encoder),
        first_(first),
        stepper_(stepper),
        config_(files.config),
        request_(request) {
    if (encoder != nullptr) text_encoder_.emplace(*encoder, collect::ExportConfig());
    if (text_encoder_ && text_encoder_->decoder().prompt() == nullptr) text_encoder_.reset();
    for (const std::optional<int64_t> limit : {config_.most_positions, first.most_positions()}) {
      if (limit) limit_ = std::min(limit_, *limit);
    }
    const collect::Model& opening = encoder != nullptr ? *encoder : first.model();
    plan_.data = collect::read_inputs(opening.graph(), request.input_files);
  }

  GenerationPlan plan() && {
    for (const DecoderModel* const model : {&first_, &stepper_}) {
      refuse_unknown_inputs(*model, plan_.data);
      refuse_open_sizes(*model);
    }
    refuse_missing_encoder();
    refuse_wrong_flags();
    plan_.steps = request_.steps.value_or(
        static_cast<int>(std::clamp<int64_t>(limit_ / 2, 1, default_steps)));
    const std::vector<int64_t> lengths = choose_lengths();
    const std::vector<int64_t> batches = choose_batches();
    for (const int64_t length : lengths) {
      for (const int64_t batch : batches) {
        std::vector<std::string> settings;
        if (lengths.size() > 1) settings.push_back(fmt::format("prompt={}", length));
        if (batches.size() > 1) settings.push_back(fmt::format("batch={}", batch));
        plan_.prompts.push_back(plan_prompt(length, batch));
        plan_.prompts.back().title = fmt::format("{}", fmt::join(settings, ","));
      }
    }
    return std::move(plan_);
  }

 private:
  bool has_other_encoder() const { return encoder_ != nullptr && !text_encoder_; }

  // A decoder's prompt shares the model's positions with the steps, and an encoder's does not.
  int64_t room_for_prompt() const { return text_encoder_ ? limit_ : limit_ - plan_.steps; }

  // The user's own tokens, or null.
  const collect::TensorData* given_prompt() const {
    if (has_other_encoder()) return nullptr;
    const DecoderModel& reader = text_encoder_ ? *text_encoder_ : first_;
    const auto given = plan_.data.find(reader.tensor(*reader.decoder().prompt()).name);
    if (given == plan_.data.end()) return nullptr;
    if (given->second.shape.size() >= 2) return &given->second;
    throw UsageError(fmt::format("--input {}: give it a batch axis, as in 1x{}", given->first,
                                 given->second.size()));
  }

  void refuse_missing_encoder() const {
    const graph::Decoder& decoder = first_.decoder();
    if (encoder_ != nullptr || (decoder.find(InputRole::encoder_states) == nullptr &&
                                decoder.find(InputRole::cross_cache) == nullptr)) {
      return;
    }
    throw Error(fmt::format(
        "{} needs an encoder's output, and there is no encoder_model.onnx beside it. {}",
        first_.model().name(), single_pass_advice(first_)));
  }

  void refuse_wrong_flags() const {
    if (request_.shapes.size() > (has_other_encoder() ? 1 : 0)) {
      throw UsageError(fmt::format(
          "--shape: in a generation, --prompt N[,N...] and --dim batch=N set the sizes. {}",
          single_pass_advice(first_)));
    }
    for (const auto& [name, size] : fixed_sizes(request_)) {
      if (has_other_encoder() && has_dimension(*encoder_, name)) continue;
      const std::string lower = to_lower(name);
      if (contains(lower, "seq") || contains(lower, "len")) {
        throw UsageError(
            fmt::format("--dim {}: in a generation, --prompt N sets the length", name));
      }
      if (!has_dimension(first_.model(), name) && !has_dimension(stepper_.model(), name)) {
        throw UsageError(fmt::format("--dim {}: the model has no such dimension", name));
      }
    }
  }

  std::vector<int64_t> choose_lengths() const {
    if (const collect::TensorData* const given = given_prompt()) {
      const std::vector<int64_t> own = {given->shape[1]};
      if (request_.prompts.empty() || request_.prompts == own) return own;
      throw UsageError(fmt::format("--input gives a prompt of {}; leave out --prompt",
                                   counted(own[0], "token")));
    }
    if (!request_.prompts.empty()) return request_.prompts;
    return {std::clamp<int64_t>(room_for_prompt(), 1,
                                has_other_encoder() ? default_prompt_after_audio : default_prompt)};
  }

  std::vector<int64_t> choose_batches() const {
    const auto sweep = std::ranges::find_if(request_.dimensions, is_batch);
    const auto data = std::ranges::find_if(
        plan_.data, [](const auto& one) { return one.second.shape.size() > 1; });
    if (data == plan_.data.end())
      return sweep == request_.dimensions.end() ? std::vector<int64_t>{1} : sweep->sizes;
    const std::vector<int64_t> own = {data->second.shape.front()};
    if (sweep == request_.dimensions.end() || sweep->sizes == own) return own;
    throw UsageError(
        fmt::format("--input gives a batch of {}; leave out --dim {}", own[0], sweep->name));
  }

  collect::ShapeCase plan_encoder(int64_t length, int64_t batch) const {
    const graph::Graph& graph = encoder_->graph();
    collect::ShapeRequest fixed;
    if (text_encoder_) fixed = text_encoder_->shapes_for({.batch = batch, .tokens = length});
    for (const auto& [name, tensor] : plan_.data) fixed[name] = tensor.shape;
    std::vector<collect::DimensionSweep> sizes;
    if (batch > 1 && fixed.empty()) sizes.push_back({"batch", {batch}});
    for (const auto& [name, size] : fixed_sizes(request_)) {
      if (has_dimension(*encoder_, name)) sizes.push_back({name, {size}});
    }
    collect::ShapeCase planned = collect::plan_shapes(graph, request_.shapes, sizes, fixed).front();
    if (!config_.audio_frames || graph.inputs.empty()) return planned;
    const graph::Tensor& audio = graph.tensors[graph.inputs.front()];
    if (audio.symbols.size() == 3 && planned.assumed.erase(collect::dimension_name(audio, 2)) > 0) {
      planned.shapes[audio.name][2] = *config_.audio_frames;
    }
    return planned;
  }

  Prompt plan_prompt(int64_t length, int64_t batch) const {
    Prompt prompt{.length = length, .prefill = {.batch = batch, .tokens = length}};
    if (text_encoder_) prompt.prefill = {.batch = batch, .tokens = 1, .encoder_length = length};
    if (encoder_ != nullptr) {
      prompt.encoder_shapes = plan_encoder(length, batch);
      prompt.prefill.batch = prompt.encoder_shapes->batch.value_or(batch);
    }
    prompt.error = find_fault(prompt);
    return prompt;
  }

  std::string find_fault(const Prompt& prompt) const {
    const int64_t room = room_for_prompt();
    if (prompt.length > limit_ || (prompt.length > room && room > 0)) {
      return fmt::format(
          "a prompt of {} and {} pass the model's limit of {} positions; give --prompt {} or "
          "less{}",
          counted(prompt.length, "token"), counted(plan_.steps, "step"), limit_,
          std::max<int64_t>(room, 1), prompt.length < limit_ ? ", or a smaller --generate" : "");
    }
    if (prompt.prefill.tokens + plan_.steps > limit_) {
      return fmt::format("{} pass the model's limit of {} positions; give --generate {} or less",
                         counted(plan_.steps, "step"), limit_, limit_ - prompt.prefill.tokens);
    }
    const graph::Tensor& tokens = first_.tensor(*first_.decoder().prompt());
    const graph::Shape shape = first_.shapes_for(prompt.prefill).at(tokens.name);
    if (shape.size() < 2 || shape[0] != prompt.prefill.batch || shape[1] != prompt.prefill.tokens) {
      return fmt::format(
          "input '{}' has a fixed size, {}, so it cannot take {}x{} tokens; change --prompt or "
          "--dim batch, or export the model with dynamic axes",
          tokens.name, graph::format_shape(shape), prompt.prefill.batch, prompt.prefill.tokens);
    }
    return prompt.encoder_shapes ? prompt.encoder_shapes->error : "";
  }

  const collect::Model* encoder_;
  std::optional<DecoderModel> text_encoder_;  // Its tokens and mask are named as a decoder's are.
  const DecoderModel& first_;
  const DecoderModel& stepper_;
  const collect::ExportConfig& config_;
  const RunRequest& request_;
  int64_t limit_ = INT32_MAX;  // Of positions.
  GenerationPlan plan_;
};

}  // namespace

collect::Sizes fixed_sizes(const RunRequest& request) {
  collect::Sizes sizes;
  for (const collect::DimensionSweep& sweep : request.dimensions) {
    if (is_batch(sweep)) continue;
    if (sweep.sizes.size() != 1) {
      throw UsageError(fmt::format(
          "--dim {}: a generation sweeps only the batch, and --prompt N,N...", sweep.name));
    }
    sizes[sweep.name] = sweep.sizes.front();
  }
  return sizes;
}

GenerationPlan plan_generation(const collect::Model* encoder, const DecoderModel& first,
                               const DecoderModel& stepper, const collect::ExportFiles& files,
                               const RunRequest& request) {
  return Planner(encoder, first, stepper, files, request).plan();
}

}  // namespace layerprof::app
