#include "graph/graph.h"

#include <algorithm>
#include <array>
#include <cassert>

#include "platform/text.h"

namespace layerprof::graph {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
  bool is_floating_point;
};

// Indexed by ONNX's number for the type.
constexpr std::array<TypeFacts, 27> type_facts = {{
    {"unknown", 0, false},       {"float32", 32, true},   {"uint8", 8, false},
    {"int8", 8, false},          {"uint16", 16, false},   {"int16", 16, false},
    {"int32", 32, false},        {"int64", 64, false},    {"string", 0, false},
    {"bool", 8, false},          {"float16", 16, true},   {"float64", 64, true},
    {"uint32", 32, false},       {"uint64", 64, false},   {"complex64", 64, false},
    {"complex128", 128, false},  {"bfloat16", 16, true},  {"float8e4m3fn", 8, true},
    {"float8e4m3fnuz", 8, true}, {"float8e5m2", 8, true}, {"float8e5m2fnuz", 8, true},
    {"uint4", 4, false},         {"int4", 4, false},      {"float4e2m1", 4, true},
    {"float8e8m0", 8, true},     {"uint2", 2, false},     {"int2", 2, false},
}};

const TypeFacts& facts_of(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return type_facts[index < type_facts.size() ? index : 0];
}

}  // namespace

int bit_width(ElementType type) { return facts_of(type).bits; }

bool is_floating_point(ElementType type) { return facts_of(type).is_floating_point; }

std::string_view type_name(ElementType type) { return facts_of(type).name; }

ElementType type_from_name(std::string_view name) {
  const std::string lower = to_lower(name);
  if (lower == "float") return ElementType::float32;
  if (lower == "double") return ElementType::float64;
  const auto* const found =
      std::ranges::find(type_facts, std::string_view(lower), &TypeFacts::name);
  if (found == type_facts.end()) return ElementType::unknown;
  return static_cast<ElementType>(found - type_facts.begin());
}

bool is_concrete(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
}

double element_count(const Shape& shape) {
  assert(is_concrete(shape));
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(size);
  return count;
}

std::string format_shape(const Shape& shape) {
  if (shape.empty()) return "scalar";
  std::string text;
  for (const int64_t size : shape) {
    if (!text.empty()) text += 'x';
    text += size < 0 ? "?" : std::to_string(size);
  }
  return text;
}

std::optional<double> Tensor::size_bytes() const {
  if (!has_concrete_shape() || bit_width(type) == 0) return std::nullopt;
  return element_count(*shape) * bit_width(type) / 8;
}

TensorId Graph::add_tensor(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return tensor_count() - 1;
}

NodeId Graph::add_node(Node node) {
  for (const TensorId output : node.outputs) {
    if (output != no_tensor) tensors[output].producer = node_count();
  }
  nodes.push_back(std::move(node));
  return node_count() - 1;
}

std::vector<std::string> find_vocabulary(const Graph& graph, TensorId map) {
  for (const Node& node : graph.nodes) {
    if (node.op != "DictVectorizer" || node.input(0) != map) continue;
    auto keys = node.attribute<std::vector<std::string>>("string_vocabulary", {});
    for (const int64_t key : node.attribute<std::vector<int64_t>>("int64_vocabulary", {})) {
      keys.push_back(std::to_string(key));
    }
    return keys;
  }
  return {};
}

std::vector<std::vector<NodeId>> find_consumers(const Graph& graph) {
  std::vector<std::vector<NodeId>> consumers(graph.tensors.size());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    for (const TensorId input : graph.nodes[id].inputs) {
      if (input == no_tensor) continue;
      std::vector<NodeId>& readers = consumers[input];
      if (readers.empty() || readers.back() != id) readers.push_back(id);
    }
  }
  return consumers;
}

}  // namespace layerprof::graph
