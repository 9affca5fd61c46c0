// The user's samples, on which the error of lower precisions is measured.
#pragma once

#include <filesystem>
#include <vector>

#include "collect/onnx/inputs/tensor_data.h"
#include "graph/graph.h"

namespace layerprof::app {

struct Sample {
  std::filesystem::path path;
  collect::Inputs inputs;
};

struct Samples {
  std::vector<Sample> searched;  // The first is of a typical size.
  std::vector<Sample> kept;      // Out of the search, to confirm its result.
};

// The folder's .npz and .npy files, in the order of their names. Empty if it is no folder.
std::vector<std::filesystem::path> list_sample_files(const std::filesystem::path& folder);

// Throws Error if it does not fit the model.
Sample read_sample(const graph::Graph& graph, const std::filesystem::path& path);

// Throws Error if there are too few, or one does not fit the model.
Samples read_samples(const graph::Graph& graph, const std::filesystem::path& folder);

}  // namespace layerprof::app
