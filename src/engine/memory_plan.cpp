// Gives each buffer an offset in the arena.
#include <algorithm>
#include <map>

#include "engine/program.h"

namespace layerprof::engine {
namespace {

constexpr int64_t cache_line_bytes = 64;

struct Lifetime {
  BufferId buffer;
  size_t first_step;
  size_t last_step;
  int64_t bytes;
};

std::vector<Lifetime> find_lifetimes(const Program& program) {
  std::vector<size_t> last_user(program.buffers.size(), 0);
  for (size_t index = 0; index < program.steps.size(); ++index) {
    for (const View& input : program.steps[index].inputs) last_user[input.buffer] = index;
    last_user[program.steps[index].output.buffer] = index;
  }
  std::vector<Lifetime> lifetimes;
  std::vector<bool> is_written(program.buffers.size(), false);
  for (size_t index = 0; index < program.steps.size(); ++index) {
    const BufferId id = program.steps[index].output.buffer;
    const Buffer& buffer = program.buffers[id];
    if (buffer.storage != Buffer::Storage::arena || is_written[id]) continue;
    is_written[id] = true;
    lifetimes.push_back(
        {id, index, last_user[id], round_up(buffer.bytes + buffer_slack_bytes, cache_line_bytes)});
  }
  return lifetimes;
}

// Ranges of the arena that are taken. Those that touch are kept as one.
class TakenRanges {
 public:
  void add(int64_t start, int64_t end) {
    auto next = starts_.lower_bound(start);
    for (; next != starts_.end() && next->second <= end; next = starts_.erase(next)) {
      start = std::min(start, next->second);
      end = std::max(end, next->first);
    }
    starts_.emplace_hint(next, end, start);
  }

  // The lowest offset, from `offset` on, at which so many bytes are free.
  int64_t find_gap(int64_t offset, int64_t bytes) const {
    auto next = starts_.upper_bound(offset);
    for (; next != starts_.end() && next->second < offset + bytes; ++next) offset = next->first;
    return offset;
  }

 private:
  std::map<int64_t, int64_t> starts_;  // By end.
};

// Records which ranges are taken at which steps. Two segment trees over the steps keep the time to
// place a buffer logarithmic. Two lifetimes overlap if either contains the other's first step.
class Arena {
 public:
  explicit Arena(size_t steps) : steps_(steps), lasting_(2 * steps), starting_(2 * steps) {}

  // Takes the lowest gap that is free for the whole lifetime, and returns its offset.
  int64_t place(const Lifetime& lifetime) {
    std::vector<const TakenRanges*> obstacles;
    std::vector<TakenRanges*> records;
    // The tree's nodes that contain the first step.
    for (size_t node = steps_ + lifetime.first_step; node > 0; node /= 2) {
      obstacles.push_back(&lasting_[node]);
      records.push_back(&starting_[node]);
    }
    // The fewest nodes that together cover the lifetime.
    const auto add_part = [&](size_t node) {
      obstacles.push_back(&starting_[node]);
      records.push_back(&lasting_[node]);
    };
    size_t low = steps_ + lifetime.first_step;
    for (size_t high = steps_ + lifetime.last_step + 1; low < high; low /= 2, high /= 2) {
      if (low % 2 == 1) add_part(low++);
      if (high % 2 == 1) add_part(--high);
    }

    int64_t offset = 0;
    for (int64_t tried = -1; tried != offset;) {
      tried = offset;
      for (const TakenRanges* const taken : obstacles)
        offset = taken->find_gap(offset, lifetime.bytes);
    }
    for (TakenRanges* const taken : records) taken->add(offset, offset + lifetime.bytes);
    return offset;
  }

 private:
  size_t steps_;
  std::vector<TakenRanges> lasting_;   // By buffers that live through all of a node's steps.
  std::vector<TakenRanges> starting_;  // By those that begin at one of them.
};

}  // namespace

// The largest go first, each into the lowest gap that holds it. Low addresses are thus reused all
// the time, and stay in the cache.
void plan_memory(Program& program) {
  std::vector<Lifetime> lifetimes = find_lifetimes(program);
  std::ranges::stable_sort(lifetimes, std::greater<>(), &Lifetime::bytes);
  Arena arena(program.steps.size());
  program.arena_bytes = 0;
  for (const Lifetime& lifetime : lifetimes) {
    const int64_t offset = arena.place(lifetime);
    program.buffers[lifetime.buffer].place = offset;
    program.arena_bytes = std::max(program.arena_bytes, offset + lifetime.bytes);
  }
}

}  // namespace layerprof::engine
