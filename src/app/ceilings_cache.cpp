#include "app/ceilings_cache.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "analyze/tables/roofline.h"
#include "analyze/timeline/tally.h"
#include "analyze/timeline/working_set.h"
#include "measure/ceilings.h"
#include "measure/peak_loops.h"
#include "platform/error.h"
#include "platform/files.h"
#include "platform/text.h"

namespace layerprof::app {
namespace {

namespace fs = std::filesystem;
using profile::Profile;

void keep_higher(profile::Ceilings& kept, const profile::Ceilings& other) {
  kept.gflops = std::max(kept.gflops, other.gflops);
  kept.int8_gops = std::max(kept.int8_gops, other.int8_gops);
  if (kept.bandwidths.size() != other.bandwidths.size()) return;
  for (size_t level = 0; level < kept.bandwidths.size(); ++level) {
    double& rate = kept.bandwidths[level].gbytes_per_s;
    rate = std::max(rate, other.bandwidths[level].gbytes_per_s);
  }
}

// The file's first line is the key. The second has the two rates of arithmetic, and 1 if the
// measurement was disturbed or else 0. Each further line is a working set and its bandwidth.
class CeilingsCache {
 public:
  explicit CeilingsCache(int threads)
      : threads_(std::min(threads, processor_.cores)),
        key_(fmt::format("version 3; {}; {}; caches {}; threads {}", processor_.name,
                         measure::instruction_set(), fmt::join(processor_.cache_bytes, " "),
                         threads_)) {
    // Machines that share a home folder each get a file.
    if (file_) *file_ /= fmt::format("ceilings-{:016x}.txt", std::hash<std::string>()(key_));
  }

  std::optional<MachineCeilings> read() const {
    if (!file_) return std::nullopt;
    std::istringstream text(try_read_file(*file_).value_or(""));
    std::string key;
    MachineCeilings machine;
    profile::Ceilings& ceilings = machine.ceilings;
    std::getline(text, key) >> ceilings.gflops >> ceilings.int8_gops >> machine.was_disturbed;
    for (profile::Bandwidth level; text >> level.working_set_bytes >> level.gbytes_per_s;) {
      if (level.gbytes_per_s <= 0) return std::nullopt;
      ceilings.bandwidths.push_back(level);
    }
    const bool is_whole =
        text.eof() && ceilings.gflops > 0 && ceilings.int8_gops > 0 && !ceilings.bandwidths.empty();
    return key == key_ && is_whole ? std::optional(machine) : std::nullopt;
  }

  // Measures the ceilings, keeps any higher figures of `earlier`, and stores the result.
  MachineCeilings measure(const std::optional<MachineCeilings>& earlier) const {
    const measure::Ceilings measured = measure::measure_ceilings(processor_, threads_);
    MachineCeilings machine{{measured.gflops, measured.int8_gops}, measured.was_disturbed};
    for (const auto& [bytes, rate] : measured.bandwidths) {
      machine.ceilings.bandwidths.push_back({bytes, rate});
    }
    if (earlier) keep_higher(machine.ceilings, earlier->ceilings);
    write(machine);
    return machine;
  }

 private:
  void write(const MachineCeilings& machine) const {
    if (!file_) return;
    std::string text = fmt::format("{}\n{} {} {:d}\n", key_, machine.ceilings.gflops,
                                   machine.ceilings.int8_gops, machine.was_disturbed);
    for (const profile::Bandwidth& level : machine.ceilings.bandwidths) {
      text += fmt::format("{} {}\n", level.working_set_bytes, level.gbytes_per_s);
    }
    std::error_code ignored;
    fs::create_directories(file_->parent_path(), ignored);
    try {
      write_file(*file_, text);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they are measured again next time.
    }
  }

  Processor processor_ = detect_processor();
  int threads_;
  std::string key_;
  std::optional<fs::path> file_ = cache_folder();
};

// A processor may have faster units for 16-bit floats, which we do not measure. The type's name is
// the runtime's or PyTorch's: "float16", "c10::BFloat16", "c10::Half".
bool is_bound_by_ceiling(const Profile& profile, const profile::Site& site) {
  const std::string type =
      site.inputs.empty() ? "" : to_lower(profile.strings[site.inputs[0].type]);
  return site.work.flops > 0.0 && !site.skips_arithmetic && !type.ends_with("float16") &&
         !type.ends_with("half");
}

// The median of the sites' rates as shares of the ceiling, weighted by their time. A single node
// may pass the ceiling on any machine, as a convolution does that skips its padding.
double usual_share_of_ceiling(const Profile& profile, const profile::Ceilings& ceilings) {
  constexpr double shortest_call_ms = 0.05;  // Recorders round to microseconds.
  constexpr double flops_per_ms_at_one_gflops = 1e6;
  const analyze::Tally tally = analyze::tally_runs(profile, analyze::Timeline(profile));
  std::multimap<double, double> time_by_share;
  double total_ms = 0;
  for (size_t id = 0; id < tally.sites.size(); ++id) {
    const profile::Site& site = profile.sites[id];
    const double calls = tally.sites[id].calls.mean();
    const double ms = tally.sites[id].total_ms.mean();
    if (ms <= shortest_call_ms * calls || !is_bound_by_ceiling(profile, site)) continue;
    const double peak = analyze::gflops_for(ceilings, site);
    time_by_share.emplace(calls * *site.work.flops / (ms * peak * flops_per_ms_at_one_gflops), ms);
    total_ms += ms;
  }
  double slower_ms = 0;
  for (const auto& [share, ms] : time_by_share) {
    slower_ms += ms;
    if (2 * slower_ms >= total_ms) return share;
  }
  return 0;
}

std::optional<profile::Warning> doubt_about(const MachineCeilings& machine, double usual_share) {
  constexpr double most_share = 1.1;  // A clock that boosts for a moment explains this much.
  if (machine.was_disturbed) {
    return profile::Warning{
        profile::WarningKind::noisy,
        "Threads kept losing their cores while this machine's ceilings were measured, so shares of "
        "the roof may be too high. Run `layerprof info` once when the machine is quiet."};
  }
  if (usual_share <= most_share) return std::nullopt;
  return profile::Warning{
      profile::WarningKind::above_roof,
      fmt::format(
          "Much of the arithmetic ran at {:.0f}% of this machine's measured peak, so shares "
          "of the roof are too high. Either the kernels skip some of it or use matrix "
          "units, or the machine is shared: run `layerprof info --remeasure` when it is "
          "quiet.",
          100 * usual_share)};
}

}  // namespace

MachineCeilings machine_ceilings(int threads, bool ignores_cache) {
  const CeilingsCache cache(threads);
  const std::optional<MachineCeilings> cached = ignores_cache ? std::nullopt : cache.read();
  return cached && !cached->was_disturbed ? *cached : cache.measure(cached);
}

void add_ceilings(std::span<Profile* const> profiles, int threads) {
  if (profiles.empty()) return;
  MachineCeilings machine = machine_ceilings(threads);
  const auto find_shares = [&] {
    std::vector<double> shares;
    for (const Profile* const profile : profiles) {
      shares.push_back(usual_share_of_ceiling(*profile, machine.ceilings));
    }
    return shares;
  };
  std::vector<double> shares = find_shares();
  if (std::ranges::max(shares) > 1 && !machine.was_disturbed) {
    machine = CeilingsCache(threads).measure(machine);
    shares = find_shares();
  }
  for (size_t index = 0; index < profiles.size(); ++index) {
    profile::Context& context = profiles[index]->context;
    context.hardware.ceilings = machine.ceilings;
    context.hardware.streamed_bytes = analyze::count_streamed_bytes(*profiles[index]);
    if (const auto doubt = doubt_about(machine, shares[index])) context.warnings.push_back(*doubt);
  }
}

}  // namespace layerprof::app
