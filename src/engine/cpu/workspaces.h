// The memory for activations and scratch data. Each run of a group borrows a workspace, so a
// session has as many as it has concurrent runs, and its groups share them.
//
// A workspace grows to fit the largest request, and is kept, so that a warm run allocates nothing.
// But one that grew for a rare large request is freed once the requests are small again.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "engine/cpu/memory.h"
#include "engine/object_pool.h"

namespace layerprof::engine::cpu {

class Workspaces {
 public:
  // The pool gets it back when it is destroyed.
  using Borrowed = ObjectPool<Memory>::Borrowed;

  // Smaller workspaces are always kept.
  static constexpr int64_t default_kept_bytes = 32 << 20;

  explicit Workspaces(int64_t kept_bytes = default_kept_bytes) : kept_bytes_(kept_bytes) {}

  // One run of the model borrows once for each group, so the groups are counted.
  void add_group();

  // Throws OutOfMemory.
  Borrowed borrow(int64_t bytes);

 private:
  // Notes a request, and returns the size above which a workspace is no longer worth keeping.
  int64_t note_request(int64_t bytes);

  int64_t kept_bytes_;
  ObjectPool<Memory> pool_;

  std::mutex mutex_;  // For the rest.
  int64_t groups_ = 0;
  int64_t peak_bytes_ = 0;           // The largest recent request.
  bool peak_recurs_ = false;         // Whether there was more than one of about that size.
  int64_t requests_since_peak_ = 0;  // All of them were much smaller.
  int64_t bytes_since_peak_ = 0;     // The largest of those.
};

}  // namespace layerprof::engine::cpu
