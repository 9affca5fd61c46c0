#include "analyze/tables/call_totals.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <utility>

namespace layerprof::analyze {
namespace {

using profile::Nanoseconds;
using profile::Profile;
using profile::SiteKind;
using profile::Span;
using profile::SummaryRow;

// `call` is a Span or a SummaryRow.
void add_call(const Profile& profile, const auto& call, CallTotals& totals) {
  const SiteKind kind = profile.sites[call.site].kind;
  if (profile::is_device_work(kind)) totals.gpu.add(profile, call);
  if (kind == SiteKind::api) totals.api.add(profile, call);
}

}  // namespace

void TotalsByName::add(const Profile& profile, const Span& span) {
  add(profile, {.site = span.site,
                .calls = 1,
                .total = span.duration,
                .min = span.duration,
                .max = span.duration});
}

void TotalsByName::add(const Profile& profile, const SummaryRow& more) {
  if (!more.total) return;
  const auto [place, is_new] = places_.try_emplace(profile.sites[more.site].name, rows_.size());
  if (is_new) return rows_.push_back(more);
  SummaryRow& row = rows_[place->second];
  const auto both = [](const auto& first, const auto& second, const auto& combine) {
    return first && second ? std::optional(combine(*first, *second)) : std::nullopt;
  };
  row = {.site = row.site,
         .calls = both(row.calls, more.calls, std::plus()),
         .total = *row.total + *more.total,
         .min = both(row.min, more.min, [](auto one, auto other) { return std::min(one, other); }),
         .max = std::max(row.max, more.max)};
  has_stated_shares_ = false;
}

std::vector<SummaryRow> TotalsByName::longest_first() const {
  std::vector<SummaryRow> rows = rows_;
  std::ranges::stable_sort(rows, std::greater(), &SummaryRow::total);
  double whole = 0;
  for (const SummaryRow& row : rows) whole += static_cast<double>(*row.total);
  for (SummaryRow& row : rows) {
    const int64_t calls = std::llround(row.calls.value_or(0));
    if (!row.mean && calls > 0) row.mean = *row.total / calls;
    if (!row.percent || !has_stated_shares_) {
      row.percent = whole > 0 ? 100 * static_cast<double>(*row.total) / whole : 0;
    }
  }
  return rows;
}

bool is_nvtx_range(const Profile& profile, const profile::Site& site) {
  const bool is_named = site.kind == SiteKind::layer || site.kind == SiteKind::op ||
                        site.kind == SiteKind::backward_op;
  return is_named && site.layer == profile::no_layer &&
         profile.context.source.records == profile::Recording::gpu_activity;
}

CallTotals total_calls(const Profile& profile) {
  CallTotals totals;
  for (const SummaryRow& row : profile.summary_rows) add_call(profile, row, totals);
  for (const Span& span : profile.spans) add_call(profile, span, totals);
  return totals;
}

std::map<int64_t, CallTotals> total_calls_by_gpu(const Profile& profile) {
  std::map<int64_t, CallTotals> totals;
  for (const profile::Gpu& gpu : profile.context.hardware.gpus) totals[gpu.id];
  for (const Span& span : profile.spans) {
    if (const auto gpu = profile.tracks[span.track].device) add_call(profile, span, totals[*gpu]);
  }
  return totals;
}

std::map<RangeKey, CallTotals> total_calls_by_range(const Profile& profile) {
  std::vector<Span> ranges;
  std::ranges::copy_if(profile.spans, std::back_inserter(ranges), [&](const Span& span) {
    return is_nvtx_range(profile, profile.sites[span.site]);
  });
  if (ranges.empty()) return {};
  std::unordered_map<int64_t, std::vector<const Span*>> work_of;
  for (const Span& span : profile.spans) {
    if (profile.tracks[span.track].device && span.link != profile::no_link) {
      work_of[span.link].push_back(&span);
    }
  }
  std::vector<Span> launches;
  std::ranges::copy_if(profile.spans, std::back_inserter(launches), [&](const Span& span) {
    return profile.sites[span.site].kind == SiteKind::api && work_of.contains(span.link);
  });
  profile::sort_for_nesting(ranges, profile.sites);
  profile::sort_for_nesting(launches, profile.sites);
  // A driver's call inside the runtime's has the same link, and launches nothing more.
  const auto repeats = std::ranges::unique(launches, {}, &Span::link);
  launches.erase(repeats.begin(), repeats.end());

  using Place = std::pair<profile::TrackId, Nanoseconds>;
  const auto place_of = [](const Span& span) { return Place(span.track, span.start); };
  std::map<RangeKey, CallTotals> summaries;
  std::map<RangeKey, Place> counted_until;  // A range may lie in another of its name.
  for (const Span& range : ranges) {
    const profile::Site& site = profile.sites[range.site];
    const RangeKey key{profile.tracks[range.track].thread, site.domain == profile::StringId::empty,
                       profile.strings[site.domain], profile.strings[site.name]};
    CallTotals& summary = summaries[key];
    summary.range.add(profile, range);
    Place& counted = counted_until.try_emplace(key, place_of(range)).first->second;
    const Place end(range.track, range.end());
    for (auto launch =
             std::ranges::lower_bound(launches, std::max(counted, place_of(range)), {}, place_of);
         launch != launches.end() && place_of(*launch) < end; ++launch) {
      add_call(profile, *launch, summary);
      for (const Span* const work : work_of[launch->link]) add_call(profile, *work, summary);
    }
    counted = std::max(counted, end);
  }
  return summaries;
}

}  // namespace layerprof::analyze
