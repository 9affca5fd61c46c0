#include "engine/shared_engines.h"

#include <algorithm>

namespace layerprof::engine {
namespace {

bool is_same_node(const graph::Node& left, const graph::Node& right) {
  return left.op == right.op && left.domain == right.domain && left.inputs == right.inputs &&
         left.outputs == right.outputs && left.attributes == right.attributes;
}

// A lent constant has no data in the graph, and is known by its name.
bool is_same_tensor(const graph::Tensor& left, const graph::Tensor& right) {
  return left.type == right.type && left.shape == right.shape &&
         left.is_constant == right.is_constant && left.data == right.data &&
         (!left.is_constant || !left.data.empty() || left.name == right.name);
}

bool is_same_group(const graph::Graph& left, const graph::Graph& right) {
  return left.inputs == right.inputs && left.outputs == right.outputs &&
         std::ranges::equal(left.nodes, right.nodes, is_same_node) &&
         std::ranges::equal(left.tensors, right.tensors, is_same_tensor);
}

}  // namespace

std::shared_ptr<Engine> SharedEngines::find_or_make(const graph::Graph& group,
                                                    const LentConstants& lent) {
  for (const Entry& entry : entries_) {
    if (is_same_group(entry.group, group)) return entry.engine;
  }
  auto engine = std::make_shared<Engine>(group, settings_, backend_, lent);
  engine->prepare_fixed_shapes();
  // A plan names the bands of convolutions by their group, so those have an engine each.
  const auto convolves = [](const graph::Node& node) { return node.op.ends_with("Conv"); };
  if (std::ranges::none_of(group.nodes, convolves)) entries_.push_back({group, engine});
  return engine;
}

}  // namespace layerprof::engine
