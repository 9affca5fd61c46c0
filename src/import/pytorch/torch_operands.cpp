#include "import/pytorch/torch_operands.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "graph/graph.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using simdjson::dom::array;
using simdjson::dom::element;

double bytes_of(std::string_view type) {
  constexpr std::pair<std::string_view, double> sizes[] = {{"complex<double>", 16},
                                                           {"complex<float>", 8},
                                                           {"double", 8},
                                                           {"long", 8},
                                                           {"Float8", 1},
                                                           {"Half", 2},
                                                           {"BFloat16", 2},
                                                           {"short", 2},
                                                           {"int8", 1},
                                                           {"char", 1},
                                                           {"bool", 1},
                                                           {"float", 4},
                                                           {"int", 4}};
  for (const auto& [part, size] : sizes) {
    if (contains(type, part)) return size;
  }
  return 0;
}

profile::Shape read_shape(array sizes) {
  profile::Shape shape;
  for (const element size : sizes) shape.push_back(size.get_int64());
  return shape;
}

// "[2., 2.]", "False".
std::vector<double> read_values(std::string_view text) {
  if (text.starts_with('[')) text = text.substr(1, text.size() - 2);
  std::vector<double> values;
  for (const std::string_view part : split(text, ',')) {
    const std::string_view word = trim(part);
    if (word == "True" || word == "False") values.push_back(word == "True" ? 1 : 0);
    if (const auto number = parse_number<double>(word)) values.push_back(*number);
  }
  return values;
}

}  // namespace

TorchOperands::TorchOperands(const TorchArguments& arguments) {
  thread_local simdjson::dom::parser parser;
  const auto list = [](std::string_view json) -> array {
    if (json.empty()) json = "[]";
    return parser.parse(json.data(), json.size()).get_array();
  };
  try {
    for (const array sizes : list(arguments.shapes)) {
      std::vector<profile::Shape>& tensors = operands_.emplace_back().tensors;
      if (sizes.size() > 0 && sizes.at(0).is_array()) {
        for (const array member : sizes) tensors.push_back(read_shape(member));
      } else if (sizes.size() > 0) {
        tensors.push_back(read_shape(sizes));
      }
      if (!std::ranges::all_of(tensors, graph::is_concrete)) invalidate();
    }
    size_t place = 0;
    for (const std::string_view type : list(arguments.types)) {
      const double size = rank(place) > 0 ? bytes_of(type) : 0;
      if (size > 0) operands_[place].element_bytes = size;
      if (size > 0 && std::isnan(default_element_bytes_)) default_element_bytes_ = size;
      ++place;
    }
    place = 0;
    for (const std::string_view value : list(arguments.values)) {
      if (place < operands_.size()) operands_[place++].values = read_values(value);
    }
  } catch (const simdjson::simdjson_error&) {
    invalidate();
  }
  if (is_invalid_) operands_.clear();
}

double TorchOperands::invalidate() {
  is_invalid_ = true;
  return 1;
}

const TorchOperands::Operand& TorchOperands::at(size_t place) const {
  static const Operand absent;
  return place < operands_.size() ? operands_[place] : absent;
}

const std::vector<profile::Shape>& TorchOperands::tensors(size_t place) const {
  return at(place).tensors;
}

int TorchOperands::rank(size_t place) const {
  return tensors(place).empty() ? 0 : static_cast<int>(tensors(place).front().size());
}

double TorchOperands::elements(size_t place) const {
  double count = 0;
  for (const profile::Shape& shape : tensors(place)) count += graph::element_count(shape);
  return count;
}

double TorchOperands::extent(size_t place, int axis) {
  if (axis < 0) axis += rank(place);
  if (axis < 0 || axis >= rank(place)) return invalidate();
  return static_cast<double>(tensors(place).front()[axis]);
}

double TorchOperands::element_bytes(size_t place) const {
  return at(place).element_bytes > 0 ? at(place).element_bytes : default_element_bytes_;
}

double TorchOperands::widest_element_bytes() const {
  double widest = default_element_bytes_;
  for (const Operand& operand : operands_) widest = std::max(widest, operand.element_bytes);
  return widest;
}

double TorchOperands::bytes(size_t place) const {
  return tensors(place).empty() ? 0 : elements(place) * element_bytes(place);
}

double TorchOperands::all_bytes(size_t places) const {
  double sum = 0;
  for (size_t place = 0; place < std::min(places, size()); ++place) sum += bytes(place);
  return sum;
}

double TorchOperands::broadcast_elements() const {
  profile::Shape reversed;
  for (const Operand& operand : operands_) {
    for (const profile::Shape& shape : operand.tensors) {
      reversed.resize(std::max(reversed.size(), shape.size()), 1);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (reversed[axis] == 1) reversed[axis] = shape[shape.size() - 1 - axis];
      }
    }
  }
  return graph::element_count(reversed);
}

const std::vector<double>& TorchOperands::values(size_t place) const { return at(place).values; }

double TorchOperands::value(size_t place, size_t index) {
  const std::vector<double>& all = values(place);
  if (all.size() == 1) return all.front();
  return index < all.size() ? all[index] : invalidate();
}

}  // namespace layerprof::import
