// The packed weights of Multiply steps. Their layout does not depend on the number of rows, so they
// are packed once, when the model is loaded.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/backend.h"
#include "engine/cpu/machine.h"
#include "engine/cpu/memory.h"

namespace layerprof::engine::cpu::rows {

// Memory for all the matrices of a model. They lie one after another, so that they fill their huge
// pages, and fetching past the end of one begins the next.
class MatrixStore {
 public:
  // Zeroed, aligned to a cache line, and kept for as long as the store is.
  std::byte* take(int64_t bytes);

 private:
  std::vector<Memory> slabs_;
  int64_t used_bytes_ = 0;  // Of the last slab.
};

struct PackedMatrix {
  MatrixProduct problem;  // Its batch and its numbers of rows mean nothing.
  const std::byte* weights = nullptr;
  int64_t bytes = 0;  // 0 if an earlier node has the same weights.
  std::vector<float> bias;
};

// Those of one group.
class PackedMatrices {
 public:
  // Both must outlive it.
  PackedMatrices(const Machine& machine, MatrixStore& store) : machine_(machine), store_(store) {}

  // As Compiler::set_matrix().
  bool set(graph::NodeId node, const Matrix* matrix);
  // Null if the node has none.
  const PackedMatrix* find(graph::NodeId node) const;

 private:
  const Machine& machine_;
  MatrixStore& store_;
  std::map<graph::NodeId, PackedMatrix> by_node_;
  std::map<std::pair<std::string, MatrixProduct>, const std::byte*> by_name_;
};

}  // namespace layerprof::engine::cpu::rows
