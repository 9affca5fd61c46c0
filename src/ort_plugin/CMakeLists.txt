# A guest in other people's processes: it exports three functions, and needs no library but the
# system's own.
add_library(layerprof_ort_plugin MODULE
  factory.cpp group.cpp options.cpp provider.cpp read_graph.cpp)
target_link_libraries(layerprof_ort_plugin PRIVATE layerprof::engine onnxruntime_headers)
target_compile_definitions(layerprof_ort_plugin PRIVATE LAYERPROF_VERSION="${PROJECT_VERSION}")
target_link_options(layerprof_ort_plugin PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:--as-needed)
set_target_properties(layerprof_ort_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  SKIP_BUILD_RPATH ON)
# The compiler adds its own folder to every RPATH, and a newer libstdc++ lies there than the host's.
add_custom_command(TARGET layerprof_ort_plugin POST_BUILD
  COMMAND "${CMAKE_COMMAND}" "-DFILE=$<TARGET_FILE:layerprof_ort_plugin>"
    -P "${PROJECT_SOURCE_DIR}/cmake/remove_rpath.cmake")
