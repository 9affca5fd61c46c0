// The interface to a device: it compiles a program into something that runs.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/plan.h"
#include "engine/problem.h"
#include "engine/program.h"
#include "engine/step_kinds.h"
#include "engine/threads.h"

namespace layerprof::engine {

struct Settings {
  PlanSection plan;
  bool fuses = true;
  // Overrides the plan and the default. 0 turns bands off.
  std::optional<int64_t> band_bytes;
  std::function<void(const std::string&)> warn;
  // For the tuner. If it is set, it replaces the plan's precisions, and is asked again before each
  // run. Runs must then not overlap.
  std::function<std::optional<Arithmetic>(const std::string& layer)> try_precision;

  // The plan's choice, if it has one that the device `accepts`.
  std::optional<Choice> planned_choice(const Problem& problem,
                                       const std::function<bool(const Choice&)>& accepts) const;
};

// The problem of a convolution step, or of one of its bands if `shape` is the band's.
Problem problem_of(const Convolve& work, const ConvShape& shape);

// What a profile says about a step.
struct StepLabel {
  std::string op;
  std::string kernel;
  std::optional<Problem> problem;  // If it can be tuned.
  Shape input_shape;
  Shape output_shape;
  graph::ElementType input_type;
  graph::ElementType output_type;
  std::vector<graph::NodeId> sources;
  StepPlace place = StepPlace::host;
  StepRole role = StepRole::compute;
  bool skips_arithmetic = false;  // It does fewer FLOPs than the textbook algorithm.
  StepMemory memory;
  graph::NodeId owner = graph::no_node;  // The node whose weights it multiplies by.
  Arithmetic arithmetic = Arithmetic::f32;
};

// Fills in all but the kernel and the problem, which depend on the device.
StepLabel label_of(const Step& step);

// On the steady clock. The length of work on a GPU is what the GPU's own clock measured.
struct StepTime {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

int64_t steady_ns();

// A flag that another thread may set to stop a run. It belongs to the caller.
class StopFlag {
 public:
  StopFlag() = default;
  explicit StopFlag(const bool* flag) : flag_(flag) {}

  // Throws Error if it is set.
  void check() const;

 private:
  const bool* flag_ = nullptr;
};

// What the caller provides for one run. Its tensors are row-major, and in the host's memory.
struct RunArguments {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  ParallelFor parallel_for;
  std::span<StepTime> times;  // One for each label, or none if the steps are not to be timed.
  StopFlag stop;              // The processor checks it between steps.
};

// A program with its kernels chosen and its weights packed.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual const Program& program() const = 0;
  virtual const std::vector<StepLabel>& labels() const = 0;
  // Any number of threads may call it at once. Throws the errors of errors.h.
  virtual void run(const RunArguments& arguments) const = 0;
};

// The constant operands of a Multiply step, or of a Convolve step in a lower precision.
struct Matrix {
  MatrixProduct problem;  // Its number of rows means nothing.
  Weights weights;
  std::vector<float> bias;  // Empty, or one for each column.
  // The weights' data, if they had to be computed.
  std::shared_ptr<const std::vector<float>> computed;
  // Two matrices of a group with the same name have the same weights.
  std::string name;
};

// Compiles the programs of one group, which share their packed weights. One caller at a time.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // Packs a node's weights for all shapes, and never reads them again. Null takes them away.
  // Returns false if the device lacks the arithmetic. None of its executables may exist.
  virtual bool set_matrix(graph::NodeId /*node*/, const Matrix* /*matrix*/) { return false; }

  // The program's memory has not been planned yet.
  virtual std::unique_ptr<const Executable> compile(Program program) = 0;

  // Notes that one of its executables has run `runs` more times. Returns true if other packed
  // weights would now pay off. The caller then destroys all its executables, and compiles again.
  virtual bool count_runs(const Executable& /*executable*/, int64_t /*runs*/) { return false; }

  // Asks it never to read a Convolve's original weights again. Returns false if it needs them. It
  // must have compiled a program in which every convolution has some output.
  virtual bool stop_reading_weights() { return false; }
};

// A device, and the memory that runs on it borrow. It must outlive all that is made from it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual DeviceKind device() const = 0;
  virtual PlanTarget target() const = 0;
  // The default size of a band, or nothing if the device gains nothing from bands.
  virtual std::optional<int64_t> band_bytes() const = 0;
  // Whether exact sums with this row-major matrix take longer than ONNX Runtime's, which saturate.
  virtual bool is_slow_for(std::span<const int8_t> /*weights*/, int64_t /*columns*/) const {
    return false;
  }
  // `settings` must outlive the compiler.
  virtual std::unique_ptr<Compiler> make_compiler(const Settings& settings) = 0;
};

}  // namespace layerprof::engine
