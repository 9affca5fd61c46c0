#include "engine/cuda/executable.h"

#include <algorithm>

#include "engine/cuda/weights.h"

namespace layerprof::engine::cuda {
namespace {

// One core copies more slowly than the bus does, so several threads copy a large tensor.
void copy_on_host(void* to, const void* from, int64_t bytes, const Threads& threads) {
  constexpr int64_t piece_bytes = 512 << 10;
  threads.for_each(divide_up(bytes, piece_bytes), [&](int64_t piece) {
    const int64_t start = piece * piece_bytes;
    std::memcpy(static_cast<std::byte*>(to) + start, static_cast<const std::byte*>(from) + start,
                std::min(piece_bytes, bytes - start));
  });
}

// The GPU's steps are placed one after another from the start of the host's wait, and are cut off
// at its end. The last of `times` gets the rest of the wait: the cost of launching and
// synchronising.
void take_device_times(const Graph& graph, const StepTime& wait, std::span<StepTime> times) {
  int64_t clock = wait.start_ns;
  for (size_t step = 0; step + 1 < times.size(); ++step) {
    times[step] = {clock, std::clamp(wait.start_ns + graph.mark_ns(step + 1), clock, wait.end_ns)};
    clock = times[step].end_ns;
  }
  times.back() = {clock, wait.end_ns};
}

}  // namespace

Executable::Executable(Program program, Host& host, const Settings& settings,
                       PackedWeights& weights)
    : host_(host), schedule_(std::move(program), host.target, settings) {
  const auto workspace = host.workspaces.borrow(host.device);
  program_constants_ =
      std::make_shared<const Memory>(workspace->stream.upload(schedule_.program_constants()));
  for (const Schedule::Task& task : schedule_.tasks()) {
    task_constants_.push_back(upload_constants(task, workspace->stream, weights));
  }
}

std::shared_ptr<const Memory> Executable::upload_constants(const Schedule::Task& task,
                                                           Stream& stream,
                                                           PackedWeights& weights) const {
  const auto upload = [&] {
    return std::make_shared<const Memory>(stream.upload(schedule_.constants_of(task)));
  };
  const auto* const work = std::get_if<Convolve>(&task.step->work);
  if (work == nullptr) return upload();
  std::weak_ptr<const Memory>& slot =
      weights[{work->owner, ChannelLayout(work->shape, host_.target.precision).constant_bytes,
               !task.step->activation.slopes.empty()}];
  std::shared_ptr<const Memory> memory = slot.lock();
  if (!memory) slot = memory = upload();
  return memory;
}

std::unique_ptr<Graph> Executable::build_graph(const Workspace& workspace, bool is_timed) const {
  std::byte* const block = workspace.on_device.bytes();
  std::byte* const mirror = block + schedule_.mirror_offset();
  std::byte* const pinned = workspace.pinned.bytes();
  const std::vector<std::byte*> buffers =
      schedule_.buffer_addresses(block, program_constants_->bytes());

  auto graph = std::make_unique<Graph>(host_.device);
  const auto mark = [&] {
    if (is_timed) graph->add_mark();
  };
  mark();
  for (const Schedule::Transfer& upload : schedule_.uploads()) {
    graph->add_upload(mirror + upload.offset, pinned + upload.offset, upload.bytes);
    mark();
  }
  for (size_t index = 0; index < schedule_.tasks().size(); ++index) {
    const Places places{buffers, task_constants_[index]->bytes(),
                        block + schedule_.scratch_offset()};
    for (const Launch& launch : schedule_.launches_of(schedule_.tasks()[index], places)) {
      graph->add_launch(launch);
    }
    mark();
  }
  for (const Schedule::Transfer& download : schedule_.downloads()) {
    graph->add_download(pinned + download.offset, mirror + download.offset, download.bytes);
    mark();
  }
  return graph;
}

Graph& Executable::graph_for(Workspace& workspace, bool is_timed) const {
  std::vector<Workspace::Graphs>& known = workspace.graphs;
  if (workspace.on_device.size() < schedule_.device_bytes() ||
      workspace.pinned.size() < schedule_.pinned_bytes()) {
    known.clear();
    workspace.on_device.grow(host_.device, Memory::Kind::device, schedule_.device_bytes());
    workspace.pinned.grow(host_.device, Memory::Kind::pinned, schedule_.pinned_bytes());
  }
  auto own = std::ranges::find_if(known, [&](const Workspace::Graphs& graphs) {
    return graphs.owner.lock() == program_constants_;
  });
  if (own == known.end()) {
    std::erase_if(known, [](const Workspace::Graphs& graphs) { return graphs.owner.expired(); });
    own = known.insert(known.end(), {program_constants_});
  }
  std::unique_ptr<Graph>& graph = is_timed ? own->timed : own->plain;
  if (!graph) graph = build_graph(workspace, is_timed);
  return *graph;
}

void Executable::run(const RunArguments& arguments) const {
  const bool is_timed = !arguments.times.empty();
  const auto workspace = host_.workspaces.borrow(host_.device);
  Graph& graph = graph_for(*workspace, is_timed);
  std::byte* const pinned = workspace->pinned.bytes();
  const Threads threads{arguments.parallel_for, host_.threads};
  const auto copy = [&](size_t label, void* to, const void* from, int64_t bytes) {
    const int64_t start = steady_ns();
    copy_on_host(to, from, bytes, threads);
    if (is_timed) arguments.times[label] = {start, steady_ns()};
  };

  size_t label = 0;
  for (const Schedule::Transfer& upload : schedule_.uploads()) {
    copy(label++, pinned + upload.offset, arguments.inputs[upload.index], upload.bytes);
  }
  StepTime wait{steady_ns()};
  graph.run(workspace->stream);
  wait.end_ns = steady_ns();
  label = labels().size() - schedule_.downloads().size();
  const size_t graph_labels = label - schedule_.uploads().size();
  for (const Schedule::Transfer& download : schedule_.downloads()) {
    copy(label++, arguments.outputs[download.index], pinned + download.offset, download.bytes);
  }
  if (is_timed) {
    take_device_times(graph, wait,
                      arguments.times.subspan(schedule_.uploads().size(), graph_labels));
  }
}

}  // namespace layerprof::engine::cuda
