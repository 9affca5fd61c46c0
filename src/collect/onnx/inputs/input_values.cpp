#include "collect/onnx/inputs/input_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>

#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/inputs/numpy_file.h"
#include "graph/op_set.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using graph::ElementType;
using graph::Graph;
using graph::Tensor;
using graph::TensorId;
using Shapes = std::map<std::string, graph::Shape>;

// What the graph does with the values of an integer input.
struct Use {
  std::optional<int64_t> table_rows;  // The smallest table that it indexes.
  bool counts_iterations = false;
};

std::optional<int64_t> indexed_rows(const Graph& graph, const graph::Node& gather) {
  const std::optional<graph::Shape>& table = graph.tensors[gather.input(0)].shape;
  if (!table) return std::nullopt;
  int64_t axis = gather.attribute<int64_t>("axis", 0);
  if (axis < 0) axis += std::ssize(*table);
  if (axis < 0 || axis >= std::ssize(*table) || (*table)[axis] < 1) return std::nullopt;
  return (*table)[axis];
}

Use find_use(const Graph& graph, TensorId input) {
  static const graph::OpSet value_keeping(
      "Identity Cast Reshape Flatten Squeeze Unsqueeze Transpose Slice Expand Tile Gather");
  Use use;
  std::vector<bool> holds_values(graph.tensors.size(), false);
  holds_values[input] = true;
  for (const graph::Node& node : graph.nodes) {
    const auto reads = [&](size_t index) {
      return node.input(index) != graph::no_tensor && holds_values[node.input(index)];
    };
    if (node.op.starts_with("Gather") && reads(1) && node.input(0) != graph::no_tensor) {
      const std::optional<int64_t> rows = indexed_rows(graph, node);
      if (rows) use.table_rows = std::min(use.table_rows.value_or(*rows), *rows);
    }
    if (node.op == "Loop" && reads(0)) use.counts_iterations = true;
    if (value_keeping.contains(node.op) && reads(0) && node.outputs[0] != graph::no_tensor) {
      holds_values[node.outputs[0]] = true;
    }
  }
  return use;
}

// The value for an input of sequence lengths. It comes from the first input with two or more axes:
// the size of its first symbolic axis after the batch, or else of its second axis.
int64_t sequence_length(const Graph& graph, const Shapes& shapes) {
  for (const TensorId id : graph.inputs) {
    const auto shape = shapes.find(graph.tensors[id].name);
    if (shape == shapes.end() || shape->second.size() < 2) continue;
    for (size_t axis = 1; axis < shape->second.size(); ++axis) {
      if (!graph.tensors[id].symbols.empty() && !graph.tensors[id].symbols[axis].empty()) {
        return shape->second[axis];
      }
    }
    return shape->second[1];
  }
  return 1;
}

using Generator = std::function<long double(size_t index)>;

Generator choose_generator(const Graph& graph, TensorId id, const Shapes& shapes,
                           std::mt19937_64& random) {
  const auto constant = [](int64_t value) { return [value](size_t) { return value; }; };
  const auto between = [&random](int64_t low, int64_t high) {
    return
        [&random, low, high](size_t) { return std::uniform_int_distribution(low, high)(random); };
  };
  const Tensor& input = graph.tensors[id];
  const std::string name = to_lower(input.name);
  if (contains(name, "mask") || input.type == ElementType::boolean) return constant(1);
  if (graph::is_floating_point(input.type)) {
    // A voice's settings decide the length of its audio. A random speed could make it endless.
    const graph::Shape& shape = shapes.at(input.name);
    const double count = graph::element_count(shape);
    if (name == "scales" && shape == graph::Shape{3}) {  // Piper's noise, length and noise.
      return [](size_t index) { return index == 1 ? 1 : 0; };
    }
    const auto is_named = [&](std::string_view word) { return contains(name, word); };
    if (count == 1 && is_named("noise")) return constant(0);
    if (count == 1 &&
        std::ranges::any_of(std::array{"speed", "scale", "rate", "temperature"}, is_named)) {
      return constant(1);
    }
    // So does its style, whose real values are small and centred on zero.
    if (std::ranges::any_of(std::array{"style", "speaker", "spk"}, is_named)) {
      return [&random](size_t) { return std::uniform_real_distribution(-0.1F, 0.1F)(random); };
    }
    return [&random](size_t) { return std::uniform_real_distribution<float>()(random); };
  }

  const Use use = find_use(graph, id);
  if (contains(name, "token_type") || contains(name, "segment")) return constant(0);
  if (contains(name, "position") && !shapes.at(input.name).empty()) {
    const auto length = static_cast<size_t>(shapes.at(input.name).back());
    const size_t rows = use.table_rows ? static_cast<size_t>(*use.table_rows) : length;
    return [length, rows](size_t index) { return index % length % rows; };
  }
  const int64_t largest = (int64_t{1} << std::min(graph::bit_width(input.type) - 1, 62)) - 1;
  if (use.table_rows) return between(0, std::min(*use.table_rows - 1, largest));
  if (use.counts_iterations) return constant(8);
  if (contains(name, "len")) return constant(std::min(sequence_length(graph, shapes), largest));
  if (input.type == ElementType::uint8) return between(0, 255);
  if (input.type == ElementType::int8) return between(-128, 127);
  return constant(1);  // Valid as an index, a count and a divisor.
}

// Notes whether the data is to be fed as a sequence or a map, and gives a map its keys.
void mark_items(const Graph& graph, const Tensor& input, TensorData& data) {
  data.container = input.container;
  if (input.container == graph::Container::none) return;
  if (data.shape.empty()) {
    throw Error(fmt::format("input '{}' holds several items, so its data needs an axis for them",
                            input.name));
  }
  if (input.container == graph::Container::sequence) return;
  data.keys = graph::find_vocabulary(graph, static_cast<TensorId>(&input - graph.tensors.data()));
  for (size_t key = data.keys.size(); key < data.size(); ++key) {
    data.keys.push_back(std::to_string(key));
  }
}

}  // namespace

TensorData convert(TensorData data, const Tensor& input, const std::string& file) {
  if (data.type == input.type) return data;
  const auto refuse = [&] {
    return Error(
        fmt::format("{} holds {} values that do not fit input '{}', which is {}; convert "
                    "them before saving",
                    file, graph::type_name(data.type), input.name, graph::type_name(input.type)));
  };
  if (!is_numeric(input.type) || !is_numeric(data.type)) throw refuse();
  const bool is_signed = graph::type_name(input.type).starts_with("int");
  const int bits = input.type == ElementType::boolean ? 1 : graph::bit_width(input.type);
  const long double limit = std::ldexp(1.0L, is_signed ? bits - 1 : bits);
  TensorData converted = TensorData::zeros(input.type, data.shape);
  converted.container = data.container;
  converted.keys = data.keys;
  for (size_t index = 0, count = data.size(); index < count; ++index) {
    const long double value = data.get(index);
    const bool is_whole_and_in_range =
        value == std::floor(value) && value >= (is_signed ? -limit : 0) && value < limit;
    if (!graph::is_floating_point(input.type) && !is_whole_and_in_range) throw refuse();
    converted.set(index, value);
  }
  return converted;
}

Inputs read_inputs(const Graph& graph, const std::vector<InputFile>& files) {
  Inputs inputs;
  for (const InputFile& file : files) {
    std::vector<NamedArray> arrays = read_numpy_file(file.path);
    if (arrays.empty()) throw Error(fmt::format("{} holds no array", file.path.string()));
    if (!file.input.empty() && arrays.size() > 1) {
      std::erase_if(arrays, [&](const NamedArray& array) { return array.name != file.input; });
      if (arrays.empty()) {
        throw Error(fmt::format("{} holds several arrays, and none is called '{}'",
                                file.path.string(), file.input));
      }
    }
    for (size_t place = 0; place < arrays.size(); ++place) {
      std::string name = file.input.empty() ? arrays[place].name : file.input;
      // numpy.savez calls the arrays that it is given without names arr_0, arr_1 and so on.
      if (name == fmt::format("arr_{}", place) && place < graph.inputs.size()) {
        name = graph.tensors[graph.inputs[place]].name;
      }
      const Tensor& input = find_input(graph, name, arrays[place].data.shape);
      if (inputs.contains(input.name)) {
        throw UsageError(fmt::format(
            "input '{}' is given data twice; say which file is for which as --input NAME=FILE",
            input.name));
      }
      TensorData& data = inputs[input.name] =
          convert(std::move(arrays[place].data), input, file.path.string());
      mark_items(graph, input, data);
    }
  }
  return inputs;
}

Inputs generate_inputs(const Graph& graph, const Shapes& shapes, Inputs given) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const TensorId id : graph.inputs) {
    const Tensor& input = graph.tensors[id];
    if (given.contains(input.name) || !shapes.contains(input.name)) continue;
    TensorData& data = given[input.name] = TensorData::zeros(input.type, shapes.at(input.name));
    mark_items(graph, input, data);
    if (input.type == ElementType::string) data.texts.assign(data.size(), "text");
    if (!is_numeric(input.type)) continue;  // Zero is a valid value of every other type.
    const Generator generator = choose_generator(graph, id, shapes, random);
    for (size_t index = 0, count = data.size(); index < count; ++index) {
      data.set(index, generator(index));
    }
  }
  return given;
}

std::optional<int64_t> count_indexed_rows(const Graph& graph, TensorId input) {
  return find_use(graph, input).table_rows;
}

std::optional<double> find_padding_share(const Inputs& data) {
  for (const char* const name : {"attention_mask", "input_mask"}) {
    const auto mask = data.find(name);
    if (mask == data.end() || mask->second.shape.size() != 2 || mask->second.size() == 0) continue;
    double zeros = 0;
    for (size_t index = 0; index < mask->second.size(); ++index) {
      const long double value = mask->second.get(index);
      if (value < 0) return std::nullopt;  // It is added to the scores, so 0 lets a token through.
      if (value == 0) ++zeros;
    }
    const double share = zeros / static_cast<double>(mask->second.size());
    return share < 1 ? std::optional(share) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace layerprof::collect
