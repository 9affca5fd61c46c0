// Reads the profiles that the loaded runtime writes.
#pragma once

#include "collect/onnx/runtime/runtime.h"
#include "import/onnxruntime/ort_events.h"

namespace layerprof::collect {

// The runtime's version tells whether it escapes names, so the reader need not guess.
inline import::OrtEventReader make_event_reader(const Runtime& runtime, profile::Profile& profile) {
  return import::OrtEventReader(
      profile, runtime.is_older_than(31) ? import::OrtNames::raw : import::OrtNames::escaped);
}

}  // namespace layerprof::collect
