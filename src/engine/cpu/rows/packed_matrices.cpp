#include "engine/cpu/rows/packed_matrices.h"

#include <algorithm>
#include <utility>

#include "engine/cpu/candidates.h"
#include "engine/cpu/rows/formats.h"
#include "engine/cpu/rows/products.h"

namespace layerprof::engine::cpu::rows {
namespace {

// Many models are trained in bfloat16 and exported in float32. Their weights, or the scales of
// their quantised weights, then lose nothing in half the bytes, and a decode step has less to
// stream.
MatrixProduct with_shortest_exact_storage(const Matrix& matrix) {
  MatrixProduct problem = matrix.problem;
  const Weights& weights = matrix.weights;
  if (weights.blocks.scales != nullptr) {
    const size_t count = problem.columns * divide_up(problem.depth, problem.block);
    problem.has_short_scales = are_bfloats({weights.blocks.scales, count});
  } else if (problem.arithmetic == Arithmetic::f32 && problem.window.kernel == 1 &&
             problem.depth % 2 == 0 && weights.scale == 1 &&
             are_bfloats(
                 {weights.floats(), static_cast<size_t>(problem.depth * problem.columns)})) {
    problem.arithmetic = Arithmetic::f32_w16;
  }
  return problem;
}

}  // namespace

std::byte* MatrixStore::take(int64_t bytes) {
  // Pages that are never touched cost nothing, so a slab can be generous.
  constexpr int64_t first_slab_bytes = 256 << 10;
  constexpr int64_t usual_slab_bytes = 128 << 20;
  bytes = round_up(bytes, cache_line_bytes);
  if (slabs_.empty() || used_bytes_ + bytes > slabs_.back().size()) {
    const int64_t next = slabs_.empty() ? first_slab_bytes : 8 * slabs_.back().size();
    slabs_.emplace_back(std::max(bytes, std::min(next, usual_slab_bytes)));
    used_bytes_ = 0;
  }
  return slabs_.back().bytes() + std::exchange(used_bytes_, used_bytes_ + bytes);
}

bool PackedMatrices::set(graph::NodeId node, const Matrix* matrix) {
  if (matrix != nullptr && Format(matrix->problem, *machine_.routines).tiles == nullptr)
    return false;
  by_node_.erase(node);
  if (matrix == nullptr) return true;
  PackedMatrix& packed = by_node_[node];
  packed.problem = with_shortest_exact_storage(*matrix);
  packed.problem.has_small_pairs =
      has_small_pairs(packed.problem, matrix->weights, *machine_.routines);
  packed.problem.window.output = 1;
  packed.bias = matrix->bias;
  packed.bias.resize(round_up(std::ssize(matrix->bias), widest_panel));

  const std::byte*& known = by_name_[{matrix->name, packed.problem}];
  if (known == nullptr) {
    const std::unique_ptr<Kernel> kernel =
        make_kernel(packed.problem, usual_choice(packed.problem, machine_), *machine_.routines);
    packed.bytes = kernel->packed_bytes();
    std::byte* const memory = store_.take(packed.bytes);
    kernel->pack(matrix->weights, memory);
    known = memory;
  }
  packed.weights = known;
  return true;
}

const PackedMatrix* PackedMatrices::find(graph::NodeId node) const {
  const auto found = by_node_.find(node);
  return found != by_node_.end() ? &found->second : nullptr;
}

}  // namespace layerprof::engine::cpu::rows
