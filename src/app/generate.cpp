// Each phase is a case of its own, which starts from what the phases before it computed.
#include "app/generate.h"

#include <algorithm>
#include <map>
#include <utility>

#include "app/generation_plan.h"
#include "app/model_file.h"
#include "app/onnx_backends.h"
#include "collect/onnx/generation/steps.h"

namespace layerprof::app {
namespace {

using collect::DecoderModel;
using collect::StepSizes;
using collect::StepState;
using graph::InputRole;
using profile::CacheUse;
using profile::Phase;
using profile::Profile;

std::optional<collect::Model> load_if_named(const std::filesystem::path& file,
                                            const RunRequest& request) {
  if (file.empty()) return std::nullopt;
  return load_protected_model(file, request.outputs);
}

class GenerationJob {
 public:
  GenerationJob(const collect::Model& model, const collect::ExportFiles& files,
                const RunRequest& request)
      : files_(files),
        encoder_(load_if_named(files.encoder, request)),
        with_past_(load_if_named(files.with_past, request)),
        first_(model, files.config, fixed_sizes(request)),
        stepper_(with_past_ ? *with_past_ : model, files.config, fixed_sizes(request)),
        plan_(plan_generation(encoder_ ? &*encoder_ : nullptr, first_, stepper_, files, request)),
        backends_(request) {
    const bool can_share =
        first_.decoder().can_grow_in_place() && stepper_.decoder().can_grow_in_place();
    if (stepper_.decoder().has_cache()) {
      cache_ =
          can_share && !files.config.forbids_shared_cache ? CacheUse::in_place : CacheUse::copied;
    }
  }

  std::vector<Profile> run(const collect::StatusListener& status) {
    std::vector<collect::SweepCase> cases;
    for (const Prompt& prompt : plan_.prompts) {
      if (encoder_) cases.push_back(make_case(prompt, Phase::encode));
      cases.push_back(make_case(prompt, Phase::prefill));
      cases.push_back(make_case(prompt, Phase::decode));
    }
    std::vector<Profile> profiles = backends_.measure(cases, status);
    for (Profile& profile : profiles) {
      if (profile.context.phase == Phase::decode) note_contexts_of_runs(profile);
    }
    return profiles;
  }

 private:
  // Those of the step in the middle, whose work is the mean of all.
  StepSizes typical_step(StepSizes sizes) const {
    const int64_t earlier = sizes.tokens + (plan_.steps - 1) / 2;
    sizes.tokens = cache_ == CacheUse::none ? earlier + 1 : 1;
    sizes.past = cache_ == CacheUse::none ? 0 : earlier;
    return sizes;
  }

  void note_contexts_of_runs(Profile& profile) const {
    profile::Generation& generation = profile.context.generation;
    if (std::ssize(profile.runs) % plan_.steps != 0) return;
    const auto first = static_cast<int64_t>(*generation.context - (plan_.steps - 1) / 2.0);
    for (int64_t run = 0; run < std::ssize(profile.runs); ++run) {
      generation.run_contexts.push_back(first + run % plan_.steps);
    }
  }

  profile::Context describe(const Prompt& prompt, Phase phase) const {
    const StepSizes& prefill = prompt.prefill;
    profile::Context context{.subject = files_.name,
                             .run_case = {.title = prompt.title, .batch = prefill.batch},
                             .phase = phase,
                             .generation = {.prompt = prompt.length, .cache = cache_}};
    profile::Generation& generation = context.generation;
    const bool is_first_phase = phase == (encoder_ ? Phase::encode : Phase::prefill);
    if (is_first_phase) context.run_case.padding_share = collect::find_padding_share(plan_.data);
    if (phase == Phase::encode) {
      context.run_case.inputs = list_inputs(encoder_->graph(), prompt.encoder_shapes->shapes);
      context.run_case.assumed_sizes = prompt.encoder_shapes->assumed;
      if (prefill.encoder_length > 0) generation.tokens = prefill.batch * prefill.encoder_length;
      return context;
    }
    const bool is_decode = phase == Phase::decode;
    generation.tokens = prefill.batch * (is_decode ? 1 : prefill.tokens);
    generation.context =
        is_decode ? static_cast<double>(prefill.tokens) + (plan_.steps - 1) / 2.0 : 0;
    StepSizes sizes = is_decode ? typical_step(prefill) : prefill;
    if (sizes.encoder_length == 0) sizes.encoder_length = graph::unknown_size;
    const DecoderModel& model = is_decode ? stepper_ : first_;
    collect::Shapes shapes = model.shapes_for(sizes);
    std::erase_if(shapes, [](const auto& input) { return !graph::is_concrete(input.second); });
    context.run_case.inputs = list_inputs(model.model().graph(), shapes);
    return context;
  }

  collect::SweepCase make_case(const Prompt& prompt, Phase phase) {
    const std::string name(name_of(phase));
    return {.title = prompt.title.empty() ? name : prompt.title + " " + name,
            .contexts = backends_.describe(describe(prompt, phase)),
            .make_runners = [this, &prompt, phase] { return make_runners(prompt, phase); },
            .cycle = phase == Phase::decode ? plan_.steps : 1};
  }

  collect::Runners make_runners(const Prompt& prompt, Phase phase) {
    if (!prompt.error.empty()) throw collect::CaseError(prompt.error);
    if (phase == Phase::encode)
      return backends_.make_runners(encoder_case(prompt), sessions_of(*encoder_));
    return phase == Phase::prefill ? prefill_runners(prompt) : decode_runners(prompt);
  }

  collect::Runners prefill_runners(const Prompt& prompt) {
    const StepState start = before_prefill(prompt);
    step_trial_ = with_past_ ? nullptr : make_step_trial(start);
    const auto make_driver = [stepper = stepper_for(first_, prompt), start,
                              encode = encode_again(prompt)]() -> collect::Driver {
      return [encode, prefill = stepper.make_driver(start, 1)](collect::Session& session,
                                                               measure::RunPurpose purpose) {
        if (encode) encode();
        return prefill(session, purpose);
      };
    };
    const auto prefill = decoder_case(first_, start.sizes, start, make_driver);
    prefill->also_observe(step_trial_);
    return backends_.make_runners(prefill, sessions_of(first_.model()));
  }

  // A real prefill follows the encoder, and so finds none of its own weights in the caches. That
  // costs it about a millisecond, which is not worth the wait for a slow encoder.
  std::function<void()> encode_again(const Prompt& prompt) {
    constexpr measure::Nanoseconds slowest_encoder = 200 * measure::millisecond;
    if (!encoder_ || backends_.load().uses_device || encoder_time_ > slowest_encoder) return {};
    return [this, inputs = encoder_case(prompt)->inputs()] { encode(inputs); };
  }

  collect::RunResult encode(const collect::Values& inputs) {
    return compute(*encoder_, inputs, [&](auto& session) { return session.run(inputs); });
  }

  collect::Runners decode_runners(const Prompt& prompt) {
    const StepState start = after_prefill(prompt);
    StepSizes sizes = prompt.prefill;
    sizes.encoder_length = start.sizes.encoder_length;
    const auto make_driver = [stepper = stepper_for(stepper_, prompt), start, steps = plan_.steps] {
      return stepper.make_driver(start, steps);
    };
    const auto decode = decoder_case(stepper_, typical_step(sizes), start, make_driver);
    // A trial that has been run has given up its inputs.
    if (const auto trial = std::exchange(step_trial_, nullptr); trial && trial->inputs.empty()) {
      decode->take_observed(std::move(trial->graph));
    }
    return backends_.make_runners(decode, sessions_of(stepper_.model()));
  }

  std::shared_ptr<collect::ShapeTrial> make_step_trial(const StepState& before) const {
    try {
      const auto step = decoder_case(stepper_, typical_step(before.sizes), before, {});
      return std::make_shared<collect::ShapeTrial>(
          collect::ShapeTrial{step->inputs(), step->graph()});
    } catch (const collect::CaseError&) {
      return nullptr;  // Decode reports that when its turn comes.
    }
  }

  std::shared_ptr<collect::OnnxCase> encoder_case(const Prompt& prompt) const {
    return std::make_shared<collect::OnnxCase>(
        backends_.runtime(), *encoder_, *prompt.encoder_shapes, plan_.data, backends_.load());
  }

  std::shared_ptr<collect::OnnxCase> decoder_case(const DecoderModel& model, const StepSizes& sizes,
                                                  const StepState& start,
                                                  collect::OnnxCase::MakeDriver make_driver) const {
    collect::ShapeCase typical{.shapes = model.shapes_for(sizes)};
    collect::Inputs data = model.bookkeeping_for(typical.shapes, sizes);
    for (const graph::DecoderInput& input : model.decoder().inputs) {
      const std::string& name = model.tensor(input).name;
      if (input.role != InputRole::unknown && input.role != InputRole::encoder_states) continue;
      data[name] = collect::copy_of(backends_.runtime(), start.inputs.at(name)).value();
      typical.shapes[name] = data[name].shape;
    }
    return std::make_shared<collect::OnnxCase>(backends_.runtime(), model.model(), typical, data,
                                               backends_.load(), std::move(make_driver));
  }

  collect::Stepper stepper_for(const DecoderModel& model, const Prompt& prompt) const {
    const int64_t capacity = prompt.prefill.tokens + plan_.steps;
    return {backends_.runtime(), model,
            cache_ == CacheUse::in_place ? std::optional(capacity) : std::nullopt};
  }

  // The phases of all the prompts share them, as the requests of a server do.
  const PlainSessions& sessions_of(const collect::Model& model) {
    PlainSessions& sessions = sessions_[&model];
    if (!sessions.empty()) return sessions;
    sessions = backends_.make_sessions(model, "try a shorter --prompt or --generate");
    for (const auto& session : sessions) session->keep_optimised_graph();
    return sessions;
  }

  // Runs a model once on the first back end, for the outputs that the next phase starts from.
  collect::RunResult compute(const collect::Model& model, const collect::Values& inputs,
                             const auto& run) {
    collect::PlainSession& plain = *sessions_of(model).front();
    plain.open();
    try {
      return run(plain.session());
    } catch (const collect::RuntimeError& error) {
      plain.explain(error, inputs);
    }
  }

  StepState before_prefill(const Prompt& prompt) {
    StepState state{.sizes = prompt.prefill};
    if (!encoder_) {
      state.inputs = collect::to_values(backends_.runtime(), plan_.data);
      return state;
    }
    const collect::Values inputs = encoder_case(prompt)->inputs();
    collect::RunResult encoded = encode(inputs);
    encoder_time_ = encoded.time;
    state.outputs = std::move(encoded.outputs);
    const graph::Graph& graph = encoder_->graph();
    const collect::Value states = state.outputs.at(graph.tensors[graph.outputs.at(0)].name);
    const std::optional<collect::TensorData> copy = collect::copy_of(backends_.runtime(), states);
    if (copy && copy->shape.size() == 3) state.sizes.encoder_length = copy->shape[1];
    for (const DecoderModel* const model : {&first_, &stepper_}) {
      for (const graph::DecoderInput& input : model->decoder().inputs) {
        const std::string& name = model->tensor(input).name;
        if (input.role == InputRole::encoder_states) state.inputs[name] = states;
        if (input.role == InputRole::encoder_mask && inputs.contains("attention_mask")) {
          state.inputs[name] = inputs.at("attention_mask");
        }
      }
    }
    return state;
  }

  StepState after_prefill(const Prompt& prompt) {
    const collect::Stepper stepper = stepper_for(first_, prompt);
    StepState state = before_prefill(prompt);
    // The case refuses a prompt that cannot fit in memory, and limits what the run may take.
    const auto guard = decoder_case(first_, state.sizes, state, {});
    state = stepper.with_own_buffers(std::move(state));
    const collect::RunResult result = compute(first_.model(), guard->inputs(), [&](auto& session) {
      return stepper.run(session, state);
    });
    return stepper.advance(std::move(state), result, stepper_);
  }

  const collect::ExportFiles& files_;
  std::optional<collect::Model> encoder_;
  std::optional<collect::Model> with_past_;
  DecoderModel first_;
  DecoderModel stepper_;
  GenerationPlan plan_;
  OnnxBackends backends_;
  CacheUse cache_ = CacheUse::none;
  measure::Nanoseconds encoder_time_ = 0;  // Of its latest run before a prefill.
  std::map<const collect::Model*, PlainSessions> sessions_;
  std::shared_ptr<collect::ShapeTrial> step_trial_;  // For the decode that follows a prefill.
};

}  // namespace

bool is_decoder(const collect::Model& model, const collect::ExportFiles& files) {
  const graph::Graph& graph = model.graph();
  const graph::Decoder decoder = graph::describe_decoder(graph, files.config.aliases);
  if (decoder.prompt() == nullptr) return false;
  if (decoder.has_cache() || files.config.is_language_model ||
      files.main.filename().string().starts_with("decoder")) {
    return true;
  }
  // An input of three axes or more, beside the tokens and their logits, is some state of its own.
  const auto is_state = [&graph](const graph::DecoderInput& input) {
    const std::optional<graph::Shape>& shape = graph.tensors[input.tensor].shape;
    return input.role == InputRole::unknown && shape && shape->size() >= 3;
  };
  return graph::find_logits(graph) != graph::no_tensor && graph.outputs.size() > 1 &&
         std::ranges::any_of(decoder.inputs, is_state);
}

std::vector<Profile> generate(const collect::Model& model, const collect::ExportFiles& files,
                              const RunRequest& request, const collect::StatusListener& status) {
  // Each prompt has two or three phases to measure, so each gets less time than a single pass.
  RunRequest shorter = request;
  shorter.budget.time_to_settle = 3 * measure::second;
  return GenerationJob(model, files, shorter).run(status);
}

}  // namespace layerprof::app
