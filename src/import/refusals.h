// Says what a file is, when it is not one that we can read.
#pragma once

#include "import/input.h"

namespace layerprof::import {

// Throws an Error for an empty file, an archive, a model, one of our own reports and the like.
void refuse_by_first_bytes(Input& input);

// Throws an Error for the output of a profiler that we know of, but have no reader for.
void refuse_unread_format(Input& input);

// Throws the Error for a file in which no reader found a time.
[[noreturn]] void refuse_for_lack_of_times(Input& input);

}  // namespace layerprof::import
