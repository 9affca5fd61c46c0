#include "graph/flops.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "graph/categories.h"
#include "platform/text.h"

namespace layerprof::graph {
namespace {

// A node's shapes. Asking for an unknown shape gives a harmless answer, and marks the whole count
// as unknown, so that the formulas below need no checks.
class Operands {
 public:
  Operands(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  const Node& node() const { return node_; }
  bool is_spoiled() const { return is_spoiled_; }
  double spoil() {
    is_spoiled_ = true;
    return 0;
  }

  Shape input(size_t index) { return shape_of(node_.input(index)); }
  Shape output() { return shape_of(node_.outputs.empty() ? no_tensor : node_.outputs.front()); }
  double input_count(size_t index) { return element_count(input(index)); }
  double output_count() { return element_count(output()); }

  // A negative axis counts from the end.
  double size(size_t index, int axis) {
    const Shape shape = input(index);
    const int64_t place = axis < 0 ? std::ssize(shape) + axis : axis;
    if (place < 0 || place >= std::ssize(shape)) return spoil();
    return static_cast<double>(shape[place]);
  }

  // The weights of one filter: all of a convolution's weight but its first axis.
  double filter_count(size_t index) { return input_count(index) / std::max(size(index, 0), 1.0); }

 private:
  Shape shape_of(TensorId id) {
    if (id != no_tensor && graph_.tensors[id].has_concrete_shape()) {
      return *graph_.tensors[id].shape;
    }
    spoil();
    return {};
  }

  const Graph& graph_;
  const Node& node_;
  bool is_spoiled_ = false;
};

constexpr double rotation_flops = 3;  // For each element that gets a rotary position.

using Formula = std::function<double(Operands&)>;

Formula per_output(double operations) {
  return [operations](Operands& operands) { return operations * operands.output_count(); };
}

Formula per_input(double operations) {
  return [operations](Operands& operands) { return operations * operands.input_count(0); };
}

Formula convolution(size_t weight) {
  return [weight](Operands& operands) {
    return 2 * operands.output_count() * operands.filter_count(weight);
  };
}

double transposed_convolution(Operands& operands) {
  return 2 * operands.input_count(0) * operands.filter_count(1);
}

double matrix_product(Operands& operands) {
  const bool is_transposed = operands.node().attribute<int64_t>("transA", 0) != 0;
  return 2 * operands.output_count() * operands.size(0, is_transposed ? -2 : -1);
}

double pooling(Operands& operands) {
  const Shape window = operands.node().attribute<Shape>("kernel_shape", {});
  return is_concrete(window) ? operands.output_count() * element_count(window) : operands.spoil();
}

// Every step of every sequence is multiplied by all of W and all of R.
double recurrence(Operands& operands) {
  const double steps = operands.size(0, 0) * operands.size(0, 1);
  return 2 * steps * (operands.input_count(1) + operands.input_count(2));
}

// One multiply-add for each combination of the equation's letters. With three operands or more
// the cost depends on the order in which the runtime contracts them.
double einstein_sum(Operands& operands) {
  std::string equation = operands.node().attribute<std::string>("equation", "");
  std::erase(equation, ' ');
  equation = equation.substr(0, equation.find("->"));
  const std::vector<std::string_view> terms = split(equation, ',');
  if (terms.size() > 2) return operands.spoil();

  std::map<char, int64_t> sizes;
  double broadcast = 1;
  for (size_t index = 0; index < terms.size(); ++index) {
    const Shape shape = operands.input(index);
    const size_t dots = terms[index].find("...");
    std::string letters(terms[index]);
    std::erase(letters, '.');
    if (letters.size() > shape.size()) return operands.spoil();
    double under_dots = element_count(shape);
    for (size_t place = 0; place < letters.size(); ++place) {
      const int64_t size = shape[place < dots ? place : place + shape.size() - letters.size()];
      sizes[letters[place]] = std::max(sizes[letters[place]], size);
      under_dots /= static_cast<double>(std::max<int64_t>(size, 1));
    }
    broadcast = std::max(broadcast, under_dots);
  }
  double combinations = broadcast;
  for (const auto& [letter, size] : sizes) combinations *= static_cast<double>(size);
  return static_cast<double>(terms.size()) * combinations;
}

// The length of a cache, which lies on its last axis but one.
double cached_keys(Operands& operands, size_t past_input) {
  return operands.node().input(past_input) == no_tensor ? 0 : operands.size(past_input, -2);
}

// Queries times keys, then scores times values. Every query counts against every key, even where a
// causal mask hides the key: that is what attention costs when it is spelt out in nodes.
double attend(Operands& operands, double query_count, double keys) {
  return 2 * keys * (query_count + operands.output_count());
}

// ONNX Runtime's operators of this kind also project their input to queries, keys and values.
Formula projecting_attention(size_t past_input) {
  return [past_input](Operands& operands) {
    const double projection = 2 * operands.input_count(0) * operands.size(1, 1);
    const double keys = operands.size(0, 1) + cached_keys(operands, past_input);
    return projection + attend(operands, operands.output_count(), keys);
  };
}

double attention(Operands& operands) {
  if (!operands.node().domain.empty()) return projecting_attention(4)(operands);
  return attend(operands, operands.input_count(0), operands.size(1, -2) + cached_keys(operands, 4));
}

// The keys may be packed into the queries' tensor, or with the values into one of five axes.
double new_keys(Operands& operands) {
  if (operands.node().input(1) == no_tensor) return operands.size(0, 1);
  return operands.size(1, operands.input(1).size() == 5 ? 1 : -2);
}

Formula multi_head_attention(size_t past_input) {
  return [past_input](Operands& operands) {
    const bool is_packed = operands.node().input(1) == no_tensor;
    const double queries = is_packed ? operands.output_count() : operands.input_count(0);
    return attend(operands, queries, new_keys(operands) + cached_keys(operands, past_input));
  };
}

double group_query_attention(Operands& operands) {
  const Node& node = operands.node();
  double keys = new_keys(operands) + cached_keys(operands, 3);
  const auto window = static_cast<double>(node.attribute<int64_t>("local_window_size", -1));
  if (window > 0) keys = std::min(keys, window);
  const double queries = operands.output_count();
  const auto heads =
      static_cast<double>(std::max<int64_t>(node.attribute<int64_t>("num_heads", 1), 1));
  const double key_share = static_cast<double>(node.attribute<int64_t>("kv_num_heads", 0)) / heads;
  const double rotated =
      node.attribute<int64_t>("do_rotary", 0) != 0 ? queries * (1 + key_share) : 0;
  return attend(operands, queries, keys) + rotation_flops * rotated;
}

// Each token goes through the matrices of the k experts that it is sent to.
Formula mixture_of_experts(std::vector<size_t> matrices, bool is_quantised) {
  return [matrices = std::move(matrices), is_quantised](Operands& operands) {
    const Node& node = operands.node();
    double weights = 0;
    for (const size_t matrix : matrices) {
      if (node.input(matrix) != no_tensor) weights += operands.filter_count(matrix);
    }
    const int64_t bits = std::max<int64_t>(node.attribute<int64_t>("expert_weight_bits", 4), 1);
    if (is_quantised) weights *= 8 / static_cast<double>(bits);  // They are packed into bytes.
    const double tokens = operands.input_count(0) / std::max(operands.size(0, -1), 1.0);
    return 2 * tokens * static_cast<double>(node.attribute<int64_t>("k", 1)) * weights;
  };
}

double resize(Operands& operands) {
  const std::string mode = operands.node().attribute<std::string>("mode", "nearest");
  if (mode == "nearest") return 0;
  return 2 * (mode == "cubic" ? 16 : 4) * operands.output_count();
}

// Empty where each of the category's operators needs a formula of its own.
Formula formula_of(Category category) {
  switch (category) {
    case Category::control:  // A body's arithmetic belongs to the nodes in it.
    case Category::view:
    case Category::copy:
    case Category::conversion:
    case Category::layout:
    case Category::lookup:
      return [](Operands&) { return 0.0; };
    case Category::elementwise:
      return per_output(1);
    case Category::resampling:
      return resize;
    case Category::pooling:
      return pooling;
    case Category::reduction:
      return per_input(1);
    case Category::normalisation:
      return per_output(5);
    case Category::recurrence:
      return recurrence;
    case Category::matrix_product:
      return matrix_product;
    case Category::convolution:
      return convolution(1);
    case Category::attention:
    case Category::communication:
    case Category::unknown:
      break;
  }
  return {};
}

Formula formula_of(std::string_view op) {
  static const std::unordered_map<std::string_view, Formula> own_formulas = {
      {"QLinearConv", convolution(3)},
      {"ConvTranspose", transposed_convolution},
      {"Einsum", einstein_sum},
      {"Attention", attention},
      {"QAttention", projecting_attention(8)},
      {"DecoderMaskedSelfAttention", projecting_attention(4)},
      {"MultiHeadAttention", multi_head_attention(6)},
      {"DecoderMaskedMultiHeadAttention", multi_head_attention(5)},
      {"GroupQueryAttention", group_query_attention},
      {"MoE", mixture_of_experts({2, 4, 6}, false)},
      {"QMoE", mixture_of_experts({2, 5, 8}, true)},
      {"GridSample", per_output(8)},
      {"BatchNormalization", per_output(2)},
      {"LpNormalization", per_output(3)},
      {"RotaryEmbedding", per_output(rotation_flops)}};
  const auto own = own_formulas.find(op);
  return own != own_formulas.end() ? own->second : formula_of(category_of_onnx_operator(op));
}

}  // namespace

std::optional<double> count_flops(const Graph& graph, const Node& node) {
  const Formula formula = formula_of(node.op);
  const bool is_standard = node.domain.empty() || node.domain == "com.microsoft";
  if (!formula || !is_standard) return std::nullopt;

  Operands operands(graph, node);
  const double flops = formula(operands);
  return operands.is_spoiled() ? std::nullopt : std::optional(flops);
}

}  // namespace layerprof::graph
