// Sums the same layer of each repeated block into one row: "model.layers.*.mlp".
#pragma once

#include <string>
#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

struct Group {
  std::vector<int> members;   // Rows of the result's table of layers.
  bool is_block = false;      // Its own name has the star.
  bool is_repeated = false;   // It is a block, or lies in one.
  bool holds_blocks = false;  // A block lies in it.
};

// The tree of layers with the blocks merged. A layer outside all blocks is a group of one.
struct GroupTree {
  std::vector<LayerRow> rows;
  std::vector<Group> groups;  // One for each row.
  std::vector<int> row_of_layer;
};

GroupTree group_layers(const Result& result);

// The groups that are repeated.
std::vector<GroupRow> make_group_table(const Result& result);

// Whether so much of the time is in repeated blocks that groups tell more than single layers.
bool is_made_of_blocks(const Result& result);

// A block whose time is far from the other blocks'.
struct OddBlock {
  int layer = 0;
  int row = 0;  // Of its group.
  double ms = 0;
  double usual_ms = 0;
  std::optional<int> cause;  // The layer in it that has most of the difference.
  Figure flops_ratio;        // To the usual block's.
};

// The furthest first.
std::vector<OddBlock> find_odd_blocks(const Result& result, const GroupTree& tree);

// A group with all that is inside it, or else only the group's own work.
struct Portion {
  int row = 0;
  bool is_own_work = false;
  double ms = 0;
};

// Cuts the tree where its blocks have their attention, their MLP and their norms. The portions add
// up to the root's time, by the result's leading clock. The longest come first.
std::vector<Portion> cut_into_portions(const Result& result, const GroupTree& tree);

// "model.layers.*.mlp", "model.layers.* (own work)".
std::string name_of(const GroupTree& tree, const Portion& portion);

}  // namespace layerprof::analyze
