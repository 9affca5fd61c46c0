// The job of `layerprof run`: measure a model at each shape, on each back end.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "app/backends.h"
#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/inputs/input_values.h"
#include "collect/runner/runner.h"
#include "platform/overwrites.h"

namespace layerprof::app {

struct RunRequest {
  // A file or a folder. With none, the built-in network.
  std::optional<std::filesystem::path> model;
  std::vector<std::filesystem::path> other_models;  // Files that are compared with it.
  std::vector<collect::ShapeRequest> shapes;
  std::vector<collect::DimensionSweep> dimensions;
  std::vector<collect::InputFile> input_files;
  // The files of `--input FOLDER`. Errors are measured on all of them, and time on a typical one.
  std::vector<std::filesystem::path> samples;
  bool checks_error = false;     // Even without samples.
  std::vector<int64_t> prompts;  // Their lengths.
  std::optional<int> steps;      // Of decoding, after each prefill.
  std::vector<std::string> backends = {"ort"};
  BackendOptions backend_options;
  measure::Budget budget;
  std::vector<NamedFile> outputs;  // What the command will write. See load_protected_model().

  bool asks_to_generate() const { return !prompts.empty() || steps; }
};

// If the request's only --input is a folder, makes it the request's samples. Throws Error if the
// folder has none.
void take_folder_of_samples(RunRequest& request);

// One column of a sweep of single passes.
struct Pass {
  collect::ShapeCase shapes;
  collect::Inputs data;  // The user's, and a decoder's masks and positions.
  std::optional<double> padding_share;
};

std::vector<Pass> plan_passes(const collect::Model& model, const RunRequest& request);

profile::Case describe_case(const collect::Model& model, const Pass& pass, bool is_in_sweep);

// What to try if a pass fails.
inline constexpr const char* shape_remedy =
    "try other sizes with --shape or --dim, or real data with --input";

// Throws Error if it cannot be read, or has inputs that we cannot feed.
collect::Model load_model(const RunRequest& request);

// The plan that `layerprof tune` writes: the one that --plan names, or else one beside the model.
std::filesystem::path plan_path(const RunRequest& request);

// One profile for each shape, phase and back end, in that order. A shape that fails has its error
// in its profiles; if every shape fails, the first error is thrown.
std::vector<profile::Profile> run_model(const RunRequest& request,
                                        const collect::StatusListener& status);

}  // namespace layerprof::app
