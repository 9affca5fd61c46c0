#include "analyze/timeline/working_set.h"

#include <set>
#include <tuple>

#include "analyze/timeline/timeline.h"

namespace layerprof::analyze {

// No source says where a tensor is. Each node of a graph is taken to have weights of its own, and a
// module's operators to read the same ones if they read equally many.
double count_streamed_bytes(const profile::Profile& profile) {
  const Timeline timeline(profile);
  std::set<std::tuple<profile::LayerId, profile::SiteId, double>> counted;
  double total = 0;
  for (size_t index = 0; index < timeline.spans.size(); ++index) {
    const profile::SiteId id = timeline.spans[index].site;
    const profile::Site& site = profile.sites[id];
    const double bytes = site.work.streamed_bytes;
    if (bytes <= 0) continue;
    const profile::SiteId node = site.kind == profile::SiteKind::node ? id : -1;
    if (counted.emplace(timeline.owners[index].layer, node, bytes).second) total += bytes;
  }
  return total;
}

}  // namespace layerprof::analyze
