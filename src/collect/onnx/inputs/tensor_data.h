// A tensor's values in host memory, to be fed to a model.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace layerprof::collect {

struct TensorData {
  graph::ElementType type = graph::ElementType::unknown;
  graph::Shape shape;
  std::string bytes;               // Row-major.
  std::vector<std::string> texts;  // In place of `bytes`, if the elements are strings.
  // If the model wants a sequence or a map, the first axis counts its items.
  graph::Container container = graph::Container::none;
  std::vector<std::string> keys;  // A map's, one for each item.

  // Filled with zeros. The type must be numeric, and the tensor must fit in memory.
  static TensorData zeros(graph::ElementType type, graph::Shape shape);

  size_t size() const { return static_cast<size_t>(graph::element_count(shape)); }
  // A long double holds every value of every numeric type exactly.
  long double get(size_t index) const;
  void set(size_t index, long double value);
};

using Inputs = std::map<std::string, TensorData>;

// The L2 norm of their difference over that of `expected`. It is infinite if their shapes differ,
// or if they differ anywhere in an infinity or a NaN.
double relative_l2_error(const TensorData& actual, const TensorData& expected);

// Whether get() and set() can handle the type.
bool is_numeric(graph::ElementType type);

}  // namespace layerprof::collect
