// Keeps a small file from taking much memory or time.
#pragma once

#include <array>
#include <cstdint>

#include "profile/byte_stream.h"

namespace layerprof::profile {

// Most limits grow with the size of the file as it is stored. So a large file may hold much, but a
// small one cannot, however tightly it is packed. docs/reading.md lists them.
class ReadLimits {
 public:
  enum Kind : uint8_t {
    text_bytes,
    lines,
    cells,
    events,
    rows,  // Layers, sites, tracks and summary rows: each may become a row of a report.
    name_bytes,
    results,
    kind_count,
  };

  // Refers to the stream, which must outlive it. `scale` multiplies the limits that grow.
  explicit ReadLimits(const ByteStream& stream, int scale = 1) : stream_(stream), scale_(scale) {}

  // Throws an Error that names the limit, once the file is past it.
  void count(Kind kind, size_t amount = 1) {
    used_[kind] += static_cast<int64_t>(amount);
    if (used_[kind] > known_allowed_[kind]) check(kind);
  }

  int64_t allowed(Kind kind) const;

 private:
  void check(Kind kind);

  const ByteStream& stream_;
  int scale_;
  std::array<int64_t, kind_count> used_ = {};
  // What was allowed when last checked. A pipe's size is known only as it is read.
  std::array<int64_t, kind_count> known_allowed_ = {};
};

// Real models nest about ten deep.
inline constexpr int deepest_layer = 100;
inline constexpr size_t longest_layer_path = 4096;

}  // namespace layerprof::profile
