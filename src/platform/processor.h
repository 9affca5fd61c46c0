// What the processor is, how much of it we may use, and how much of it others are taking.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace layerprof {

struct Processor {
  // The model as the kernel names it, with its family and model numbers: virtual machines give
  // several generations one name.
  std::string name;
  int cores = 1;  // See available_cores().
  // One core's data caches, from level 1 outwards. Empty where the kernel does not say.
  std::vector<int64_t> cache_bytes;
};

Processor detect_processor();

// The physical cores in this thread's affinity mask, each as the numbers of its logical CPUs.
std::vector<std::vector<int>> allowed_cores();

// How many of those the container's quota lets us keep busy; at least 1.
int available_cores();

// Tells how much of the time that this process's threads wanted to run they were kept waiting,
// by other processes, a container's quota or the hypervisor.
class ContentionMeter {
 public:
  ContentionMeter();

  // From 0 to 1, since construction, over the threads that are still alive.
  double waiting_share() const;

 private:
  struct ThreadTimes {
    int64_t running_ns = 0;
    int64_t waiting_ns = 0;
  };
  struct Reading {
    std::map<std::string, ThreadTimes> threads;
    int64_t busy_ticks = 0;
    int64_t stolen_ticks = 0;
  };
  static Reading take_reading();

  Reading start_;
};

}  // namespace layerprof
