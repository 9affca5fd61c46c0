// The part of `layerprof tune` that chooses the engine's bands and kernels, at one shape.
#pragma once

#include <map>
#include <set>
#include <string>

#include "app/plan_file.h"
#include "app/run.h"
#include "engine/cpu/backend.h"
#include "tune/gpu_bench.h"

namespace layerprof::app {

struct KernelJob {
  const collect::Runtime& runtime;
  const collect::Model& model;
  const Pass& pass;
  const collect::SessionConfig& config;  // For a session with the engine.
  const engine::cpu::Machine& machine;
  engine::Gpu* gpu = nullptr;  // Null if the engine runs on the processor.
  const engine::Precisions* precisions = nullptr;
  int trials = 0;
  measure::Nanoseconds deadline = 0;
  bool is_in_sweep = false;
};

// What the search did at one shape, and what it met there.
struct ShapeRecord {
  profile::Tuning tuning;
  std::map<std::string, measure::Nanoseconds> spent;  // By the problem's key.
  int rejected = 0;
  std::set<std::string> groups;  // The keys of the groups that the engine takes.
  std::set<std::string> layers;  // The keys that a plan would give their precisions under.
  bool has_integer_problem = false;
};

// The choices are saved in `plan` as they are made. If the model cannot run at this shape, nothing
// is searched and nothing is thrown.
ShapeRecord tune_kernels(const KernelJob& job, PlanFile& plan,
                         const collect::StatusListener& status);

collect::Values feeds_of(const collect::Runtime& runtime, const collect::Model& model,
                         const Pass& pass);

}  // namespace layerprof::app
