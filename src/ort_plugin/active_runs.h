// Lets a group see the `terminate` flag of the RunOptions that its session was called with.
//
// The runtime checks that flag between nodes, and a whole network may be one node of ours. The
// plugin is shown the RunOptions when a run starts, but the C API can only set the flag, and not
// read it. So its place is found by setting it on RunOptions of our own, and seeing which byte
// changes. If none does, runs can be stopped only between groups.
#pragma once

#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "engine/backend.h"
#include "ort_plugin/runtime.h"

namespace layerprof::ort_plugin {

// The runs of one session that are in progress.
class ActiveRuns {
 public:
  explicit ActiveRuns(const Runtime& runtime);

  // The thread that calls the session calls both.
  void begin(const OrtRunOptions* options);
  void end();

  // The flag of the run that this thread is working for.
  engine::StopFlag stop_flag() const;

 private:
  struct Run {
    std::thread::id thread;
    const bool* flag;
  };

  std::optional<size_t> flag_offset_;
  mutable std::mutex mutex_;
  std::vector<Run> runs_;
};

}  // namespace layerprof::ort_plugin
