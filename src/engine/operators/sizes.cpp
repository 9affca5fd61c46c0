// Arithmetic on shapes, which exporters write wherever a size is dynamic. A program is made for
// one set of shapes, so all of it is worked out then and costs a run nothing. Every value here is
// a scalar or a list.
#include <algorithm>

#include "engine/operators/operators.h"
#include "engine/rewrite/rewrite.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using Integers = std::vector<int64_t>;

InputSignature list_of(Integers values) { return {{std::ssize(values)}, std::move(values)}; }

bool works_on_lists(const Graph& graph, const Node& node) {
  const auto is_list = [&](graph::TensorId id) {
    if (id == graph::no_tensor) return true;
    const graph::Tensor& tensor = graph.tensors[id];
    return tensor.type == graph::ElementType::int64 && tensor.shape && tensor.shape->size() <= 1;
  };
  return std::ranges::all_of(node.inputs, is_list) && is_list(node.outputs[0]);
}

bool works_on_two_lists(const Graph& graph, const Node& node) {
  return node.inputs.size() == 2 && works_on_lists(graph, node);
}

// Python's list[start:end].
Integers slice(const Integers& values, int64_t start, int64_t end) {
  start = resolve_bound(start, std::ssize(values));
  end = std::max(start, resolve_bound(end, std::ssize(values)));
  return {values.begin() + start, values.begin() + end};
}

void lower_shape(Builder& builder, const Node& node) {
  builder.set_result(list_of(slice(builder.input_shape(0), node.attribute<int64_t>("start", 0),
                                   node.attribute<int64_t>("end", INT64_MAX))));
}

bool accepts_slice_of_sizes(const Graph& graph, const Node& node) {
  return works_on_lists(graph, node) && node.inputs.size() >= 3 &&
         (node.input(4) == graph::no_tensor ||
          std::ranges::equal(constant_integers(graph, node, 4), Integers{1}));
}

void lower_slice_of_sizes(Builder& builder, const Node& /*node*/) {
  const Integers& starts = builder.integers(1).integers;
  const Integers& ends = builder.integers(2).integers;
  if (starts.size() != 1 || ends.size() != 1) throw Error("a list has only one axis to slice");
  builder.set_result(list_of(slice(builder.integers(0).integers, starts[0], ends[0])));
}

void lower_gather_of_sizes(Builder& builder, const Node& /*node*/) {
  const Integers& values = builder.integers(0).integers;
  InputSignature result = builder.integers(1);
  for (int64_t& index : result.integers) index = values[resolve_axis(index, std::ssize(values))];
  builder.set_result(result);
}

void lower_concat_of_sizes(Builder& builder, const Node& node) {
  Integers joined;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Integers& part = builder.integers(index).integers;
    joined.insert(joined.end(), part.begin(), part.end());
  }
  builder.set_result(list_of(std::move(joined)));
}

// These keep the values, and may turn a scalar into a list or back.
void lower_relabel(Builder& builder, const Node& node) {
  InputSignature result = builder.integers(0);
  if (node.op == "Reshape") {
    const bool is_scalar = builder.integers(1).integers.empty();
    if (is_scalar && result.integers.size() != 1) throw Error("expected exactly one value");
    result.shape = is_scalar ? Shape() : Shape{std::ssize(result.integers)};
  } else if (node.op == "Squeeze" || node.op == "Unsqueeze") {
    result.shape = squeezed_shape(builder, node, result.shape);
  }
  builder.set_result(std::move(result));
}

int64_t calculate(std::string_view op, int64_t left, int64_t right) {
  int64_t result = 0;
  bool fails = false;
  if (op == "Add") {
    fails = __builtin_add_overflow(left, right, &result);
  } else if (op == "Sub") {
    fails = __builtin_sub_overflow(left, right, &result);
  } else if (op == "Mul") {
    fails = __builtin_mul_overflow(left, right, &result);
  } else if (op == "Min" || op == "Max") {
    result = op == "Min" ? std::min(left, right) : std::max(left, right);
  } else {
    fails = right == 0 || (left == INT64_MIN && right == -1);
    if (!fails) result = left / right;
  }
  if (fails) throw Error("a size overflows, or is divided by zero");
  return result;
}

void lower_arithmetic(Builder& builder, const Node& node) {
  const InputSignature& left = builder.integers(0);
  const InputSignature& right = builder.integers(1);
  InputSignature result{broadcast_shape(left.shape, right.shape)};
  for (int64_t index = 0; index < count_elements(result.shape); ++index) {
    result.integers.push_back(calculate(node.op, left.integers[index % std::ssize(left.integers)],
                                        right.integers[index % std::ssize(right.integers)]));
  }
  builder.set_result(result);
}

// Where(Equal(a, b), c, d), as rewriting merges them.
void lower_choice(Builder& builder, const Node& node) {
  InputSignature result;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    result.shape = broadcast_shape(result.shape, builder.integers(input).shape);
  }
  for (int64_t index = 0; index < count_elements(result.shape); ++index) {
    const auto at = [&](size_t input) {
      const Integers& values = builder.integers(input).integers;
      return values[index % std::ssize(values)];
    };
    result.integers.push_back(at(0) == at(1) ? at(2) : at(3));
  }
  builder.set_result(result);
}

constexpr Operator size_table[] = {
    {"WhereEqual", 0, works_on_lists, lower_choice, own_domain},
    {"Shape", 1, nullptr, lower_shape},
    {"Slice", 0, accepts_slice_of_sizes, lower_slice_of_sizes},
    {"Gather", 0, works_on_lists, lower_gather_of_sizes},
    {"Concat", 0, works_on_lists, lower_concat_of_sizes},
    {"Cast", 0, works_on_lists, lower_relabel},
    {"Identity", 0, works_on_lists, lower_relabel},
    {"Reshape", 0, works_on_lists, lower_relabel},
    {"Squeeze", 0, works_on_lists, lower_relabel},
    {"Unsqueeze", 0, works_on_lists, lower_relabel},
    {"Add", 0, works_on_lists, lower_arithmetic},
    {"Sub", 0, works_on_lists, lower_arithmetic},
    {"Mul", 0, works_on_lists, lower_arithmetic},
    {"Min", 0, works_on_two_lists, lower_arithmetic},
    {"Max", 0, works_on_two_lists, lower_arithmetic},
    {"Div", 0, works_on_lists, lower_arithmetic},
};

}  // namespace

std::span<const Operator> size_operators() { return size_table; }

}  // namespace layerprof::engine
