#include "engine/window.h"

namespace layerprof::engine {
namespace {

using Integers = std::vector<int64_t>;

// A window of one dimension is held as one of two, with a height of 1.
struct WindowAttributes {
  WindowAttributes(const graph::Node& node, std::span<const int64_t> sizes)
      : kernel(sizes.begin(), sizes.end()),
        strides(node.attribute("strides", Integers(sizes.size(), 1))),
        dilations(node.attribute("dilations", Integers(sizes.size(), 1))),
        pads(node.attribute("pads", Integers(2 * sizes.size(), 0))),
        auto_pad(node.attribute<std::string>("auto_pad", "NOTSET")) {
    if (sizes.size() != 1) return;
    for (Integers* const list : {&kernel, &strides, &dilations}) list->insert(list->begin(), 1);
    pads = pads.size() == 2 ? Integers{0, pads[0], 0, pads[1]} : Integers();
  }

  bool keeps_size() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }

  Integers kernel;
  Integers strides;
  Integers dilations;
  Integers pads;
  std::string auto_pad;
};

bool all_at_least(std::span<const int64_t> values, size_t count, int64_t least) {
  constexpr int64_t most = 1 << 20;  // Far from any overflow.
  return values.size() == count && std::ranges::all_of(values, [&](int64_t value) {
           return value >= least && value <= most;
         });
}

}  // namespace

bool has_plain_window(const graph::Node& node, std::span<const int64_t> kernel) {
  const WindowAttributes window(node, kernel);
  if (!all_at_least(window.kernel, 2, 1) || !all_at_least(window.strides, 2, 1) ||
      !all_at_least(window.dilations, 2, 1) || !all_at_least(window.pads, 4, 0)) {
    return false;
  }
  if (window.auto_pad == "NOTSET") return true;
  if (window.pads != Integers{0, 0, 0, 0}) return false;
  if (!window.keeps_size()) return window.auto_pad == "VALID";
  // ONNX Runtime and the standard disagree on automatic padding with a dilation, or with gaps
  // between the windows. Such nodes are left to the runtime, so that a model's results do not
  // change.
  return window.dilations == Integers{1, 1} && window.strides[0] <= window.kernel[0] + 1 &&
         window.strides[1] <= window.kernel[1] + 1;
}

std::array<WindowAxis, 2> slide_window(const graph::Node& node, std::span<const int64_t> kernel,
                                       const graph::Shape& image) {
  const WindowAttributes window(node, kernel);
  std::array<WindowAxis, 2> axes;
  for (size_t index = 0; index < 2; ++index) {
    WindowAxis& axis = axes[index];
    axis = {.input = index == 1           ? image.back()
                     : kernel.size() == 1 ? 1
                                          : image[2],
            .kernel = window.kernel[index],
            .stride = window.strides[index],
            .dilation = window.dilations[index],
            .pad_before = window.pads[index],
            .pad_after = window.pads[2 + index]};
    if (window.keeps_size()) {
      const int64_t covered = (divide_up(axis.input, axis.stride) - 1) * axis.stride + axis.span();
      const int64_t padding = std::max<int64_t>(covered - axis.input, 0);
      axis.pad_before = window.auto_pad == "SAME_LOWER" ? (padding + 1) / 2 : padding / 2;
      axis.pad_after = padding - axis.pad_before;
    }
    axis.output = axis.whole_windows();
  }
  return axes;
}

int64_t pool_outputs(const WindowAxis& axis, bool rounds_up) {
  // Like the runtime's, this division rounds a negative result towards zero.
  if (!rounds_up || axis.room() < 0) return axis.room() / axis.stride + 1;
  const int64_t count = divide_up(axis.room(), axis.stride) + 1;
  // A window may not start in the padding after the image.
  return axis.start(count - 1) >= axis.input ? count - 1 : count;
}

bool reads_in_order(const ConvShape& problem) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis == WindowAxis{.input = axis.input, .output = axis.input};
  };
  return problem.groups == 1 && is_plain(problem.y) && is_plain(problem.x);
}

}  // namespace layerprof::engine
