// Turns the flags of a generation into its prompts, and refuses what the models cannot do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/run.h"
#include "collect/onnx/generation/decoder_model.h"
#include "collect/onnx/generation/export_files.h"

namespace layerprof::app {

// One column of a sweep.
struct Prompt {
  std::string title;
  int64_t length = 0;  // In tokens. An encoder of text takes them, and otherwise the decoder.
  collect::StepSizes prefill;
  std::optional<collect::ShapeCase> encoder_shapes;
  std::string error;  // Why the model cannot take it.
};

struct GenerationPlan {
  std::vector<Prompt> prompts;
  int steps = 0;
  collect::Inputs data;  // The user's, for the first model that runs.
};

// The sizes that --dim gives one value. Throws UsageError for a sweep of any but the batch.
collect::Sizes fixed_sizes(const RunRequest& request);

// `encoder` is null for a decoder alone. `stepper` is the decoder that runs after prefill, which
// may be `first`. Throws Error if these models cannot generate, and UsageError for a wrong flag.
GenerationPlan plan_generation(const collect::Model* encoder, const collect::DecoderModel& first,
                               const collect::DecoderModel& stepper,
                               const collect::ExportFiles& files, const RunRequest& request);

}  // namespace layerprof::app
