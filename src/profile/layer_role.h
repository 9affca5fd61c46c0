// What a layer stands for: a part of the model, or some work outside the model.
#pragma once

#include <cstdint>
#include <string_view>

namespace layerprof::profile {

enum class LayerRole : uint8_t {
  model,
  inserted,  // Nodes that the runtime added, to convert a tensor's layout, type or place.
  unmapped,  // Nodes that could not be traced to the model's own.
  copy_in,
  copy_out,
  launch,
  communication,
  data_loading,
  loss,
  backward,  // Backward functions whose forward operator is not in the profile.
  gradient_accumulation,
  optimizer,
  compiling,
  compiled_code,
  sampling,          // Choosing the next token from the logits.
  cache,             // Adding a step's keys and values to those of the earlier tokens.
  generation_loop,   // All else that a generation does outside the model.
  startup,           // What a GPU's driver does once. Each cause is a layer inside it.
  startup_contexts,  // The cause that ends before the GPU's first work begins.
  other_work,
};

inline bool is_startup(LayerRole role) {
  return role == LayerRole::startup || role == LayerRole::startup_contexts;
}

// Reports and saved files mark work outside the model with a path in brackets: "(optimizer)".
// These two functions are the only code that knows the spelling. A layer that lies inside such a
// layer has the same role.
std::string_view path_of(LayerRole role);
LayerRole role_of_path(std::string_view path);

}  // namespace layerprof::profile
