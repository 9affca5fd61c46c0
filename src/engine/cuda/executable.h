// A schedule with its constants on the GPU, ready to run. A run is one launch of a CUDA graph.
#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "engine/cuda/graph.h"
#include "engine/cuda/schedule.h"
#include "engine/object_pool.h"

namespace layerprof::engine::cuda {

// What one run has to itself.
struct Workspace {
  struct Graphs {
    std::weak_ptr<const void> owner;  // It expires with their executable.
    std::unique_ptr<Graph> plain;
    std::unique_ptr<Graph> timed;
  };

  explicit Workspace(const std::shared_ptr<Device>& device) : stream(device) {}

  Stream stream;
  Memory on_device;
  Memory pinned;
  // They hold addresses in the two blocks, so they are dropped when either block moves.
  std::vector<Graphs> graphs;
};

// What the executables of one back end share.
struct Host {
  std::shared_ptr<Device> device;
  Target target;
  int threads = 1;
  ObjectPool<Workspace> workspaces;
};

// Packed weights, which the programs for different shapes share while any of them lives. They are
// known by their node, their size and whether they have slopes.
using PackedWeights =
    std::map<std::tuple<graph::NodeId, int64_t, bool>, std::weak_ptr<const Memory>>;

class Executable final : public engine::Executable {
 public:
  Executable(Program program, Host& host, const Settings& settings, PackedWeights& weights);

  const Program& program() const override { return schedule_.program(); }
  const std::vector<StepLabel>& labels() const override { return schedule_.labels(); }
  void run(const RunArguments& arguments) const override;

 private:
  std::shared_ptr<const Memory> upload_constants(const Schedule::Task& task, Stream& stream,
                                                 PackedWeights& weights) const;
  Graph& graph_for(Workspace& workspace, bool is_timed) const;
  std::unique_ptr<Graph> build_graph(const Workspace& workspace, bool is_timed) const;

  Host& host_;
  Schedule schedule_;
  std::shared_ptr<const Memory> program_constants_;  // Graphs watch it to see if this is alive.
  std::vector<std::shared_ptr<const Memory>> task_constants_;
};

}  // namespace layerprof::engine::cuda
