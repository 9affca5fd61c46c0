// What the processor's kernels have in common, whatever their kind of problem.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/choice.h"
#include "engine/cpu/machine.h"
#include "engine/cpu/memory.h"
#include "engine/cpu/routines.h"
#include "engine/program.h"
#include "engine/threads.h"

namespace layerprof::engine::cpu {

namespace int8 {
struct Requantisation;
}

// Where a deformable convolution samples. For each output pixel there is a row of offsets, as
// [offset group][tap][y, x], and a row of the mask, as [offset group][tap].
struct Deformation {
  const float* offsets = nullptr;
  int64_t offset_stride = 0;
  const float* mask = nullptr;  // Or null.
  int64_t mask_stride = 0;
};

class FormulaLoop;

// What a matrix product has besides its rows and weights. See Multiply.
struct RowOperands {
  // A further input of the epilogue, as [batch, rows, columns].
  struct Input {
    const float* data = nullptr;
    int64_t batch_stride = 0;
    int64_t row_stride = 0;
    bool repeats = false;  // Along its columns.
  };

  const float* range = nullptr;
  float leak = 1;
  const FormulaLoop* epilogue = nullptr;
  std::span<const Input> inputs;
  // For each column of integer sums, if they are not null.
  const float* scales = nullptr;
  const float* shifts = nullptr;
  // If it is not null, the input is a channels-last image, and a row is one of these windows.
  const ConvShape* image = nullptr;
};

// A kernel uses those that its kind of problem has. Images are channels-last. All but the residual
// may be read up to `buffer_slack_bytes` past their ends.
struct Operands {
  const void* input = nullptr;
  const void* packed_weights = nullptr;
  const float* bias = nullptr;
  const void* residual = nullptr;  // Or null.
  const Activation* activation = nullptr;
  void* output = nullptr;
  Deformation deformation;
  const int8::Requantisation* requantisation = nullptr;
  RowOperands rows;
};

// An algorithm that is set up for one problem and one choice. Several threads may call it at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // `packed` starts as zeros. The layout may depend on the algorithm and on the choice's
  // `tile_vectors`, but not on the size of the input: all input shapes share the packed weights.
  virtual int64_t packed_bytes() const { return 0; }
  virtual void pack(const Weights& /*weights*/, void* /*packed*/) const {}
  // For each thread; a multiple of the cache line.
  virtual int64_t scratch_bytes() const { return 0; }
  // Whether it does fewer FLOPs than the textbook algorithm, as Winograd's does.
  virtual bool skips_arithmetic() const { return false; }
  // It allocates nothing for ordinary inputs, and writes only its output and its scratch memory.
  virtual void run(const Operands& operands, const Threads& threads) const = 0;
};

inline Memory pack_weights(const Kernel& kernel, const Weights& weights) {
  Memory packed(kernel.packed_bytes() + buffer_slack_bytes);
  kernel.pack(weights, packed.bytes());
  return packed;
}

struct Candidate {
  Choice choice;
  double cycles = 0;  // A rough estimate, good enough for ranking.
  // It is used only if the weights are already packed for it, and the tuner does not try it.
  bool is_last_resort = false;
};

// One way to compute problems of one kind.
template <typename Kind>
struct Algorithm {
  std::string_view name;
  bool (*applies)(const Kind&);
  // For a problem to which it applies, the choices that are worth trying.
  std::vector<Candidate> (*propose)(std::string_view name, const Kind&, const Machine&);
  // Null if the register tile does not suit the problem or the instruction set. It must accept any
  // blocks and splits from 1 upwards.
  std::unique_ptr<Kernel> (*make)(const Kind&, const Choice&, const Routines&);
};

}  // namespace layerprof::engine::cpu
