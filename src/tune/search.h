// The search for each distinct problem's fastest kernel, within one budget for all of them.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/plan.h"
#include "engine/problem.h"
#include "measure/clock.h"

namespace layerprof::tune {

struct Workload {
  engine::Problem problem;
  int calls = 1;  // In one run of the model.
};

// The device that candidates are tried on.
class Bench {
 public:
  virtual ~Bench() = default;

  // The default first, and then the others, the most promising first.
  virtual std::vector<engine::Choice> candidates(const engine::Problem& problem) = 0;
  virtual bool accepts(const engine::Problem& problem, const engine::Choice& choice) = 0;
  virtual measure::Nanoseconds time(const engine::Problem& problem,
                                    const engine::Choice& choice) = 0;
  virtual bool is_correct(const engine::Problem& problem, const engine::Choice& choice) = 0;
};

struct Limits {
  int trials = 128;  // Candidates for each problem, including those that earlier searches tried.
  measure::Nanoseconds time = 120 * measure::second;
};

// What this search has done so far.
struct Progress {
  std::vector<measure::Nanoseconds> spent;  // For each workload.
  int trials = 0;
  int rejected = 0;  // Candidates that were fast, but gave a wrong answer.
  bool ran_out_of_time = false;
};

// Resumes from `plan`, and updates it. `on_progress` is called after each batch of candidates, and
// the plan is then complete and valid.
Progress search(std::span<const Workload> workloads, Bench& bench, const Limits& limits,
                const measure::Clock& clock, engine::PlanSection& plan,
                const std::function<void(const Progress&)>& on_progress);

}  // namespace layerprof::tune
