// Runs a program with the recorder injected, and collects what that recorded.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "collect/cupti/child_process.h"
#include "collect/cupti/settings.h"
#include "profile/profile.h"

namespace layerprof::cupti {

struct TraceRequest {
  std::vector<std::string> command;
  Settings settings;
  std::optional<std::chrono::milliseconds> timeout;  // From when the program starts CUDA.
};

struct TracedProcess {
  int64_t id = 0;
  std::string command;
  profile::Profile profile;
};

struct Trace {
  int64_t program_id = 0;
  Ending ending;
  std::vector<TracedProcess> processes;  // Those in which CUDA was traced.
  // Sentences on what was not traced, and why. With no processes there is at least one.
  std::vector<std::string> problems;
};

// The program runs even if it cannot be traced. Throws StartError if it cannot be started.
// It calls clean_up_on_interrupt() once the program has ended; nobody may have called that before.
Trace trace_program(const TraceRequest& request);

}  // namespace layerprof::cupti
