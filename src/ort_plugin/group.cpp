#include "ort_plugin/group.h"

#include "engine/claim.h"
#include "engine/rewrite/quantised_operators.h"

namespace layerprof::ort_plugin {

// One run. Sessions may be run concurrently, so all that a run needs is here or in its workspace.
class Group::Call final : public engine::Caller {
 public:
  Call(Group& group, OrtKernelContext* context)
      : group_(group), ort_(group.ort_), context_(context) {}

  void run() {
    group_.engine_->run(*this, {parallel_for, this});
    if (pool_failed_) throw Error("ONNX Runtime's thread pool failed");
  }

  engine::InputTensor input(size_t index) override {
    const OrtValue* value = nullptr;
    ort_.check(ort_->KernelContext_GetInput(context_, index, &value));
    if (value == nullptr) throw Error("an input is missing");
    ONNXTensorElementDataType type{};
    const int64_t* sizes = nullptr;
    size_t rank = 0;
    ort_.check(ort_->GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
    return {{sizes, rank}, ort_.get<const void*>(ort_->GetTensorData, value)};
  }

  void* output(size_t index, const graph::Shape& shape) override {
    OrtValue* value = nullptr;
    ort_.check(ort_->KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value));
    return ort_.get<void*>(ort_->GetTensorMutableData, value);
  }

  engine::StopFlag stop_flag() const override { return group_.runs_.stop_flag(); }

  bool wants_times() const override { return group_.sink_.on_run != nullptr; }

  void take_times(std::span<const engine::StepLabel> steps, std::span<const engine::StepTime> times,
                  const engine::BandProblem& bands) override {
    std::vector<StepRecord> records(steps.size());
    std::vector<std::vector<graph::NodeId>> sources(steps.size());
    for (size_t index = 0; index < steps.size(); ++index) {
      const engine::StepLabel& step = steps[index];
      sources[index] = engine::origins_of(step.sources, group_.origins_);
      records[index] = {.op = step.op.c_str(),
                        .kernel = step.kernel.c_str(),
                        .problem = step.problem ? &*step.problem : nullptr,
                        .input = {step.input_shape.data(), step.input_shape.size(),
                                  static_cast<int32_t>(step.input_type)},
                        .output = {step.output_shape.data(), step.output_shape.size(),
                                   static_cast<int32_t>(step.output_type)},
                        .sources = sources[index].data(),
                        .source_count = sources[index].size(),
                        .start_ns = times[index].start_ns,
                        .end_ns = times[index].end_ns,
                        .place = step.place,
                        .role = step.role,
                        .skips_arithmetic = step.skips_arithmetic,
                        .memory = step.memory,
                        .arithmetic = step.arithmetic,
                        .layer_key = group_.engine_->matrices().key_of(step.owner).c_str()};
    }
    const GroupRun run{.name = group_.name_.c_str(),
                       .key = group_.key_.c_str(),
                       .band_key = bands.key.c_str(),
                       .largest_chained_map_bytes = bands.largest_map_bytes,
                       .nodes = group_.nodes_.data(),
                       .node_count = group_.nodes_.size(),
                       .steps = records.data(),
                       .step_count = records.size(),
                       .thread_pool = {parallel_for, this}};
    group_.sink_.on_run(group_.sink_.user, &run);
  }

 private:
  static void parallel_for(void* pool, size_t count, void (*task)(void*, size_t), void* data) {
    Call& call = *static_cast<Call*>(pool);
    if (OrtStatus* status =
            call.ort_->KernelContext_ParallelFor(call.context_, task, count, 0, data)) {
      call.ort_->ReleaseStatus(status);
      call.pool_failed_ = true;
    }
  }

  Group& group_;
  const Runtime& ort_;
  OrtKernelContext* context_;
  bool pool_failed_ = false;
};

Group::Group(Runtime runtime, std::string name, const graph::Graph& graph,
             std::function<void()> finish, const Sink& sink, const ActiveRuns& runs)
    : OrtNodeComputeInfo{},
      ort_(runtime),
      name_(std::move(name)),
      key_(engine::group_key(graph)),
      finish_(std::move(finish)),
      sink_(sink),
      runs_(runs) {
  const auto keep = [&](const std::string& text) { return texts_.emplace_back(text).c_str(); };
  for (const graph::Node& node : graph.nodes) {
    nodes_.push_back({keep(node.name), keep(node.op), keep(graph.tensors[node.outputs[0]].name)});
  }

  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) {
    const Group& group = *static_cast<Group*>(self);
    *state = nullptr;
    return group.ort_.guard(group.finish_, group.sink_);
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    Group& group = *static_cast<Group*>(self);
    return group.ort_.guard([&] { Call(group, context).run(); }, group.sink_);
  };
}

void Group::set_engine(std::shared_ptr<engine::Engine> engine, std::vector<graph::NodeId> origins) {
  engine_ = std::move(engine);
  origins_ = std::move(origins);
}

}  // namespace layerprof::ort_plugin
