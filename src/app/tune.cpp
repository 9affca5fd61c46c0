#include "app/tune.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "analyze/compare/backend_changes.h"
#include "app/plan_file.h"
#include "app/tune_kernels.h"
#include "app/tune_precisions.h"
#include "app/tune_settings.h"
#include "collect/onnx/plugin/plugin.h"
#include "engine/claim.h"
#include "engine/cpu/backend.h"
#include "platform/cleanup.h"
#include "platform/files.h"
#include "platform/text.h"

namespace layerprof::app {
namespace {

using measure::Nanoseconds;
using measure::steady_now;
using profile::Profile;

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
    const std::set<std::string> groups = groups_in(records);
    if (groups.empty()) {
      // The engine takes nothing, or the model cannot run. In the second case the confirmation
      // throws, so the plan is saved only after it.
      RunRequest trial = confirmation_;
      trial.backend_options.plan.clear();
      std::vector<Profile> profiles = confirm(trial);
      plan_->save();
      return conclude(std::move(profiles), records);
    }

    for (const std::string& group : groups) plan_->section.vetoes.erase(group);
    plan_->save();
    std::vector<Profile> profiles = confirm(confirmation_);
    if (may_leave_to_runtime(profiles, records) && is_slower_at_every_shape(profiles)) {
      plan_->section.vetoes.insert(groups.begin(), groups.end());
      plan_->save();
      for (ShapeRecord& record : records) record.tuning.vetoed = true;
    }
    return conclude(std::move(profiles), records);
  }

 private:
  static std::set<std::string> groups_in(std::span<const ShapeRecord> records) {
    std::set<std::string> groups;
    for (const ShapeRecord& record : records)
      groups.insert(record.groups.begin(), record.groups.end());
    return groups;
  }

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
  void withdraw_precision(const std::string& layer) {
    if (request_.max_error || plan_->section.precisions.erase(layer) == 0 ||
        std::exchange(has_withdrawn_precisions_, true)) {
      return;
    }
    plan_->warnings.push_back({profile::WarningKind::plan_unused,
                               "The plan had lower precisions for this model. They were taken out, "
                               "since --max-error was not given; with it, they come back."});
  }

  std::vector<Profile> conclude(std::vector<Profile> profiles, std::vector<ShapeRecord>& records) {
    const bool uses_engine = !groups_in(records).empty() && !records.front().tuning.vetoed;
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
    const collect::Values feeds = feeds_of(runtime_, model_, passes_.front());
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

  // Whether a plan may leave the model to the runtime. It may not if some versions of the runtime
  // cannot run the model, or if the runtime's integer sums saturate where the engine's are exact.
  bool may_leave_to_runtime(std::span<const Profile> profiles,
                            std::span<const ShapeRecord> records) const {
    const auto differs = [](const Profile& profile) { return profile.context.output_error() > 0; };
    const bool saturates = std::ranges::any_of(records, &ShapeRecord::has_integer_problem) &&
                           std::ranges::any_of(profiles, differs);
    return !may_need_engine() && !saturates;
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
    const bool has_precisions = !plan_->section.precisions.empty();
    ShapeRecord record = tune_kernels({runtime_, model_, pass, config_, machine_, gpu_.get(),
                                       has_precisions ? &precisions_.mix : nullptr, request_.trials,
                                       deadline, passes_.size() > 1},
                                      *plan_, status_);
    record.tuning.plan = std::filesystem::path(confirmation_.backend_options.plan).filename();
    for (const std::string& layer : record.layers) withdraw_precision(layer);
    return record;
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
