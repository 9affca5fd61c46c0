#include "ort_plugin/read_graph.h"

#include <memory>
#include <unordered_map>

#include "engine/claim.h"
#include "engine/element_types.h"

namespace layerprof::ort_plugin {
namespace {

using Values = std::vector<const OrtValueInfo*>;

class GraphReader {
 public:
  GraphReader(const Runtime& runtime, bool reads_weights)
      : ort_(runtime), reads_weights_(reads_weights) {}

  RuntimeGraph read(const OrtGraph* source) {
    graph_.opset = read_opset(source);
    // The runtime lists them in an order in which they can run.
    std::vector<const OrtNode*> nodes =
        ort_.list<OrtNode>(ort_->Graph_GetNumNodes, ort_->Graph_GetNodes, source);
    for (const OrtNode* const node : nodes) graph_.add_node(read_node(node));
    return {std::move(graph_), std::move(nodes)};
  }

  // read() must have seen these tensors.
  std::vector<graph::TensorId> known_ids(const Values& values) const {
    std::vector<graph::TensorId> ids;
    for (const OrtValueInfo* const value : values) ids.push_back(ids_.at(name_of(value)));
    return ids;
  }

  Values inputs_of(const OrtNode* node) const {
    return ort_.list<OrtValueInfo>(ort_->Node_GetNumInputs, ort_->Node_GetInputs, node);
  }

  Values outputs_of(const OrtNode* node) const {
    return ort_.list<OrtValueInfo>(ort_->Node_GetNumOutputs, ort_->Node_GetOutputs, node);
  }

  // Leaves out those that no node reads or writes.
  std::vector<graph::TensorId> used_ids(Values values) const {
    std::erase_if(values,
                  [&](const OrtValueInfo* value) { return !ids_.contains(name_of(value)); });
    return known_ids(values);
  }

  std::vector<LargeConstant> large_constants;

 private:
  static std::string own_domain_as_empty(std::string_view domain) {
    return std::string(domain == "ai.onnx" ? "" : domain);
  }

  std::string name_of(const OrtValueInfo* value) const {
    return ort_.get<const char*>(ort_->GetValueInfoName, value);
  }

  int read_opset(const OrtGraph* source) const {
    const auto count = ort_.get<size_t>(ort_->Graph_GetNumOperatorSets, source);
    std::vector<const char*> domains(count);
    std::vector<int64_t> versions(count);
    ort_.check(ort_->Graph_GetOperatorSets(source, domains.data(), versions.data(), count));
    for (size_t index = 0; index < count; ++index) {
      if (own_domain_as_empty(domains[index]).empty()) return static_cast<int>(versions[index]);
    }
    return 0;
  }

  graph::Node read_node(const OrtNode* source) {
    graph::Node node{
        .name = ort_.get<const char*>(ort_->Node_GetName, source),
        .op = ort_.get<const char*>(ort_->Node_GetOperatorType, source),
        .domain = own_domain_as_empty(ort_.get<const char*>(ort_->Node_GetDomain, source))};
    for (const OrtValueInfo* const value : inputs_of(source)) node.inputs.push_back(id_of(value));
    for (const OrtValueInfo* const value : ort_.list<OrtValueInfo>(
             ort_->Node_GetNumImplicitInputs, ort_->Node_GetImplicitInputs, source)) {
      node.inputs.push_back(id_of(value));
    }
    for (const OrtValueInfo* const value : outputs_of(source)) node.outputs.push_back(id_of(value));
    node.has_body = ort_.get<size_t>(ort_->Node_GetNumSubgraphs, source) > 0;
    for (const OrtOpAttr* const attribute :
         ort_.list<OrtOpAttr>(ort_->Node_GetNumAttributes, ort_->Node_GetAttributes, source)) {
      if (std::optional<graph::Attribute> value = read_attribute(attribute)) {
        node.attributes[ort_.get<const char*>(ort_->OpAttr_GetName, attribute)] = std::move(*value);
      } else {
        node.has_opaque_data = true;
      }
    }
    // A node that an earlier provider took is not ours to claim.
    const char* const provider = ort_.get<const char*>(ort_->Node_GetEpName, source);
    if (provider != nullptr && *provider != '\0') node.has_opaque_data = true;
    return node;
  }

  template <typename List>
  List read_list(const OrtOpAttr* attribute, OrtOpAttrType type) const {
    // Asking with no room fails, and tells how much is needed.
    size_t bytes = 0;
    ort_->ReleaseStatus(ort_->ReadOpAttr(attribute, type, nullptr, 0, &bytes));
    List list(bytes / sizeof(typename List::value_type), {});
    if (bytes > 0) ort_.check(ort_->ReadOpAttr(attribute, type, list.data(), bytes, &bytes));
    return list;
  }

  template <typename Number>
  Number read_number(const OrtOpAttr* attribute, OrtOpAttrType type) const {
    Number number{};
    size_t bytes = 0;
    // An attribute may be stored without its value, which is then zero.
    ort_->ReleaseStatus(ort_->ReadOpAttr(attribute, type, &number, sizeof number, &bytes));
    return number;
  }

  std::optional<graph::Attribute> read_attribute(const OrtOpAttr* attribute) const {
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    ort_->ReleaseStatus(ort_->OpAttr_GetType(attribute, &type));  // Fails for the rarer types.
    switch (type) {
      case ORT_OP_ATTR_INT:
        return read_number<int64_t>(attribute, type);
      case ORT_OP_ATTR_FLOAT:
        return read_number<float>(attribute, type);
      case ORT_OP_ATTR_INTS:
        return read_list<std::vector<int64_t>>(attribute, type);
      case ORT_OP_ATTR_FLOATS:
        return read_list<std::vector<float>>(attribute, type);
      case ORT_OP_ATTR_STRING:
        return read_list<std::string>(attribute, type);
      case ORT_OP_ATTR_TENSOR:
        return read_single_float(attribute);
      default:
        return std::nullopt;
    }
  }

  std::optional<graph::Attribute> read_single_float(const OrtOpAttr* attribute) const {
    OrtValue* made = nullptr;
    ort_->ReleaseStatus(ort_->OpAttr_GetTensorAttributeAsOrtValue(attribute, &made));
    if (made == nullptr) return std::nullopt;
    const std::unique_ptr<OrtValue, decltype(ort_->ReleaseValue)> tensor(made, ort_->ReleaseValue);
    ONNXTensorElementDataType type{};
    const int64_t* sizes = nullptr;
    size_t rank = 0;
    ort_.check(ort_->GetTensorElementTypeAndShapeDataReference(made, &type, &sizes, &rank));
    if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ||
        ort_.get<size_t>(ort_->GetTensorSizeInBytes, made) != sizeof(float)) {
      return std::nullopt;
    }
    return *static_cast<const float*>(ort_.get<const void*>(ort_->GetTensorData, made));
  }

  graph::TensorId id_of(const OrtValueInfo* value) {
    if (value == nullptr) return graph::no_tensor;
    const std::string name = name_of(value);
    if (name.empty()) return graph::no_tensor;
    const auto [entry, is_new] = ids_.try_emplace(name, graph_.tensor_count());
    if (is_new) {
      graph::Tensor tensor{.name = name};
      read_type(value, tensor);
      read_constant(value, entry->second, tensor);
      graph_.add_tensor(std::move(tensor));
    }
    return entry->second;
  }

  void read_type(const OrtValueInfo* value, graph::Tensor& tensor) const {
    const OrtTypeInfo* type = nullptr;
    ort_->ReleaseStatus(ort_->GetValueInfoTypeInfo(value, &type));  // Fails if it has none.
    if (type == nullptr ||
        ort_.get<ONNXType>(ort_->GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) {
      return;
    }
    const auto* const info =
        ort_.get<const OrtTensorTypeAndShapeInfo*>(ort_->CastTypeInfoToTensorInfo, type);
    tensor.type = static_cast<graph::ElementType>(
        ort_.get<ONNXTensorElementDataType>(ort_->GetTensorElementType, info));
    if (!ort_->TensorTypeAndShape_HasShape(info)) return;
    tensor.shape.emplace(ort_.get<size_t>(ort_->GetDimensionsCount, info));
    ort_.check(ort_->GetDimensions(info, tensor.shape->data(), tensor.shape->size()));
  }

  void read_constant(const OrtValueInfo* value, graph::TensorId id, graph::Tensor& tensor) {
    const bool is_usable = engine::find_traits(tensor.type) != nullptr;
    tensor.is_constant = ort_.get<bool>(ort_->ValueInfo_IsConstantInitializer, value);
    const bool is_large = tensor.has_concrete_shape() &&
                          graph::element_count(*tensor.shape) > engine::small_constant_elements;
    if (!tensor.is_constant || !is_usable || (is_large && !reads_weights_)) return;

    const auto* const constant =
        ort_.get<const OrtValue*>(ort_->ValueInfo_GetInitializerValue, value);
    if (constant == nullptr) throw Error("the constant '" + tensor.name + "' has no value");
    ONNXTensorElementDataType type{};
    const int64_t* sizes = nullptr;
    size_t rank = 0;
    ort_.check(ort_->GetTensorElementTypeAndShapeDataReference(constant, &type, &sizes, &rank));
    tensor.shape.emplace(sizes, sizes + rank);
    const auto bytes = ort_.get<size_t>(ort_->GetTensorSizeInBytes, constant);
    if (bytes == 0) return;
    const std::string_view data(
        static_cast<const char*>(ort_.get<const void*>(ort_->GetTensorData, constant)), bytes);
    if (is_large) {
      large_constants.push_back({id, data, read_external_place(value)});
    } else {
      tensor.data = data;
    }
  }

  std::optional<ExternalPlace> read_external_place(const OrtValueInfo* value) const {
    OrtExternalInitializerInfo* info = nullptr;
    ort_->ReleaseStatus(ort_->ValueInfo_GetExternalInitializerInfo(value, &info));
    if (info == nullptr) return std::nullopt;
    const std::unique_ptr<OrtExternalInitializerInfo,
                          decltype(ort_->ReleaseExternalInitializerInfo)>
        owned(info, ort_->ReleaseExternalInitializerInfo);
    return ExternalPlace{ort_->ExternalInitializerInfo_GetFilePath(info),
                         ort_->ExternalInitializerInfo_GetFileOffset(info)};
  }

  const Runtime& ort_;
  bool reads_weights_;
  graph::Graph graph_;
  std::unordered_map<std::string, graph::TensorId> ids_;
};

}  // namespace

RuntimeGraph read_outline(const Runtime& runtime, const OrtGraph* source) {
  GraphReader reader(runtime, false);
  RuntimeGraph outline = reader.read(source);
  outline.graph.inputs = reader.used_ids(
      runtime.list<OrtValueInfo>(runtime->Graph_GetNumInputs, runtime->Graph_GetInputs, source));
  outline.graph.outputs = reader.used_ids(
      runtime.list<OrtValueInfo>(runtime->Graph_GetNumOutputs, runtime->Graph_GetOutputs, source));
  return outline;
}

std::span<const int8_t> read_bytes(const Runtime& runtime, const OrtNode* node, size_t input) {
  const auto* const constant = runtime.get<const OrtValue*>(
      runtime->ValueInfo_GetInitializerValue, GraphReader(runtime, true).inputs_of(node).at(input));
  if (constant == nullptr) return {};
  return {static_cast<const int8_t*>(runtime.get<const void*>(runtime->GetTensorData, constant)),
          runtime.get<size_t>(runtime->GetTensorSizeInBytes, constant)};
}

GroupGraph read_group(const Runtime& runtime, const OrtGraph* source, const OrtNode* fused_node) {
  GraphReader reader(runtime, true);
  graph::Graph graph = reader.read(source).graph;
  graph.inputs = reader.known_ids(reader.inputs_of(fused_node));
  graph.outputs = reader.known_ids(reader.outputs_of(fused_node));
  return {std::move(graph), std::move(reader.large_constants)};
}

}  // namespace layerprof::ort_plugin
