#include "tune/band_search.h"

#include <vector>

#include "engine/program.h"
#include "tune/pick_fastest.h"

namespace layerprof::tune {
namespace {

// The default first. All the sizes that would cut no feature map count as one candidate.
std::vector<int64_t> propose_sizes(const BandSearch& search) {
  const auto cuts = [&](int64_t bytes) {
    return bytes <= search.largest_map_bytes / engine::fewest_bands;
  };
  std::vector<int64_t> sizes = {search.default_bytes};
  if (cuts(search.default_bytes)) sizes.push_back(0);
  for (const int64_t bytes : {search.default_bytes / 2, search.default_bytes * 4}) {
    if (cuts(bytes)) sizes.push_back(bytes);
  }
  return sizes;
}

}  // namespace

std::optional<int64_t> search_bands(const BandSearch& search) {
  const std::vector<int64_t> proposed = propose_sizes(search);
  // A comparison that cannot finish would only take time from the search for kernels.
  constexpr int64_t fewest_runs_each = 10;
  if (proposed.size() < 2 ||
      search.time_left() < fewest_runs_each * std::ssize(proposed) * search.run_time) {
    return std::nullopt;
  }
  std::vector<int64_t> sizes;
  std::vector<std::function<measure::Nanoseconds()>> timers;
  for (const int64_t bytes : proposed) {
    if (auto timer = search.prepare(bytes)) {
      sizes.push_back(bytes);
      timers.push_back(std::move(timer));
    }
  }
  if (timers.empty()) return std::nullopt;
  // The size only changes the order in which rows are computed, so there is nothing to check.
  const std::optional<Fastest> fastest =
      pick_fastest({.count = timers.size(),
                    .time = [&](size_t index) { return timers[index](); },
                    .is_correct = [](size_t) { return true; },
                    .is_time_up = [&] { return search.time_left() <= 0; }});
  if (!fastest) return std::nullopt;
  return sizes[fastest->index];
}

}  // namespace layerprof::tune
