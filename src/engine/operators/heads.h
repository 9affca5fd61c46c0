// Tensors of attention heads, as [batch, heads, rows, size], and the steps that work on them.
#pragma once

#include <optional>
#include <vector>

#include "engine/operators/builder.h"

namespace layerprof::engine {

// [batch, rows, heads * size] as heads. A view of 4 dimensions is returned as it is.
View split_heads(Builder& builder, const View& view, int64_t heads);
View join_heads(Builder& builder, const View& heads);

// The old cache's first `kept` rows of each sequence, and then the new ones.
View append_to_cache(Builder& builder, const std::optional<View>& cache, const View& added,
                     std::vector<int64_t> kept, int64_t capacity);
// All of the old cache, if there is one, and then the new rows.
View extend_cache(Builder& builder, const std::optional<View>& cache, const View& added);

// The tables are [positions, pairs].
View rotate(Builder& builder, const View& heads, const View& cosines, const View& sines,
            Rotate work);

// Keys and values may have fewer heads than the queries. The mask is broadcast. A scale of 0 stands
// for the usual one. With `for_joining`, the result is laid out so that join_heads() moves nothing.
View attend(Builder& builder, const View& queries, const View& keys, const View& values,
            const std::optional<View>& mask, Attend work, bool for_joining);

}  // namespace layerprof::engine
