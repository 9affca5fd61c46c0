#include "analyze/memory/peak.h"

#include <algorithm>
#include <map>

#include "analyze/memory/savings.h"
#include "analyze/memory/tensor_kinds.h"
#include "analyze/tables/roofline.h"
#include "graph/graph.h"

namespace layerprof::analyze {
namespace {

using profile::LayerId;
using profile::MemoryKind;
using profile::no_layer;
using profile::Profile;

std::optional<std::string> path_of(const Timeline& timeline, LayerId layer) {
  return layer == no_layer ? std::nullopt : std::optional(timeline.layers[layer].path);
}

// The layer that was running when the tensor was allocated. A gradient may be held by another.
Owner maker_of(const Timeline& timeline, const Lifetime& lifetime) {
  if (lifetime.start == before_all) return {};
  return lifetime.span == no_span ? Owner{lifetime.layer} : timeline.owners[lifetime.span];
}

std::vector<std::pair<Stage, double>> find_stage_peaks(const Timeline& timeline,
                                                       std::span<const Lifetime> lifetimes) {
  std::map<std::pair<LayerId, bool>, double> highest;
  for (const Level& level : list_levels(lifetimes)) {
    if (!level.is_start) continue;
    const Owner maker = maker_of(timeline, lifetimes[level.lifetime]);
    double& bytes = highest[{maker.layer, maker.is_backward}];
    bytes = std::max(bytes, level.bytes);
  }
  std::vector<std::pair<Stage, double>> peaks;
  peaks.reserve(highest.size());
  for (const auto& [maker, bytes] : highest) {
    peaks.push_back({{path_of(timeline, maker.first), maker.second}, bytes});
  }
  return peaks;
}

std::vector<TensorRow> list_largest(const Profile& profile, const Timeline& timeline,
                                    std::vector<Lifetime> alive, const profile::Run& run) {
  constexpr size_t most_rows = 1000;
  std::ranges::stable_sort(alive, std::greater(), &Lifetime::bytes);
  alive.resize(std::min(alive.size(), most_rows));
  const TensorKinds kinds(profile, timeline);
  const auto ms_into_run = [&run](profile::Moment moment) {
    const bool is_inside = moment.time >= run.start && moment.time <= run.end();
    return is_inside && run.duration > 0 ? Figure(in_ms(moment.time - run.start)) : std::nullopt;
  };
  std::vector<TensorRow> rows;
  for (const Lifetime& lifetime : alive) {
    TensorRow& row = rows.emplace_back(TensorRow{.name = std::string(kinds.name_of(lifetime)),
                                                 .kind = lifetime.kind,
                                                 .layer = path_of(timeline, lifetime.layer),
                                                 .bytes = static_cast<double>(lifetime.bytes),
                                                 .start_ms = ms_into_run(lifetime.start),
                                                 .end_ms = ms_into_run(lifetime.end)});
    if (row.name.empty())
      row.name = lifetime.start == before_all ? "(older than the recording)" : "(no operator)";
    if (const profile::TensorInfo* const info = kinds.info_of(lifetime)) {
      const graph::ElementType type = graph::type_from_name(profile.strings[info->type]);
      row.type = type == graph::ElementType::unknown ? profile.strings[info->type]
                                                     : std::string(graph::type_name(type));
      row.shape = info->shape;
    }
  }
  return rows;
}

void add_to_layers(std::span<const Lifetime> alive, bool knows_weights,
                   std::vector<LayerRow>& rows) {
  for (const Lifetime& lifetime : alive) {
    if (lifetime.kind == MemoryKind::other || lifetime.layer == no_layer) continue;
    rows[lifetime.layer].kinds_at_peak.of(lifetime.kind) += static_cast<double>(lifetime.bytes);
  }
  for (size_t index = rows.size(); index-- > 0;) {
    LayerRow& row = rows[index];
    for (size_t kind = 0; kind < row.kinds_at_peak.size(); ++kind) {
      accumulate(row.bytes_at_peak, row.kinds_at_peak[kind]);
      if (row.parent >= 0) rows[row.parent].kinds_at_peak[kind] += row.kinds_at_peak[kind];
    }
    if (knows_weights) row.weight_bytes = row.kinds_at_peak.of(MemoryKind::weights);
  }
}

std::optional<profile::OutOfMemory> find_failure(const Profile& profile, const Timeline& timeline,
                                                 const std::optional<Refusal>& refusal) {
  std::optional<profile::OutOfMemory> failure = profile.context.memory.failure;
  if (!refusal) return failure;
  if (!failure) failure.emplace();
  failure->bytes = refusal->bytes;
  if (refusal->span != no_span && timeline.owners[refusal->span].layer != no_layer) {
    failure->layer = path_of(timeline, timeline.owners[refusal->span].layer);
  }
  return failure;
}

}  // namespace

Level choose_peak(const Lifetimes& lifetimes) {
  if (!lifetimes.refusal) return find_peak(lifetimes.all);
  const std::vector<Level> levels = list_levels(lifetimes.all);
  const auto next = std::ranges::upper_bound(levels, lifetimes.refusal->moment, {}, &Level::moment);
  Level level = next == levels.begin() ? Level() : *std::prev(next);
  level.moment = lifetimes.refusal->moment;
  return level;
}

profile::Run run_around(const Profile& profile, profile::Nanoseconds time) {
  if (!profile.runs.empty()) {
    const auto next = std::ranges::upper_bound(profile.runs, time, {}, &profile::Run::start);
    return next == profile.runs.begin() ? *next : *std::prev(next);
  }
  profile::Nanoseconds start = INT64_MAX;
  profile::Nanoseconds end = INT64_MIN;
  const auto include = [&](profile::Nanoseconds instant) {
    start = std::min(start, instant);
    end = std::max(end, instant);
  };
  for (const profile::Span& span : profile.spans) {
    include(span.start);
    include(span.end());
  }
  for (const profile::Tensor& tensor : profile.tensors) {
    if (tensor.start) include(tensor.start->time);
    if (tensor.end) include(tensor.end->time);
  }
  return start > end ? profile::Run() : profile::Run{start, end - start};
}

void add_memory_use(const Profile& profile, const Timeline& timeline, Result& result) {
  const Lifetimes lifetimes = find_lifetimes(profile, timeline);
  if (lifetimes.all.empty()) return;
  const profile::MemoryFacts& facts = profile.context.memory;
  const Level peak = choose_peak(lifetimes);
  MemoryUse use{.device = lifetimes.device,
                .lacks_earlier_tensors = lifetimes.lacks_earlier_tensors,
                .failure = find_failure(profile, timeline, lifetimes.refusal)};

  use.kinds.of(MemoryKind::other) = static_cast<double>(facts.unlisted_bytes.value_or(0));
  std::vector<Lifetime> alive;
  for (const Lifetime& lifetime : lifetimes.all) {
    const bool is_alive = lifetime.is_alive_at(peak.moment);
    accumulate(use.kinds.of(lifetime.kind), is_alive ? static_cast<double>(lifetime.bytes) : 0);
    if (is_alive) alive.push_back(lifetime);
  }
  for (const Figure bytes : use.kinds) use.peak_bytes += bytes.value_or(0);
  if (facts.spare_bytes) use.spare_bytes = static_cast<double>(*facts.spare_bytes);
  if (lifetimes.reserved_bytes) {
    use.spare_bytes =
        std::max(static_cast<double>(*lifetimes.reserved_bytes) - use.peak_bytes, 0.0);
  }
  add_to_layers(alive, use.kinds.of(MemoryKind::weights).has_value(), result.layers);

  const profile::Run run = run_around(profile, peak.moment.time);
  if (peak.moment.time >= run.start && run.duration > 0) {
    use.at_ms = in_ms(peak.moment.time - run.start);
  }
  Owner maker = maker_of(timeline, lifetimes.all[peak.lifetime]);
  if (lifetimes.refusal) {
    maker = lifetimes.refusal->span == no_span ? Owner() : timeline.owners[lifetimes.refusal->span];
  }
  use.stage = {path_of(timeline, maker.layer), maker.is_backward};
  use.tensors = list_largest(profile, timeline, alive, run);
  if (use.failure) {
    add_savings_at_failure(profile, timeline, std::move(alive), result, use);
  } else {
    use.stage_peaks = find_stage_peaks(timeline, lifetimes.all);
    add_savings(profile, timeline, lifetimes.all, result, use);
  }
  result.memory = std::move(use);
}

void copy_fullest_run(const Profile& whole, const Timeline& timeline, const Lifetimes& lifetimes,
                      Profile& part) {
  const profile::Run* fullest = nullptr;
  double highest = 0;
  for (const Level& level : list_levels(lifetimes.all)) {
    const auto next =
        std::ranges::upper_bound(part.runs, level.moment.time, {}, &profile::Run::start);
    if (!level.is_start || level.bytes <= highest || next == part.runs.begin() ||
        level.moment.time >= std::prev(next)->end()) {
      continue;
    }
    fullest = &*std::prev(next);
    highest = level.bytes;
  }
  if (fullest == nullptr || lifetimes.lacks_earlier_tensors) return;
  Lifetimes kept = lifetimes;
  kept.keep_within(*fullest);
  const TensorKinds kinds(whole, timeline);
  for (const Lifetime& lifetime : kept.all) {
    profile::Tensor& tensor = part.tensors.emplace_back(
        profile::Tensor{.name = part.strings.intern(kinds.name_of(lifetime)),
                        .kind = lifetime.kind,
                        .layer = lifetime.layer,
                        .bytes = lifetime.bytes,
                        .device = kept.device});
    if (lifetime.start != before_all) tensor.start = lifetime.start;
    if (lifetime.end != after_all) tensor.end = lifetime.end;
    if (const profile::TensorInfo* const info = kinds.info_of(lifetime)) {
      tensor.info = {part.strings.intern(whole.strings[info->type]), info->shape};
    }
  }
}

}  // namespace layerprof::analyze
