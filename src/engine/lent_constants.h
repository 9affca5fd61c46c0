// Large constants that an engine may read only while it is being made.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "graph/graph.h"

namespace layerprof::engine {

// The engine packs a matrix straight from here, and so never holds a second copy of all of them.
class LentConstants {
 public:
  // Fetches a constant that is not in memory. It may throw Error.
  using Reader = std::function<std::string()>;

  void lend(graph::TensorId id, std::string_view bytes) { sources_[id] = bytes; }
  void lend(graph::TensorId id, Reader reader) { sources_[id] = std::move(reader); }

  bool contains(graph::TensorId id) const { return sources_.contains(id); }
  std::string copy(graph::TensorId id) const;
  // The result is valid until free_read_copies() is called.
  std::string_view view(graph::TensorId id) const;
  void free_read_copies() const { read_copies_.clear(); }

 private:
  std::map<graph::TensorId, std::variant<std::string_view, Reader>> sources_;
  mutable std::map<graph::TensorId, std::string> read_copies_;
};

// A constant's data, whether the graph has it or it is lent.
std::string_view bytes_of(const graph::Graph& graph, const LentConstants& lent, graph::TensorId id);

}  // namespace layerprof::engine
