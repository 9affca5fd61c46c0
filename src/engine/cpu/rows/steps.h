// The steps of sequence_work.h that have no weights, made ready for their shapes.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "engine/cpu/machine.h"
#include "engine/program.h"
#include "engine/threads.h"

namespace layerprof::engine::cpu::rows {

class RowStep {
 public:
  using Inputs = std::span<const void* const>;

  virtual ~RowStep() = default;

  virtual std::string_view name() const = 0;
  // For each thread, and for all of them together. Each is a multiple of the cache line.
  virtual int64_t scratch_bytes() const { return 0; }
  virtual int64_t shared_scratch_bytes() const { return 0; }
  // Several threads may call it at once. It allocates nothing.
  virtual void run(Inputs inputs, void* output, const Threads& threads) const = 0;

 protected:
  static const float* floats(const void* data) { return static_cast<const float*>(data); }
};

// `step` and `machine` must outlive the result. Its output must not be empty.
std::unique_ptr<RowStep> make_step(const Step& step, const Machine& machine);
std::unique_ptr<RowStep> make_attention(const Step& step, const Machine& machine);

// Where each matrix of a view starts, with its leading axes in row-major order.
std::vector<int64_t> matrix_offsets(const View& view);

}  // namespace layerprof::engine::cpu::rows
