// The summaries: of everything, of each GPU, and of each NVTX range.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <utility>

#include "report/nvprof/parts.h"
#include "report/nvprof/table.h"
#include "report/terminal_text.h"

namespace layerprof::report::nvprof {
namespace {

using profile::Nanoseconds;
using profile::Profile;
using profile::SiteKind;
using profile::Span;
using profile::SummaryRow;

// The rows under one label of a table, one for each name. They are totals, where the analysis has
// means for each run.
class Section {
 public:
  void add(const Profile& profile, const Span& span) {
    add(profile, {.site = span.site,
                  .calls = 1,
                  .total = span.duration,
                  .min = span.duration,
                  .max = span.duration});
  }

  void add(const Profile& profile, const SummaryRow& more) {
    if (!more.total) return;
    const auto [place, is_new] = places_.try_emplace(profile.sites[more.site].name, rows_.size());
    if (is_new) return rows_.push_back(more);
    SummaryRow& row = rows_[place->second];
    const auto both = [](const auto& first, const auto& second, const auto& combine) {
      return first && second ? std::optional(combine(*first, *second)) : std::nullopt;
    };
    row = {
        .site = row.site,
        .calls = both(row.calls, more.calls, std::plus()),
        .total = *row.total + *more.total,
        .min = both(row.min, more.min, [](auto one, auto other) { return std::min(one, other); }),
        .max = std::max(row.max, more.max)};
    has_stated_shares_ = false;
  }

  // The longest first. Text has the label on its first row only.
  std::vector<Row> lay_out(const Profile& profile, std::string_view label, bool is_csv) const {
    std::vector<SummaryRow> sorted = rows_;
    std::ranges::stable_sort(sorted, std::greater(), &SummaryRow::total);
    double whole = 0;
    for (const SummaryRow& row : sorted) whole += static_cast<double>(*row.total);
    const auto time = [](std::optional<Nanoseconds> known) {
      return known ? Cell(static_cast<double>(*known)) : Cell();
    };
    std::vector<Row> rows;
    for (SummaryRow& row : sorted) {
      const int64_t calls = std::llround(row.calls.value_or(0));
      if (!row.mean && calls > 0) row.mean = *row.total / calls;
      if (!row.percent || !has_stated_shares_) {
        row.percent = whole > 0 ? 100 * static_cast<double>(*row.total) / whole : 0;
      }
      rows.push_back({std::string(is_csv || rows.empty() ? label : ""), Percent{*row.percent},
                      time(row.total), row.calls ? Cell(calls) : Cell(), time(row.mean),
                      time(row.min), time(row.max), profile.strings[profile.sites[row.site].name]});
    }
    return rows;
  }

 private:
  std::vector<SummaryRow> rows_;
  std::unordered_map<profile::StringId, size_t> places_;
  bool has_stated_shares_ = true;
};

struct Summary {
  Section range;
  Section gpu;
  Section api;

  // `item` is a Span or a SummaryRow.
  void add(const Profile& profile, const auto& item) {
    const SiteKind kind = profile.sites[item.site].kind;
    if (profile::is_device_work(kind)) gpu.add(profile, item);
    if (kind == SiteKind::api) api.add(profile, item);
  }
};

void write_table(const Profile& profile, const Summary& summary, const Layout& layout,
                 std::string& out) {
  const auto rows_of = [&](const Section& section, bool is_wanted, std::string_view label) {
    if (layout.csv && label != "Range:") label.remove_suffix(1);
    return is_wanted ? section.lay_out(profile, label, layout.csv) : std::vector<Row>();
  };
  const std::vector<Row> range = rows_of(summary.range, true, "Range:");
  const std::vector<Row> gpu = rows_of(summary.gpu, layout.gpu, "GPU activities:");
  const std::vector<Row> api = rows_of(summary.api, layout.api, "API calls:");

  TableWriter table({{"Type", 16},
                     {.heading = "Time(%)", .width = 7, .is_percent = true},
                     {"Time", 8, &time_scale},
                     {"Calls", 8},
                     {"Avg", 8, &time_scale},
                     {"Min", 8, &time_scale},
                     {"Max", 8, &time_scale},
                     {"Name", 4}},
                    layout, out);
  for (const Row& row : gpu.empty() && range.empty() ? api : gpu) table.choose_units_by(row);
  bool has_headings = false;
  const auto write_section = [&](const std::vector<Row>& rows, std::string_view if_empty) {
    if (rows.empty() && !if_empty.empty()) {
      out += fmt::format("{}{}.\n", if_empty, range.empty() ? "" : " in this range");
    }
    if (!rows.empty() && !std::exchange(has_headings, true)) table.write_headings();
    for (const Row& row : rows) table.write(row);
  };
  write_section(range, "");
  write_section(gpu, layout.gpu ? no_kernels : "");
  write_section(api, layout.api ? no_calls : "");
}

void write_per_gpu(const Profile& profile, Layout layout, std::string_view prefix,
                   std::string& out) {
  std::map<int64_t, Summary> summaries;
  for (const profile::Gpu& gpu : profile.context.hardware.gpus) summaries[gpu.id];
  for (const Span& span : profile.spans) {
    if (const auto gpu = profile.tracks[span.track].device) summaries[*gpu].add(profile, span);
  }
  if (summaries.empty()) out += fmt::format("{}.\n", no_kernels);
  layout.gpu = true;
  layout.api = false;
  for (const auto& [gpu, summary] : summaries) {
    out +=
        fmt::format("\n{} Device \"{}\"\n", prefix, printable(describe_gpu(profile.context, gpu)));
    write_table(profile, summary, layout, out);
  }
}

// In the order in which nvprof lists ranges.
struct RangeKey {
  int64_t thread;
  bool is_in_default_domain;
  std::string_view domain;
  std::string_view name;

  auto operator<=>(const RangeKey&) const = default;
};

// A range holds the launches that its thread began in it, and their work whenever that ran.
std::map<RangeKey, Summary> summarize_ranges(const Profile& profile) {
  std::vector<Span> ranges;
  std::ranges::copy_if(profile.spans, std::back_inserter(ranges), [&](const Span& span) {
    return is_range(profile, profile.sites[span.site]);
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
  std::map<RangeKey, Summary> summaries;
  std::map<RangeKey, Place> counted_until;  // A range may lie in another of its name.
  for (const Span& range : ranges) {
    const profile::Site& site = profile.sites[range.site];
    const RangeKey key{profile.tracks[range.track].thread, site.domain == profile::StringId::empty,
                       domain_of(profile, site), profile.strings[site.name]};
    Summary& summary = summaries[key];
    summary.range.add(profile, range);
    Place& counted = counted_until.try_emplace(key, place_of(range)).first->second;
    const Place end(range.track, range.end());
    for (auto launch =
             std::ranges::lower_bound(launches, std::max(counted, place_of(range)), {}, place_of);
         launch != launches.end() && place_of(*launch) < end; ++launch) {
      summary.add(profile, *launch);
      for (const Span* const work : work_of[launch->link]) summary.add(profile, *work);
    }
    counted = std::max(counted, end);
  }
  return summaries;
}

void write_ranges(const Profile& profile, const Layout& layout, std::string_view prefix,
                  std::string& out) {
  const std::map<RangeKey, Summary> summaries = summarize_ranges(profile);
  if (summaries.empty()) return;
  out += fmt::format("\n{} NVTX result:\n", prefix);
  const RangeKey* previous = nullptr;
  for (const auto& [key, summary] : summaries) {
    const auto& [thread, is_in_default_domain, domain, name] = key;
    const bool is_new_thread = previous == nullptr || previous->thread != thread;
    if (is_new_thread)
      out += fmt::format("{}   Thread \"{}\" (id = {})\n", prefix, unnamed, thread);
    if (is_new_thread || previous->domain != domain) {
      out += fmt::format("{}     Domain \"{}\"\n", prefix, printable(domain));
    }
    out += fmt::format("{}       Range \"{}\"\n", prefix, printable(name));
    write_table(profile, summary, layout, out);
    out += "\n";
    previous = &key;
  }
}

}  // namespace

void write_summary(const Profile& profile, const Layout& layout, std::string_view prefix,
                   std::string& out) {
  if (layout.per_gpu) return write_per_gpu(profile, layout, prefix, out);
  Summary summary;
  for (const SummaryRow& row : profile.summary_rows) summary.add(profile, row);
  for (const Span& span : profile.spans) summary.add(profile, span);
  write_table(profile, summary, layout, out);
  write_ranges(profile, layout, prefix, out);
}

}  // namespace layerprof::report::nvprof
