#include "engine/view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <numeric>
#include <ranges>

#include "platform/error.h"

namespace layerprof::engine {

AxisOrder row_major(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder channels_last(size_t rank) { return rank == 4 ? AxisOrder{0, 2, 3, 1} : row_major(rank); }

void check_size(const Shape& shape) {
  constexpr double most_elements = 1e12;
  if (!graph::is_concrete(shape) || graph::element_count(shape) > most_elements) {
    throw Error(fmt::format("no tensor can have the shape {}", graph::format_shape(shape)));
  }
}

int64_t count_elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape dense_strides(const Shape& shape, const AxisOrder& order) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool same_elements(const View& left, const View& right) {
  if (left.buffer != right.buffer || left.offset != right.offset || left.shape != right.shape) {
    return false;
  }
  for (size_t axis = 0; axis < left.shape.size(); ++axis) {
    if (left.shape[axis] > 1 && left.strides[axis] != right.strides[axis]) return false;
  }
  return true;
}

bool laid_out_alike(const View& view, View other) {
  other.buffer = view.buffer;
  other.offset = view.offset;
  return same_elements(view, other);
}

bool is_dense(const View& view, const AxisOrder& order) {
  View dense = view;
  dense.strides = dense_strides(view.shape, order);
  return same_elements(view, dense);
}

AxisOrder memory_order(const View& view) {
  // Axes of size 1 leave the order open; the usual ones are preferred.
  for (const AxisOrder& usual : {channels_last(view.shape.size()), row_major(view.shape.size())}) {
    if (is_dense(view, usual)) return usual;
  }
  // Otherwise they keep their places, so that a stack of images is one image after another.
  AxisOrder order = row_major(view.shape.size());
  AxisOrder moving = order;
  std::erase_if(moving, [&](int64_t axis) { return view.shape[axis] == 1; });
  std::ranges::stable_sort(moving, std::greater<>(),
                           [&](int64_t axis) { return view.strides[axis]; });
  auto next = moving.begin();
  for (int64_t& axis : order) {
    if (view.shape[axis] != 1) axis = *next++;
  }
  return order;
}

View transposed(const View& view, const std::vector<int64_t>& permutation) {
  View result = view;
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    result.shape[axis] = view.shape[permutation[axis]];
    result.strides[axis] = view.strides[permutation[axis]];
  }
  return result;
}

View sliced(const View& view, size_t axis, int64_t first, int64_t count, int64_t step) {
  View result = view;
  result.shape[axis] = count;
  if (count > 0) result.offset += first * view.strides[axis];
  if (count > 1) result.strides[axis] *= step;
  return result;
}

std::optional<View> reshaped(const View& view, const Shape& shape) {
  assert(count_elements(view.shape) == count_elements(shape));
  View result{view.buffer, view.offset, shape, Shape(shape.size(), 1), view.encoding};
  if (count_elements(shape) == 0) return result;

  // From the last axis backwards, new axes are cut from a run of evenly spaced elements, and the
  // run is extended by old axes for as long as they continue it.
  size_t old_axis = view.shape.size();
  int64_t run_size = 1;
  int64_t run_stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (run_size % shape[axis] != 0) {
      --old_axis;
      if (view.shape[old_axis] == 1) continue;
      if (run_size == 1) run_stride = view.strides[old_axis];
      if (view.strides[old_axis] != run_size * run_stride) return std::nullopt;
      run_size *= view.shape[old_axis];
    }
    result.strides[axis] = run_stride;
    run_stride *= shape[axis];
    run_size /= shape[axis];
  }
  return result;
}

Shape broadcast_shape(const Shape& left, const Shape& right) {
  const Shape& shorter = left.size() < right.size() ? left : right;
  Shape result = left.size() < right.size() ? right : left;
  const size_t lead = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = result[lead + axis];
    if (size == 1) {
      size = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != size) {
      throw Error(fmt::format("the shapes {} and {} do not broadcast", graph::format_shape(left),
                              graph::format_shape(right)));
    }
  }
  return result;
}

View broadcast(const View& view, const Shape& shape) {
  View result{view.buffer, view.offset, shape, Shape(shape.size(), 0), view.encoding};
  const size_t lead = shape.size() - view.shape.size();
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] != 1) result.strides[lead + axis] = view.strides[axis];
  }
  return result;
}

void drop_repeats(std::span<View> views) {
  for (size_t axis = 0; axis < views[0].shape.size(); ++axis) {
    if (!std::ranges::all_of(views, [&](const View& view) { return repeats(view, axis); }))
      continue;
    for (View& view : views) view.shape[axis] = 1;
  }
}

std::vector<LoopAxis> merged_axes(std::span<const View> views) {
  std::vector<LoopAxis> axes;
  AxisOrder order = row_major(views[0].shape.size());
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](int64_t axis) { return views[0].strides[axis]; });
  for (const int64_t index : order) {
    LoopAxis axis{views[0].shape[index]};
    if (axis.size == 1) continue;
    bool continues = !axes.empty();
    for (size_t view = 0; view < views.size(); ++view) {
      axis.strides[view] = views[view].strides[index];
      continues = continues && axes.back().strides[view] == axis.strides[view] * axis.size;
    }
    if (continues) {
      axes.back() = {axes.back().size * axis.size, axis.strides};
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

}  // namespace layerprof::engine
