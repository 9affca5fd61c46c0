// Finds the rows by which two sets of results can be compared, and each one's time in each result.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

// What one side's results say of one row.
struct Readings {
  std::vector<double> ms;  // One for each result that has it.
  double variance = 0;     // Of the mean within a result, summed over them; 0 if unknown.
  std::string kernel;
};

struct LinedUpRow {
  std::string name;
  std::vector<std::string> merged;
  Readings before;
  Readings after;
  // The ratios that fusion alone could give the row. They differ from 1 where one side has fused a
  // layer into several others, since the other side does not say how that layer's time divides.
  double least_fusion_ratio = 1;
  double most_fusion_ratio = 1;
};

struct LineUp {
  ComparedRows rows_are = ComparedRows::layers;
  bool is_device_clock = false;
  LinedUpRow whole;
  std::vector<LinedUpRow> rows;
  std::vector<LinedUpRow> groups;  // Of repeated blocks, each with all that is inside it.
};

// By the layers' own times if both sides name the same layers, and else by operator or kernel.
// Where one side has fused layers that the other runs apart, the row is their sum. A layer that is
// fused into several keeps its own row. Throws Error if the sides have nothing in common.
LineUp line_up(std::span<const Result* const> before, std::span<const Result* const> after);

}  // namespace layerprof::analyze
