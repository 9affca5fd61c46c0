#include "app/tune_settings.h"

#include <algorithm>
#include <array>
#include <memory>

#include "collect/onnx/runtime/runtime_error.h"
#include "tune/pick_fastest.h"

namespace layerprof::app {
namespace {

using collect::SessionConfig;
using Change = std::function<void(SessionConfig&)>;

constexpr const char* spinning_key = "session.intra_op.allow_spinning";
// Two sessions with the same settings can differ by a few percent, through where their memory lies.
constexpr double least_gain = 1.05;

std::vector<Change> list_changes(const SettingsJob& job) {
  std::vector<Change> changes;
  const int threads = job.config.threads;
  for (int fewer = threads / 2; job.may_change_threads && fewer >= 1; fewer /= 2) {
    changes.emplace_back([&job, fewer](SessionConfig& config) {
      config.threads = fewer;
      job.adapt_plan(config);
    });
  }
  if (threads > 1 && !job.config.options.contains(spinning_key)) {
    changes.emplace_back([](SessionConfig& config) {
      if (config.threads > 1) config.options[spinning_key] = "0";
    });
  }
  if (job.config.fuse)
    changes.emplace_back([](SessionConfig& config) { config.basic_only = true; });
  return changes;
}

}  // namespace

void tune_settings(const SettingsJob& job, profile::Recipe& recipe) {
  const auto open = [&](const SessionConfig& config) {
    auto session = std::make_unique<collect::Session>(job.runtime, job.model.original(), config);
    session->run(job.inputs);
    return session;
  };
  SessionConfig best = job.config;
  std::array<std::unique_ptr<collect::Session>, 2> sessions;  // The best, and its challenger.
  for (const Change& change : list_changes(job)) {
    if (job.is_time_up()) break;
    SessionConfig changed = best;
    change(changed);
    if (changed.threads == best.threads && changed.basic_only == best.basic_only &&
        changed.options == best.options)
      continue;
    try {
      if (!sessions[0]) sessions[0] = open(best);
      sessions[1].reset();
      sessions[1] = open(changed);
      std::array<std::vector<measure::Nanoseconds>, 2> times;
      const auto time = [&](size_t index) {
        sessions[index]->run(job.inputs);  // It refills the caches, which the other has used.
        return times[index].emplace_back(sessions[index]->run(job.inputs).time);
      };
      const std::optional<tune::Fastest> fastest =
          tune::pick_fastest({2, time, [](size_t) { return true; }, job.is_time_up});
      if (!fastest || fastest->index == 0) continue;
      std::ranges::sort(times[0]);
      const double gain = static_cast<double>(times[0][times[0].size() / 2]) / fastest->median_ns;
      if (gain < least_gain) continue;
      recipe.settings_gain *= gain;
      best = changed;
      std::swap(sessions[0], sessions[1]);
    } catch (const collect::RuntimeError&) {  // NOLINT(bugprone-empty-catch)
      // A setting with which the model fails is not the fastest.
    }
  }
  recipe.threads = best.threads;
  recipe.stops_spinning =
      best.options.contains(spinning_key) && best.options.at(spinning_key) == "0";
  recipe.is_basic_only = best.basic_only;
}

}  // namespace layerprof::app
