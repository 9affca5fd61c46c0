// The one tree that the page's icicle and table show: layers, then operators, then kernels.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "analyze/report.h"
#include "analyze/tables/passes.h"

namespace layerprof::report {

// Host and GPU times are never summed, so the page shows one or the other.
enum Clock : size_t { host_clock, device_clock };
using ByClock = std::array<double, 2>;

inline constexpr int no_row = -1;

struct TreeRow {
  int parent = no_row;                    // An earlier row.
  std::optional<profile::SiteKind> kind;  // None for the row of the time that no layer owns.
  std::string name;
  std::string type;
  bool is_backward = false;

  // As the tables of the other formats have them.
  analyze::Figure calls;
  analyze::Figure total_ms;  // Of the forward pass.
  analyze::Figure stddev_ms;
  analyze::Figure own_ms;  // Of both passes.
  analyze::Figure backward_ms;
  analyze::Figure device_ms;
  analyze::Throughput executed;

  // Its part of a run, which is never less than its children's together. It is less than its time
  // where operators on several threads overlap.
  ByClock width = {};
  std::optional<int> family;

  std::vector<std::string> inputs;  // A line for each different call.
  std::vector<std::string> outputs;
  std::string kernel;
  std::string provider;
  std::vector<std::string> sources;  // The model's nodes that it replaced.
  std::vector<std::string> wrapped;  // Operators that it does little more than call.
};

struct PageTree {
  std::vector<TreeRow> rows;  // The result's layers come first, in their order.
  ByClock whole = {};
  std::array<analyze::Passes, 2> passes;  // By clock.
  // The few kinds of work that take longest, which get colours of their own.
  std::vector<std::string> families;
  std::vector<analyze::Throughput> own_work;  // For each layer, without that of the layers in it.

  Clock main_clock() const { return whole[device_clock] > 0 ? device_clock : host_clock; }
};

// Without the result's recording, the tree has only layers.
PageTree make_tree(const analyze::Result& result);

}  // namespace layerprof::report
