// Assembles one process's chunks into a profile. They may arrive in any order.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "collect/cupti/chunk.h"
#include "import/nvidia/gpu_trace.h"

namespace layerprof::cupti {

class Assembler {
 public:
  void add(const Chunk& chunk);

  // The losses become the profile's counters and one `events-lost` warning. `causes` are further
  // sentences for that warning.
  profile::Profile finish(const Losses& losses, std::vector<std::string> causes) &&;

 private:
  using Place = import::GpuTraceBuilder::Place;

  struct Range {
    std::string name;
    std::string domain;
    Place place;  // Its start or its end is 0 until that record has arrived.
  };

  void add(const Chunk& chunk, const Event& event);
  void close_open_ranges();
  void add_contexts();
  void add_overhead_warning();

  import::GpuTraceBuilder builder_{"cupti", "CUPTI"};
  std::unordered_map<uint32_t, Range> open_ranges_;
  std::vector<profile::Nanoseconds> pauses_;
  std::vector<Place> contexts_;
  // For each thread that called CUDA, its calls that were long enough to have made a context.
  std::map<int64_t, std::vector<Place>> long_calls_;
  std::map<int64_t, profile::Nanoseconds> overheads_;  // By thread.
  profile::Nanoseconds first_time_ = INT64_MAX;
  profile::Nanoseconds last_time_ = 0;
};

}  // namespace layerprof::cupti
