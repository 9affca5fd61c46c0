#include "profile/layer_role.h"

#include <algorithm>
#include <cassert>

namespace layerprof::profile {
namespace {

struct Spelling {
  LayerRole role;
  std::string_view path;
};

constexpr Spelling spellings[] = {
    {LayerRole::inserted, "(inserted)"},
    {LayerRole::unmapped, "(unmapped)"},
    {LayerRole::copy_in, "(copy-in)"},
    {LayerRole::copy_out, "(copy-out)"},
    {LayerRole::launch, "(launch)"},
    {LayerRole::communication, "(communication)"},
    {LayerRole::data_loading, "(data loading)"},
    {LayerRole::loss, "(loss)"},
    {LayerRole::backward, "(backward)"},
    {LayerRole::gradient_accumulation, "(gradient accumulation)"},
    {LayerRole::optimizer, "(optimizer)"},
    {LayerRole::compiling, "(compiling)"},
    {LayerRole::compiled_code, "(compiled code)"},
    {LayerRole::sampling, "(sampling)"},
    {LayerRole::cache, "(cache)"},
    {LayerRole::generation_loop, "(generation loop)"},
    {LayerRole::startup, "(start-up)"},
    {LayerRole::startup_contexts, "(start-up).contexts"},
};

}  // namespace

std::string_view path_of(LayerRole role) {
  const auto* const found = std::ranges::find(spellings, role, &Spelling::role);
  assert(found != std::end(spellings));
  return found->path;
}

LayerRole role_of_path(std::string_view path) {
  if (!path.starts_with('(')) return LayerRole::model;
  const size_t close = path.find(')');
  if (close == std::string_view::npos) return LayerRole::model;
  for (const std::string_view wanted : {path, path.substr(0, close + 1)}) {
    const auto* const found = std::ranges::find(spellings, wanted, &Spelling::path);
    if (found != std::end(spellings)) return found->role;
  }
  return LayerRole::other_work;
}

}  // namespace layerprof::profile
