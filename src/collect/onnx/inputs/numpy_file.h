// Reads the arrays that numpy.save, numpy.savez and numpy.savez_compressed write.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "collect/onnx/inputs/tensor_data.h"

namespace layerprof::collect {

struct NamedArray {
  std::string name;  // Empty for the one array of an .npy file.
  TensorData data;
};

// Throws Error for anything but arrays of numbers or booleans.
std::vector<NamedArray> read_numpy_file(const std::filesystem::path& path);

}  // namespace layerprof::collect
