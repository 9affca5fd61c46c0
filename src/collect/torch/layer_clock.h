// Adds up the own time of each module as it is entered and left, in constant memory.
#pragma once

#include <cstdint>
#include <vector>

#include "measure/clock.h"

namespace layerprof::collect {

struct ModuleTimes {
  int64_t calls = 0;  // Forward calls only. Checkpointing's repeats count as backward.
  double forward_ns = 0;
  double backward_ns = 0;
};

// Each instant is shared equally among the threads that are inside a module. Calls must be made one
// at a time and in time order, which Python's global lock ensures.
class LayerClock {
 public:
  static constexpr int32_t nowhere = -1;

  struct Place {
    int32_t module = nowhere;
    bool is_backward = false;
  };

  // One for each thread, kept by the caller.
  struct Thread {
    Place place;
    double since = 0;
  };

  // Returns the place that the thread was in, which is to be given to leave().
  Place enter(Thread& thread, Place place, measure::Nanoseconds now) {
    const Place outer = thread.place;
    place.is_backward = place.is_backward || outer.is_backward;
    if (place.module >= std::ssize(modules_)) modules_.resize(place.module + 1);
    if (!place.is_backward) ++modules_[place.module].calls;
    move(thread, place, now);
    return outer;
  }

  void leave(Thread& thread, Place outer, measure::Nanoseconds now) { move(thread, outer, now); }

  // Gives the thread's time to another module from now on, and counts no call. Returns the module
  // that had it.
  int32_t switch_to(Thread& thread, int32_t module, measure::Nanoseconds now) {
    const Place before = thread.place;
    if (module >= std::ssize(modules_)) modules_.resize(module + 1);
    move(thread, {module, before.is_backward}, now);
    return before.module;
  }

  // Returns the times by module, and resets them. A module that is still running has its time only
  // up to its last call of a child.
  std::vector<ModuleTimes> take() {
    std::vector<ModuleTimes> taken(modules_.size());
    taken.swap(modules_);
    return taken;
  }

 private:
  void move(Thread& thread, Place place, measure::Nanoseconds now) {
    // While no thread is in a module nothing refers to the reading, so it can restart from 0.
    reading_ =
        active_threads_ == 0 ? 0 : reading_ + static_cast<double>(now - read_at_) / active_threads_;
    read_at_ = now;
    if (thread.place.module != nowhere) {
      ModuleTimes& times = modules_[thread.place.module];
      (thread.place.is_backward ? times.backward_ns : times.forward_ns) += reading_ - thread.since;
      --active_threads_;
    }
    if (place.module != nowhere) ++active_threads_;
    thread = {place, reading_};
  }

  std::vector<ModuleTimes> modules_;
  int active_threads_ = 0;
  double reading_ = 0;  // It runs at 1/n of real time while n threads are active.
  measure::Nanoseconds read_at_ = 0;
};

}  // namespace layerprof::collect
