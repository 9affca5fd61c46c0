// Finds the layers for a profile that ONNX Runtime wrote in another program, given its model.
#pragma once

#include "collect/onnx/model/model.h"
#include "profile/profile.h"

namespace layerprof::app {

// Throws Error if the model is clearly not the one that was profiled.
void attach_foreign_model(profile::Profile& profile, const collect::Model& model);

}  // namespace layerprof::app
