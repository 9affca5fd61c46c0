// Gives the nodes of a profile that ONNX Runtime wrote for someone else their layers.
#pragma once

#include <filesystem>

#include "profile/profile.h"

namespace layerprof::app {

// Throws Error if the model cannot be read, or is plainly not the one that was profiled.
void attach_foreign_model(profile::Profile& profile, const std::filesystem::path& model_path);

}  // namespace layerprof::app
