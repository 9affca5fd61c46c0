// Measures how fast a loop runs on several cores at once, for a short time.
#pragma once

#include <functional>
#include <vector>

#include "measure/clock.h"

namespace layerprof::measure {

// Does a little work on the numbered thread, and returns how much.
using Step = std::function<double(int thread)>;

struct Trial {
  double rate = 0;  // Billions of the step's units a second, over all threads.
  // Whether a thread lost its core for a while: to another process, a quota or the hypervisor.
  bool was_interrupted = false;
};

class TrialRunner {
 public:
  // It uses no more threads than there are physical cores available.
  explicit TrialRunner(int threads);

  int threads() const { return threads_; }

  // Repeats `step` on every thread until `duration` has passed. The caller is thread 0.
  Trial run(const Step& step, Nanoseconds duration) const;

 private:
  std::vector<std::vector<int>> cores_;
  int threads_;
};

}  // namespace layerprof::measure
