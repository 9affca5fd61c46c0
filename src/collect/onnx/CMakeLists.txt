find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(miniz CONFIG REQUIRED)

layerprof_library(collect_onnx
  SOURCES
    generation/cache_sizes.cpp
    generation/decoder_model.cpp
    generation/export_config.cpp
    generation/export_files.cpp
    generation/single_pass.cpp
    generation/steps.cpp
    inputs/input_shapes.cpp
    inputs/input_values.cpp
    inputs/numpy_file.cpp
    inputs/tensor_data.cpp
    model/demo_model.cpp
    model/external_data.cpp
    model/model.cpp
    model/proto_graph.cpp
    model/proto_rewrite.cpp
    onnx_runner.cpp
    plain_session.cpp
    plugin/borrowed_threads.cpp
    plugin/device_steps.cpp
    plugin/plugin.cpp
    plugin/step_recorder.cpp
    recording/device_trace.cpp
    recording/executed_graph.cpp
    recording/observed_shapes.cpp
    recording/optimised_graph.cpp
    recording/recorder.cpp
    runtime/failures.cpp
    runtime/providers.cpp
    runtime/runtime.cpp
    runtime/runtime_error.cpp
    runtime/session.cpp
    runtime/values.cpp
  USES
    layerprof::collect_cupti layerprof::collect_runner layerprof::engine layerprof::graph
    layerprof::import layerprof::measure layerprof::profile
  PRIVATE
    ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf miniz::miniz onnxruntime_headers
    simdjson::simdjson ${CMAKE_DL_LIBS})
