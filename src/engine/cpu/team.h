// Keeps a pool's threads at hand for all the parallel loops of one run.
//
// Handing a loop to the runtime's pool takes microseconds, and so does a whole step of a decoder.
// So a run enters the pool once. The first thread to arrive runs the steps, and the others wait, by
// spinning, for it to post their parts of each loop. It takes back any part that has not been
// begun, so it never waits for a thread that is busy elsewhere or does not exist.
#pragma once

#include <functional>

#include "engine/threads.h"

namespace layerprof::engine::cpu {

// Calls `work` once, on any of the pool's threads, and passes on what it throws.
void with_team(ParallelFor pool, int threads, const std::function<void(ParallelFor)>& work);

}  // namespace layerprof::engine::cpu
