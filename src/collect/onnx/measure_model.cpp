#include "collect/onnx/measure_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "collect/cupti/own_tracing.h"
#include "collect/onnx/inputs/input_values.h"
#include "collect/onnx/output_check.h"
#include "collect/onnx/recording/observed_shapes.h"
#include "collect/onnx/recording/recorder.h"
#include "graph/cost.h"
#include "platform/memory.h"
#include "platform/processor.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using measure::Nanoseconds;
using measure::steady_now;

constexpr std::string_view smaller_shape = "try a smaller shape or batch";

bool is_out_of_memory(std::string_view message) {
  return contains(message, "Failed to allocate") || contains(message, "bad_alloc") ||
         contains(message, "out of memory");
}

bool is_gpu_failure(std::string_view message) {
  return contains(message, "the GPU failed") || contains(message, "NVIDIA's driver");
}

std::string_view advice_on_loading(std::string_view message) {
  if (is_out_of_memory(message)) return "free some memory, or use a larger machine";
  if (contains(message, "IR version") || contains(message, "Opset") ||
      contains(message, "official support")) {
    return "install a newer onnxruntime beside layerprof, or export with an older opset";
  }
  if (contains(message, "implementation for DeformConv")) {
    return "use --backend native alone, or install onnxruntime 1.26 or later beside layerprof";
  }
  if (contains(message, "not a registered") || contains(message, "No Op registered") ||
      contains(message, "Could not find an implementation")) {
    return "the operator is not supported: give its library with --custom-ops, or install a newer "
           "onnxruntime beside layerprof";
  }
  return "check the model with onnx.checker, and export it again";
}

bool may_saturate(const SessionConfig& config, const graph::Graph& graph) {
  return config.provider.is_cpu() && !config.options.contains("session.x64quantprecision") &&
         std::ranges::count(graph.nodes, "DequantizeLinear", &graph::Node::op) > 0;
}

// One back end's two sessions.
struct Contestant {
  std::optional<PluginSink> warnings;
  std::optional<Session> plain;
  std::optional<Recorder> recorder;
};

class Measurer {
 public:
  Measurer(const Runtime& runtime, const Model& model, std::span<const SessionConfig> backends,
           const measure::Budget& budget, const StatusListener& status)
      : runtime_(runtime), model_(model), backends_(backends), budget_(budget), status_(status) {
    measurement_.recordings.resize(backends.size());
  }

  Measurement measure(const ShapeCase& shapes, const Inputs& data) && {
    measurement_.graph = model_.infer_shapes(shapes.shapes);
    const std::optional<AllocationLimit> limit = guard_memory();
    inputs_ = generate_inputs(measurement_.graph, shapes.shapes, data);
    feeds_.emplace(runtime_, inputs_);
    for (size_t index = 0; index < backends_.size(); ++index) start_plain_session(index);
    compare_outputs();
    status_("finding shapes");
    observe_missing_shapes(runtime_, model_, backends_.front(), *feeds_, measurement_.graph);
    for (size_t index = 0; index < backends_.size(); ++index) start_recorder(index);
    take_turns();
    return std::move(measurement_);
  }

 private:
  profile::Profile& profile_of(size_t index) { return measurement_.recordings[index].profile; }

  // Refuses a shape that plainly cannot fit, and makes any other that does not fit fail cleanly.
  std::optional<AllocationLimit> guard_memory() const {
    const std::optional<int64_t> available = available_memory_bytes();
    if (!available) return std::nullopt;
    const double needed = graph::least_memory_bytes(measurement_.graph);
    if (needed > static_cast<double>(*available)) {
      throw ShapeError(fmt::format("it needs at least {} of memory, and {} is available; {}",
                                   format_bytes(needed),
                                   format_bytes(static_cast<double>(*available)), smaller_shape));
    }
    // A GPU's driver reserves far more addresses than it uses.
    const auto is_on_device = [](const SessionConfig& config) {
      return config.provider.is_on_device();
    };
    if (std::ranges::any_of(backends_, is_on_device)) return std::nullopt;
    // External data is mapped by each session, which counts against the limit but takes no memory.
    const int64_t sessions = 2 * std::ssize(backends_);
    return std::optional<AllocationLimit>(std::in_place,
                                          *available + sessions * model_.external_data_bytes());
  }

  void start_plain_session(size_t index) {
    status_("loading");
    profile::Context& context = profile_of(index).context;
    std::optional<Session>& session = contestants_.emplace_back().plain;
    SessionConfig config = backends_[index];
    if (config.provider.is_native()) {
      const auto warn = [&context](std::string_view text) {
        context.warnings.push_back({profile::WarningKind::plan_unused, fmt::format("{}.", text)});
      };
      contestants_.back().warnings.emplace(runtime_, warn).watch(config.provider);
    }
    const PeakMemoryMeter memory;
    try {
      context.timing.load_time = measure::time_call(
          steady_now, [&] { session.emplace(runtime_, model_.original(), config); });
    } catch (const RuntimeError& error) {
      throw Error(fmt::format("ONNX Runtime {} cannot load {}: {}; {}", runtime_.version(),
                              model_.name(), error.what(), advice_on_loading(error.what())));
    }
    const measure::Contender run_plain = [this, &session](measure::RunPurpose) {
      cupti::stop_own_tracing();
      return measure::time_call(steady_now, [&] { session->run(*feeds_); });
    };
    status_("warming up");
    context.timing.first_run_time = run_plain(measure::RunPurpose::warm_up);
    const auto warm_time = measure::warm_up(run_plain, budget_, steady_now);
    slowest_run_ = std::max(slowest_run_, warm_time.value_or(*context.timing.first_run_time));
    context.peak_memory.resident_bytes = memory.peak_bytes();
    plain_runs_.push_back(run_plain);
  }

  void compare_outputs() {
    if (backends_.size() < 2) return;
    status_("comparing outputs");
    profile_of(0).context.interleaving.emplace();
    const auto expected = contestants_.front().plain->compute(*feeds_);
    for (size_t index = 1; index < backends_.size(); ++index) {
      profile::Context& context = profile_of(index).context;
      context.interleaving = {.place = static_cast<int64_t>(index)};
      const size_t warnings = context.warnings.size();
      check_outputs(contestants_[index].plain->compute(*feeds_), expected,
                    backends_[index].provider, context);
      if (context.warnings.size() > warnings && may_saturate(backends_.front(), model_.graph())) {
        context.warnings.back().text +=
            " On x86 without VNNI it is the runtime's own int8 sums that saturate: compare with "
            "--session-option session.x64quantprecision=1.";
      }
    }
  }

  void start_recorder(size_t index) {
    status_("loading for the profiler");
    Recorder& recorder = contestants_[index].recorder.emplace(runtime_, model_, backends_[index],
                                                              *feeds_, profile_of(index));
    const measure::Contender run_profiled = [&recorder](measure::RunPurpose purpose) {
      return recorder.run(purpose);
    };
    status_("warming up");
    const Nanoseconds cold_time = run_profiled(measure::RunPurpose::warm_up);
    const auto warm_time = measure::warm_up(run_profiled, budget_, steady_now);
    slowest_run_ = std::max(slowest_run_, warm_time.value_or(cold_time));
    profiled_runs_.push_back(run_profiled);
  }

  void take_turns() {
    // The plain runs of the back ends are next to each other, since they are what is compared.
    std::vector<measure::Contender> contenders = plain_runs_;
    contenders.insert(contenders.end(), profiled_runs_.begin(), profiled_runs_.end());
    const ContentionMeter contention;
    const measure::Timings timings = measure::interleave(
        contenders, slowest_run_, budget_, steady_now, [&](size_t runs, Nanoseconds elapsed) {
          status_(fmt::format("measuring: {}, {:.1f} s", counted(static_cast<int64_t>(runs), "run"),
                              static_cast<double>(elapsed) / measure::second));
        });
    const double waiting_share = contention.waiting_share();

    status_("reading the profile");
    for (size_t index = 0; index < backends_.size(); ++index) {
      Recorder& recorder = *contestants_[index].recorder;
      Recording& recording = measurement_.recordings[index];
      recorder.finish();
      recording.executed = std::move(recorder.executed_graph());
      recording.offered = std::move(recorder.offered_graph());
      recording.step_results = recorder.step_results();
      recording.device_steps = recorder.device_steps();
      recording.device_trace = recorder.take_device_trace();
      profile::Profile& profile = recording.profile;
      for (const double time : timings.nanoseconds[index]) {
        profile.plain_run_times.push_back(static_cast<Nanoseconds>(time));
      }
      profile.context.timing.stop_reason = measure::stop_reason_name(timings.stop_reason);
      profile.context.timing.waiting_share = waiting_share;
    }
  }

  const Runtime& runtime_;
  const Model& model_;
  std::span<const SessionConfig> backends_;
  const measure::Budget& budget_;
  const StatusListener& status_;

  // Each refers to those before it.
  Measurement measurement_;
  Inputs inputs_;
  std::optional<Feeds> feeds_;
  std::deque<Contestant> contestants_;
  std::vector<measure::Contender> plain_runs_;
  std::vector<measure::Contender> profiled_runs_;
  Nanoseconds slowest_run_ = 0;
};

}  // namespace

Measurement measure_model(const Runtime& runtime, const Model& model,
                          std::span<const SessionConfig> backends, const ShapeCase& shapes,
                          const Inputs& data, measure::Budget budget,
                          const StatusListener& status) {
  if (!shapes.error.empty()) throw ShapeError(shapes.error);
  if (budget.time) *budget.time *= std::ssize(backends);
  try {
    return Measurer(runtime, model, backends, budget, status).measure(shapes, data);
  } catch (const std::bad_alloc&) {
    throw ShapeError(fmt::format("it does not fit in memory; {}", smaller_shape));
  } catch (const RuntimeError& error) {
    if (is_out_of_memory(error.what())) {
      throw ShapeError(
          fmt::format("it does not fit in memory ({}); {}", error.what(), smaller_shape));
    }
    if (is_gpu_failure(error.what())) throw Error(error.what());
    throw ShapeError(
        fmt::format("the model rejects it ({}); try other sizes with --shape or --dim, or real "
                    "data with --input",
                    error.what()));
  }
}

}  // namespace layerprof::collect
