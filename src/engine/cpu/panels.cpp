#include "engine/cpu/panels.h"

#include <algorithm>

namespace layerprof::engine::cpu {

ConvShape merge_groups(ConvShape problem, int64_t lanes) {
  int64_t merged = std::max<int64_t>(lanes / problem.group_outputs(), 1);
  while (problem.groups % merged != 0) --merged;
  problem.groups /= merged;
  return problem;
}

std::vector<Panel> cut_panels(const ConvShape& problem, int64_t tile_vectors, int64_t lanes) {
  std::vector<Panel> panels;
  const int64_t outputs = problem.group_outputs();
  int64_t widths_before = 0;
  for (int64_t group = 0; group < problem.groups; ++group) {
    for (int64_t first = 0; first < outputs; first += tile_vectors * lanes) {
      const int64_t columns = std::min(tile_vectors * lanes, outputs - first);
      const int64_t vectors = divide_up(columns, lanes);
      panels.push_back({group * outputs + first, columns, vectors, vectors * lanes,
                        group * problem.group_inputs(), widths_before});
      widths_before += vectors * lanes;
    }
  }
  return panels;
}

void pack_panel(const ConvShape& problem, const Weights& weights, const Panel& panel,
                const Routines& routines, float* packed) {
  const int64_t taps = problem.taps();
  const int64_t inputs = problem.group_inputs();
  const float* const source = weights.floats() + panel.first_output * weights.output_stride;
  if (panel.columns < panel.width) std::fill_n(packed, taps * inputs * panel.width, 0.0F);
  if (taps == 1 && weights.input_stride == 1) {
    routines.transpose(source, weights.output_stride, {packed, panel.width, inputs, panel.columns});
  } else {
    for (int64_t input = 0; input < inputs; ++input) {
      routines.transpose(source + input * weights.input_stride, weights.output_stride,
                         {packed + input * panel.width, inputs * panel.width, taps, panel.columns});
    }
  }
  if (weights.scale != 1) {
    for (float& weight : std::span(packed, taps * inputs * panel.width)) weight *= weights.scale;
  }
}

}  // namespace layerprof::engine::cpu
