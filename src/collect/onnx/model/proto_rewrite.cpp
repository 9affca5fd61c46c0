#include "collect/onnx/model/proto_rewrite.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <onnx/inliner/inliner.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "collect/onnx/model/proto_graph.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// A graph's own nodes come before those of its bodies.
void for_each_node(Nodes& nodes, const std::function<void(onnx::NodeProto&)>& visit) {
  for (onnx::NodeProto& node : nodes) visit(node);
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_node(*attribute.mutable_g()->mutable_node(), visit);
    }
  }
}

// libonnx's inliner forgets which call a node came from. So each call first gets a private copy of
// its function, whose nodes carry the call's name and metadata.
class CallSeparator {
 public:
  explicit CallSeparator(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
  }

  void separate(Nodes& nodes, int depth = 0) {
    constexpr int deepest_call = 100;
    if (depth > deepest_call) throw Error("the model has a function that calls itself");
    for_each_node(nodes, [&](onnx::NodeProto& call) {
      const auto function = functions_.find({call.domain(), call.op_type(), call.overload()});
      if (function == functions_.end()) return;
      onnx::FunctionProto copy = *function->second;
      const std::string prefix =
          call.name().empty() ? fmt::format("{}_{}", call.op_type(), calls_) : call.name();
      copy.set_name(fmt::format("{}_call_{}", copy.name(), calls_++));
      call.set_op_type(copy.name());
      for_each_node(*copy.mutable_node(), [&](onnx::NodeProto& node) {
        node.set_name(prefix + "/" + (node.name().empty() ? node.op_type() : node.name()));
        if (node.metadata_props().empty()) *node.mutable_metadata_props() = call.metadata_props();
      });
      separate(*copy.mutable_node(), depth + 1);
      copies_.Add(std::move(copy));
    });
  }

  google::protobuf::RepeatedPtrField<onnx::FunctionProto>& copies() { return copies_; }

 private:
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*>
      functions_;
  google::protobuf::RepeatedPtrField<onnx::FunctionProto> copies_;
  int calls_ = 0;
};

}  // namespace

void for_each_constant(onnx::GraphProto& graph,
                       const std::function<void(onnx::TensorProto&)>& visit) {
  for (onnx::TensorProto& initializer : *graph.mutable_initializer()) visit(initializer);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) visit(*attribute.mutable_t());
      if (attribute.has_g()) for_each_constant(*attribute.mutable_g(), visit);
    }
  }
}

bool inline_functions(onnx::ModelProto& model) {
  if (model.functions().empty()) return false;
  CallSeparator separator(model);
  separator.separate(*model.mutable_graph()->mutable_node());
  model.mutable_functions()->Swap(&separator.copies());
  try {
    onnx::inliner::InlineLocalFunctions(model);
  } catch (const std::exception& error) {
    throw Error(fmt::format("the model has a function that is not valid: {}", error.what()));
  }
  return true;
}

bool name_every_node(onnx::GraphProto& graph) {
  std::unordered_set<std::string> taken;
  std::vector<std::pair<onnx::NodeProto*, int>> to_name;
  int index = 0;
  for_each_node(*graph.mutable_node(), [&](onnx::NodeProto& node) {
    const bool has_own_name = !node.name().empty() && taken.insert(node.name()).second;
    if (!has_own_name && node.op_type() != "Constant") to_name.emplace_back(&node, index);
    ++index;
  });
  for (const auto& [node, place] : to_name) {
    std::string name = node->name().empty() ? node->op_type() : node->name();
    do {
      name += fmt::format("_{}", place);
    } while (!taken.insert(name).second);
    node->set_name(name);
  }
  return !to_name.empty();
}

bool replace_null_characters(onnx::GraphProto& graph) {
  bool has_any = false;
  const auto mend = [&has_any](std::string& name) {
    if (name.find('\0') == std::string::npos) return;
    name = fmt::format("{}", fmt::join(split(name, '\0'), "\u2400"));
    has_any = true;
  };
  for (auto* const values :
       {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& value : *values) mend(*value.mutable_name());
  }
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) mend(*tensor.mutable_name());
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.has_name()) mend(*node.mutable_name());
    std::ranges::for_each(*node.mutable_input(), mend);
    std::ranges::for_each(*node.mutable_output(), mend);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g() && replace_null_characters(*attribute.mutable_g())) has_any = true;
    }
  }
  return has_any;
}

void drop_weights(onnx::GraphProto& graph) {
  for_each_constant(graph, [](onnx::TensorProto& tensor) {
    if (is_small_constant(tensor)) return;
    onnx::TensorProto outline;
    outline.set_name(tensor.name());
    outline.set_data_type(tensor.data_type());
    *outline.mutable_dims() = tensor.dims();
    outline.set_data_location(onnx::TensorProto::EXTERNAL);  // So that nothing tries to read it.
    tensor.Swap(&outline);
  });
}

}  // namespace layerprof::collect
