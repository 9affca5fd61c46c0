// Works out the shape of each of a model's inputs, from the user's flags and from defaults.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace layerprof::collect {

// One --shape: for each input that it names, a shape. The name "" means any input that it fits.
using ShapeRequest = std::map<std::string, graph::Shape>;

// One --dim.
struct DimensionSweep {
  std::string name;
  std::vector<int64_t> sizes;
};

// One column of a sweep.
struct ShapeCase {
  std::map<std::string, graph::Shape> shapes;
  std::map<std::string, int64_t> assumed;  // Default sizes, by the name that --dim takes.
  std::optional<int64_t> batch;
  std::string title;  // What sets it apart: "4x3x224x224" or "batch=4".
  std::string error;  // Why the model cannot take it.
};

// Every combination of a request with the sizes of the sweeps. `fixed` are the shapes of real data.
// Throws UsageError for a name that the model does not have.
std::vector<ShapeCase> plan_shapes(const graph::Graph& graph,
                                   const std::vector<ShapeRequest>& requests,
                                   const std::vector<DimensionSweep>& sweeps,
                                   const ShapeRequest& fixed = {});

// The name that --dim uses for a dynamic axis.
std::string dimension_name(const graph::Tensor& input, size_t axis);

// Whether the input can have this shape.
bool fits(const graph::Tensor& input, const graph::Shape& shape);

// The input of this name. For "" it is the first that can have `shape`, or else the first.
const graph::Tensor& find_input(const graph::Graph& graph, const std::string& name,
                                const graph::Shape& shape);

}  // namespace layerprof::collect
