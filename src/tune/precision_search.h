// Finds the fastest mix of precisions whose outputs stay within an error.
//
// Each layer's time is measured at each precision, and so is the error of the outputs when that
// layer alone is lowered. Such errors add up roughly in their squares. That puts the possible
// changes in an order, with the most time saved for the least error first. The search then finds
// how far along that order the measured error stays within the limit.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/plan.h"
#include "measure/clock.h"

namespace layerprof::tune {

using engine::Arithmetic;
using engine::Precisions;

// The model, with the user's samples.
class PrecisionBench {
 public:
  enum class Samples {
    probe,     // A few of those that are searched on. The error is from the engine's own outputs.
    searched,  // For these and the next, it is the worst sample's, from the runtime's outputs.
    kept,
  };

  struct LayerRun {
    Arithmetic arithmetic = Arithmetic::f32;  // What it really had, whatever was asked.
    measure::Nanoseconds time = 0;
    int64_t rows = 0;
  };

  struct Run {
    measure::Nanoseconds time = 0;
    std::map<std::string, LayerRun> layers;
  };

  virtual ~PrecisionBench() = default;

  // A warm run, on a typical sample.
  virtual Run run(const Precisions& mix) = 0;
  // The largest relative L2 error of an output. It is infinite if only one side is finite
  // somewhere.
  virtual double error(const Precisions& mix, Samples samples) = 0;
};

// The error that each layer alone causes at each precision. They take most of the search's time.
using LayerErrors = std::map<std::pair<std::string, Arithmetic>, double>;

struct MeasuredMix {
  double error = 0;  // On the kept samples.
  measure::Nanoseconds time = 0;
  int64_t lowered_layers = 0;
  bool is_chosen = false;
};

struct ChosenPrecisions {
  struct Layer {
    measure::Nanoseconds saved_time = 0;
    double error_share = 0;
  };

  Precisions mix;
  std::map<std::string, Layer> lowered;
  std::vector<std::string> layers;  // All that could have been.
  double error = 0;                 // On the kept samples.
  std::vector<MeasuredMix> mixes;   // From the model's own precision onwards.
  bool ran_out_of_time = false;     // Layers that were not measured keep their precision.
};

struct PrecisionLimits {
  double max_error = 0;
  std::function<bool()> is_time_up;
};

// Errors that are in `known` are not measured again, and new ones are added to it. `on_progress` is
// called after each, and between the other stages. If even the model's own precision is over the
// limit, the result has that error and an empty mix.
ChosenPrecisions search_precisions(PrecisionBench& bench, const PrecisionLimits& limits,
                                   LayerErrors& known,
                                   const std::function<void(const std::string&)>& on_progress);

}  // namespace layerprof::tune
