find_package(CLI11 CONFIG REQUIRED)

layerprof_library(cli
  SOURCES
    arguments.cpp command_files.cpp commands.cpp console.cpp cuda_arguments.cpp cuda_command.cpp
    gate.cpp help.cpp run_flags.cpp syntax.cpp
  USES layerprof::app
  PRIVATE CLI11::CLI11)
# CLI11 is all templates, and runs once: optimising it would triple the time to compile.
target_compile_options(layerprof_cli PRIVATE -O0)
target_compile_definitions(layerprof_cli PRIVATE LAYERPROF_VERSION="${PROJECT_VERSION}")

add_executable(layerprof main.cpp)
target_link_libraries(layerprof PRIVATE layerprof::cli)
add_dependencies(layerprof layerprof_cupti layerprof_ort_plugin)
set_target_properties(layerprof PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
