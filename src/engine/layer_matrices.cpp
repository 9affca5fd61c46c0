#include "engine/layer_matrices.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "engine/operators/matrices.h"

namespace layerprof::engine {
namespace {

// Like fingerprint(), but eight bytes at a time. It is stored in plans, so it must never change.
uint64_t fingerprint_weights(std::string_view bytes) {
  uint64_t hash = bytes.size();
  for (; bytes.size() >= sizeof hash; bytes.remove_prefix(sizeof hash)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32;
  }
  return hash ^ fingerprint(bytes);
}

// Returns false if the matrix cannot have that arithmetic.
bool lower_precision(Matrix& matrix, Arithmetic asked, bool is_of_image) {
  MatrixProduct& problem = matrix.problem;
  const bool only_rows_change =
      (problem.arithmetic == Arithmetic::f32_w4 && asked == Arithmetic::s8_w4) ||
      (problem.arithmetic == Arithmetic::f32_w8 && asked == Arithmetic::s8_w8);
  const bool suits_floats =
      multiplied_bits(asked) == 32 ? has_blocks(asked) && !is_of_image : asked != Arithmetic::u8_s8;
  if (!only_rows_change && (problem.arithmetic != Arithmetic::f32 || !suits_floats)) return false;
  if (!only_rows_change && has_blocks(asked)) problem.block = MatrixProduct::block_unit;
  problem.arithmetic = asked;
  return true;
}

}  // namespace

LayerMatrices::LayerMatrices(const graph::Graph& graph, const LentConstants& lent,
                             const Settings& settings, Compiler& compiler)
    : graph_(graph), settings_(settings), compiler_(compiler) {
  const bool needs_keys = settings.try_precision || !settings.plan.precisions.empty();
  uint64_t all_weights = 0;
  for (graph::NodeId id = 0; id < graph.node_count(); ++id) {
    const graph::Node& node = graph.nodes[id];
    if (!has_matrix(node) && !(needs_keys && has_image_filters(graph, node))) continue;
    layers_[id] = {};
    if (needs_keys) all_weights += fingerprint_weights(bytes_of(graph, lent, node.input(1)));
    lent.free_read_copies();
  }
  for (auto& [id, layer] : layers_) {
    const std::string& result = graph.tensors[graph.nodes[id].outputs[0]].name;
    if (needs_keys) layer.key = fmt::format("{:016x} {:016x}", all_weights, fingerprint(result));
  }
  update(lent);
}

const std::string& LayerMatrices::key_of(graph::NodeId node) const {
  static const std::string none;
  const auto found = layers_.find(node);
  return found != layers_.end() ? found->second.key : none;
}

bool LayerMatrices::has_lower_precision() const {
  return std::ranges::any_of(layers_,
                             [](const auto& entry) { return entry.second.asked.has_value(); });
}

std::optional<Arithmetic> LayerMatrices::wanted_for(const Layer& layer) const {
  if (settings_.try_precision) return settings_.try_precision(layer.key);
  const auto planned = settings_.plan.precisions.find(layer.key);
  return planned != settings_.plan.precisions.end() ? std::optional(planned->second) : std::nullopt;
}

bool LayerMatrices::is_outdated() const {
  return settings_.try_precision && std::ranges::any_of(layers_, [&](const auto& entry) {
           return wanted_for(entry.second) != entry.second.asked;
         });
}

void LayerMatrices::update(const LentConstants& lent) {
  for (auto& [id, layer] : layers_) {
    const std::optional<Arithmetic> wanted = wanted_for(layer);
    if (layer.is_set && wanted == layer.asked) continue;
    layer.asked = wanted;
    layer.is_set = true;
    const graph::Node& node = graph_.nodes[id];
    const bool is_of_image = !has_matrix(node);
    if (is_of_image) compiler_.set_matrix(id, nullptr);
    if (is_of_image && !wanted) continue;
    lent.free_read_copies();  // Those of the last matrix, which has been packed.
    const Matrix own = read_matrix(graph_, node, lent);
    Matrix lowered = own;
    if (wanted && lower_precision(lowered, *wanted, is_of_image) &&
        compiler_.set_matrix(id, &lowered))
      continue;
    if (!is_of_image) compiler_.set_matrix(id, &own);
  }
}

}  // namespace layerprof::engine
