// Lets groups that compute the same thing share one engine.
//
// A decoder has a group for the attention of each layer, and their shapes change with every token.
// Since they are all alike, one engine then plans each new shape once, and not once for each layer.
#pragma once

#include <memory>
#include <vector>

#include "engine/engine.h"

namespace layerprof::engine {

class SharedEngines {
 public:
  // Both must outlive the engines.
  SharedEngines(const Settings& settings, Backend& backend)
      : settings_(settings), backend_(backend) {}

  // The groups must all be from one model. The arguments are as for Engine.
  std::shared_ptr<Engine> find_or_make(const graph::Graph& group, const LentConstants& lent);

 private:
  struct Entry {
    graph::Graph group;
    std::shared_ptr<Engine> engine;
  };

  const Settings& settings_;
  Backend& backend_;
  std::vector<Entry> entries_;
};

}  // namespace layerprof::engine
