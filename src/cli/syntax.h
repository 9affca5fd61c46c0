// Parses the values of flags. Each parser throws UsageError.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/inputs/input_values.h"

namespace layerprof::cli {

// "1x3x224x224", "1,3,224,224", "(1, 3, 224, 224)", "ids=1x128,mask=1x128".
collect::ShapeRequest parse_shapes(std::string_view text);

// "batch=1,4,8".
collect::DimensionSweep parse_dimension(std::string_view text);

// "128,1024". `flag` is for the message.
std::vector<int64_t> parse_lengths(std::string_view text, std::string_view flag, int64_t most);

// "image.npy", "image=cat.npy".
collect::InputFile parse_input_file(const std::string& text);

// A number above 0. `flag` and `unit` are for the message.
double parse_amount(std::string_view text, std::string_view flag, std::string_view unit);

// Each is "key=value". `flag` is for the message.
std::map<std::string, std::string> parse_settings(const std::vector<std::string>& texts,
                                                  std::string_view flag);

}  // namespace layerprof::cli
