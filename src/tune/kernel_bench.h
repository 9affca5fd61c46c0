// Times and checks the processor's kernels, with the caches in the state that they have in a model.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "engine/cpu/sample.h"
#include "tune/search.h"

namespace layerprof::tune {

class KernelBench final : public Bench {
 public:
  // `workloads` are the problems of one model.
  KernelBench(std::span<const Workload> workloads, engine::cpu::Machine machine,
              engine::ParallelFor parallel_for, measure::Clock clock);

  std::vector<engine::Choice> candidates(const engine::Problem& problem) override;
  bool accepts(const engine::Problem& problem, const engine::Choice& choice) override;
  measure::Nanoseconds time(const engine::Problem& problem, const engine::Choice& choice) override;
  bool is_correct(const engine::Problem& problem, const engine::Choice& choice) override;

 private:
  const engine::cpu::Sample& sample_for(const engine::Problem& problem);
  engine::Threads threads_for(const engine::cpu::Kernel& kernel);
  const float* next_weights(int64_t bytes);
  engine::cpu::Memory compute(const engine::Problem& problem, const engine::Choice& choice);

  engine::cpu::Machine machine_;
  engine::ParallelFor parallel_for_;
  measure::Clock clock_;
  // The search stays with one problem for many timings, so only the latest sample is kept.
  std::optional<engine::Problem> sampled_;
  std::unique_ptr<engine::cpu::Sample> sample_;
  engine::cpu::Memory output_;
  engine::cpu::Memory scratch_;
  // Each timing reads its weights from further along this ring than the last one did. So they come
  // from the same level of cache as the model's own would. Their values do not matter.
  engine::cpu::Memory ring_;
  int64_t ring_floats_ = 0;
  int64_t ring_position_ = 0;
};

}  // namespace layerprof::tune
