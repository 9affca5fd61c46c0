// Finds the sizes of a cache that its declared shape leaves open, such as that of a head.
#pragma once

#include "collect/onnx/generation/export_config.h"
#include "graph/decoder.h"

namespace layerprof::collect {

// Takes them from the new keys that are joined to the cache in `inferred`, which is the decoder's
// graph with the shapes that follow from its tokens; and otherwise from the configuration. The axes
// of the batch and the length are left alone.
graph::Shape complete_cache_shape(const graph::Graph& inferred, const graph::DecoderInput& cache,
                                  graph::Shape shape, const ExportConfig& config);

}  // namespace layerprof::collect
