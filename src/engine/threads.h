// Parallel loops. The engine owns no threads: it runs on a thread pool that the caller provides.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace layerprof::engine {

// Calls `task(data, i)` for each i below `count`, in any order and on any threads, and returns when
// all have ended. With no `run`, the caller's thread does it all.
struct ParallelFor {
  void (*run)(void* pool, size_t count, void (*task)(void*, size_t), void* data) = nullptr;
  void* pool = nullptr;
};

// The items of one parallel loop. Each worker starts on a range of its own, which tends to be the
// part of the image that its core wrote last, and then helps the others. So nothing is lost if one
// thread is slow, or if the pool has fewer threads than we were told.
class WorkItems {
 public:
  WorkItems(int64_t items, int workers) : range_count_(std::min(workers, most_ranges)) {
    for (int index = 0; index < range_count_; ++index) {
      ranges_[index].next = items * index / range_count_;
      ranges_[index].end = items * (index + 1) / range_count_;
    }
  }

  class Worker {
   public:
    Worker(WorkItems& items, int index, std::byte* scratch)
        : items_(items), range_(index % items.range_count_), scratch_(scratch) {}

    std::optional<int64_t> next_item() {
      for (; exhausted_ < items_.range_count_; ++exhausted_) {
        Range& range = items_.ranges_[range_];
        const int64_t item = std::atomic_ref(range.next).fetch_add(1, std::memory_order_relaxed);
        if (item < range.end) return item;
        range_ = (range_ + 1) % items_.range_count_;
      }
      return std::nullopt;
    }

    // Memory that is this worker's alone, aligned to a cache line.
    std::byte* scratch() const { return scratch_; }

   private:
    WorkItems& items_;
    int range_;
    int exhausted_ = 0;
    std::byte* scratch_;
  };

 private:
  static constexpr int most_ranges = 64;

  struct alignas(64) Range {
    int64_t next;
    int64_t end;
  };

  std::array<Range, most_ranges> ranges_;
  int range_count_;
};

using Worker = WorkItems::Worker;

struct Threads {
  ParallelFor parallel_for;
  int count = 1;
  std::byte* scratch = nullptr;  // `count` times `scratch_bytes`.
  int64_t scratch_bytes = 0;
  std::byte* shared_scratch = nullptr;  // For what one parallel loop of a step hands to the next.

  // Calls `work(worker)` on each thread, to take items until there are none. It must not throw.
  template <typename Work>
  void share(int64_t item_count, const Work& work) const {
    const bool is_alone = parallel_for.run == nullptr || item_count <= 1;
    const int workers = is_alone ? 1 : static_cast<int>(std::min<int64_t>(count, item_count));
    WorkItems items(item_count, workers);
    auto start = [&](size_t index) {
      Worker worker(items, static_cast<int>(index), scratch + index * scratch_bytes);
      work(worker);
    };
    if (workers == 1) return start(0);
    const auto task = [](void* data, size_t index) {
      (*static_cast<decltype(start)*>(data))(index);
    };
    parallel_for.run(parallel_for.pool, workers, task, &start);
  }

  // Calls `work(item)` for each item.
  template <typename Work>
  void for_each(int64_t item_count, const Work& work) const {
    share(item_count, [&](Worker& worker) {
      while (const std::optional<int64_t> item = worker.next_item()) work(*item);
    });
  }
};

}  // namespace layerprof::engine
