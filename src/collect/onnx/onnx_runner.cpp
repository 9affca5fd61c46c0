#include "collect/onnx/onnx_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "collect/cupti/own_tracing.h"
#include "collect/onnx/inputs/input_values.h"
#include "collect/onnx/recording/observed_shapes.h"
#include "collect/onnx/runtime/failures.h"
#include "graph/cost.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using measure::Nanoseconds;

// The runtime takes time that grows with the square of the number of nodes to optimise a graph: it
// checks each new node's name against every other's. So a very large graph is optimised only once,
// by the plain session, which saves it for the profiled ones. Saving then counts as loading, which
// is tolerable only if there are few weights to write.
bool is_optimised_only_once(const Model& model, const SessionConfig& config) {
  constexpr int fewest_nodes = 4000;
  constexpr double most_weight_bytes_for_each_node = 16'000;
  const graph::Graph& graph = model.graph();
  double weight_bytes = 0;
  for (const graph::Tensor& tensor : graph.tensors) {
    if (tensor.is_constant) weight_bytes += tensor.size_bytes().value_or(0);
  }
  return config.provider.is_cpu() && config.fuse && model.data_files().empty() &&
         graph.node_count() >= fewest_nodes &&
         weight_bytes <= most_weight_bytes_for_each_node * graph.node_count();
}

struct SavedGraph {
  TemporaryPath folder = TemporaryPath::folder();
  std::filesystem::path path = folder.path() / "optimised.onnx";
};

class OnnxRunner final : public Runner {
 public:
  OnnxRunner(std::shared_ptr<OnnxCase> onnx_case, SessionConfig config, AttachModel attach_model)
      : case_(std::move(onnx_case)),
        config_(std::move(config)),
        attach_model_(std::move(attach_model)) {}

  Nanoseconds load() override {
    SessionConfig config = config_;
    if (config.provider.is_native()) {
      const auto warn = [this](std::string_view text) {
        profile().context.warnings.push_back(
            {profile::WarningKind::plan_unused, fmt::format("{}.", text)});
      };
      sink_.emplace(case_->runtime(), warn).watch(config.provider);
    }
    if (is_optimised_only_once(case_->model(), config)) {
      if (const std::optional<Nanoseconds> time = load_and_save(config)) return *time;
    }
    return loading([&] { return open_plain_session(case_->model().original(), config); });
  }

  Nanoseconds run_plain() override {
    cupti::stop_own_tracing();
    return running([&] {
      return measure::time_call(measure::steady_now, [&] { plain_->run(case_->feeds()); });
    });
  }

  Outputs compute_outputs() override {
    Outputs outputs;
    for (auto& [name, tensor] : running([&] { return plain_->compute(case_->feeds()); })) {
      const auto data = std::make_shared<TensorData>(std::move(tensor));
      outputs[name] = {data->shape,
                       [data](size_t index) { return static_cast<double>(data->get(index)); }};
    }
    return outputs;
  }

  Tolerance tolerance() const override {
    // GPUs multiply with fewer bits by default.
    if (config_.provider.is_on_device()) return {.relative_error = 1e-2};
    const bool may_saturate =
        config_.provider.is_cpu() && !config_.options.contains("session.x64quantprecision") &&
        std::ranges::count(case_->graph().nodes, "DequantizeLinear", &graph::Node::op) > 0;
    if (!may_saturate) return {};
    return {.known_cause =
                "On x86 without VNNI it is the runtime's own int8 sums that saturate: compare with "
                "--session-option session.x64quantprecision=1."};
  }

  void start_profiler(const StatusListener& status) override {
    status("finding shapes");
    case_->observe_shapes(config_);
    status("loading for the profiler");
    loading([&] {
      recorder_.emplace(case_->runtime(), case_->model(), config_, case_->feeds(), profile())
          .open(optimised_ ? optimised_->path : "");
    });
  }

  Nanoseconds run_profiled(measure::RunPurpose purpose) override {
    return running([&] { return recorder_->run(purpose); });
  }

  void finish() override {
    plain_.reset();
    const Recording recording = running([&] { return recorder_->finish(); });
    recorder_.reset();
    attach_model_(profile(), case_->graph(), recording);
  }

 private:
  Nanoseconds open_plain_session(const ModelSource& source, const SessionConfig& config) {
    return measure::time_call(measure::steady_now,
                              [&] { plain_.emplace(case_->runtime(), source, config); });
  }

  // After a failure, the ordinary load says what is wrong, unless it was the saving that failed.
  std::optional<Nanoseconds> load_and_save(SessionConfig config) {
    config.optimized_model_path = optimised_.emplace().path;
    try {
      const Nanoseconds time = open_plain_session(case_->model().named(), config);
      profile().context.warnings.push_back(
          {profile::WarningKind::overhead,
           "The load time and the peak memory are a little too high: they include saving the "
           "optimised graph, which spares a graph this large a second slow load."});
      return time;
    } catch (const RuntimeError&) {
      optimised_.reset();
      return std::nullopt;
    }
  }

  // The engine knows better than the runtime's message why it failed.
  void throw_engine_failure() {
    try {
      if (sink_) sink_->check();
      if (recorder_) recorder_->throw_engine_failure();
    } catch (const GpuOutOfMemory& error) {
      throw CaseError(fmt::format(
          "it does not fit in the GPU's memory ({}); try a smaller shape or batch", error.what()));
    }
  }

  template <typename Action>
  auto loading(const Action& action) -> decltype(action()) {
    try {
      return action();
    } catch (const RuntimeError& error) {
      throw_engine_failure();
      explain_load_failure(error, case_->runtime(), case_->model(), config_,
                           [this](const SessionConfig& other) { open_with(other); });
    }
  }

  template <typename Action>
  auto running(const Action& action) -> decltype(action()) {
    try {
      return action();
    } catch (const RuntimeError& error) {
      throw_engine_failure();
      explain_run_failure(error, config_, [this](const SessionConfig& other) {
        open_with(other).run(case_->feeds());
      });
    }
  }

  Session open_with(const SessionConfig& config) const {
    return {case_->runtime(), case_->model().original(), config};
  }

  // Each may refer to those before it.
  std::shared_ptr<OnnxCase> case_;
  SessionConfig config_;
  AttachModel attach_model_;
  std::optional<SavedGraph> optimised_;  // If the plain session saved its graph.
  std::optional<PluginSink> sink_;
  std::optional<Session> plain_;
  std::optional<Recorder> recorder_;
};

}  // namespace

OnnxCase::OnnxCase(const Runtime& runtime, const Model& model, const ShapeCase& shapes,
                   const Inputs& data, Load load)
    : runtime_(runtime), model_(model) {
  if (!shapes.error.empty()) throw CaseError(shapes.error);
  graph_ = model.infer_shapes(shapes.shapes);
  guard_memory(load);
  inputs_ = generate_inputs(graph_, shapes.shapes, data);
  try {
    feeds_.emplace(runtime, inputs_);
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
  const double needed = graph::least_memory_bytes(graph_);
  if (needed > static_cast<double>(*available)) {
    throw CaseError(fmt::format(
        "it needs at least {} of memory, and {} is available; try a smaller shape or batch",
        format_bytes(needed), format_bytes(static_cast<double>(*available))));
  }
  if (load.uses_device) return;  // A GPU's driver reserves far more addresses than it uses.
  // Each session maps the external data, which counts against the limit but takes no memory.
  const int64_t sessions = 2 * load.backends;
  limit_.emplace(*available + sessions * model_.external_data_bytes());
}

void OnnxCase::observe_shapes(const SessionConfig& config) {
  if (std::exchange(has_observed_shapes_, true)) return;
  observe_missing_shapes(runtime_, model_, config, *feeds_, graph_);
}

std::unique_ptr<Runner> make_onnx_runner(std::shared_ptr<OnnxCase> onnx_case, SessionConfig config,
                                         AttachModel attach_model) {
  return std::make_unique<OnnxRunner>(std::move(onnx_case), std::move(config),
                                      std::move(attach_model));
}

}  // namespace layerprof::collect
