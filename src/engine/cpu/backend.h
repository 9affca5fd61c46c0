// The processor, as the engine's back end.
#pragma once

#include "engine/backend.h"
#include "engine/cpu/machine.h"

namespace layerprof::engine::cpu {

std::unique_ptr<Backend> make_backend(Machine machine);

}  // namespace layerprof::engine::cpu
