// The input rows of one block, in the form that a format's tiles read.
#pragma once

#include <span>

#include "engine/cpu/rows/formats.h"
#include "engine/cpu/rows/row_blocks.h"

namespace layerprof::engine::cpu::rows {

// The rows lie one after another, with zeros for the padding, so a window is one run of memory.
class PreparedRows {
 public:
  // It takes its memory from `scratch`.
  PreparedRows(const MatrixProduct& problem, const Format& format, const cpu::Routines& routines,
               int64_t most_outputs, Carver& scratch);

  void prepare(const Operands& operands, const RowBlock& block);

  const std::byte* window(int64_t output) const { return start_ + output * window_bytes(); }
  // From one output's window to the next one's.
  int64_t window_bytes() const { return problem_.window.stride * format_.row_bytes; }

  // For each output: the scale of its 16-bit window, or the sum of its bytes less their zero point.
  const float* scales() const { return scales_.data(); }
  const int32_t* sums() const { return sums_.data(); }

 private:
  struct Source {
    const float* signal;
    int64_t first;  // It may lie in the padding.
    int64_t count;
    float leak;
    const ConvShape* image;
  };

  // Input row `index` of the block, with its leak applied.
  const float* row_of(const Source& source, int64_t index) const;
  const float* gather_window(const ConvShape& shape, const float* images, int64_t pixel) const;
  std::byte* place_of(int64_t index) const { return rows_.data() + index * format_.row_bytes; }
  void apply_leak(const float* from, float leak, const Block& to) const;

  void prepare_floats(const Source& source);
  void prepare_bytes(const Source& source, const float* range, int64_t outputs);
  void prepare_shorts(const Source& source, int64_t outputs);

  const MatrixProduct& problem_;
  const Format& format_;
  const cpu::Routines& routines_;
  std::span<std::byte> rows_;
  std::span<float> staging_;
  std::span<float> scales_;
  std::span<int32_t> sums_;
  const std::byte* start_ = nullptr;
};

}  // namespace layerprof::engine::cpu::rows
