// The values that a model is fed: the user's own, or generated ones that it will accept.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "collect/onnx/inputs/tensor_data.h"
#include "graph/graph.h"

namespace layerprof::collect {

// One --input.
struct InputFile {
  std::string input;  // May be empty: an .npz names its arrays, and a lone .npy needs no name.
  std::filesystem::path path;
};

// Reads the files, and converts each array to its input's type. Throws Error if a value does not
// fit.
Inputs read_inputs(const graph::Graph& graph, const std::vector<InputFile>& files);

// The data in the input's type. Throws Error, naming `file`, if a value does not fit.
TensorData convert(TensorData data, const graph::Tensor& input, const std::string& file);

// Adds seeded values for each input that has a shape and is not in `given`. Numbers lie between 0
// and 1, indices within their table, masks let everything through, and settings such as a speed
// are neutral.
Inputs generate_inputs(const graph::Graph& graph, const std::map<std::string, graph::Shape>& shapes,
                       Inputs given = {});

// The rows of the smallest table that the values of an input index, if they index any.
std::optional<int64_t> count_indexed_rows(const graph::Graph& graph, graph::TensorId input);

// The share of the user's attention mask that is 0, if the data has such a mask.
std::optional<double> find_padding_share(const Inputs& data);

}  // namespace layerprof::collect
