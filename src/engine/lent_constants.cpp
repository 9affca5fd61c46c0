#include "engine/lent_constants.h"

namespace layerprof::engine {

std::string LentConstants::copy(graph::TensorId id) const {
  const auto* const reader = std::get_if<Reader>(&sources_.at(id));
  return reader != nullptr ? (*reader)() : std::string(view(id));
}

std::string_view LentConstants::view(graph::TensorId id) const {
  if (const auto* const bytes = std::get_if<std::string_view>(&sources_.at(id))) return *bytes;
  if (!read_copies_.contains(id)) read_copies_[id] = copy(id);
  return read_copies_[id];
}

std::string_view bytes_of(const graph::Graph& graph, const LentConstants& lent,
                          graph::TensorId id) {
  return lent.contains(id) ? lent.view(id) : std::string_view(graph.tensors[id].data);
}

}  // namespace layerprof::engine
