// Resize, nearest and linear. Coordinates are worked out in float32 and in ONNX Runtime's order of
// operations, since a last-bit difference can move a nearest neighbour by a whole pixel.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/operators/operators.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Node;
using Taps = std::vector<Resample::Tap>;

constexpr size_t scales_input = 2;
constexpr size_t sizes_input = 3;

struct Modes {
  explicit Modes(const Node& node)
      : blending(node.attribute<std::string>("mode", "nearest")),
        coordinates(node.attribute<std::string>("coordinate_transformation_mode", "half_pixel")),
        rounding(node.attribute<std::string>("nearest_mode", "round_prefer_floor")) {}

  std::string blending;
  std::string coordinates;
  std::string rounding;
};

struct Axis {
  int64_t input;
  int64_t output;
  float scale = 1;

  bool changes() const { return input != output || scale != 1; }
};

bool is_one_of(std::string_view value, std::initializer_list<std::string_view> allowed) {
  return std::ranges::find(allowed, value) != allowed.end();
}

bool accepts_resize(const graph::Graph& graph, const Node& node) {
  const Modes modes(node);
  // With aligned corners and a fractional size, ONNX Runtime and the standard disagree.
  const auto is_fraction = [](float scale) { return scale != std::floor(scale); };
  if (modes.coordinates == "align_corners" &&
      std::ranges::any_of(constant_floats(graph, node, scales_input), is_fraction)) {
    return false;
  }
  const bool has_target = !constant_floats(graph, node, scales_input).empty() ||
                          node.input(sizes_input) != graph::no_tensor;
  return graph.opset >= 11 && known_rank(graph, node, 0) == 4 && has_target &&
         is_one_of(modes.blending, {"nearest", "linear"}) &&
         is_one_of(modes.coordinates, {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                       "align_corners", "asymmetric"}) &&
         is_one_of(modes.rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}) &&
         node.attribute<int64_t>("antialias", 0) == 0 &&
         node.attribute<int64_t>("exclude_outside", 0) == 0 &&
         node.attribute<std::string>("keep_aspect_ratio_policy", "stretch") == "stretch";
}

float source_position(const Modes& modes, const Axis& axis, int64_t index) {
  const auto at = static_cast<float>(index);
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  if (axis.scale == 1) return at;
  if (modes.coordinates == "asymmetric") return at / axis.scale;
  if (modes.coordinates == "align_corners") {
    return axis.output == 1 ? 0 : at * (input - 1) / (output - 1);
  }
  if (modes.coordinates == "pytorch_half_pixel" && axis.output == 1) return 0;
  if (modes.coordinates == "half_pixel_symmetric") {
    const float offset = input / 2 * (1 - output / (axis.scale * input));
    return static_cast<float>(offset + (at + 0.5) / axis.scale - 0.5);
  }
  return (at + 0.5F) / axis.scale - 0.5F;
}

float nearest(const Modes& modes, float position) {
  if (modes.rounding == "floor") return std::floor(position);
  if (modes.rounding == "ceil") return std::ceil(position);
  const bool is_tie = position - std::floor(position) == 0.5F;
  return is_tie && modes.rounding == "round_prefer_floor" ? std::floor(position)
                                                          : std::round(position);
}

Taps find_taps(const Modes& modes, const Axis& axis) {
  Taps taps(axis.output);
  const int64_t last = axis.input - 1;
  for (int64_t index = 0; index < axis.output; ++index) {
    float position = source_position(modes, axis, index);
    if (modes.blending == "nearest") position = nearest(modes, position);
    position = std::clamp(position, 0.0F, static_cast<float>(last));
    const int64_t first = std::min(static_cast<int64_t>(position), last);
    // As in the runtime, a linear blend reads its second pixel even if that has no weight, so that
    // an infinity there gives a NaN.
    const int64_t second = modes.blending == "nearest" ? first : std::min(first + 1, last);
    taps[index] = {first, second, position - static_cast<float>(first)};
  }
  return taps;
}

std::vector<Axis> resized_axes(Builder& builder, const Node& node, const Shape& shape) {
  std::vector<Axis> axes;
  for (const int64_t size : shape) axes.push_back({size, size});
  const std::vector<int64_t> named = node.attribute("axes", row_major(4));
  const std::span<const float> scales = constant_floats(builder.graph(), node, scales_input);
  const Shape sizes = scales.empty() ? builder.integers(sizes_input).integers : Shape();
  if (shape.size() != 4 || std::max(scales.size(), sizes.size()) != named.size()) {
    throw Error(fmt::format("its scales or sizes do not suit {}", graph::format_shape(shape)));
  }
  for (size_t index = 0; index < named.size(); ++index) {
    Axis& axis = axes[resolve_axis(named[index], 4)];
    const auto input = static_cast<float>(axis.input);
    const float output = scales.empty() ? static_cast<float>(sizes[index]) : scales[index] * input;
    constexpr float most_pixels = 1 << 24;  // Beyond that, float32 cannot tell neighbours apart.
    if (std::isnan(output) || output < 0 || output > (axis.input > 0 ? most_pixels : 0)) {
      throw Error(fmt::format("cannot resize an axis of {} to {}", axis.input, output));
    }
    axis.output = static_cast<int64_t>(output);
    if (axis.input > 0) axis.scale = scales.empty() ? output / input : scales[index];
  }
  return axes;
}

View resample(Builder& builder, const Modes& modes, const View& image, const Axis& rows,
              const Axis& columns) {
  const Shape shape = {image.shape[0], image.shape[1], rows.output, columns.output};
  const View input = builder.arrange(builder.convert(image, {}), channels_last(4));
  const View output = builder.allocate(shape, channels_last(4));
  return builder.emit({.work = Resample{find_taps(modes, rows), find_taps(modes, columns)},
                       .inputs = {input},
                       .output = output});
}

void lower_resize(Builder& builder, const Node& node) {
  const Modes modes(node);
  View image = builder.input(0);
  const std::vector<Axis> axes = resized_axes(builder, node, image.shape);
  // As in the runtime, a resize that keeps the shape keeps the values.
  if (std::ranges::all_of(axes, [](const Axis& axis) { return axis.input == axis.output; })) {
    return builder.set_result(image);
  }
  if (axes[2].changes() || axes[3].changes())
    image = resample(builder, modes, image, axes[2], axes[3]);
  // Sizes may be known only now, too late to decline a node that resizes the batch or the channels.
  if (axes[0].changes() || axes[1].changes()) {
    const AxisOrder swap = {2, 3, 0, 1};
    image = transposed(resample(builder, modes, transposed(image, swap), axes[0], axes[1]), swap);
  }
  builder.set_result(image);
}

constexpr Operator resize_table[] = {{"Resize", 1, accepts_resize, lower_resize}};

}  // namespace

std::span<const Operator> resize_operators() { return resize_table; }

}  // namespace layerprof::engine
