#include "app/tune.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "analyze/compare/backend_changes.h"
#include "app/plan_file.h"
#include "app/tune_precisions.h"
#include "app/tune_settings.h"
#include "collect/onnx/plugin/borrowed_threads.h"
#include "collect/onnx/plugin/plugin.h"
#include "engine/claim.h"
#include "engine/cpu/backend.h"
#include "platform/cleanup.h"
#include "platform/files.h"
#include "platform/memory.h"
#include "platform/text.h"
#include "tune/band_search.h"
#include "tune/gpu_bench.h"
#include "tune/kernel_bench.h"

namespace layerprof::app {
namespace {

using measure::Nanoseconds;
using measure::steady_now;
using profile::Profile;

// What the search did at one shape.
struct ShapeRecord {
  profile::Tuning tuning;
  std::map<std::string, Nanoseconds> spent;  // By the problem's key.
  int rejected = 0;
};

// The run that follows the search, and compares the tuned engine with the other back ends.
RunRequest confirmation_of(const TuneRequest& request, const std::optional<Samples>& samples) {
  RunRequest run = request.run;
  if (samples) run.input_files = {{.path = samples->searched.front().path}};
  // If several back ends are the engine, the last is tuned. It moves to the end of the list.
  const auto named = std::find_if(run.backends.rbegin(), run.backends.rend(), names_engine);
  const std::string tuned = named != run.backends.rend() ? *named : "native";
  std::erase(run.backends, tuned);
  if (run.backends.empty()) run.backends = {"ort"};
  run.backends.push_back(tuned);
  run.backend_options.plan = plan_path(request.run);
  return run;
}

class Tuner {
 public:
  Tuner(const TuneRequest& request, const collect::StatusListener& status)
      : request_(request),
        status_(status),
        model_(load_model(request.run)),
        samples_(request.max_error ? std::optional(read_samples(model_.graph(), request.samples))
                                   : std::nullopt),
        confirmation_(confirmation_of(request, samples_)),
        passes_(plan_passes(model_, confirmation_)),
        had_plan_(std::filesystem::exists(confirmation_.backend_options.plan)) {
    // The search's sessions use no plan. One that leaves a group to the runtime would hide
    // problems.
    BackendOptions options = request.run.backend_options;
    options.plan.clear();
    const Backend tuned = configure_backends(runtime_, confirmation_.backends, options).back();
    config_ = tuned.config;
    gpu_ = tuned.gpu;
    if (gpu_ && request.max_error) {
      throw UsageError("--max-error is for the engine on the processor; a GPU takes --precision");
    }
    if (may_need_engine() && !runtime_can_load()) std::erase(confirmation_.backends, "ort");
    machine_ =
        engine::cpu::detect_machine(config_.threads, config_.provider.options["instructions"]);
    plan_.emplace(confirmation_.backend_options.plan,
                  gpu_ ? gpu_->target() : engine::cpu::make_backend(machine_)->target());
  }

  std::vector<Profile> run() {
    // The confirmation needs some of the time: to load its sessions, and to measure.
    const Nanoseconds deadline =
        start_ + (request_.time ? *request_.time * 6 / 10 : tune::Limits().time);
    if (request_.max_error) choose_precisions(deadline);
    // Precisions bring most of the gain, so kernels get little time after them.
    const Nanoseconds kernel_deadline =
        request_.max_error && !request_.time
            ? std::min(deadline, steady_now() + 20 * measure::second)
            : deadline;
    std::vector<ShapeRecord> records;
    for (int64_t index = 0; index < std::ssize(passes_); ++index) {
      const Nanoseconds share = (kernel_deadline - steady_now()) / (std::ssize(passes_) - index);
      records.push_back(search_shape(passes_[index], steady_now() + share));
    }
    if (groups_.empty()) {
      // The engine takes nothing, or the model cannot run. In the second case the confirmation
      // throws, so the plan is saved only after it.
      RunRequest trial = confirmation_;
      trial.backend_options.plan.clear();
      std::vector<Profile> profiles = confirm(trial);
      plan_->save();
      return conclude(std::move(profiles), records);
    }

    for (const std::string& group : groups_) plan_->section.vetoes.erase(group);
    plan_->save();
    std::vector<Profile> profiles = confirm(confirmation_);
    if (may_leave_to_runtime(profiles) && is_slower_at_every_shape(profiles)) {
      plan_->section.vetoes.insert(groups_.begin(), groups_.end());
      plan_->save();
      for (ShapeRecord& record : records) record.tuning.vetoed = true;
    }
    return conclude(std::move(profiles), records);
  }

 private:
  void choose_precisions(Nanoseconds deadline) {
    precisions_ = tune_precisions({runtime_, model_, config_, machine_.description(), *samples_,
                                   *request_.max_error, deadline},
                                  status_);
    precision_time_ = steady_now() - start_;
    for (const std::string& layer : precisions_.layers) plan_->section.precisions.erase(layer);
    plan_->section.precisions.insert(precisions_.mix.begin(), precisions_.mix.end());
    plan_->save();
  }

  // Without --max-error nothing may lose precision, whatever an earlier tuning allowed.
  void withdraw_precision(const char* layer) {
    if (request_.max_error || plan_->section.precisions.erase(layer) == 0 ||
        std::exchange(has_withdrawn_precisions_, true)) {
      return;
    }
    plan_->warnings.push_back({profile::WarningKind::plan_unused,
                               "The plan had lower precisions for this model. They were taken out, "
                               "since --max-error was not given; with it, they come back."});
  }

  std::vector<Profile> conclude(std::vector<Profile> profiles, std::vector<ShapeRecord>& records) {
    const bool uses_engine = !groups_.empty() && !records.front().tuning.vetoed;
    const std::filesystem::path plan = confirmation_.backend_options.plan;
    // Programs written for the first release may expect the file, so only --max-error omits it.
    if (!uses_engine && request_.max_error && !had_plan_) {
      std::filesystem::remove(plan);
      for (ShapeRecord& record : records) record.tuning.plan.clear();
    }
    if (request_.max_error) describe_precisions(records.back().tuning);
    if (request_.run.model) records.back().tuning.recipe = find_recipe(uses_engine);
    return annotate(std::move(profiles), records);
  }

  void describe_precisions(profile::Tuning& tuning) const {
    profile::ErrorBudget& budget = tuning.error_budget.emplace(
        profile::ErrorBudget{*request_.max_error, precisions_.error, std::ssize(samples_->searched),
                             std::ssize(samples_->kept), std::ssize(precisions_.layers)});
    for (const tune::MeasuredMix& mix : precisions_.mixes) {
      budget.trade_offs.push_back({mix.error, mix.time, mix.lowered_layers, mix.is_chosen});
    }
    tuning.time += precision_time_;
    tuning.ran_out_of_time = tuning.ran_out_of_time || precisions_.ran_out_of_time;
  }

  // The settings must suit every shape, so they are searched only if there is one.
  profile::Recipe find_recipe(bool uses_engine) {
    const std::string& plan = confirmation_.backend_options.plan;
    profile::Recipe recipe{request_.run.model->string(), uses_engine ? plan : ""};
    recipe.threads = config_.threads;
    if (gpu_ && uses_engine) {
      recipe.device = config_.provider.options["device"];
      recipe.precision = name_of(gpu_->precision());
    }
    if (gpu_ || passes_.size() > 1) return recipe;

    status_("trying the runtime's settings");
    collect::SessionConfig config = config_;
    config.provider.options["plan"] = plan;
    if (!uses_engine) config.provider = {};
    const TemporaryPath folder = TemporaryPath::folder();
    const Nanoseconds end =
        request_.time ? start_ + *request_.time : steady_now() + 20 * measure::second;
    const collect::Values feeds = feeds_of(passes_.front());
    const auto adapt_plan = [&](collect::SessionConfig& changed) {
      if (!uses_engine) return;
      changed.provider.options["threads"] = std::to_string(changed.threads);
      changed.provider.options["plan"] = folder.path() / "trial.plan";
      save_precisions(changed.provider.options["plan"], changed.threads);
    };
    tune_settings({runtime_, model_, feeds, config, !request_.run.backend_options.threads,
                   adapt_plan, [end] { return steady_now() >= end; }},
                  recipe);
    if (uses_engine && recipe.threads != config_.threads)
      save_precisions(plan, static_cast<int>(recipe.threads));
    return recipe;
  }

  // Gives a plan a section for another number of threads, with this model's precisions.
  void save_precisions(const std::filesystem::path& path, int threads) const {
    PlanFile file(path, {machine_.description(), threads});
    for (const std::string& layer : precisions_.layers) file.section.precisions.erase(layer);
    file.section.precisions.insert(precisions_.mix.begin(), precisions_.mix.end());
    file.save();
  }

  collect::Values feeds_of(const Pass& pass) const {
    const auto& shapes = pass.shapes.shapes;
    return collect::to_values(
        runtime_, collect::generate_inputs(model_.infer_shapes(shapes), shapes, pass.data));
  }

  // Whether a plan may leave the model to the runtime. It may not if some versions of the runtime
  // cannot run the model, or if the runtime's integer sums saturate where the engine's are exact.
  bool may_leave_to_runtime(const std::vector<Profile>& profiles) const {
    const auto differs = [](const Profile& profile) { return profile.context.output_error() > 0; };
    return !may_need_engine() && !(has_integer_problem_ && std::ranges::any_of(profiles, differs));
  }

  bool may_need_engine() const {
    return std::ranges::any_of(model_.graph().nodes, engine::is_beyond_some_runtimes);
  }

  bool runtime_can_load() const {
    collect::SessionConfig plain = config_;
    plain.provider = {};
    try {
      const collect::Session session(runtime_, model_.original(), plain);
      return true;
    } catch (const collect::RuntimeError&) {
      return false;
    }
  }

  ShapeRecord search_shape(const Pass& pass, Nanoseconds deadline) {
    const collect::ShapeCase& shapes = pass.shapes;
    ShapeRecord record{
        {.plan = std::filesystem::path(confirmation_.backend_options.plan).filename()}};
    if (!shapes.error.empty()) return record;

    status_("listing the model's problems");
    std::optional<AllocationLimit> limit;
    // A GPU's driver reserves far more addresses than it uses.
    if (const auto available = available_memory_bytes(); available && !gpu_) {
      limit.emplace(*available + model_.external_data_bytes());
    }
    try {
      const collect::Values feeds = feeds_of(pass);
      // Bands come first, since their heights are part of the kernels' problems.
      collect::SessionConfig config = config_;
      if (const std::optional<int64_t> bytes = choose_bands(feeds, deadline, record)) {
        config.provider.options[ort_plugin::band_option] = std::to_string(*bytes);
      }
      const std::vector<tune::Workload> workloads = list_problems(config, feeds);
      if (workloads.empty()) return record;
      if (gpu_) {
        tune::GpuBench bench(workloads, *gpu_);
        search_kernels(workloads, bench, shapes, deadline, record);
      } else {
        const collect::BorrowedThreads threads(runtime_, model_.original(), config, feeds);
        tune::KernelBench bench(workloads, machine_, threads.parallel_for(), steady_now);
        search_kernels(workloads, bench, shapes, deadline, record);
      }
    } catch (const collect::RuntimeError&) {  // NOLINT(bugprone-empty-catch)
      // The confirmation meets the same failure, and explains it.
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): likewise.
    }
    return record;
  }

  // Runs the model once, and shows each group's run to `visit`.
  void watch_run(collect::SessionConfig config, const collect::Values& feeds,
                 const collect::PluginSink::OnRun& visit) const {
    const bool has_precisions = !plan_->section.precisions.empty();
    collect::PluginSink sink(runtime_, {}, visit, has_precisions ? &precisions_.mix : nullptr);
    sink.watch(config.provider);
    collect::Session(runtime_, model_.original(), config).run(feeds);
    sink.check();
  }

  // One size serves all the model's groups. Returns nothing if the default is to be used.
  std::optional<int64_t> choose_bands(const collect::Values& feeds, Nanoseconds deadline,
                                      ShapeRecord& record) {
    if (config_.provider.options.contains(ort_plugin::band_option)) return std::nullopt;
    std::set<std::string> keys;
    int64_t largest_map_bytes = 0;
    Nanoseconds run_time = 0;
    watch_run(config_, feeds, [&](const ort_plugin::GroupRun& run) {
      if (run.largest_chained_map_bytes > 0) keys.emplace(run.band_key);
      largest_map_bytes = std::max(largest_map_bytes, run.largest_chained_map_bytes);
      if (run.step_count > 0)
        run_time += run.steps[run.step_count - 1].end_ns - run.steps->start_ns;
    });
    auto& planned = plan_->section.bands;
    if (keys.empty()) return std::nullopt;
    if (const auto known = planned.find(*keys.begin()); known != planned.end())
      return known->second;
    if (request_.trials < 2) return std::nullopt;

    const Nanoseconds start = steady_now();
    const std::optional<int64_t> bytes = tune::search_bands(
        {.largest_map_bytes = largest_map_bytes,
         .default_bytes = machine_.band_bytes(),
         .prepare = [&](int64_t size) { return prepare_with_bands(feeds, size); },
         .run_time = run_time,
         .time_left = [&] { return std::midpoint(start, deadline) - steady_now(); }});
    if (!bytes) return std::nullopt;
    record.tuning.time += steady_now() - start;
    for (const std::string& key : keys) planned[key] = *bytes;
    return bytes;
  }

  std::function<Nanoseconds()> prepare_with_bands(const collect::Values& feeds,
                                                  int64_t bytes) const {
    status_("trying sizes of bands");
    collect::SessionConfig config = config_;
    config.provider.options[ort_plugin::band_option] = std::to_string(bytes);
    try {
      const auto session = std::make_shared<collect::Session>(runtime_, model_.original(), config);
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
      groups_.emplace(run.key);
      for (const ort_plugin::StepRecord& step : std::span(run.steps, run.step_count)) {
        withdraw_precision(step.layer_key);
        if (step.problem == nullptr) continue;
        const auto type = static_cast<graph::ElementType>(step.input.type);
        if (engine::traits_of(type).is_quantised()) has_integer_problem_ = true;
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

  void search_kernels(const std::vector<tune::Workload>& workloads, tune::Bench& bench,
                      const collect::ShapeCase& shapes, Nanoseconds deadline, ShapeRecord& record) {
    // Saving after every batch of candidates would take longer than timing small problems.
    constexpr Nanoseconds save_interval = 250 * measure::millisecond;
    Nanoseconds last_save = 0;
    const Nanoseconds start = steady_now();
    const tune::Progress progress = tune::search(
        workloads, bench, {request_.trials, deadline - steady_now()}, steady_now, plan_->section,
        [&](const tune::Progress& so_far) {
          if (steady_now() - last_save < save_interval) return;
          plan_->save();
          last_save = steady_now();
          status_(fmt::format(
              "tuning {}{}: {}, {:.0f} s", counted(std::ssize(workloads), "problem"),
              passes_.size() > 1 ? " at " + shapes.title : "", counted(so_far.trials, "trial"),
              static_cast<double>(last_save - start) / measure::second));
        });
    plan_->save();

    record.tuning.problems = std::ssize(workloads);
    record.tuning.trials = progress.trials;
    record.tuning.ran_out_of_time = progress.ran_out_of_time;
    record.rejected = progress.rejected;
    for (size_t index = 0; index < workloads.size(); ++index) {
      record.spent[key_of(workloads[index].problem)] = progress.spent[index];
      record.tuning.time += progress.spent[index];
    }
  }

  std::vector<Profile> confirm(RunRequest run) const {
    if (request_.time) {
      const int64_t measurements = std::ssize(passes_) * std::ssize(run.backends);
      run.budget.time =
          std::min(*request_.time / 5 / measurements, measure::default_time_limit / 2);
    }
    return run_model(run,
                     [&](std::string_view text) { status_(fmt::format("confirming: {}", text)); });
  }

  // A veto applies to every shape, so there is none if the engine keeps up at any one of them.
  bool is_slower_at_every_shape(const std::vector<Profile>& profiles) const {
    constexpr size_t fewest_runs = 6;
    const size_t backends = confirmation_.backends.size();
    if (confirmation_.backends.front() != "ort") return false;
    for (size_t first = 0; first < profiles.size(); first += backends) {
      const auto ratio = analyze::whole_run_ratio(profiles[first], profiles[first + backends - 1]);
      if (!ratio) continue;
      if (profiles[first].plain_run_times.size() < fewest_runs ||
          analyze::verdict_on(*ratio) != analyze::Verdict::slower)
        return false;
    }
    return true;
  }

  std::vector<Profile> annotate(std::vector<Profile> profiles,
                                std::vector<ShapeRecord>& records) const {
    const size_t backends = confirmation_.backends.size();
    for (size_t index = 0; index < records.size(); ++index) {
      Profile& profile = profiles[(index + 1) * backends - 1];
      ShapeRecord& record = records[index];
      profile.context.tuning = record.tuning;
      if (record.rejected > 0)
        profile.context.lost["candidates_with_wrong_results"] = record.rejected;
      if (index == 0)
        std::ranges::copy(plan_->warnings, std::back_inserter(profile.context.warnings));
      // The outputs are meant to differ, and the report says by how much.
      if (request_.max_error) {
        std::erase_if(profile.context.warnings, [](const profile::Warning& warning) {
          return warning.kind == profile::WarningKind::outputs_differ;
        });
      }
      for (profile::Site& site : profile.sites) {
        const auto lowered = precisions_.lowered.find(
            site.precision ? profile.strings[site.precision->layer_key] : "");
        if (lowered != precisions_.lowered.end()) {
          site.precision->saved_time = lowered->second.saved_time;
          site.precision->error_share = lowered->second.error_share;
        }
        const auto spent = record.spent.find(profile.strings[site.problem]);
        if (spent != record.spent.end()) site.tuning_time = std::exchange(spent->second, 0);
      }
    }
    return profiles;
  }

  const TuneRequest& request_;
  const collect::StatusListener& status_;
  Nanoseconds start_ = steady_now();
  collect::Model model_;
  collect::Runtime runtime_ = collect::Runtime::load();
  std::optional<Samples> samples_;
  RunRequest confirmation_;
  std::vector<Pass> passes_;
  bool had_plan_;
  collect::SessionConfig config_;  // For sessions with the engine.
  engine::cpu::Machine machine_;
  std::shared_ptr<engine::Gpu> gpu_;  // Null if the engine runs on the processor.
  std::optional<PlanFile> plan_;
  std::set<std::string> groups_;  // The keys of the groups that the engine takes.
  bool has_integer_problem_ = false;
  tune::ChosenPrecisions precisions_;
  Nanoseconds precision_time_ = 0;
  bool has_withdrawn_precisions_ = false;
};

}  // namespace

std::vector<Profile> tune_model(const TuneRequest& request, const collect::StatusListener& status) {
  status("reading the model");
  return Tuner(request, status).run();
}

}  // namespace layerprof::app
