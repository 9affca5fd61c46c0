// The job of `layerprof run` for a language model: encode, prefill and decode.
#pragma once

#include "app/run.h"
#include "collect/onnx/generation/export_files.h"

namespace layerprof::app {

// Whether an export is meant to generate. `model` is its main one.
bool is_decoder(const collect::Model& model, const collect::ExportFiles& files);

// One profile for each prompt, phase and back end, in that order.
std::vector<profile::Profile> generate(const collect::Model& model,
                                       const collect::ExportFiles& files, const RunRequest& request,
                                       const collect::StatusListener& status);

}  // namespace layerprof::app
