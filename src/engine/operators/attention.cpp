#include "engine/operators/attention.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "engine/operators/arithmetic.h"
#include "engine/operators/heads.h"
#include "engine/operators/matrices.h"
#include "engine/operators/operators.h"
#include "engine/rewrite/rewrite.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::ElementType;
using graph::Graph;
using graph::Node;
using Integers = std::vector<int64_t>;
using Kind = Elementwise::Kind;

bool is_set(const Node& node, std::string_view flag) {
  return node.attribute<int64_t>(flag, 0) > 0;
}

bool has_input(const Node& node, size_t index) { return node.input(index) != graph::no_tensor; }

Attend usual_work(const Node& node, const View& queries, int64_t keys, bool is_causal,
                  int64_t cached_keys) {
  // The runtime lets a lone query see all the keys.
  Attend work{.scale = node.attribute("scale", 0.0F),
              .is_causal = is_causal && queries.shape[2] > 1};
  if (work.is_causal) work.sequences.assign(queries.shape[0], {keys, cached_keys});
  return work;
}

View as_additive(Builder& builder, const View& keeps, float masked) {
  return apply(builder, Kind::select,
               {keeps, builder.constant({0}, {}), builder.constant({masked}, {})});
}

// The standard's Attention.

bool accepts_standard(const Graph& graph, const Node& node) {
  return have_type(graph, node, {0, 1, 2, 4, 5}, ElementType::float32) && has_input(node, 2) &&
         (have_type(graph, node, {3}, ElementType::float32) ||
          have_type(graph, node, {3}, ElementType::boolean)) &&
         has_no_input_from(node, 6) && has_no_output_from(node, 3) &&
         node.attribute("softcap", 0.0F) == 0 && node.attribute("scale", 1.0F) != 0;
}

void lower_standard(Builder& builder, const Node& node) {
  const View given = builder.float_input(0);
  const View queries = split_heads(builder, given, node.attribute<int64_t>("q_num_heads", 0));
  const auto heads = node.attribute<int64_t>("kv_num_heads", 0);
  const View new_keys = split_heads(builder, builder.float_input(1), heads);
  const View keys = extend_cache(builder, builder.optional_input(4), new_keys);
  const View values = extend_cache(builder, builder.optional_input(5),
                                   split_heads(builder, builder.float_input(2), heads));
  std::optional<View> mask = builder.optional_input(3);
  if (mask && have_type(builder.graph(), node, {3}, ElementType::boolean)) {
    mask = as_additive(builder, *mask, std::numeric_limits<float>::lowest());
  }
  const bool joins = given.shape.size() == 3;
  const View result = attend(builder, queries, keys, values, mask,
                             usual_work(node, queries, keys.shape[2], is_set(node, "is_causal"),
                                        keys.shape[2] - new_keys.shape[2]),
                             joins);
  builder.set_result(joins ? join_heads(builder, result) : result);
  builder.set_result(keys, 1);
  builder.set_result(values, 2);
}

// ONNX Runtime's MultiHeadAttention and Attention.

// Its padding is a list of lengths, or a matrix of ones and zeros.
bool has_plain_padding(const Graph& graph, const Node& node, size_t input) {
  if (!has_input(node, input)) return true;
  const int64_t rank = known_rank(graph, node, input);
  return have_type(graph, node, {input}, ElementType::int32) &&
         (rank == 1 || (rank == 2 && constant_shape(graph, node, input) == nullptr &&
                        !holds_sizes(graph.tensors[node.input(input)])));
}

std::optional<View> read_masks(Builder& builder, const Node& node, size_t padding_input,
                               size_t bias_input, const View& keys) {
  std::optional<View> bias = builder.optional_input(bias_input);
  if (!has_input(node, padding_input)) return bias;
  const int64_t batch = keys.shape[0];
  const int64_t length = keys.shape[2];
  const auto masked = node.attribute("mask_filter_value", -10000.0F);
  View padding;
  if (known_rank(builder.graph(), node, padding_input) == 1) {
    // The ends of the sequences, and perhaps then their starts.
    const Integers& limits = builder.integers(padding_input).integers;
    const bool has_starts = std::ssize(limits) == 2 * batch;
    if (!has_starts && std::ssize(limits) != batch) throw Error("expected a length for each row");
    std::vector<float> values(batch * length);
    for (int64_t at = 0; at < batch * length; ++at) {
      const int64_t start = has_starts ? limits[batch + at / length] : 0;
      if (at % length < start || at % length >= limits[at / length]) values[at] = masked;
    }
    padding = builder.constant(std::move(values), {batch, length});
  } else {
    padding = as_additive(builder, builder.input(padding_input), masked);
  }
  padding = builder.reshape(padding, {padding.shape[0], 1, 1, padding.shape[1]});
  return bias ? apply(builder, Kind::add, {*bias, padding}) : padding;
}

bool accepts_multi_head(const Graph& graph, const Node& node) {
  const int64_t key_rank = known_rank(graph, node, 1);
  return have_type(graph, node, {0, 1, 2, 3, 5, 6, 7}, ElementType::float32) &&
         has_input(node, 2) &&
         (key_rank == 3 || (key_rank == 4 && !has_input(node, 3) && !has_input(node, 6))) &&
         has_plain_padding(graph, node, 4) && has_no_input_from(node, 8) &&
         has_no_output_from(node, 3);
}

void lower_multi_head(Builder& builder, const Node& node) {
  const std::optional<View> bias = builder.optional_input(3);
  int64_t used = 0;
  const auto heads_at = [&](size_t input) {
    View view = builder.float_input(input);
    if (bias) {
      const int64_t width = view.shape.empty() ? 0 : view.shape.back();
      if (bias->shape.size() != 1 || used + width > bias->shape[0]) {
        throw Error("its bias is too short");
      }
      view = apply(builder, Kind::add, {view, sliced(*bias, 0, used, width)});
      used += width;
    }
    return split_heads(builder, view, node.attribute<int64_t>("num_heads", 0));
  };
  const View queries = heads_at(0);
  const View new_keys = heads_at(1);
  const View keys = extend_cache(builder, builder.optional_input(6), new_keys);
  const View values = extend_cache(builder, builder.optional_input(7), heads_at(2));
  const bool is_causal = is_set(node, "unidirectional");
  const Attend work =
      usual_work(node, queries, keys.shape[2], is_causal, keys.shape[2] - new_keys.shape[2]);
  builder.set_result(join_heads(
      builder,
      attend(builder, queries, keys, values, read_masks(builder, node, 4, 5, keys), work, true)));
  builder.set_result(keys, 1);
  builder.set_result(values, 2);
}

Integers packed_widths(const Graph& graph, const Node& node) {
  return node.attribute("qkv_hidden_sizes",
                        Integers(3, constant_shape(graph, node, 1)->back() / 3));
}

void lower_packed(Builder& builder, const Node& node) {
  const Shape& weights = *constant_shape(builder.graph(), node, 1);
  const View all = multiply_rows(builder, builder.float_input(0), weights[0], weights[1]);
  if (all.shape.size() != 3) throw Error("expected an input of 3 dimensions");
  std::vector<View> parts;
  int64_t first = 0;
  for (const int64_t width : packed_widths(builder.graph(), node)) {
    parts.push_back(split_heads(builder, sliced(all, 2, first, width),
                                node.attribute<int64_t>("num_heads", 0)));
    first += width;
  }
  const Attend work = usual_work(node, parts[0], all.shape[1], is_set(node, "unidirectional"), 0);
  builder.set_result(
      join_heads(builder, attend(builder, parts[0], parts[1], parts[2],
                                 read_masks(builder, node, 3, 5, parts[1]), work, true)));
}

// ONNX Runtime's GroupQueryAttention.

constexpr size_t lengths_input = 5;
constexpr size_t total_input = 6;

bool accepts_grouped(const Graph& graph, const Node& node) {
  const auto is_sizes = [&](size_t input) {
    return has_input(node, input) && holds_sizes(graph.tensors[node.input(input)]);
  };
  return have_type(graph, node, {0, 1, 2, 3, 4, 7, 8}, ElementType::float32) &&
         is_sizes(lengths_input) && is_sizes(total_input) && has_no_input_from(node, 9) &&
         has_no_output_from(node, 3) && has_input(node, 1) == has_input(node, 2) &&
         (!is_set(node, "do_rotary") || (has_input(node, 7) && has_input(node, 8))) &&
         node.attribute("softcap", 0.0F) == 0 && !is_set(node, "smooth_softmax") &&
         node.attribute<int64_t>("local_window_size", -1) != 0 && is_set(node, "num_heads") &&
         is_set(node, "kv_num_heads");
}

std::array<View, 3> grouped_inputs(Builder& builder, const Node& node) {
  const auto heads = node.attribute<int64_t>("num_heads", 0);
  const auto shared = node.attribute<int64_t>("kv_num_heads", 0);
  if (has_input(node, 1)) {
    return {split_heads(builder, builder.float_input(0), heads),
            split_heads(builder, builder.float_input(1), shared),
            split_heads(builder, builder.float_input(2), shared)};
  }
  if (builder.input_shape(0).size() != 3) throw Error("expected an input of 3 dimensions");
  const View all = split_heads(builder, builder.float_input(0), heads + 2 * shared);
  return {sliced(all, 1, 0, heads), sliced(all, 1, heads, shared),
          sliced(all, 1, heads + shared, shared)};
}

void lower_grouped(Builder& builder, const Node& node) {
  auto [queries, keys, values] = grouped_inputs(builder, node);
  const int64_t rows = queries.shape[2];
  const Integers& last_positions = builder.integers(lengths_input).integers;
  const Integers& totals = builder.integers(total_input).integers;
  if (totals.size() != 1 || std::ssize(last_positions) != queries.shape[0] ||
      keys.shape[0] != queries.shape[0] || values.shape[0] != queries.shape[0]) {
    throw Error("expected one total length, and a length for each sequence");
  }
  Attend work{.scale = node.attribute("scale", 0.0F),
              .is_causal = true,
              .window = node.attribute<int64_t>("local_window_size", -1)};
  Integers kept;
  Rotate rotation{.is_interleaved = is_set(node, "rotary_interleaved")};
  for (const int64_t last : last_positions) {
    // A first prompt may be padded at its end.
    const int64_t before = rows == totals[0] ? 0 : last + 1 - rows;
    kept.push_back(before);
    work.sequences.push_back(
        {std::clamp<int64_t>(last + 1, 0, std::max<int64_t>(before + rows, 0)), before});
    for (int64_t row = 0; row < rows; ++row) rotation.positions.push_back(before + row);
  }
  if (is_set(node, "do_rotary")) {
    const View cosines = builder.float_input(7);
    const View sines = builder.float_input(8);
    queries = rotate(builder, queries, cosines, sines, rotation);
    keys = rotate(builder, keys, cosines, sines, rotation);
  }
  const std::optional<View> cache = builder.optional_input(3);
  const int64_t capacity =
      std::max(totals[0], cache && cache->shape.size() == 4 ? cache->shape[2] : 0);
  keys = append_to_cache(builder, cache, keys, kept, capacity);
  values = append_to_cache(builder, builder.optional_input(4), values, kept, capacity);
  builder.set_result(join_heads(builder, attend(builder, queries, keys, values, {}, work, true)));
  builder.set_result(keys, 1);
  builder.set_result(values, 2);
}

// RotaryEmbedding, of the standard and of ONNX Runtime. The latter has its positions second.

size_t positions_input(const Node& node) { return node.domain.empty() ? 3 : 1; }

size_t cosines_input(const Node& node) { return node.domain.empty() ? 1 : 2; }

bool accepts_rotary(const Graph& graph, const Node& node) {
  const size_t tables = cosines_input(node);
  return have_type(graph, node, {0, tables, tables + 1}, ElementType::float32) &&
         has_input(node, tables + 1) &&
         have_type(graph, node, {positions_input(node)}, ElementType::int64) &&
         !is_set(node, "is_packed_batching") && node.attribute("scale", 1.0F) == 1;
}

void lower_rotary(Builder& builder, const Node& node) {
  const View input = builder.float_input(0);
  View cosines = builder.float_input(cosines_input(node));
  View sines = builder.float_input(cosines_input(node) + 1);
  const int64_t pairs = cosines.shape.empty() ? 0 : cosines.shape.back();
  if (pairs == 0 || input.shape.empty() || sines.shape != cosines.shape) {
    throw Error("its tables are empty, or differ in shape");
  }
  const auto given_heads = node.attribute<int64_t>("num_heads", 0);
  const View heads =
      split_heads(builder, input, given_heads > 0 ? given_heads : input.shape.back() / (2 * pairs));
  const int64_t rows = heads.shape[2];
  Rotate work{Integers(heads.shape[0] * rows), is_set(node, "interleaved")};
  if (!has_input(node, positions_input(node))) {  // The tables have a row for each token.
    std::iota(work.positions.begin(), work.positions.end(), 0);
    const Shape table = {count_elements(cosines.shape) / pairs, pairs};
    cosines = builder.reshape(cosines, table);
    sines = builder.reshape(sines, table);
  } else if (const InputSignature& given = builder.integers(positions_input(node));
             given.shape.size() < 2 && given.integers.size() == 1) {  // The first one's position.
    for (int64_t at = 0; at < std::ssize(work.positions); ++at) {
      work.positions[at] = std::min<int64_t>(given.integers[0], INT32_MAX) + at % rows;
    }
  } else {
    work.positions = given.integers;
  }
  const View result = rotate(builder, heads, cosines, sines, std::move(work));
  builder.set_result(input.shape.size() == 3 ? join_heads(builder, result) : result);
}

constexpr Operator attention_table[] = {
    {"Attention", own_rule, accepts_standard, lower_standard},
    // Rewriting has already checked this one.
    {"Attention", own_rule, nullptr, lower_packed, own_domain},
    {"MultiHeadAttention", own_rule, accepts_multi_head, lower_multi_head, microsoft_domain},
    {"GroupQueryAttention", own_rule, accepts_grouped, lower_grouped, microsoft_domain},
    {"RotaryEmbedding", own_rule, accepts_rotary, lower_rotary},
    {"RotaryEmbedding", own_rule, accepts_rotary, lower_rotary, microsoft_domain},
};

}  // namespace

bool accepts_packed_attention(const Graph& graph, const Node& node) {
  const Shape* const weights = constant_shape(graph, node, 1);
  if (weights == nullptr || weights->size() != 2 || count_elements(*weights) == 0 ||
      !graph.tensors[node.input(1)].is_constant) {
    return false;
  }
  const Shape* const bias = constant_shape(graph, node, 2);
  const Integers widths = packed_widths(graph, node);
  return have_type(graph, node, {1, 2, 5}, ElementType::float32) &&
         (!has_input(node, 2) || (bias != nullptr && *bias == Shape{weights->back()})) &&
         widths.size() == 3 && std::ranges::min(widths) > 0 &&
         std::ranges::max(widths) < weights->back() &&
         widths[0] + widths[1] + widths[2] == weights->back() &&
         has_plain_padding(graph, node, 3) && !has_input(node, 4) && has_no_input_from(node, 6) &&
         has_no_output_from(node, 1) && !is_set(node, "do_rotary");
}

bool follows_cache(const Node& node) {
  if (node.op == "Attention") return node.domain.empty() && has_input(node, 4);
  if (node.op == "MultiHeadAttention") return has_input(node, 6);
  if (node.op == "RotaryEmbedding") return has_input(node, positions_input(node));
  return node.op == "GroupQueryAttention";
}

std::span<const Operator> attention_operators() { return attention_table; }

}  // namespace layerprof::engine
