#include "engine/rewrite/quantised_operators.h"

#include <algorithm>

#include "engine/element_types.h"
#include "engine/operators/operators.h"

namespace layerprof::engine {
namespace {

using graph::ElementType;
using graph::Graph;
using graph::no_tensor;
using graph::Node;
using graph::TensorId;

// A node's first inputs are its operands, each followed by its scale and its zero point.
struct Form {
  std::string_view op;
  std::string_view domain;
  std::string_view float_op;
  size_t operands;
  size_t result_scale;  // The input that holds it. The zero point follows.
  size_t bias = 0;      // The input that holds it, or 0.
};

constexpr Form forms[] = {
    {"QLinearConv", "", "Conv", 2, 6, 8},
    {"QLinearMatMul", "", "MatMul", 2, 6},
    {"QGemm", microsoft_domain, "Gemm", 2, 7, 6},
    {"QLinearAdd", microsoft_domain, "Add", 2, 6},
    {"QLinearMul", microsoft_domain, "Mul", 2, 6},
    {"QLinearSigmoid", microsoft_domain, "Sigmoid", 1, 3},
    {"QLinearLeakyRelu", microsoft_domain, "LeakyRelu", 1, 3},
    {"QLinearAveragePool", microsoft_domain, "AveragePool", 1, 3},
    {"QLinearGlobalAveragePool", microsoft_domain, "GlobalAveragePool", 1, 3},
};

class Expander {
 public:
  Expander(const Graph& given, const LentConstants& lent) : given_(given), lent_(lent) {
    result_.graph = {{}, given.tensors, given.inputs, given.outputs, given.opset};
  }

  ExpandedGraph run() && {
    for (const Node& node : given_.nodes) {
      const auto* const form = std::ranges::find_if(
          forms, [&](const Form& one) { return one.op == node.op && one.domain == node.domain; });
      if (form != std::end(forms) && suits(node, *form)) {
        expand(node, *form);
      } else if (moves_bytes(node)) {
        expand_with_unit_scale(node);
      } else {
        result_.graph.add_node(node);
      }
      const auto id = static_cast<graph::NodeId>(&node - given_.nodes.data());
      result_.origins.resize(result_.graph.nodes.size(), id);
    }
    return std::move(result_);
  }

 private:
  bool has_one_result_in_bytes(const Node& node) const {
    return !node.has_opaque_data && node.outputs.size() == 1 && node.outputs[0] != no_tensor &&
           node.input(0) != no_tensor &&
           is_used_as(given_.tensors[node.outputs[0]].type, ElementUse::quantised);
  }

  // How many scales an input holds; 0 unless it is a constant of floats.
  size_t count_scales(const Node& node, size_t input) const {
    if (node.input(input) == no_tensor) return 0;
    const graph::Tensor& tensor = given_.tensors[node.input(input)];
    const bool is_known =
        tensor.is_constant && tensor.type == ElementType::float32 && tensor.has_concrete_shape();
    return is_known ? static_cast<size_t>(graph::element_count(*tensor.shape)) : 0;
  }

  bool suits(const Node& node, const Form& form) const {
    const bool has_second =
        form.operands == 1 || (node.input(3) != no_tensor && count_scales(node, 4) > 0);
    return has_one_result_in_bytes(node) && has_second && count_scales(node, 1) == 1 &&
           count_scales(node, form.result_scale) == 1 &&
           node.attribute<int64_t>("channels_last", 0) == 0 &&
           (node.op != "QGemm" || node.attribute("alpha", 1.0F) == 1);
  }

  bool moves_bytes(const Node& node) const {
    return node.domain.empty() && (node.op == "MaxPool" || node.op == "Flatten") &&
           has_one_result_in_bytes(node);
  }

  TensorId add_floats_like(TensorId bytes, std::string_view ending) {
    const graph::Tensor& source = given_.tensors[bytes];
    return result_.graph.add_tensor({.name = source.name + std::string(ending),
                                     .type = ElementType::float32,
                                     .shape = source.shape});
  }

  TensorId add_scales(const Node& node, const std::vector<float>& scales) {
    return result_.graph.add_tensor(
        {.name = given_.tensors[node.outputs[0]].name + "/scales",
         .type = ElementType::float32,
         .shape = Shape{std::ssize(scales)},
         .is_constant = true,
         .data = {reinterpret_cast<const char*>(scales.data()), scales.size() * sizeof(float)}});
  }

  TensorId dequantise(const Node& node, const std::vector<TensorId>& inputs, int64_t axis) {
    const TensorId floats = add_floats_like(inputs[0], "/dequantised");
    result_.graph.add_node({node.name, "DequantizeLinear", "", inputs, {floats}, {{"axis", axis}}});
    return floats;
  }

  void compute(const Node& node, std::string_view op, const std::vector<TensorId>& inputs,
               TensorId scale, TensorId zero) {
    const TensorId floats = add_floats_like(node.outputs[0], "/unquantised");
    result_.graph.add_node({node.name, std::string(op), "", inputs, {floats}, node.attributes});
    result_.graph.add_node({node.name, "QuantizeLinear", "", {floats, scale, zero}, node.outputs});
  }

  std::vector<float> scales_at(const Node& node, size_t input) const {
    std::vector<float> scales(count_scales(node, input));
    bytes_of(given_, lent_, node.input(input))
        .copy(reinterpret_cast<char*>(scales.data()), scales.size() * sizeof(float));
    return scales;
  }

  void expand(const Node& node, const Form& form) {
    const bool has_columns_first =
        node.op == "QLinearConv" || node.attribute<int64_t>("transB", 0) != 0;
    std::vector<TensorId> inputs;
    for (size_t first = 0; first < 3 * form.operands; first += 3) {
      inputs.push_back(dequantise(node,
                                  {node.input(first), node.input(first + 1), node.input(first + 2)},
                                  has_columns_first ? 0 : 1));
    }
    if (form.bias != 0 && node.input(form.bias) != no_tensor) {
      // A bias has the scale of the sums.
      const float input_scale = scales_at(node, 1).front();
      std::vector<float> scales = scales_at(node, 4);
      for (float& scale : scales) scale *= input_scale;
      inputs.push_back(dequantise(node, {node.input(form.bias), add_scales(node, scales)}, 0));
    }
    compute(node, form.float_op, inputs, node.input(form.result_scale),
            node.input(form.result_scale + 1));
  }

  void expand_with_unit_scale(const Node& node) {
    const TensorId scale = add_scales(node, {1});
    compute(node, node.op, {dequantise(node, {node.input(0), scale}, 0)}, scale, no_tensor);
  }

  const Graph& given_;
  const LentConstants& lent_;
  ExpandedGraph result_;
};

}  // namespace

std::vector<graph::NodeId> origins_of(std::span<const graph::NodeId> nodes,
                                      std::span<const graph::NodeId> origins) {
  std::vector<graph::NodeId> found;
  found.reserve(nodes.size());
  for (const graph::NodeId id : nodes) found.push_back(origins[id]);
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

ExpandedGraph expand_quantised_operators(const Graph& given, const LentConstants& lent) {
  return Expander(given, lent).run();
}

}  // namespace layerprof::engine
