#include "collect/onnx/inputs/input_shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "graph/op_set.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using graph::Graph;
using graph::Shape;
using graph::Tensor;
using Sizes = std::map<std::string, int64_t>;

constexpr int64_t default_image_side = 224;
constexpr int64_t default_length = 128;
constexpr int64_t default_items = 4;

bool holds_items(const Tensor& input) { return input.container != graph::Container::none; }

bool is_dynamic(const Tensor& input, size_t axis) { return (*input.shape)[axis] < 0; }

bool has_symbol(const Tensor& input, size_t axis) {
  return !input.symbols[axis].empty() && input.symbols[axis] != "?";
}

// "batch x 3 x 224 x 224"
std::string declared_shape(const Tensor& input) {
  if (!input.shape) return "any shape";
  std::vector<std::string> axes;
  axes.reserve(input.shape->size());
  for (size_t axis = 0; axis < input.shape->size(); ++axis) {
    axes.push_back(is_dynamic(input, axis) ? (has_symbol(input, axis) ? input.symbols[axis] : "?")
                                           : std::to_string((*input.shape)[axis]));
  }
  return axes.empty() ? "a scalar" : fmt::format("{}", fmt::join(axes, " x "));
}

bool is_batch_name(const std::string& symbol) {
  const std::string name = to_lower(symbol);
  return contains(name, "batch") || name == "n" || name == "b" || name == "bs";
}

bool is_length_name(const std::string& symbol) {
  const std::string name = to_lower(symbol);
  return contains(name, "seq") || contains(name, "len") || contains(name, "time") ||
         contains(name, "token") || contains(name, "sample");
}

// The first axis, unless the axes' names say otherwise, as in a time-major recurrent network.
std::optional<size_t> batch_axis(const Tensor& input) {
  if (!input.shape || input.shape->empty()) return std::nullopt;
  const auto named = std::find_if(input.symbols.begin() + (holds_items(input) ? 1 : 0),
                                  input.symbols.end(), is_batch_name);
  if (named != input.symbols.end()) return named - input.symbols.begin();
  if (is_length_name(input.symbols.front()) || holds_items(input)) return std::nullopt;
  return 0;
}

// A dynamic channel axis must have the size that the first convolution's weight expects.
std::optional<int64_t> channels_expected(const Graph& graph, const Tensor& input) {
  static const graph::OpSet shape_keeping("Cast Identity Add Sub Mul Div");
  std::set<const Tensor*> same_shape = {&input};
  for (const graph::Node& node : graph.nodes) {
    const graph::TensorId data = node.input(0);
    if (data == graph::no_tensor || !same_shape.contains(&graph.tensors[data])) continue;
    if (shape_keeping.contains(node.op) && !node.outputs.empty() && node.outputs[0] >= 0) {
      same_shape.insert(&graph.tensors[node.outputs[0]]);
    }
    if (node.op != "Conv" || node.input(1) == graph::no_tensor) continue;
    const Tensor& weight = graph.tensors[node.input(1)];
    if (weight.has_concrete_shape() && weight.shape->size() > 1) {
      return (*weight.shape)[1] * node.attribute<int64_t>("group", 1);
    }
  }
  return std::nullopt;
}

class Planner {
 public:
  explicit Planner(const Graph& graph) : graph_(graph) {
    for (const graph::TensorId id : graph.inputs) {
      const Tensor& input = graph.tensors[id];
      for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
        if (!is_dynamic(input, axis)) continue;
        const std::string name = dimension_name(input, axis);
        default_sizes_.emplace(name, default_size(input, axis));
        if (batch_axis(input) == axis) batch_names_.insert(name);
      }
    }
    for (const std::string& name : batch_names_) default_sizes_[name] = 1;
  }

  // "batch" also means the batch axes of a model that calls them something else.
  std::set<std::string> dimensions_called(const std::string& name) const {
    if (default_sizes_.contains(name)) return {name};
    if (name == "batch" && !batch_names_.empty()) return batch_names_;
    if (default_sizes_.empty()) {
      throw UsageError(
          fmt::format("--dim {}: the model's inputs have fixed shapes; export it with "
                      "dynamic axes to vary them",
                      name));
    }
    std::vector<std::string> names;
    for (const auto& [known, size] : default_sizes_) names.push_back(known);
    throw UsageError(fmt::format("--dim {}: the model has no such dimension; it has {}", name,
                                 fmt::join(names, ", ")));
  }

  ShapeCase plan(const ShapeRequest& request, const ShapeRequest& fixed, Sizes sizes) const {
    ShapeCase planned;
    const Sizes swept = sizes;
    for (const auto& [name, shape] : fixed) bind(name, shape, swept, true, sizes, planned);
    for (const auto& [name, shape] : request) bind(name, shape, swept, false, sizes, planned);
    const auto for_any_input = request.find("");
    for (const graph::TensorId id : graph_.inputs) {
      const Tensor& input = graph_.tensors[id];
      if (planned.shapes.contains(input.name) || input.type == graph::ElementType::unknown)
        continue;
      if (!input.shape) {
        throw UsageError(fmt::format(
            "the model does not say what shape its input '{0}' has; give "
            "one with --shape {0}=SHAPE{1}",
            input.name, holds_items(input) ? ", in which the first size counts its tensors" : ""));
      }
      Shape shape = *input.shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (!is_dynamic(input, axis)) continue;
        // A shape with no input's name also applies to, say, the mask of the token ids, even if the
        // two share no symbol.
        if (for_any_input != request.end() && fits(input, for_any_input->second)) {
          sizes.emplace(dimension_name(input, axis), for_any_input->second[axis]);
        }
        shape[axis] = size_of(dimension_name(input, axis), sizes, planned);
      }
      planned.shapes[input.name] = shape;
    }
    planned.batch = batch_of(planned);
    return planned;
  }

 private:
  int64_t default_size(const Tensor& input, size_t axis) const {
    if (axis == 0 && holds_items(input)) return default_items;
    if (axis == 1 && input.shape->size() > 2) {
      if (const auto channels = channels_expected(graph_, input)) return *channels;
    }
    return input.shape->size() == 4 ? default_image_side : default_length;
  }

  // A symbol may be a sum, as "past_length + 1" is.
  int64_t size_of(const std::string& name, const Sizes& sizes, ShapeCase& planned) const {
    if (const auto known = sizes.find(name); known != sizes.end()) return known->second;
    const std::vector<std::string_view> terms = split(name, '+');
    const bool is_sum = terms.size() > 1 && std::ranges::all_of(terms, [this](auto term) {
                          return parse_number<int32_t>(trim(term)) ||
                                 default_sizes_.contains(std::string(trim(term)));
                        });
    if (!is_sum) return planned.assumed[name] = default_sizes_.at(name);
    int64_t sum = 0;
    for (const std::string_view term : terms) {
      const auto number = parse_number<int32_t>(trim(term));
      sum += number ? *number : size_of(std::string(trim(term)), sizes, planned);
    }
    return sum;
  }

  void bind(const std::string& name, Shape shape, const Sizes& swept, bool is_data, Sizes& sizes,
            ShapeCase& planned) const {
    const Tensor& input = find_input(graph_, name, shape);
    if (const auto data = planned.shapes.find(input.name);
        data != planned.shapes.end() && data->second != shape) {
      throw UsageError(fmt::format("input '{}' is given two shapes, {} and {}; leave one out",
                                   input.name, graph::format_shape(data->second),
                                   graph::format_shape(shape)));
    }
    if (!fits(input, shape)) {
      planned.error = fmt::format(
          "input '{}' is {}, so it cannot be {}; give a shape that fits, or export the model with "
          "dynamic axes",
          input.name, declared_shape(input), graph::format_shape(shape));
    } else if (input.shape) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (!is_dynamic(input, axis)) continue;
        const std::string dimension = dimension_name(input, axis);
        if (const auto size = swept.find(dimension); size != swept.end()) {
          if (is_data && size->second != shape[axis]) {
            throw UsageError(fmt::format("--dim {}={} does not fit the data for '{}', which is {}",
                                         dimension, size->second, input.name,
                                         graph::format_shape(shape)));
          }
          shape[axis] = size->second;
        }
        sizes.emplace(dimension, shape[axis]);
      }
    }
    planned.shapes[input.name] = shape;
  }

  std::optional<int64_t> batch_of(const ShapeCase& planned) const {
    for (const graph::TensorId id : graph_.inputs) {
      const Tensor& input = graph_.tensors[id];
      const auto shape = planned.shapes.find(input.name);
      const std::optional<size_t> axis = batch_axis(input);
      if (shape == planned.shapes.end() || !axis || *axis >= shape->second.size()) continue;
      if (shape->second.size() > 1 || is_dynamic(input, *axis)) return shape->second[*axis];
    }
    return std::nullopt;
  }

  const Graph& graph_;
  Sizes default_sizes_;
  std::set<std::string> batch_names_;
};

// The shapes of the inputs that differ between the cases, each once.
std::string distinguishing_shapes(const ShapeCase& one, const std::vector<ShapeCase>& all) {
  std::vector<std::string> texts;
  for (const auto& [name, shape] : one.shapes) {
    const bool varies = std::ranges::any_of(all, [&](const ShapeCase& other) {
      return !other.shapes.contains(name) || other.shapes.at(name) != shape;
    });
    const std::string text = graph::format_shape(shape);
    if ((varies || one.shapes.size() == 1) && std::ranges::count(texts, text) == 0) {
      texts.push_back(text);
    }
  }
  return fmt::format("{}", fmt::join(texts, ","));
}

}  // namespace

std::string dimension_name(const Tensor& input, size_t axis) {
  return has_symbol(input, axis) ? input.symbols[axis] : fmt::format("{}[{}]", input.name, axis);
}

bool fits(const Tensor& input, const Shape& shape) {
  if (!input.shape) return true;
  return std::ranges::equal(*input.shape, shape, [](int64_t declared, int64_t size) {
    return declared < 0 || declared == size;
  });
}

const Tensor& find_input(const Graph& graph, const std::string& name, const Shape& shape) {
  std::vector<std::string> inputs;
  for (const graph::TensorId id : graph.inputs) {
    const Tensor& input = graph.tensors[id];
    if (name.empty() ? fits(input, shape) : input.name == name) return input;
    inputs.push_back(fmt::format("'{}' ({})", input.name, declared_shape(input)));
  }
  if (inputs.empty()) throw UsageError("the model has no inputs, so it takes no shape or data");
  if (name.empty()) return graph.tensors[graph.inputs.front()];
  throw UsageError(
      fmt::format("the model has no input '{}'; it has {}", name, fmt::join(inputs, ", ")));
}

std::vector<ShapeCase> plan_shapes(const Graph& graph, const std::vector<ShapeRequest>& requests,
                                   const std::vector<DimensionSweep>& sweeps,
                                   const ShapeRequest& fixed) {
  const Planner planner(graph);
  struct Point {
    Sizes sizes;
    std::vector<std::string> settings;
  };
  std::vector<Point> points(1);
  for (const DimensionSweep& sweep : sweeps) {
    const std::set<std::string> dimensions = planner.dimensions_called(sweep.name);
    std::vector<Point> combined;
    for (const Point& point : points) {
      for (const int64_t size : sweep.sizes) {
        Point& next = combined.emplace_back(point);
        for (const std::string& dimension : dimensions) {
          if (next.sizes.emplace(dimension, size).second) continue;
          throw UsageError(fmt::format(
              "--dim {0} is given twice; list its sizes once, as {0}=1,4,8", sweep.name));
        }
        if (sweep.sizes.size() > 1) next.settings.push_back(fmt::format("{}={}", sweep.name, size));
      }
    }
    points = std::move(combined);
  }

  std::vector<ShapeCase> cases;
  for (const ShapeRequest& request : requests.empty() ? std::vector<ShapeRequest>(1) : requests) {
    for (const Point& point : points) {
      cases.push_back(planner.plan(request, fixed, point.sizes));
      if (requests.size() < 2)
        cases.back().title = fmt::format("{}", fmt::join(point.settings, ","));
    }
  }
  for (ShapeCase& planned : cases) {
    if (planned.title.empty()) planned.title = distinguishing_shapes(planned, cases);
  }
  return cases;
}

}  // namespace layerprof::collect
