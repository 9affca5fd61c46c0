#include "engine/operators/heads.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::format_shape;

const AxisOrder rows_before_heads = {0, 2, 1, 3};

View with_adjacent_elements(Builder& builder, const View& heads) {
  return heads.strides[3] == 1 ? heads : builder.dense(heads, row_major(4));
}

View repeat_heads(const View& heads, int64_t times) {
  View result = heads;
  result.shape.insert(result.shape.begin() + 2, times);
  result.strides.insert(result.strides.begin() + 2, 0);
  return result;
}

}  // namespace

View split_heads(Builder& builder, const View& view, int64_t heads) {
  const Shape& shape = view.shape;
  if (shape.size() == 4) return view;
  if (shape.size() != 3 || heads < 1 || shape[2] % heads != 0) {
    throw Error(fmt::format("cannot split {} into {} heads", format_shape(shape), heads));
  }
  return transposed(builder.reshape(view, {shape[0], shape[1], heads, shape[2] / heads}),
                    rows_before_heads);
}

View join_heads(Builder& builder, const View& heads) {
  const Shape& shape = heads.shape;
  return builder.reshape(transposed(heads, rows_before_heads),
                         {shape[0], shape[2], shape[1] * shape[3]});
}

View append_to_cache(Builder& builder, const std::optional<View>& cache, const View& added,
                     std::vector<int64_t> kept, int64_t capacity) {
  Shape shape = added.shape;
  std::vector<View> inputs = {with_adjacent_elements(builder, added)};
  shape[2] = cache && cache->shape.size() == 4 ? cache->shape[2] : 0;
  if (cache && cache->shape != shape) {
    throw Error(fmt::format("a cache of {} cannot take {}", format_shape(cache->shape),
                            format_shape(added.shape)));
  }
  for (const int64_t rows : kept) {
    if (rows >= 0 && rows <= shape[2] && rows + added.shape[2] <= capacity) continue;
    throw Error(fmt::format("{} new rows cannot follow {} old ones, in a cache that has {} of {}",
                            added.shape[2], rows, shape[2], capacity));
  }
  if (cache) inputs.push_back(builder.dense(*cache, row_major(4)));
  shape[2] = capacity;
  return builder.emit({.work = AppendToCache{std::move(kept)},
                       .inputs = std::move(inputs),
                       .output = builder.allocate(shape, row_major(4))});
}

View extend_cache(Builder& builder, const std::optional<View>& cache, const View& added) {
  if (!cache) return added;
  const int64_t rows = cache->shape.size() == 4 ? cache->shape[2] : 0;
  return append_to_cache(builder, cache, added, std::vector<int64_t>(added.shape[0], rows),
                         rows + added.shape[2]);
}

View rotate(Builder& builder, const View& heads, const View& cosines, const View& sines,
            Rotate work) {
  const Shape& table = cosines.shape;
  if (table.size() != 2 || sines.shape != table || 2 * table[1] > heads.shape[3] ||
      std::ssize(work.positions) != heads.shape[0] * heads.shape[2]) {
    throw Error(fmt::format("tables of {} and {} positions do not suit heads of {}",
                            format_shape(table), work.positions.size(), format_shape(heads.shape)));
  }
  for (const int64_t position : work.positions) {
    if (position >= 0 && position < table[0]) continue;
    throw Error(
        fmt::format("position {} is outside the {} that the model has", position, table[0]));
  }
  const View input = with_adjacent_elements(builder, heads);
  const bool has_heads_inside = input.strides[1] < input.strides[2];
  return builder.emit(
      {.work = std::move(work),
       .inputs = {input, builder.dense(cosines, row_major(2)), builder.dense(sines, row_major(2))},
       .output =
           builder.allocate(heads.shape, has_heads_inside ? rows_before_heads : row_major(4))});
}

View attend(Builder& builder, const View& queries, const View& keys, const View& values,
            const std::optional<View>& mask, Attend work, bool for_joining) {
  const Shape& asking = queries.shape;
  const Shape& asked = keys.shape;
  if (asked[0] != asking[0] || asked[3] != asking[3] || asked[1] < 1 || asking[1] % asked[1] != 0 ||
      !std::equal(asked.begin(), asked.end() - 1, values.shape.begin())) {
    throw Error(fmt::format("queries of {} do not suit keys of {} and values of {}",
                            format_shape(asking), format_shape(asked), format_shape(values.shape)));
  }
  if (work.scale == 0) work.scale = 1 / std::sqrt(static_cast<float>(asking[3]));
  const int64_t sharers = asking[1] / asked[1];
  std::vector<View> inputs = {queries, repeat_heads(keys, sharers), repeat_heads(values, sharers)};
  if (mask) {
    const Shape scores = {asking[0], asking[1], asking[2], asked[2]};
    if (broadcast_shape(scores, mask->shape) != scores) {
      throw Error(fmt::format("a mask of {} does not suit scores of {}", format_shape(mask->shape),
                              format_shape(scores)));
    }
    inputs.push_back(broadcast(*mask, scores));
  }
  return builder.emit(
      {.work = std::move(work),
       .inputs = std::move(inputs),
       .output = builder.allocate({asking[0], asking[1], asking[2], values.shape[3]},
                                  for_joining ? rows_before_heads : row_major(4))});
}

}  // namespace layerprof::engine
