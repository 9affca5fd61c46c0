#include "engine/cpu/panels.h"

#include <algorithm>

namespace layerprof::engine::cpu {

std::vector<Panel> cut_panels(const ConvProblem& problem, int64_t tile_vectors, int64_t lanes) {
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

void pack_panel(const ConvProblem& problem, const Weights& weights, const Panel& panel,
                const Routines& routines, float* packed) {
  const int64_t taps = problem.taps();
  const int64_t inputs = problem.group_inputs();
  const float* const source = weights.data + panel.first_output * weights.output_stride;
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

bool has_tile(const Routines& routines, const Choice& choice) {
  return choice.tile_vectors <= most_tile_vectors && choice.tile_rows <= most_tile_rows &&
         routines.multiply[choice.tile_vectors - 1][choice.tile_rows - 1] != nullptr;
}

}  // namespace layerprof::engine::cpu
