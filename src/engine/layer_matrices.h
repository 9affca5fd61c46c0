// Gives a group's matrices to its compiler, each in the precision that the settings ask for.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/backend.h"
#include "engine/lent_constants.h"

namespace layerprof::engine {

class LayerMatrices {
 public:
  // The graph has been rewritten, and its constants decoded. All but `lent` must outlive this. If
  // precisions are being tried, the graph must keep all its constants.
  LayerMatrices(const graph::Graph& graph, const LentConstants& lent, const Settings& settings,
                Compiler& compiler);

  // The layer's name in a plan, or "" if its precision is not in question. It depends on all the
  // group's weights, so a precision that was found for one model is never applied to another.
  const std::string& key_of(graph::NodeId node) const;
  bool has_lower_precision() const;

  // Whether the precisions that are being tried have changed. If so, destroy the compiler's
  // executables and call update().
  bool is_outdated() const;
  void update(const LentConstants& lent = {});

 private:
  struct Layer {
    std::string key;
    std::optional<Arithmetic> asked;
    bool is_set = false;
  };

  std::optional<Arithmetic> wanted_for(const Layer& layer) const;

  const graph::Graph& graph_;
  const Settings& settings_;
  Compiler& compiler_;
  std::map<graph::NodeId, Layer> layers_;
};

}  // namespace layerprof::engine
