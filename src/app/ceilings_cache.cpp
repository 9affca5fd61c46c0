#include "app/ceilings_cache.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "measure/ceilings.h"
#include "measure/peak_loops.h"
#include "measure/statistics.h"
#include "platform/error.h"
#include "platform/files.h"
#include "platform/text.h"

namespace layerprof::app {
namespace {

namespace fs = std::filesystem;
using profile::Profile;

// A file is the key, a line with the two rates of arithmetic, and a line for each bandwidth.
std::optional<profile::Ceilings> read_cached(const fs::path& file, const std::string& key) {
  std::istringstream text(try_read_file(file).value_or(""));
  std::string stored_key;
  profile::Ceilings ceilings;
  std::getline(text, stored_key) >> ceilings.gflops >> ceilings.int8_gops;
  for (profile::Bandwidth level; text >> level.working_set_bytes >> level.gbytes_per_s;) {
    if (level.gbytes_per_s <= 0) return std::nullopt;
    ceilings.bandwidths.push_back(level);
  }
  const bool is_whole =
      text.eof() && ceilings.gflops > 0 && ceilings.int8_gops > 0 && !ceilings.bandwidths.empty();
  return stored_key == key && is_whole ? std::optional(ceilings) : std::nullopt;
}

void write_cached(const fs::path& file, const std::string& key, const profile::Ceilings& ceilings) {
  std::string text = fmt::format("{}\n{} {}\n", key, ceilings.gflops, ceilings.int8_gops);
  for (const profile::Bandwidth& level : ceilings.bandwidths) {
    text += fmt::format("{} {}\n", level.working_set_bytes, level.gbytes_per_s);
  }
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  try {
    write_file(file, text);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they are measured again next time.
  }
}

class CeilingsCache {
 public:
  explicit CeilingsCache(int threads)
      : threads_(std::min(threads, processor_.cores)),
        key_(fmt::format("{}; {}; caches {}; threads {}", processor_.name,
                         measure::instruction_set(), fmt::join(processor_.cache_bytes, " "),
                         threads_)) {
    // Machines that share a home folder each get a file.
    if (file_) *file_ /= fmt::format("ceilings-{:016x}.txt", std::hash<std::string>()(key_));
  }

  std::optional<profile::Ceilings> read() const {
    return file_ ? read_cached(*file_, key_) : std::nullopt;
  }

  void write(const profile::Ceilings& ceilings) const {
    if (file_) write_cached(*file_, key_, ceilings);
  }

  MachineCeilings measure() const {
    constexpr double most_waiting = 0.05;
    const measure::Ceilings measured =
        measure::measure_ceilings(processor_, threads_, measure::steady_now);
    MachineCeilings result{.ceilings = {.gflops = measured.gflops, .int8_gops = measured.int8_gops},
                           .was_disturbed = measured.waiting_share > most_waiting};
    for (const auto& [bytes, rate] : measured.bandwidths) {
      result.ceilings.bandwidths.push_back({bytes, rate});
    }
    return result;
  }

 private:
  Processor processor_ = detect_processor();
  int threads_;
  std::string key_;
  std::optional<fs::path> file_ = cache_folder();
};

constexpr std::string_view disturbed_text =
    "Something else was using the processor while its ceilings were measured, so shares of the "
    "roof are too high. Run `layerprof info` once when the machine is quiet.";

// Winograd's algorithm skips arithmetic, and 16-bit floats may have units of their own.
bool is_bound_by_ceiling(const Profile& profile, const profile::Site& site) {
  const std::string type =
      site.inputs.empty() ? "" : to_lower(profile.strings[site.inputs[0].type]);
  return site.work.flops > 0.0 && !contains(profile.strings[site.kernel], "winograd") &&
         !contains(type, "16") && !contains(type, "half");
}

// The share of the ceiling that half of the time in arithmetic reaches. A single node may pass it
// on any machine, as a convolution does that skips its padding.
double usual_share_of_ceiling(const Profile& profile) {
  constexpr double shortest_ns = 50'000;  // Recorders round to microseconds.
  std::vector<measure::Moments> times(profile.sites.size());
  for (const profile::Span& span : profile.spans) {
    times[span.site].add(static_cast<double>(span.duration));
  }
  const profile::Ceilings& ceilings = *profile.context.hardware.ceilings;
  std::multimap<double, double> time_by_share;
  double total_ns = 0;
  for (size_t id = 0; id < times.size(); ++id) {
    const profile::Site& site = profile.sites[id];
    const double mean_ns = times[id].mean();
    if (mean_ns < shortest_ns || !is_bound_by_ceiling(profile, site)) continue;
    const double peak = site.is_integer ? ceilings.int8_gops : ceilings.gflops;
    const double site_ns = mean_ns * static_cast<double>(times[id].count());
    time_by_share.emplace(*site.work.flops / mean_ns / peak, site_ns);
    total_ns += site_ns;
  }
  double slower_ns = 0;
  for (const auto& [share, site_ns] : time_by_share) {
    slower_ns += site_ns;
    if (2 * slower_ns >= total_ns) return share;
  }
  return 0;
}

void keep_higher(profile::Ceilings& kept, const profile::Ceilings& other) {
  kept.gflops = std::max(kept.gflops, other.gflops);
  kept.int8_gops = std::max(kept.int8_gops, other.int8_gops);
  if (kept.bandwidths.size() != other.bandwidths.size()) return;
  for (size_t level = 0; level < kept.bandwidths.size(); ++level) {
    double& rate = kept.bandwidths[level].gbytes_per_s;
    rate = std::max(rate, other.bandwidths[level].gbytes_per_s);
  }
}

}  // namespace

MachineCeilings machine_ceilings(int threads, bool measure_again) {
  const CeilingsCache cache(threads);
  if (auto cached = measure_again ? std::nullopt : cache.read()) return {std::move(*cached)};
  MachineCeilings measured = cache.measure();
  if (!measured.was_disturbed) cache.write(measured.ceilings);
  return measured;
}

void add_ceilings(const MachineCeilings& machine, profile::Context& context) {
  context.hardware.ceilings = machine.ceilings;
  if (machine.was_disturbed)
    context.warnings.push_back({profile::WarningKind::noisy, std::string(disturbed_text)});
}

void raise_beaten_ceilings(std::span<Profile> profiles) {
  std::vector<Profile*> trusting;  // Those that have ceilings, and no warning about them.
  for (Profile& profile : profiles) {
    const profile::Context& context = profile.context;
    const bool is_warned =
        std::ranges::count(context.warnings, disturbed_text, &profile::Warning::text) > 0;
    if (context.hardware.ceilings && context.runtime.threads && !is_warned)
      trusting.push_back(&profile);
  }
  const auto beats_ceiling = [](const Profile* profile) {
    return usual_share_of_ceiling(*profile) > 1;
  };
  if (std::ranges::none_of(trusting, beats_ceiling)) return;

  const profile::Context& first = trusting.front()->context;
  const CeilingsCache cache(static_cast<int>(*first.runtime.threads));
  profile::Ceilings raised = *first.hardware.ceilings;
  keep_higher(raised, cache.measure().ceilings);
  cache.write(raised);
  for (Profile* const profile : trusting) {
    constexpr double most_share = 1.1;  // A clock that boosts for a moment explains this much.
    profile->context.hardware.ceilings = raised;
    const double share = usual_share_of_ceiling(*profile);
    if (share <= most_share) continue;
    profile->context.warnings.push_back(
        {profile::WarningKind::above_roof,
         fmt::format(
             "Much of the arithmetic ran at {:.0f}% of this machine's measured peak, so "
             "shares of the roof are too high. Either the kernels skip some of it or use "
             "matrix units, or the machine is shared: run `layerprof info --remeasure` when "
             "it is quiet.",
             100 * share)});
  }
}

}  // namespace layerprof::app
