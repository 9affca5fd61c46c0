// A network as plain data: flat tables of nodes and tensors, with ONNX's operator semantics.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace layerprof::graph {

// Indices into Graph::nodes and Graph::tensors.
using NodeId = int32_t;
using TensorId = int32_t;
inline constexpr NodeId no_node = -1;
inline constexpr TensorId no_tensor = -1;  // An optional input or output that is left out.

// The numbers are ONNX's, and ONNX Runtime's. Types that are not named here keep theirs.
enum class ElementType : int32_t {
  unknown = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
};

// Bits in one element; 0 for strings and for types that we do not know.
int bit_width(ElementType type);
bool is_floating_point(ElementType type);
// As NumPy spells it: "float32", "int64", "bool".
std::string_view type_name(ElementType type);
// Understands NumPy's spelling and ONNX's ("float", "double").
ElementType type_from_name(std::string_view name);

using Shape = std::vector<int64_t>;
inline constexpr int64_t unknown_size = -1;

bool is_concrete(const Shape& shape);
// A double, since a mistyped shape can overflow any integer. The shape must be concrete.
double element_count(const Shape& shape);
// "1x3x224x224"; "?" for an unknown size; "scalar" for rank 0.
std::string format_shape(const Shape& shape);

// A graph's input may hold several tensors, or a value for each of several keys. It is then
// described as one tensor, whose first axis counts the items.
enum class Container : uint8_t { none, sequence, map_by_number, map_by_text };

struct Tensor {
  std::string name;
  ElementType type = ElementType::unknown;
  std::optional<Shape> shape;        // Absent if even the rank is unknown.
  std::vector<std::string> symbols;  // For a graph input, each axis's symbolic name or "".
  NodeId producer = no_node;
  bool is_constant = false;  // An initializer, or what a Constant node held.
  // A constant's elements, row-major in the host's byte order. A reader that has no use for
  // weights leaves large constants empty.
  std::string data;
  // The body that defines it, as "<node name>/<attribute name>"; "" in the main graph. Two bodies
  // may each have a tensor of one name.
  std::string body;
  TensorId becomes = no_tensor;  // For a result of an If's branch, the If's output.
  Container container = Container::none;

  bool has_concrete_shape() const { return shape && is_concrete(*shape); }
  std::optional<double> size_bytes() const;
};

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>>;

struct Node {
  std::string name;
  std::string op;
  std::string domain;  // "" for ONNX's own operators.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::map<std::string, std::string, std::less<>> metadata;  // What the exporter noted.
  NodeId parent = no_node;       // The If, Loop or Scan in whose body it lies.
  bool has_body = false;         // It is such a node itself.
  bool has_opaque_data = false;  // It has attributes that `attributes` cannot hold.

  TensorId input(size_t index) const { return index < inputs.size() ? inputs[index] : no_tensor; }

  // `fallback` if the attribute is absent or of another type.
  template <typename Value>
  Value attribute(std::string_view key, Value fallback) const {
    const auto found = attributes.find(key);
    if (found == attributes.end()) return fallback;
    const Value* const value = std::get_if<Value>(&found->second);
    return value != nullptr ? *value : fallback;
  }
};

// Nodes are in an order in which they can run, and the nodes of a body follow their parent.
// Constant nodes are not listed: their outputs are constants.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Tensor> tensors;
  std::vector<TensorId> inputs;  // Those that must be fed: no initializers.
  std::vector<TensorId> outputs;
  int opset = 0;  // The version of ONNX's own operator set.

  TensorId add_tensor(Tensor tensor);
  // Also records the node as the producer of its outputs.
  NodeId add_node(Node node);

  NodeId node_count() const { return static_cast<NodeId>(nodes.size()); }
  TensorId tensor_count() const { return static_cast<TensorId>(tensors.size()); }
};

// The keys that a DictVectorizer looks up in a map, in its order, as texts. Empty if none reads it.
std::vector<std::string> find_vocabulary(const Graph& graph, TensorId map);

// For each tensor, the nodes that read it, in order and each once.
std::vector<std::vector<NodeId>> find_consumers(const Graph& graph);

}  // namespace layerprof::graph
