#include "collect/onnx/model/proto_graph.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

namespace layerprof::collect {
namespace {

using graph::Container;
using graph::ElementType;
using graph::TensorId;

template <typename Values>
std::string as_bytes(const Values& values, size_t bytes_each) {
  std::string bytes;
  // A narrow integer is stored widened, and its low bytes come first.
  for (const auto value : values) {
    bytes.append(reinterpret_cast<const char*>(&value), std::min(bytes_each, sizeof value));
  }
  return bytes;
}

void describe_constant(const onnx::TensorProto& proto, graph::Tensor& tensor) {
  tensor.is_constant = true;
  tensor.type = static_cast<ElementType>(proto.data_type());
  tensor.shape = graph::Shape(proto.dims().begin(), proto.dims().end());
  if (!is_small_constant(proto)) return;
  const auto width = static_cast<size_t>(std::max(graph::bit_width(tensor.type) / 8, 1));
  tensor.data = proto.raw_data() + as_bytes(proto.float_data(), width) +
                as_bytes(proto.int32_data(), width) + as_bytes(proto.int64_data(), width) +
                as_bytes(proto.double_data(), width) + as_bytes(proto.uint64_data(), width);
}

// The value of a Constant node, whichever kind of attribute holds it.
onnx::TensorProto constant_value(const onnx::AttributeProto& attribute) {
  if (attribute.has_t()) return attribute.t();
  onnx::TensorProto tensor;
  if (attribute.has_i() || !attribute.ints().empty()) {
    tensor.set_data_type(onnx::TensorProto::INT64);
    *tensor.mutable_int64_data() = attribute.ints();
    attribute.has_i() ? tensor.add_int64_data(attribute.i())
                      : tensor.add_dims(attribute.ints_size());
  } else if (attribute.has_f() || !attribute.floats().empty()) {
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    *tensor.mutable_float_data() = attribute.floats();
    attribute.has_f() ? tensor.add_float_data(attribute.f())
                      : tensor.add_dims(attribute.floats_size());
  }
  return tensor;
}

// An optional value is always given, so it is described as its content is.
const onnx::TypeProto& type_of(const onnx::ValueInfoProto& info) {
  return info.type().has_optional_type() ? info.type().optional_type().elem_type() : info.type();
}

void describe_value(const onnx::TypeProto& type, graph::Tensor& tensor) {
  if (tensor.is_constant || !type.has_tensor_type()) return;
  tensor.type = static_cast<ElementType>(type.tensor_type().elem_type());
  if (!type.tensor_type().has_shape()) return;
  tensor.shape.emplace();
  tensor.symbols.clear();
  for (const auto& dimension : type.tensor_type().shape().dim()) {
    const bool is_known = dimension.has_dim_value() && dimension.dim_value() >= 0;
    tensor.shape->push_back(is_known ? dimension.dim_value() : graph::unknown_size);
    tensor.symbols.push_back(dimension.dim_param());
  }
}

std::optional<graph::Attribute> to_attribute(const onnx::AttributeProto& proto) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return proto.f();
    case onnx::AttributeProto::STRING:
      return proto.s();
    case onnx::AttributeProto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<float>(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    default:
      return std::nullopt;
  }
}

// The standard requires nodes in topological order, but ONNX Runtime also runs unsorted files.
std::vector<int> runnable_order(const onnx::GraphProto& proto) {
  std::unordered_map<std::string_view, int> producers;
  for (int index = 0; index < proto.node_size(); ++index) {
    for (const std::string& output : proto.node(index).output()) producers[output] = index;
  }
  std::vector<int> unmet(proto.node_size(), 0);
  std::vector<std::vector<int>> dependants(proto.node_size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < proto.node_size(); ++index) {
    for (const std::string& input : proto.node(index).input()) {
      const auto producer = producers.find(input);
      if (input.empty() || producer == producers.end()) continue;
      dependants[producer->second].push_back(index);
      ++unmet[index];
    }
    if (unmet[index] == 0) ready.push(index);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int dependant : dependants[order.back()]) {
      if (--unmet[dependant] == 0) ready.push(dependant);
    }
  }
  return order;  // Without the nodes of a cycle, which the runtime will refuse.
}

class Converter {
 public:
  graph::Graph convert(const onnx::ModelProto& model) && {
    for (const auto& opset : model.opset_import()) {
      if (is_standard(opset.domain())) graph_.opset = static_cast<int>(opset.version());
    }
    Scope main;
    add_graph(model.graph(), main);
    for (const onnx::ValueInfoProto& input : model.graph().input()) {
      const TensorId id = define(input.name(), main);
      if (id == graph::no_tensor || graph_.tensors[id].is_constant) continue;
      graph_.inputs.push_back(id);
      describe_container(input, id);
    }
    for (const onnx::ValueInfoProto& output : model.graph().output()) {
      if (!output.name().empty()) graph_.outputs.push_back(define(output.name(), main));
    }
    return std::move(graph_);
  }

 private:
  struct Scope {
    const Scope* outer = nullptr;
    graph::NodeId parent = graph::no_node;
    std::string body;
    std::unordered_map<std::string, TensorId> tensors;
  };

  static bool is_standard(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
  }

  void describe_container(const onnx::ValueInfoProto& input, TensorId id) {
    const onnx::TypeProto* const item = item_type_of(input);
    if (item == nullptr) return;
    graph::Tensor& tensor = graph_.tensors[id];
    describe_value(*item, tensor);
    int64_t items = graph::unknown_size;
    if (type_of(input).has_map_type()) {
      const bool has_texts = type_of(input).map_type().key_type() == onnx::TensorProto::STRING;
      tensor.container = has_texts ? Container::map_by_text : Container::map_by_number;
      tensor.shape.emplace();  // ONNX Runtime's maps hold single values.
      tensor.symbols.clear();
      if (const int64_t keys = std::ssize(graph::find_vocabulary(graph_, id))) items = keys;
    } else {
      tensor.container = Container::sequence;
    }
    if (!tensor.shape) return;
    tensor.shape->insert(tensor.shape->begin(), items);
    tensor.symbols.insert(tensor.symbols.begin(), items < 0 ? tensor.name + ".items" : "");
  }

  TensorId define(const std::string& name, Scope& scope) {
    if (name.empty()) return graph::no_tensor;
    const auto [entry, is_new] = scope.tensors.try_emplace(name);
    if (is_new) entry->second = graph_.add_tensor({.name = name, .body = scope.body});
    return entry->second;
  }

  TensorId look_up(const std::string& name, Scope& scope) {
    for (const Scope* level = &scope; level != nullptr; level = level->outer) {
      if (const auto found = level->tensors.find(name); found != level->tensors.end()) {
        return found->second;
      }
    }
    return define(name, scope);
  }

  // A tensor with no name is invalid. It gets a stand-in here, and the runtime reports it.
  graph::Tensor& tensor_named(const std::string& name, Scope& scope) {
    return graph_.tensors[define(name.empty() ? "?" : name, scope)];
  }

  void add_graph(const onnx::GraphProto& proto, Scope& scope) {
    for (const onnx::TensorProto& initializer : proto.initializer()) {
      describe_constant(initializer, tensor_named(initializer.name(), scope));
    }
    for (const onnx::SparseTensorProto& sparse : proto.sparse_initializer()) {
      graph::Tensor& tensor = tensor_named(sparse.values().name(), scope);
      tensor.is_constant = true;
      tensor.type = static_cast<ElementType>(sparse.values().data_type());
      tensor.shape = graph::Shape(sparse.dims().begin(), sparse.dims().end());
    }
    for (const auto& input : proto.input())
      describe_value(type_of(input), tensor_named(input.name(), scope));
    for (const int index : runnable_order(proto)) add_node(proto.node(index), scope);
    for (const auto* infos : {&proto.value_info(), &proto.output()}) {
      for (const onnx::ValueInfoProto& info : *infos) {
        const auto found = scope.tensors.find(info.name());
        if (found != scope.tensors.end())
          describe_value(type_of(info), graph_.tensors[found->second]);
      }
    }
  }

  void add_node(const onnx::NodeProto& proto, Scope& scope) {
    if (proto.op_type() == "Constant" && proto.output_size() == 1 && proto.attribute_size() == 1) {
      describe_constant(constant_value(proto.attribute(0)), tensor_named(proto.output(0), scope));
      return;
    }
    graph::Node node{.name = proto.name(),
                     .op = proto.op_type(),
                     .domain = is_standard(proto.domain()) ? "" : proto.domain(),
                     .parent = scope.parent};
    for (const std::string& input : proto.input()) node.inputs.push_back(look_up(input, scope));
    for (const std::string& output : proto.output()) node.outputs.push_back(define(output, scope));
    for (const auto& entry : proto.metadata_props()) {
      if (!entry.key().ends_with("stack_trace")) node.metadata[entry.key()] = entry.value();
    }
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      std::optional<graph::Attribute> value = to_attribute(attribute);
      if (value) node.attributes[attribute.name()] = std::move(*value);
      node.has_opaque_data = node.has_opaque_data || !value;
      node.has_body = node.has_body || attribute.has_g();
    }
    const graph::NodeId id = graph_.add_node(std::move(node));
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (!attribute.has_g()) continue;
      Scope body{.outer = &scope, .parent = id, .body = proto.name() + "/" + attribute.name()};
      add_graph(attribute.g(), body);
      if (proto.op_type() != "If") continue;
      for (int place = 0; place < std::min(attribute.g().output_size(), proto.output_size());
           ++place) {
        const auto result = body.tensors.find(attribute.g().output(place).name());
        if (result == body.tensors.end()) continue;
        graph_.tensors[result->second].becomes = graph_.nodes[id].outputs[place];
      }
    }
  }

  graph::Graph graph_;
};

}  // namespace

const onnx::TypeProto* item_type_of(const onnx::ValueInfoProto& value) {
  const onnx::TypeProto& type = type_of(value);
  if (type.has_sequence_type()) return &type.sequence_type().elem_type();
  return type.has_map_type() ? &type.map_type().value_type() : nullptr;
}

bool is_small_constant(const onnx::TensorProto& tensor) {
  const graph::Shape shape(tensor.dims().begin(), tensor.dims().end());
  return graph::is_concrete(shape) && graph::element_count(shape) <= small_constant_elements;
}

graph::Graph to_graph(const onnx::ModelProto& model) { return Converter().convert(model); }

}  // namespace layerprof::collect
