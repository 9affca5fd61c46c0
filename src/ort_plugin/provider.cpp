#include "ort_plugin/provider.h"

#include <dlfcn.h>

#include <utility>

#include "engine/cpu/backend.h"
#include "engine/rewrite/quantised_operators.h"
#include "engine/shared_engines.h"
#include "ort_plugin/read_graph.h"
#include "ort_plugin/stored_weights.h"
#include "platform/memory.h"

namespace layerprof::ort_plugin {
namespace {

// Found when the library loads, because its path may be relative and the working directory may
// change.
const std::filesystem::path own_folder = [] {
  Dl_info library{};
  std::error_code ignored;
  const bool is_known = dladdr(&own_folder, &library) != 0;
  return std::filesystem::canonical(is_known ? library.dli_fname : "", ignored).parent_path();
}();

std::unique_ptr<engine::Backend> make_backend(const Options& options) {
  const engine::cpu::Machine machine =
      engine::cpu::detect_machine(options.threads, options.instructions);
  if (!options.gpu) return engine::cpu::make_backend(machine);
  engine::GpuRequest request = *options.gpu;
  request.threads = machine.threads;
  return engine::open_gpu(own_folder, request);
}

// Marks them as nodes that cannot be claimed.
void leave_slow_products(const Runtime& runtime, const engine::Backend& backend,
                         RuntimeGraph& outline) {
  for (graph::NodeId id = 0; id < outline.graph.node_count(); ++id) {
    graph::Node& node = outline.graph.nodes[id];
    if (node.op != "MatMulInteger" || node.input(1) == graph::no_tensor) continue;
    const graph::Tensor& weights = outline.graph.tensors[node.input(1)];
    if (!weights.is_constant || weights.type != graph::ElementType::int8 ||
        !weights.has_concrete_shape() || weights.shape->size() != 2) {
      continue;
    }
    const std::span<const int8_t> bytes = read_bytes(runtime, outline.nodes[id], 1);
    if (!bytes.empty() && backend.is_slow_for(bytes, weights.shape->back())) {
      node.has_opaque_data = true;
    }
  }
}

std::vector<engine::LentConstants> lend_from_memory(std::span<const GroupGraph> groups) {
  std::vector<engine::LentConstants> lent(groups.size());
  for (size_t index = 0; index < groups.size(); ++index) {
    for (const LargeConstant& constant : groups[index].large_constants) {
      lent[index].lend(constant.id, constant.bytes);
    }
  }
  return lent;
}

// The groups' constants, in a form that outlives the runtime's copy. Those that the model's files
// lack are copied. There is no result if they are the larger part, since little would be saved.
std::optional<std::vector<engine::LentConstants>> lend_from_files(
    std::span<const GroupGraph> groups, const std::filesystem::path& model) {
  StoredWeights stored(model);
  std::vector<engine::LentConstants> lent(groups.size());
  size_t found_bytes = 0;
  size_t all_bytes = 0;
  for (size_t index = 0; index < groups.size(); ++index) {
    for (const LargeConstant& constant : groups[index].large_constants) {
      if (constant.external) stored.add(*constant.external, constant.bytes.size());
      all_bytes += constant.bytes.size();
      if (engine::LentConstants::Reader reader = stored.find(constant.bytes)) {
        lent[index].lend(constant.id, std::move(reader));
        found_bytes += constant.bytes.size();
      }
    }
  }
  if (2 * found_bytes <= all_bytes) return std::nullopt;
  for (size_t index = 0; index < groups.size(); ++index) {
    for (const LargeConstant& constant : groups[index].large_constants) {
      if (lent[index].contains(constant.id)) continue;
      lent[index].lend(constant.id, [copy = std::string(constant.bytes)] { return copy; });
    }
  }
  return lent;
}

}  // namespace

Provider::Provider(Runtime runtime, Options options, const OrtLogger* logger)
    : OrtEp{},
      ort_(runtime),
      logger_(logger),
      options_(std::move(options)),
      backend_(make_backend(options_)),
      runs_(runtime) {
  settings_.fuses = options_.fuses;
  settings_.band_bytes = options_.band_bytes;
  settings_.warn = [this](const std::string& text) { warn(text); };
  if (options_.sink.choose_precision != nullptr) {
    settings_.try_precision = [sink = options_.sink](const std::string& layer) {
      const Arithmetic chosen = sink.choose_precision(sink.user, layer.c_str());
      return chosen != Arithmetic::f32 ? std::optional(chosen) : std::nullopt;
    };
  }
  if (!options_.plan.empty()) {
    engine::UsablePlan plan = engine::load_plan(options_.plan, backend_->target());
    if (!plan.warning.empty()) warn(plan.warning);
    settings_.plan = std::move(plan.section);
  }

  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return provider_name; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    const Provider& provider = *static_cast<Provider*>(self);
    return provider.ort_.guard([&] { provider.claim(graph, claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** groups, OrtNode**) noexcept {
    Provider& provider = *static_cast<Provider*>(self);
    return provider.ort_.guard([&] { provider.compile(graphs, fused_nodes, count, groups); },
                               provider.options_.sink);
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* run_options) noexcept {
    Provider& provider = *static_cast<Provider*>(self);
    return provider.ort_.guard([&] { provider.runs_.begin(run_options); });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    Provider& provider = *static_cast<Provider*>(self);
    return provider.ort_.guard([&] { provider.runs_.end(); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** groups, size_t count) noexcept {
    for (size_t index = 0; index < count; ++index) delete static_cast<Group*>(groups[index]);
  };
}

void Provider::warn(const std::string& text) const {
  if (options_.sink.on_warning != nullptr) {
    options_.sink.on_warning(options_.sink.user, text.c_str());
  } else if (logger_ != nullptr) {
    ort_->ReleaseStatus(ort_->Logger_LogMessage(logger_, ORT_LOGGING_LEVEL_WARNING, text.c_str(),
                                                "layerprof", 0, provider_name));
  }
}

void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) const {
  // The bodies of Loop and Scan stay with the runtime. A merged decoder is the two branches of an
  // If.
  if (const auto* const parent = ort_.get<const OrtNode*>(ort_->Graph_GetParentNode, graph)) {
    const std::string_view op = ort_.get<const char*>(ort_->Node_GetOperatorType, parent);
    if (op != "If" || options_.gpu) return;
  }
  RuntimeGraph outline = read_outline(ort_, graph);
  if (options_.claim_rule != engine::ClaimRule::everything) {
    leave_slow_products(ort_, *backend_, outline);
  }
  const auto device = options_.gpu ? engine::DeviceKind::gpu : engine::DeviceKind::cpu;
  for (const std::vector<graph::NodeId>& group :
       engine::find_groups(outline.graph, options_.claim_rule, device)) {
    const bool is_vetoed = settings_.plan.vetoes.contains(engine::group_key(outline.graph, group));
    if (is_vetoed && options_.claim_rule != engine::ClaimRule::everything) continue;
    std::vector<const OrtNode*> nodes;
    nodes.reserve(group.size());
    for (const graph::NodeId id : group) nodes.push_back(outline.nodes[id]);
    const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                      .drop_constant_initializers = true};
    ort_.check(ort_.providers().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                  nodes.size(), &fusion));
  }
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                       OrtNodeComputeInfo** groups) {
  if (count == 0) return;
  release_freed_memory();  // Packed weights lie outside the heap, so they cannot use its holes.
  std::vector<GroupGraph> read;
  read.reserve(count);
  for (size_t index = 0; index < count; ++index) {
    read.push_back(read_group(ort_, graphs[index], fused_nodes[index]));
  }
  // On a GPU, failures are likely. The runtime passes their messages on only from here.
  const auto* const model = ort_.get<const char*>(ort_->Graph_GetModelPath, graphs[0]);
  auto lent = options_.gpu || model == nullptr ? std::nullopt : lend_from_files(read, model);
  const bool can_wait = lent.has_value();
  if (!can_wait) lent = lend_from_memory(read);

  std::vector<std::unique_ptr<Group>> compiled;
  Batch batch;
  for (size_t index = 0; index < count; ++index) {
    compiled.push_back(std::make_unique<Group>(
        ort_, ort_.get<const char*>(ort_->Node_GetName, fused_nodes[index]), read[index].graph,
        [this] { finish_groups(); }, options_.sink, runs_));
    batch.push_back(
        {compiled.back().get(), std::move(read[index].graph), std::move((*lent)[index])});
  }
  if (can_wait) {
    waiting_batches_.push_back(std::move(batch));
  } else {
    make_engines(std::move(batch));
  }
  has_new_groups_ = true;
  for (size_t index = 0; index < count; ++index) groups[index] = compiled[index].release();
}

void Provider::make_engines(Batch batch) {
  engine::SharedEngines engines(settings_, *backend_);
  for (Unfinished& entry : batch) {
    const Unfinished one = std::move(entry);  // Its constants are freed as soon as they are packed.
    engine::ExpandedGraph expanded = engine::expand_quantised_operators(one.graph, one.constants);
    std::shared_ptr<engine::Engine> engine = engines.find_or_make(expanded.graph, one.constants);
    if (engine->matrices().has_lower_precision()) are_precisions_explained_ = true;
    one.group->set_engine(std::move(engine), std::move(expanded.origins));
  }
}

// By now the runtime has freed the weights that we took. They would stay in the process's heap.
void Provider::finish_groups() {
  if (!std::exchange(has_new_groups_, false)) return;
  release_freed_memory();
  for (Batch& batch : std::exchange(waiting_batches_, {})) {
    make_engines(std::move(batch));
    release_freed_memory();
  }
  if (!settings_.plan.precisions.empty() && !std::exchange(are_precisions_explained_, true)) {
    warn(
        "the plan's lower precisions were found for other weights, and are not used; `layerprof "
        "tune --max-error` finds this model's");
  }
}

}  // namespace layerprof::ort_plugin
