// The search for each distinct problem's fastest kernel, within a budget for all of them.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/plan.h"
#include "engine/problem.h"
#include "measure/clock.h"

namespace layerprof::tune {

struct Workload {
  engine::ConvProblem problem;
  int calls = 1;  // In one run of the model.
};

// The device that candidates are tried on.
class Bench {
 public:
  virtual ~Bench() = default;

  // The default first, and then the others in the order in which they deserve a try.
  virtual std::vector<engine::Choice> candidates(const engine::ConvProblem& problem) = 0;
  virtual bool accepts(const engine::ConvProblem& problem, const engine::Choice& choice) = 0;
  virtual measure::Nanoseconds time(const engine::ConvProblem& problem,
                                    const engine::Choice& choice) = 0;
  virtual bool is_correct(const engine::ConvProblem& problem, const engine::Choice& choice) = 0;
};

struct Limits {
  int trials = 128;  // Candidates for each problem, those of earlier searches included.
  measure::Nanoseconds time = 120 * measure::second;
};

struct Progress {
  std::vector<measure::Nanoseconds> spent;  // On each workload, by this search.
  int trials = 0;                           // By this search.
  int rejected = 0;                         // Were quick, and gave a wrong answer.
  bool ran_out_of_time = false;
};

// Takes up where `plan` left off, and keeps it up to date: it is complete and sound whenever
// `on_progress` is called, which is after each heat.
Progress search(std::span<const Workload> workloads, Bench& bench, const Limits& limits,
                const measure::Clock& clock, engine::PlanSection& plan,
                const std::function<void(const Progress&)>& on_progress);

}  // namespace layerprof::tune
