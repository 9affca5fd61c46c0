// Runs the steps of a generation, each on the cache and the token that the one before it left.
#pragma once

#include <memory>

#include "collect/onnx/generation/decoder_model.h"
#include "collect/onnx/runtime/session.h"

namespace layerprof::collect {

// What a step starts from.
struct StepState {
  StepSizes sizes;
  Values inputs;   // Those that the user or an earlier phase supplied, by the input's name.
  Values outputs;  // Of the earlier runs, by the output's name. Caches are found here.
};

class Stepper {
 public:
  // With a `capacity`, the cache grows in place, in buffers for that many tokens. The runtime and
  // the model must outlive the stepper.
  Stepper(const Runtime& runtime, const DecoderModel& model, std::optional<int64_t> capacity);

  // The state with a cache of its own, if steps write into their cache.
  StepState with_own_buffers(StepState state) const;

  // Runs one step. Failures are thrown as RuntimeError.
  RunResult run(Session& session, const StepState& state) const;

  // The state after that step. Its token is the likeliest one, if `next` takes tokens.
  StepState advance(StepState state, const RunResult& result, const DecoderModel& next) const;

  // Runs `steps` steps from `start` on, and then begins again.
  Driver make_driver(const StepState& start, int steps) const;

 private:
  Values inputs_of(const StepState& state) const;

  const Runtime& runtime_;
  const DecoderModel& model_;
  std::optional<int64_t> capacity_;
};

}  // namespace layerprof::collect
