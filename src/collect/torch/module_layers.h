// Creates a profile's layers from the paths of its modules.
#pragma once

#include <map>
#include <span>

#include "collect/torch/manifest.h"

namespace layerprof::collect {

class ModuleLayers {
 public:
  // Adds each of the model's modules. A row in brackets is added only once it is asked for.
  ModuleLayers(std::span<const Module> modules, profile::Profile& profile);

  profile::LayerId of_module(ModuleId module);
  profile::LayerId of_path(const std::string& path);
  // A module that torch.export has inlined into the code of `parent`.
  profile::LayerId of_exported(profile::LayerId parent, const std::string& path,
                               std::string_view type);

  profile::LayerId common_ancestor(profile::LayerId first, profile::LayerId second) const;

  // Modules of one class share their compiled code, which names the layers of the first to run it.
  // Returns the layer under `caller` that corresponds to `layer` under that first module.
  profile::LayerId as_seen_from(profile::LayerId caller, profile::LayerId layer) const;

 private:
  std::span<const Module> modules_;
  profile::Profile& profile_;
  std::map<std::string, profile::LayerId> by_path_;
};

}  // namespace layerprof::collect
