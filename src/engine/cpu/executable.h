// A program with its kernels chosen and its weights packed, ready to run on the processor.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/backend.h"
#include "engine/cpu/int8/requantisation.h"
#include "engine/cpu/packed_weights.h"
#include "engine/cpu/rows/packed_matrices.h"
#include "engine/cpu/rows/steps.h"
#include "engine/cpu/workspaces.h"

namespace layerprof::engine::cpu {

// What the executables of one back end share.
struct Host {
  explicit Host(Machine described) : machine(std::move(described)) {}

  Machine machine;
  Workspaces workspaces;
  rows::MatrixStore matrices;
};

class Executable final : public engine::Executable {
 public:
  // The program's memory must have been planned.
  Executable(Program program, Host& host, const Settings& settings, PackedWeights& weights,
             const rows::PackedMatrices& matrices);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const Program& program() const override { return program_; }
  // One for each step, except that the bands of a convolution share one.
  const std::vector<StepLabel>& labels() const override { return labels_; }
  void run(const RunArguments& arguments) const override;

  // As Compiler::count_runs().
  bool count_runs(PackedWeights& weights, int64_t runs) const;

 private:
  // Where one run's data lies.
  struct Frame {
    std::byte* arena = nullptr;
    std::span<const void* const> inputs;
    std::span<void* const> outputs;
    Threads threads;
  };

  using Action = std::function<void(const Frame&)>;

  struct Task {
    Action run;
    size_t label;
  };

  // What the bands of one convolution have in common. A convolution that is not cut has one too.
  struct SharedByBands {
    Problem problem;
    PackedWeights::Selection selection;
    Memory bias;                                         // Of a float convolution.
    std::optional<int8::Requantisation> requantisation;  // Of an integer one.
    double calls = 0;  // How many times one run computes as much as `problem`.
  };

  // A step without weights.
  struct Loop {
    std::string_view name;
    Action run;
  };

  const void* readable(const View& view, const Frame& frame) const;
  void* writable(const View& view, const Frame& frame) const;
  void run_steps(const Frame& frame, const RunArguments& arguments) const;
  void run_timed(const Frame& frame, const RunArguments& arguments) const;

  int64_t workspace_bytes() const;
  void describe_memory(std::span<const Step* const> steps_of_tasks);

  const SharedByBands& add_convolution(const Step& step, PackedWeights& weights);
  Action prepare_convolution(const Step& step, const SharedByBands& shared, StepLabel& label);
  Loop as_loop(const Step& step, std::shared_ptr<const rows::RowStep> ready);
  // The step must have no weights.
  Loop prepare_loop(const Step& step);
  // `loop` is called with the step's inputs, its output and the threads.
  template <typename Function>
  Action with_all_inputs(const Step& step, Function loop) const;
  Action prepare_copy(const Step& step) const;
  Action prepare_elementwise(const Step& step) const;

  Program program_;
  Host& host_;
  const Routines& routines_;
  std::deque<SharedByBands> convolutions_;
  std::vector<Task> tasks_;  // A run is all of these, in order.
  std::vector<StepLabel> labels_;
  int64_t scratch_bytes_ = 0;
  int64_t shared_scratch_bytes_ = 0;
  bool has_many_products_ = false;
};

}  // namespace layerprof::engine::cpu
