find_package(ONNX CONFIG REQUIRED)
find_package(miniz CONFIG REQUIRED)

layerprof_library(collect_onnx
  SOURCES
    demo_model.cpp
    device_trace.cpp
    input_shapes.cpp
    input_values.cpp
    measure_model.cpp
    model.cpp
    numpy_file.cpp
    observed_shapes.cpp
    output_check.cpp
    plugin/device_steps.cpp
    plugin/plugin.cpp
    plugin/step_recorder.cpp
    proto_graph.cpp
    proto_rewrite.cpp
    providers.cpp
    recorder.cpp
    runtime.cpp
    session.cpp
    tensor_data.cpp
  USES
    layerprof::collect_cupti layerprof::graph layerprof::import layerprof::measure
    layerprof::profile
  PRIVATE
    ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf miniz::miniz onnxruntime_headers ${CMAKE_DL_LIBS})
