#include "profile/profile.h"

#include <cassert>

namespace layerprof::profile {

SiteId Profile::add_site(Site site) {
  sites.push_back(std::move(site));
  return static_cast<SiteId>(sites.size()) - 1;
}

LayerId Profile::add_layer(std::string_view path, std::string_view type, LayerId parent) {
  assert(parent < std::ssize(layers));
  layers.push_back({.path = strings.intern(path), .type = strings.intern(type), .parent = parent});
  return static_cast<LayerId>(layers.size()) - 1;
}

}  // namespace layerprof::profile
