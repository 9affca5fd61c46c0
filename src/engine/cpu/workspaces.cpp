#include "engine/cpu/workspaces.h"

#include <algorithm>
#include <utility>

namespace layerprof::engine::cpu {
namespace {

// Requests that differ by less than this factor count as being of one size.
constexpr int64_t size_factor = 4;
// Large requests that come more often than once in this many runs keep their workspace. Allocating
// it for each of them would cost too many page faults.
constexpr int64_t remembered_runs = 8;

}  // namespace

void Workspaces::add_group() {
  const std::scoped_lock lock(mutex_);
  ++groups_;
}

int64_t Workspaces::note_request(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes * size_factor > peak_bytes_) {
    peak_recurs_ = bytes < peak_bytes_ * size_factor;
    peak_bytes_ = std::max(peak_bytes_, bytes);
    requests_since_peak_ = bytes_since_peak_ = 0;
  } else {
    bytes_since_peak_ = std::max(bytes_since_peak_, bytes);
    if (++requests_since_peak_ >= remembered_runs * groups_) {
      peak_bytes_ = std::exchange(bytes_since_peak_, 0);
      peak_recurs_ = true;
      requests_since_peak_ = 0;
    }
  }
  const bool is_peak_over = !peak_recurs_ && requests_since_peak_ >= groups_;
  return std::max(kept_bytes_, 2 * (is_peak_over ? bytes_since_peak_ : peak_bytes_));
}

Workspaces::Borrowed Workspaces::borrow(int64_t bytes) {
  const int64_t limit = note_request(bytes);
  pool_.for_each_idle([&](Memory& memory) {
    if (memory.size() > limit) memory = {};
  });
  Borrowed memory = pool_.borrow();
  if (memory->size() < bytes) {
    *memory = {};  // So that the old and the new are never held together.
    // Pages that are never touched cost nothing, and spare a slightly larger shape the page faults
    // of a whole new workspace.
    *memory = Memory(std::max(bytes, std::min(2 * bytes, kept_bytes_)));
  }
  return memory;
}

}  // namespace layerprof::engine::cpu
