#include "collect/onnx/recording/observed_shapes.h"

#include <algorithm>
#include <unordered_map>

#include "collect/onnx/recording/event_reader.h"
#include "platform/cleanup.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using graph::TensorId;

// An event leaves out optional tensors that are absent, and weights that its kernel has packed.
void fill_in(const profile::Profile& seen, const std::vector<profile::TensorInfo>& observed,
             std::vector<TensorId> tensors, graph::Graph& graph) {
  std::erase(tensors, graph::no_tensor);
  if (tensors.size() != observed.size()) {
    std::erase_if(tensors, [&](TensorId id) { return graph.tensors[id].is_constant; });
  }
  if (tensors.size() != observed.size()) return;
  for (size_t index = 0; index < tensors.size(); ++index) {
    graph::Tensor& tensor = graph.tensors[tensors[index]];
    if (!tensor.has_concrete_shape()) tensor.shape = observed[index].shape;
    if (tensor.type == graph::ElementType::unknown) {
      tensor.type = graph::type_from_name(seen.strings[observed[index].type]);
    }
  }
}

}  // namespace

void observe_missing_shapes(const Runtime& runtime, const Model& model, SessionConfig config,
                            const Feeds& feeds, graph::Graph& graph) {
  if (std::ranges::all_of(graph.tensors, &graph::Tensor::has_concrete_shape)) return;

  const TemporaryPath folder = TemporaryPath::folder();
  config.fuse = config.basic_only = false;
  config.provider = {};
  config.profile_prefix = folder.path() / "events";
  config.runs_only_once = true;
  profile::Profile seen;
  try {
    Session session(runtime, model.named(), config);
    session.run(feeds);
    profile::ByteStream stream = profile::ByteStream::open(session.end_profiling());
    make_event_reader(runtime, seen).read(stream);
  } catch (const RuntimeError&) {
    return;  // The report says which nodes it could not count.
  }

  std::unordered_map<std::string, const graph::Node*> nodes;
  for (const graph::Node& node : graph.nodes) nodes[to_valid_utf8(node.name)] = &node;
  for (const profile::Site& site : seen.sites) {
    const auto node = nodes.find(seen.strings[site.name]);
    if (node == nodes.end() || node->second->op != seen.strings[site.op]) continue;
    fill_in(seen, site.outputs, node->second->outputs, graph);
    fill_in(seen, site.inputs, node->second->inputs, graph);
  }
}

}  // namespace layerprof::collect
