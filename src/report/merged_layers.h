// One tree of layers for several results of one model.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "analyze/leading_clock.h"
#include "analyze/report.h"

namespace layerprof::report {

// The layers of all the results, joined by path, for choosing which to show; their times are never
// printed. Each has the longest time that it has in any result, so a layer that matters in one is
// not folded away. A result's times are counted in units of `unit_ms(result)`.
std::vector<analyze::LayerRow> merge_layers(std::span<const analyze::Result> results,
                                            const auto& unit_ms) {
  std::vector<analyze::LayerRow> merged;
  std::map<std::string_view, int> places;
  for (const analyze::Result& result : results) {
    const double unit = unit_ms(result);
    const analyze::LeadingClock clock(result);
    for (const analyze::LayerRow& layer : result.layers) {
      const auto [place, is_new] = places.try_emplace(layer.path, static_cast<int>(merged.size()));
      if (is_new) {
        analyze::LayerRow& added = merged.emplace_back(layer);
        if (layer.parent >= 0) added.parent = places.at(result.layers[layer.parent].path);
        added.total_ms = added.self_ms = 0;
        added.backward_ms = added.device_ms = std::nullopt;
      }
      analyze::LayerRow& shared = merged[place->second];
      shared.total_ms = std::max(*shared.total_ms, clock.total(layer).mean_ms.value_or(0) / unit);
      shared.self_ms = std::max(*shared.self_ms, clock.own(layer).mean_ms.value_or(0) / unit);
    }
  }
  return merged;
}

}  // namespace layerprof::report
