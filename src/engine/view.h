// Tensors as strided views of buffers. Transposing and most reshaping only change the strides. Data
// is moved only when a kernel needs it in another order.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/element_types.h"
#include "graph/graph.h"

namespace layerprof::engine {

using graph::Shape;
using BufferId = int32_t;

// Axes from the slowest-moving in memory to the fastest.
using AxisOrder = std::vector<int64_t>;

AxisOrder row_major(size_t rank);
// NHWC for an image, which is how convolutions want it; row-major for any other rank.
AxisOrder channels_last(size_t rank);

// How values are stored. A quantised value q stands for scale * (q - zero). Kernels see each type
// as its `held_as`, so signed bytes are converted as they enter and leave the engine.
struct Encoding {
  graph::ElementType type = graph::ElementType::float32;
  float scale = 1;
  int32_t zero = 0;

  const ElementTraits& traits() const { return traits_of(type); }
  bool is_half() const { return type == graph::ElementType::float16; }
  bool is_quantised() const { return traits().is_quantised(); }
  // Whether it is quantised, and already in the type that kernels hold.
  bool is_held_bytes() const { return is_quantised() && traits().held_as == type; }
  int64_t element_bytes() const { return traits().bytes; }

  bool operator==(const Encoding&) const = default;
};

// `shape` is always in ONNX's order, whatever the order in memory. Units are elements.
struct View {
  BufferId buffer = -1;
  int64_t offset = 0;
  Shape shape;
  Shape strides;
  Encoding encoding;

  bool operator==(const View&) const = default;
};

// Throws Error if the shape has a negative size, or is absurdly large.
void check_size(const Shape& shape);

int64_t count_elements(const Shape& shape);

Shape dense_strides(const Shape& shape, const AxisOrder& order);

// Whether both name the same elements at each index. The stride of an axis of size 1 does not
// matter.
bool same_elements(const View& left, const View& right);

// Whether element i of one's memory corresponds to element i of the other's.
bool laid_out_alike(const View& view, View other);

// Whether the elements lie in `order` with no gaps.
bool is_dense(const View& view, const AxisOrder& order);

// The order that the view's axes have in memory.
AxisOrder memory_order(const View& view);

// Axis i of the result is axis `permutation[i]` of `view`.
View transposed(const View& view, const std::vector<int64_t>& permutation);

// `count` indices along one axis, from `first` and `step` apart.
View sliced(const View& view, size_t axis, int64_t first, int64_t count, int64_t step = 1);

// The same elements under a shape of equal size, if strides can express that.
std::optional<View> reshaped(const View& view, const Shape& shape);

// NumPy's rule. Throws Error if the shapes do not fit together.
Shape broadcast_shape(const Shape& left, const Shape& right);

// Repeats elements, with strides of 0, to fill `shape`, which the view must broadcast to.
View broadcast(const View& view, const Shape& shape);

// Whether the view has the same element several times along the axis.
inline bool repeats(const View& view, size_t axis) {
  return view.strides[axis] == 0 && view.shape[axis] > 1;
}

// Gives a size of 1 to each axis along which all the views repeat. They must have one shape.
void drop_repeats(std::span<View> views);

// One level of a loop over several views at once.
struct LoopAxis {
  static constexpr size_t most_views = 10;

  int64_t size = 1;
  std::array<int64_t, most_views> strides{};  // In each view.
};

// A loop over views of one shape, from the outermost level in. It follows the memory order of the
// first, leaves out axes of size 1, and merges axes wherever all the views allow.
std::vector<LoopAxis> merged_axes(std::span<const View> views);

}  // namespace layerprof::engine
