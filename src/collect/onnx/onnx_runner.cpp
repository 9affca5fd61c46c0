#include "collect/onnx/onnx_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <iterator>
#include <utility>

#include "collect/cupti/own_tracing.h"
#include "collect/onnx/inputs/input_values.h"
#include "graph/cost.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using measure::Nanoseconds;

bool has_room_for_two_loads(const graph::Graph& graph) {
  // A load holds up to three copies of the weights: parsed, unpacked and packed for the kernels.
  constexpr double copies = 2 * 3;
  const double needed = copies * (graph::weight_bytes(graph) + graph::least_memory_bytes(graph));
  return needed < static_cast<double>(available_memory_bytes().value_or(0));
}

class OnnxRunner final : public Runner {
 public:
  OnnxRunner(std::shared_ptr<OnnxCase> onnx_case, std::shared_ptr<PlainSession> plain,
             AttachModel attach_model)
      : case_(std::move(onnx_case)),
        plain_(std::move(plain)),
        config_(plain_->config()),
        attach_model_(std::move(attach_model)) {}

  Nanoseconds load() override {
    was_open_ = plain_->is_open();
    plain_->open();
    plain_driver_ = case_->make_driver();
    return plain_->load_time();
  }

  Nanoseconds run_plain(measure::RunPurpose purpose) override {
    cupti::stop_own_tracing();
    return running([&] { return plain_driver_(plain_->session(), purpose); });
  }

  Outputs compute_outputs() override {
    Outputs outputs;
    const RunResult result = running([&] { return plain_->session().run(case_->inputs()); });
    for (const auto& [name, value] : result.outputs) {
      std::optional<TensorData> tensor = copy_of(case_->runtime(), value);
      if (!tensor) continue;
      const auto data = std::make_shared<TensorData>(std::move(*tensor));
      outputs[name] = {data->shape,
                       [data](size_t index) { return static_cast<double>(data->get(index)); }};
    }
    return outputs;
  }

  Tolerance tolerance() const override {
    // GPUs multiply with fewer bits by default.
    if (config_.provider.is_on_device()) return {.relative_error = 1e-2};
    const auto quantises_as_it_runs = [](const graph::Node& node) {
      return node.op.starts_with("DynamicQuantize") || node.op == "MatMulNBits";
    };
    if (std::ranges::any_of(case_->graph().nodes, quantises_as_it_runs)) {
      return {.known_cause =
                  "This model may quantise its activations as it runs, which turns a difference "
                  "in rounding into a whole step; compare both with the float model."};
    }
    const bool may_saturate =
        config_.provider.is_cpu() && !config_.options.contains("session.x64quantprecision") &&
        std::ranges::count(case_->graph().nodes, "DequantizeLinear", &graph::Node::op) > 0;
    if (!may_saturate) return {};
    return {.known_cause =
                "On x86 without VNNI it is the runtime's own int8 sums that saturate: compare with "
                "--session-option session.x64quantprecision=1."};
  }

  void start_profiler(const StatusListener& status) override {
    std::optional<PromptRelease> release;
    if (is_alone_) release.emplace();
    status("finding shapes");
    // Finding shapes loads the model too. A load takes one core, so the two may run at once.
    const bool may_overlap =
        config_.provider.is_cpu() && !is_alone_ && has_room_for_two_loads(case_->graph());
    if (!may_overlap) case_->observe_shapes(config_);
    release_freed_memory();
    SessionConfig beside_load = config_;
    beside_load.threads = std::max(config_.threads - 1, 1);
    beside_load.options.erase("session.intra_op_thread_affinities");  // It lists every thread.
    auto shapes = std::async(may_overlap ? std::launch::async : std::launch::deferred,
                             [this, &beside_load] { case_->observe_shapes(beside_load); });
    status("loading for the profiler");
    try {
      open_recorder(may_overlap);
    } catch (const RuntimeError& error) {
      check_recorder();
      plain_->explain_load(error);
    }
    shapes.get();
  }

  Nanoseconds run_profiled(measure::RunPurpose purpose) override {
    return running([&] { return recorder_->run(purpose); });
  }

  bool is_large() const override {
    constexpr double least_bytes = 48e6;  // About what the program itself needs.
    return !config_.provider.is_on_device() && model_bytes() >= least_bytes;
  }

  void unload_plain() override {
    is_alone_ = true;
    plain_->close();
    plain_->keep_optimised_graph();
  }

  void stop_profiler() override {
    std::optional<Session> session;
    end_recording(&session);
    session ? plain_->adopt(std::move(*session)) : plain_->open();
  }

  void finish() override {
    if (recorder_) end_recording(nullptr);
    profile::Context& context = profile().context;
    std::ranges::copy(plain_->warnings(), std::back_inserter(context.warnings));
    // The peak counts from before the model was loaded, which an earlier case has done.
    if (was_open_) context.peak_memory = {};
    plain_driver_ = nullptr;
    plain_.reset();
    attach_model_(profile(), case_->graph(), recording_);
  }

 private:
  double model_bytes() const {
    return graph::weight_bytes(case_->graph()) + graph::least_memory_bytes(case_->graph());
  }

  void end_recording(std::optional<Session>* session) {
    recording_ = running([&] { return recorder_->finish(session); });
    recorder_.reset();
  }

  void open_recorder(bool may_overlap) {
    recorder_.emplace(case_->runtime(), case_->model(), config_, case_->make_driver(), profile());
    // Loading takes about twice the model's size, and running it less. Events may use the rest.
    if (is_alone_) recorder_->save_memory(model_bytes() / 3);
    OptimisedGraph* const optimised = plain_->optimised_graph();
    if (optimised == nullptr) {
      recorder_->open({}, {});
      return;
    }
    optimised->save();
    release_freed_memory();
    std::optional<Session> ready = optimised->take_session();
    std::future<void> loading_ahead;  // Waited for here, so that it disturbs no run.
    if (may_overlap && case_->has_later_case()) {
      loading_ahead = std::async(std::launch::async, [optimised] { optimised->load_ahead(); });
    }
    recorder_->open(optimised->file(), std::move(ready));
  }

  void check_recorder() {
    if (recorder_) throw_engine_failure([this] { recorder_->throw_engine_failure(); });
  }

  template <typename Action>
  auto running(const Action& action) -> decltype(action()) {
    try {
      return action();
    } catch (const RuntimeError& error) {
      check_recorder();
      plain_->explain(error, case_->inputs());
    }
  }

  // Each may refer to those before it.
  std::shared_ptr<OnnxCase> case_;
  std::shared_ptr<PlainSession> plain_;
  SessionConfig config_;
  AttachModel attach_model_;
  bool was_open_ = false;
  bool is_alone_ = false;  // Only one session may be open at a time.
  Recording recording_;
  Driver plain_driver_;
  std::optional<Recorder> recorder_;
};

}  // namespace

OnnxCase::OnnxCase(const Runtime& runtime, const Model& model, const ShapeCase& shapes,
                   const Inputs& data, Load load, MakeDriver make_driver)
    : runtime_(runtime), model_(model), make_driver_(std::move(make_driver)) {
  if (!shapes.error.empty()) throw CaseError(shapes.error);
  trial_.graph = model.infer_shapes(shapes.shapes);
  guard_memory(load);
  try {
    trial_.inputs = to_values(runtime, generate_inputs(trial_.graph, shapes.shapes, data));
  } catch (const RuntimeError& error) {
    throw CaseError(
        fmt::format("ONNX Runtime cannot make its inputs ({}); check their types and "
                    "sizes",
                    error.what()));
  }
}

// Refuses a case that clearly cannot fit, and makes any other that does not fit fail cleanly.
void OnnxCase::guard_memory(Load load) {
  const std::optional<int64_t> available = available_memory_bytes();
  if (!available) return;
  const double needed = graph::least_memory_bytes(trial_.graph);
  if (needed > static_cast<double>(*available)) {
    throw CaseError(fmt::format(
        "it needs at least {} of memory, and {} is available; try a smaller shape or batch",
        format_bytes(needed), format_bytes(static_cast<double>(*available))));
  }
  // A GPU's driver reserves far more addresses than it uses.
  if (load.uses_device || !load.limits_memory) return;
  // Each session maps the external data, which counts against the limit but takes no memory.
  const int64_t sessions = 2 * load.backends;
  limit_.emplace(*available + sessions * model_.external_data_bytes());
}

Driver OnnxCase::make_driver() const {
  if (make_driver_) return make_driver_();
  return [this](Session& session, measure::RunPurpose) { return session.run(trial_.inputs).time; };
}

void OnnxCase::observe_shapes(const SessionConfig& config) {
  if (std::exchange(has_observed_shapes_, true)) return;
  std::vector<ShapeTrial*> trials = {&trial_};
  if (later_trial_) trials.push_back(later_trial_.get());
  observe_missing_shapes(runtime_, model_, config, trials);
  if (later_trial_) later_trial_->inputs.clear();
}

void OnnxCase::take_observed(graph::Graph graph) {
  trial_.graph = std::move(graph);
  has_observed_shapes_ = true;
}

std::unique_ptr<Runner> make_onnx_runner(std::shared_ptr<OnnxCase> onnx_case,
                                         std::shared_ptr<PlainSession> plain,
                                         AttachModel attach_model) {
  return std::make_unique<OnnxRunner>(std::move(onnx_case), std::move(plain),
                                      std::move(attach_model));
}

}  // namespace layerprof::collect
