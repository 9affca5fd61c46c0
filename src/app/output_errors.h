// The error of each later model or back end, on the user's samples: what `run --max-error` checks.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "app/onnx_backends.h"

namespace layerprof::app {

// The first model's inputs, for another. They are matched by name or, if no name is shared, by
// place. `name` is for messages.
collect::Inputs inputs_for(const collect::Model& model, const std::string& name,
                           const graph::Graph& first, const collect::Inputs& given);

// One for each pass, model and back end, in that order: the relative L2 error of the worst output,
// from the first model on the first back end. It is the worst over the request's samples, or else
// that of the pass's own inputs. It is infinite if the outputs cannot be compared, and absent for
// the first, for a pass that fails, and if the request asks for no errors.
using OutputErrors = std::vector<std::optional<double>>;

OutputErrors measure_output_errors(std::span<const collect::Model* const> models,
                                   std::span<const Pass> passes, const OnnxBackends& backends,
                                   const RunRequest& request,
                                   const collect::StatusListener& status);

// The profiles are in the same order as the errors.
void note_output_errors(const OutputErrors& errors, std::span<profile::Profile> profiles);

}  // namespace layerprof::app
