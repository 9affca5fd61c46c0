// Runs a group of nodes, at any input shapes and for any number of callers at once.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "engine/backend.h"
#include "engine/layer_matrices.h"
#include "engine/object_pool.h"
#include "graph/graph.h"

namespace layerprof::engine {

struct InputTensor {
  std::span<const int64_t> shape;
  const void* data = nullptr;  // Row-major.
};

// What the tuner needs to choose the size of a group's bands, at one set of input shapes.
struct BandProblem {
  std::string key;                // Its name in a plan.
  int64_t largest_map_bytes = 0;  // Among the feature maps that could be cut into bands.
};

// Provides the tensors of one run, and may ask for its times.
class Caller {
 public:
  virtual ~Caller() = default;

  virtual InputTensor input(size_t index) = 0;
  // Allocates an output, row-major. It is called once for each output.
  virtual void* output(size_t index, const Shape& shape) = 0;
  virtual StopFlag stop_flag() const { return {}; }

  virtual bool wants_times() const { return false; }
  // Steps that run band by band are reported one after another, each with its total time.
  virtual void take_times(std::span<const StepLabel> /*steps*/, std::span<const StepTime> /*times*/,
                          const BandProblem& /*bands*/) {}
};

class Engine {
 public:
  // `graph` holds the nodes of one group from find_groups(). The data of each constant is in the
  // graph or, if it is not small, perhaps in `lent`. `settings` and `backend` must outlive the
  // engine.
  Engine(graph::Graph graph, const Settings& settings, Backend& backend,
         const LentConstants& lent = {});

  const graph::Graph& graph() const { return graph_; }
  const LayerMatrices& matrices() const { return *matrices_; }

  // If the graph fixes its inputs' shapes, compiles for them now, and frees the original weights.
  // Call it before any run.
  void prepare_fixed_shapes();

  // The first run of all packs the weights, and the first at each shape chooses kernels. Later runs
  // allocate nothing. Throws Error if the shapes do not suit the network, or memory runs out.
  void run(Caller& caller, ParallelFor parallel_for);

 private:
  // The group, compiled for one set of input shapes.
  struct Compiled {
    std::vector<InputSignature> inputs;
    BandProblem bands;
    std::unique_ptr<const Executable> executable;
    std::atomic<int64_t> runs = 0;
  };

  // They are kept between runs, so that a run allocates nothing.
  struct RunLists {
    std::vector<InputTensor> inputs;
    std::vector<const void*> input_data;
    std::vector<void*> outputs;
    std::vector<StepTime> times;
  };

  void take_constants(const LentConstants& lent);
  bool has_sizes(size_t input) const;
  InputSignature signature_of(std::span<const InputTensor> inputs, size_t index) const;
  bool matches(const InputSignature& signature, const InputTensor& input, size_t index) const;
  std::shared_ptr<Compiled> find_cached(std::span<const InputTensor> inputs);
  std::shared_ptr<Compiled> find_or_compile(std::span<const InputTensor> inputs);
  BandProblem apply_bands(Program& program, const std::vector<InputSignature>& inputs) const;
  // Returns true if the cache was emptied, so that the weights can be packed in another layout.
  bool count_run(Compiled& compiled);
  void free_packed_constants(const Program& program);

  graph::Graph graph_;
  std::string key_;  // The group's name in a plan.
  const Settings& settings_;
  Backend& backend_;
  ObjectPool<RunLists> lists_;

  // Locked before `cache_mutex_`. Runs at cached shapes do not wait for it.
  std::mutex compiler_mutex_;
  std::unique_ptr<Compiler> compiler_;
  std::optional<LayerMatrices> matrices_;
  int64_t compiled_shapes_ = 0;

  std::mutex cache_mutex_;
  std::vector<std::shared_ptr<Compiled>> cache_;  // The most recently used first.
};

}  // namespace layerprof::engine
