layerprof_guest(ort_plugin
  SOURCES
    active_runs.cpp factory.cpp group.cpp options.cpp provider.cpp read_graph.cpp stored_weights.cpp
  USES layerprof::engine onnxruntime_headers)
target_compile_definitions(layerprof_ort_plugin PRIVATE LAYERPROF_VERSION="${PROJECT_VERSION}")
