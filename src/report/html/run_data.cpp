#include "report/html/run_data.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/memory/peak.h"
#include "analyze/steps/training_steps.h"
#include "report/html/timeline_data.h"
#include "report/memory_view.h"

namespace layerprof::report {
namespace {

using analyze::in_ms;
using analyze::Level;
using analyze::Lifetime;
using analyze::Result;
using profile::MemoryKind;
using profile::Nanoseconds;

struct Window {
  profile::Run time;
  std::string name;
};

Window choose_window(const profile::Profile& profile, const analyze::Timeline& timeline,
                     std::optional<Nanoseconds> peak) {
  const std::vector<analyze::TrainingStep> steps =
      analyze::find_training_steps(profile, timeline, analyze::find_activities(profile, timeline));
  if (steps.size() > 1 && profile.plain_run_times.empty()) {
    const auto step =
        !peak ? std::prev(steps.end()) : std::ranges::find_if(steps, [&](const auto& one) {
          return one.on_host.start <= *peak && *peak <= one.on_host.end();
        });
    if (step != steps.end()) {
      return {{step->on_host.start, step->whole.end() - step->on_host.start},
              fmt::format("step {} of {}", step - steps.begin() + 1, steps.size())};
    }
  }
  if (profile.runs.empty() || (profile.runs.size() == 1 && profile.plain_run_times.empty()))
    return {analyze::run_around(profile, 0), "the recording"};
  if (peak) return {analyze::run_around(profile, *peak), "one run"};
  std::vector<profile::Run> runs = profile.runs;
  std::ranges::sort(runs, {}, &profile::Run::duration);
  return {runs[runs.size() / 2], "one run"};
}

// Each slice of the window keeps its highest and its last level, so that no spike is lost.
std::vector<bool> choose_samples(std::span<const Level> levels, const profile::Run& window) {
  constexpr double slices = 400;
  const auto slice_of = [&window](const Level& level) {
    if (level.moment == analyze::before_all) return -1;
    return static_cast<int>(slices * static_cast<double>(level.moment.time - window.start) /
                            static_cast<double>(window.duration));
  };
  std::vector<bool> is_kept(levels.size(), false);
  size_t highest = 0;
  for (size_t index = 0; index < levels.size(); ++index) {
    if (levels[index].bytes > levels[highest].bytes) highest = index;
    if (index + 1 < levels.size() && slice_of(levels[index + 1]) == slice_of(levels[index]))
      continue;
    is_kept[highest] = is_kept[index] = true;
    highest = index + 1;
  }
  return is_kept;
}

// One of the areas that are stacked.
struct MemorySeries {
  std::string name;
  std::optional<std::string> path;  // Of a layer that stands for it.
  double held = 0;
  std::vector<double> bytes;
};

// The last two are for the other layers, and for what no layer holds.
std::vector<MemorySeries> name_layer_series(const Result& result,
                                            std::vector<size_t>& series_of_layer) {
  constexpr size_t most_named = 5;
  const Holders holders = find_holders(result);
  const size_t count = std::min(most_named, holders.portions.size());
  std::vector<MemorySeries> series;
  std::vector<size_t> of_row(holders.tree.rows.size(), count);
  std::vector<bool> is_whole(holders.tree.rows.size(), false);
  for (const analyze::Portion& portion : std::span(holders.portions).first(count)) {
    of_row[portion.row] = series.size();
    is_whole[portion.row] = !portion.is_own_work;
    const int first_member = holders.tree.groups[portion.row].members.front();
    series.push_back({name_of(holders.tree, portion), result.layers[first_member].path});
  }
  for (size_t row = 0; row < of_row.size(); ++row) {
    const int parent = holders.tree.rows[row].parent;
    if (parent < 0 || !is_whole[parent]) continue;
    of_row[row] = of_row[parent];
    is_whole[row] = true;
  }
  for (const int row : holders.tree.row_of_layer) series_of_layer.push_back(of_row[row]);
  series.push_back({"other layers"});
  series.push_back({"other"});
  return series;
}

void add_series(DataWriter& json, std::string_view name, const std::vector<MemorySeries>& all) {
  json.add_each(name, all, [&json](const MemorySeries& series) {
    json.add("name", series.name);
    if (series.path) json.key("path").value(printable(*series.path));
    json.key("bytes").value(series.bytes);
  });
}

void add_memory(DataWriter& json, const Result& result, const analyze::Lifetimes& lifetimes,
                const profile::Run& window) {
  std::vector<MemorySeries> kinds;
  kinds.reserve(profile::memory_kind_names.size());
  for (const std::string_view name : profile::memory_kind_names)
    kinds.push_back({std::string(name)});
  std::vector<size_t> series_of_layer;
  std::vector<MemorySeries> layers = name_layer_series(result, series_of_layer);
  kinds.back().held = layers.back().held =
      static_cast<double>(result.context.memory.unlisted_bytes.value_or(0));

  const std::vector<Level> levels = analyze::list_levels(lifetimes.all);
  const std::vector<bool> is_kept = choose_samples(levels, window);
  std::vector<double> times;
  for (size_t index = 0; index < levels.size(); ++index) {
    const Lifetime& tensor = lifetimes.all[levels[index].lifetime];
    const auto change = static_cast<double>(levels[index].is_start ? tensor.bytes : -tensor.bytes);
    const bool is_held = tensor.kind != MemoryKind::other && tensor.layer != profile::no_layer;
    kinds[static_cast<size_t>(tensor.kind)].held += change;
    (is_held ? layers[series_of_layer[tensor.layer]] : layers.back()).held += change;
    if (!is_kept[index]) continue;
    times.push_back(in_ms(std::max(levels[index].moment.time, window.start) - window.start));
    for (MemorySeries& series : kinds) series.bytes.push_back(series.held);
    for (MemorySeries& series : layers) series.bytes.push_back(series.held);
  }
  json.key("memory").begin_object();
  json.key("times").value(times);
  add_series(json, "kinds", kinds);
  if (result.has_named_layers()) add_series(json, "layers", layers);
  json.key("peakBytes").value(result.memory->peak_bytes);
  const Nanoseconds peak = analyze::choose_peak(lifetimes).moment.time;
  json.add("peakMs", in_ms(std::max(peak, window.start) - window.start));
  json.add("peakName", result.memory->failure ? "Out of memory" : "Peak");
  json.end_object();
}

}  // namespace

void add_run(DataWriter& json, const Result& result) {
  if (!result.recording) return;
  const profile::Profile& profile = *result.recording;
  const analyze::Timeline timeline(profile);
  analyze::Lifetimes lifetimes = analyze::find_lifetimes(profile, timeline);
  std::optional<Nanoseconds> peak;
  if (result.memory && result.memory->at_ms) peak = analyze::choose_peak(lifetimes).moment.time;
  const Window window = choose_window(profile, timeline, peak);
  if (window.time.duration <= 0 || (profile.spans.empty() && !peak)) return;

  json.key("run").begin_object();
  json.add("name", window.name);
  json.add("ms", in_ms(window.time.duration));
  if (peak) {
    lifetimes.keep_within(window.time);
    add_memory(json, result, lifetimes, window.time);
  }
  add_lanes(json, profile, timeline, window.time);
  json.end_object();
}

}  // namespace layerprof::report
