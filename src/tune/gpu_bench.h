// Times and checks the kernels of the engine's GPU back end.
#pragma once

#include <span>

#include "engine/cpu/sample.h"
#include "engine/gpu.h"
#include "tune/search.h"

namespace layerprof::tune {

// The largest error of a correct kernel on the problem's sample.
double gpu_tolerance(const engine::FloatConv& problem);

// Every problem must be a FloatConv, since a GPU has kernels for no other kind.
class GpuBench final : public Bench {
 public:
  // `workloads` are the problems of one model.
  GpuBench(std::span<const Workload> workloads, engine::Gpu& gpu);

  std::vector<engine::Choice> candidates(const engine::Problem& problem) override;
  bool accepts(const engine::Problem& problem, const engine::Choice& choice) override;
  measure::Nanoseconds time(const engine::Problem& problem, const engine::Choice& choice) override;
  bool is_correct(const engine::Problem& problem, const engine::Choice& choice) override;

 private:
  std::vector<float> compute(const engine::FloatConv& problem, const engine::Choice& choice,
                             const engine::cpu::Sample& sample);

  engine::Gpu& gpu_;
  int64_t model_values_ = 0;
};

}  // namespace layerprof::tune
