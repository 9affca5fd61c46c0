add_subdirectory(cupti)
add_subdirectory(runner)
add_subdirectory(onnx)
add_subdirectory(torch)
