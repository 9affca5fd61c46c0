#include "app/tune_precisions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "collect/onnx/plugin/plugin.h"
#include "collect/onnx/runtime/runtime_error.h"
#include "engine/claim.h"
#include "platform/files.h"
#include "platform/text.h"

namespace layerprof::app {
namespace {

using Outputs = std::map<std::string, collect::TensorData>;

constexpr size_t probe_samples = 2;

class SessionBench final : public tune::PrecisionBench {
 public:
  explicit SessionBench(const PrecisionJob& job)
      : job_(job),
        sink_(job.runtime, {}, [this](const ort_plugin::GroupRun& run) { note(run); }, &mix_) {
    for (const Sample& sample : job.samples.searched) searched_.push_back(case_of(sample));
    for (const Sample& sample : job.samples.kept) kept_.push_back(case_of(sample));
    // The engine stands in for a runtime that may be unable to run the model.
    const bool needs_engine =
        std::ranges::any_of(job.model.graph().nodes, engine::is_beyond_some_runtimes);
    collect::SessionConfig config = job.config;
    if (!needs_engine) {
      collect::SessionConfig plain = config;
      plain.provider = {};
      plain.options.emplace("session.x64quantprecision", "1");
      collect::Session reference(job.runtime, job.model.original(), plain);
      expect_outputs_of(reference);
    }
    sink_.watch(config.provider);
    session_.emplace(job.runtime, job.model.original(), config);
    if (needs_engine) expect_outputs_of(*session_);
    probes_.assign(searched_.begin(), searched_.begin() + probe_samples);
    for (Case& probe : probes_) probe.expected = outputs_of(*session_, probe);
  }

  Run run(const engine::Precisions& mix) override {
    mix_ = mix;
    session_->run(searched_.front().inputs);
    run_ = {};
    run_.time = session_->run(searched_.front().inputs).time;
    sink_.check();
    return run_;
  }

  double error(const engine::Precisions& mix, Samples samples) override {
    mix_ = mix;
    const bool is_probe = samples == Samples::probe;
    double worst = 0;
    double squares = 0;
    for (const Case& sample : is_probe ? probes_ : samples == Samples::kept ? kept_ : searched_) {
      double own = 0;
      for (const auto& [name, tensor] : outputs_of(*session_, sample)) {
        own = std::max(own, collect::relative_l2_error(tensor, sample.expected.at(name)));
      }
      worst = std::max(worst, own);
      squares += own * own;
    }
    return is_probe ? std::sqrt(squares / probe_samples) : worst;
  }

  // Tells apart all that a layer's error depends on, but for its own group's weights.
  uint64_t fingerprint() const {
    uint64_t sum = engine::fingerprint(job_.processor);
    for (const Case& probe : probes_) {
      for (const auto& [name, tensor] : probe.expected) sum += engine::fingerprint(tensor.bytes);
    }
    return sum;
  }

 private:
  struct Case {
    std::string name;
    collect::Values inputs;
    Outputs expected;
  };

  Case case_of(const Sample& sample) const {
    return {sample.path.string(), collect::to_values(job_.runtime, sample.inputs)};
  }

  Outputs outputs_of(collect::Session& session, const Case& sample) {
    try {
      return collect::copies_of(job_.runtime, session.run(sample.inputs).outputs);
    } catch (const collect::RuntimeError& error) {
      sink_.check();
      throw Error(fmt::format("the model cannot run the sample {}: {}", sample.name, error.what()));
    }
  }

  void expect_outputs_of(collect::Session& session) {
    for (std::vector<Case>* const samples : {&searched_, &kept_}) {
      for (Case& sample : *samples) sample.expected = outputs_of(session, sample);
    }
  }

  void note(const ort_plugin::GroupRun& run) {
    for (const ort_plugin::StepRecord& step : std::span(run.steps, run.step_count)) {
      if (*step.layer_key == '\0' || step.arithmetic == engine::Arithmetic::u8_s8) continue;
      LayerRun& layer = run_.layers[step.layer_key];
      const auto* const product = std::get_if<engine::MatrixProduct>(step.problem);
      layer = {step.arithmetic, layer.time + step.end_ns - step.start_ns,
               product != nullptr ? product->output_rows() : INT64_MAX};
    }
  }

  const PrecisionJob& job_;
  engine::Precisions mix_;
  Run run_;
  collect::PluginSink sink_;
  std::vector<Case> searched_;
  std::vector<Case> kept_;
  std::vector<Case> probes_;
  std::optional<collect::Session> session_;
};

// A line for each error, as "layer|arithmetic|error". It is only a cache, so a fault costs nothing
// but the time to measure again.
class ErrorFile {
 public:
  explicit ErrorFile(uint64_t fingerprint) {
    const std::optional<std::filesystem::path> folder = cache_folder();
    if (!folder) return;
    path_ = *folder / fmt::format("layer-errors-{:016x}.txt", fingerprint);
    const std::string text = try_read_file(path_).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      const std::vector<std::string_view> fields = split(line, '|');
      const auto arithmetic =
          fields.size() == 3 ? engine::arithmetic_named(fields[1]) : std::nullopt;
      const auto error = arithmetic ? parse_number<double>(fields[2]) : std::nullopt;
      if (error >= 0.0) errors[{std::string(fields[0]), *arithmetic}] = *error;
    }
    saved_count_ = errors.size();
  }

  void save() {
    if (path_.empty() || std::exchange(saved_count_, errors.size()) == errors.size()) return;
    std::string text;
    for (const auto& [key, error] : errors) {
      text += fmt::format("{}|{}|{}\n", key.first, name_of(key.second), error);
    }
    try {
      std::error_code ignored;
      std::filesystem::create_directories(path_.parent_path(), ignored);
      write_file(path_, text);
    } catch (const Error&) {
      path_.clear();
    }
  }

  tune::LayerErrors errors;

 private:
  std::filesystem::path path_;
  size_t saved_count_ = 0;
};

}  // namespace

tune::ChosenPrecisions tune_precisions(const PrecisionJob& job,
                                       const collect::StatusListener& status) {
  status("running the samples");
  SessionBench bench(job);
  ErrorFile file(bench.fingerprint());
  tune::ChosenPrecisions chosen = tune::search_precisions(
      bench, {job.max_error, [&] { return measure::steady_now() >= job.deadline; }}, file.errors,
      [&](const std::string& text) {
        file.save();
        status(text);
      });
  if (chosen.error <= job.max_error) return chosen;
  throw Error(fmt::format(
      "nothing meets --max-error {:g}: even in the model's own precision, the engine's outputs "
      "differ from the runtime's by {:.1e}. Raise the limit; if that figure is large, the model "
      "amplifies "
      "rounding or draws random numbers",
      job.max_error, chosen.error));
}

}  // namespace layerprof::app
