#include "app/tune_kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "collect/onnx/plugin/borrowed_threads.h"
#include "collect/onnx/plugin/plugin.h"
#include "platform/memory.h"
#include "platform/text.h"
#include "tune/band_search.h"
#include "tune/kernel_bench.h"

namespace layerprof::app {
namespace {

using measure::Nanoseconds;
using measure::steady_now;

class ShapeSearch {
 public:
  ShapeSearch(const KernelJob& job, PlanFile& plan, const collect::StatusListener& status)
      : job_(job), plan_(plan), status_(status) {}

  ShapeRecord run() {
    if (!job_.pass.shapes.error.empty()) return {};

    status_("listing the model's problems");
    std::optional<AllocationLimit> limit;
    // A GPU's driver reserves far more addresses than it uses.
    if (const auto available = available_memory_bytes(); available && !job_.gpu) {
      limit.emplace(*available + job_.model.external_data_bytes());
    }
    try {
      const collect::Values feeds = feeds_of(job_.runtime, job_.model, job_.pass);
      // Bands come first, since their heights are part of the kernels' problems.
      collect::SessionConfig config = job_.config;
      if (const std::optional<int64_t> bytes = choose_bands(feeds)) {
        config.provider.options[ort_plugin::band_option] = std::to_string(*bytes);
      }
      const std::vector<tune::Workload> workloads = list_problems(config, feeds);
      if (workloads.empty()) return record_;
      if (job_.gpu) {
        tune::GpuBench bench(workloads, *job_.gpu);
        search_kernels(workloads, bench);
      } else {
        const collect::BorrowedThreads threads(job_.runtime, job_.model.original(), config, feeds);
        tune::KernelBench bench(workloads, job_.machine, threads.parallel_for(), steady_now);
        search_kernels(workloads, bench);
      }
    } catch (const collect::RuntimeError&) {  // NOLINT(bugprone-empty-catch)
      // The confirmation meets the same failure, and explains it.
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): likewise.
    }
    return record_;
  }

 private:
  // Runs the model once, and shows each group's run to `visit`.
  void watch_run(collect::SessionConfig config, const collect::Values& feeds,
                 const collect::PluginSink::OnRun& visit) const {
    collect::PluginSink sink(job_.runtime, {}, visit, job_.precisions);
    sink.watch(config.provider);
    collect::Session(job_.runtime, job_.model.original(), config).run(feeds);
    sink.check();
  }

  // One size serves all the model's groups. Returns nothing if the default is to be used.
  std::optional<int64_t> choose_bands(const collect::Values& feeds) {
    if (job_.config.provider.options.contains(ort_plugin::band_option)) return std::nullopt;
    std::set<std::string> keys;
    int64_t largest_map_bytes = 0;
    Nanoseconds run_time = 0;
    watch_run(job_.config, feeds, [&](const ort_plugin::GroupRun& run) {
      if (run.largest_chained_map_bytes > 0) keys.emplace(run.band_key);
      largest_map_bytes = std::max(largest_map_bytes, run.largest_chained_map_bytes);
      if (run.step_count > 0)
        run_time += run.steps[run.step_count - 1].end_ns - run.steps->start_ns;
    });
    auto& planned = plan_.section.bands;
    if (keys.empty()) return std::nullopt;
    if (const auto known = planned.find(*keys.begin()); known != planned.end())
      return known->second;
    if (job_.trials < 2) return std::nullopt;

    const Nanoseconds start = steady_now();
    const std::optional<int64_t> bytes = tune::search_bands(
        {.largest_map_bytes = largest_map_bytes,
         .default_bytes = job_.machine.band_bytes(),
         .prepare = [&](int64_t size) { return prepare_with_bands(feeds, size); },
         .run_time = run_time,
         .time_left = [&] { return std::midpoint(start, job_.deadline) - steady_now(); }});
    if (!bytes) return std::nullopt;
    record_.tuning.time += steady_now() - start;
    for (const std::string& key : keys) planned[key] = *bytes;
    return bytes;
  }

  std::function<Nanoseconds()> prepare_with_bands(const collect::Values& feeds,
                                                  int64_t bytes) const {
    status_("trying sizes of bands");
    collect::SessionConfig config = job_.config;
    config.provider.options[ort_plugin::band_option] = std::to_string(bytes);
    try {
      const auto session =
          std::make_shared<collect::Session>(job_.runtime, job_.model.original(), config);
      session->run(feeds);
      return [session, &feeds] {
        return measure::time_call(steady_now, [&] { session->run(feeds); });
      };
    } catch (const collect::RuntimeError&) {
      return {};  // Without bands, the model may not fit in memory.
    }
  }

  // The distinct problems of one run. Also notes the groups that they are in.
  std::vector<tune::Workload> list_problems(const collect::SessionConfig& config,
                                            const collect::Values& feeds) {
    std::vector<tune::Workload> workloads;
    watch_run(config, feeds, [&](const ort_plugin::GroupRun& run) {
      record_.groups.emplace(run.key);
      for (const ort_plugin::StepRecord& step : std::span(run.steps, run.step_count)) {
        record_.layers.emplace(step.layer_key);
        if (step.problem == nullptr) continue;
        const auto type = static_cast<graph::ElementType>(step.input.type);
        if (engine::traits_of(type).is_quantised()) record_.has_integer_problem = true;
        const auto known = std::ranges::find(workloads, *step.problem, &tune::Workload::problem);
        if (known != workloads.end()) {
          ++known->calls;
        } else {
          workloads.push_back({*step.problem});
        }
      }
    });
    return workloads;
  }

  void search_kernels(const std::vector<tune::Workload>& workloads, tune::Bench& bench) {
    // Saving after every batch of candidates would take longer than timing small problems.
    constexpr Nanoseconds save_interval = 250 * measure::millisecond;
    Nanoseconds last_save = 0;
    const Nanoseconds start = steady_now();
    const tune::Progress progress =
        tune::search(workloads, bench, {job_.trials, job_.deadline - steady_now()}, steady_now,
                     plan_.section, [&](const tune::Progress& so_far) {
                       if (steady_now() - last_save < save_interval) return;
                       plan_.save();
                       last_save = steady_now();
                       status_(fmt::format(
                           "tuning {}{}: {}, {:.0f} s", counted(std::ssize(workloads), "problem"),
                           job_.is_in_sweep ? " at " + job_.pass.shapes.title : "",
                           counted(so_far.trials, "trial"),
                           static_cast<double>(last_save - start) / measure::second));
                     });
    plan_.save();

    record_.tuning.problems = std::ssize(workloads);
    record_.tuning.trials = progress.trials;
    record_.tuning.ran_out_of_time = progress.ran_out_of_time;
    record_.rejected = progress.rejected;
    for (size_t index = 0; index < workloads.size(); ++index) {
      record_.spent[key_of(workloads[index].problem)] = progress.spent[index];
      record_.tuning.time += progress.spent[index];
    }
  }

  const KernelJob& job_;
  PlanFile& plan_;
  const collect::StatusListener& status_;
  ShapeRecord record_;
};

}  // namespace

ShapeRecord tune_kernels(const KernelJob& job, PlanFile& plan,
                         const collect::StatusListener& status) {
  return ShapeSearch(job, plan, status).run();
}

collect::Values feeds_of(const collect::Runtime& runtime, const collect::Model& model,
                         const Pass& pass) {
  const auto& shapes = pass.shapes.shapes;
  return collect::to_values(
      runtime, collect::generate_inputs(model.infer_shapes(shapes), shapes, pass.data));
}

}  // namespace layerprof::app
