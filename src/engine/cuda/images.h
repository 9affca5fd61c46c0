// The compiled kernels, as the driver loads them.
#pragma once

#include <cstddef>

namespace layerprof::engine::cuda {

const void* loops_image();
// The image of a tensor-core kernel, by its index in the list.
const void* instance_image(size_t index);
// Whether the build has the whole list, and not one kernel of each kind.
bool holds_all_images();

}  // namespace layerprof::engine::cuda
