// The passes that only a GPU needs. They come after the engine's own, and before the memory plan.
#pragma once

#include "engine/cuda/target.h"
#include "engine/program.h"

namespace layerprof::engine::cuda {

// Gives each convolution an aligned input, padded to the channels of its ChannelLayout. If a change
// of layout produces that input, that step does the padding too.
void pad_channels(Program& program, Precision precision);

// Stores the tensors between steps as the precision says. Inputs, outputs and constants stay
// float32, and are converted by whichever kernel reads or writes them.
void choose_storage(Program& program, Precision precision);

}  // namespace layerprof::engine::cuda
