// A model that ONNX Runtime has loaded, and the inputs that it is run on.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "collect/onnx/inputs/tensor_data.h"
#include "collect/onnx/model/model.h"
#include "collect/onnx/runtime/providers.h"
#include "collect/onnx/runtime/runtime.h"

struct OrtSession;
struct OrtValue;

namespace layerprof::collect {

struct SessionConfig {
  int threads = 1;
  bool fuse = true;  // Lets the runtime optimise the graph.
  // Makes only the optimisations that come before providers choose their nodes.
  bool basic_only = false;
  bool runs_only_once = false;  // Skips the work that only speeds up later runs.
  Provider provider;
  std::map<std::string, std::string> options;  // The runtime's session configuration entries.
  std::vector<std::string> custom_op_libraries;

  std::filesystem::path profile_prefix;        // If set, the session records its nodes.
  std::filesystem::path optimized_model_path;  // If set, it saves the graph that it will run.
};

// Inputs as the runtime takes them. They share memory with `inputs`, which must outlive them.
class Feeds {
 public:
  Feeds(const Runtime& runtime, Inputs& inputs);

 private:
  friend class Session;
  std::vector<const char*> names_;
  std::vector<const OrtValue*> values_;
  std::vector<Owned<OrtValue>> owned_;
};

// Failures are thrown as RuntimeError.
class Session {
 public:
  Session(const Runtime& runtime, const ModelSource& source, const SessionConfig& config);

  // Computes every output, and discards it.
  void run(const Feeds& feeds);

  // The outputs that are tensors of numbers, by name.
  std::map<std::string, TensorData> compute(const Feeds& feeds);

  // What the times in its profile count from, in nanoseconds of CLOCK_REALTIME.
  int64_t profile_origin() const;

  // Stops recording, which cannot be started again, and returns the file that the runtime wrote.
  std::filesystem::path end_profiling();

 private:
  // Runs the model into `outputs_`, which the caller must release even after a failure.
  OrtStatus* fill_outputs(const Feeds& feeds);

  const Runtime& runtime_;
  Owned<OrtSession> session_;
  std::vector<std::string> output_names_;
  std::vector<const char*> output_name_pointers_;
  std::vector<OrtValue*> outputs_;
};

}  // namespace layerprof::collect
