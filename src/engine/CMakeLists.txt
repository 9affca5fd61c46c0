# Only Highway's headers are used. The plugin could not rely on finding its library.
add_library(highway_headers INTERFACE)
target_include_directories(highway_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)

layerprof_library(engine
  SOURCES
    cpu/routines.cpp cpu/int8/routines.cpp  # First, since they take the longest to compile.
    backend.cpp bands.cpp choice.cpp claim.cpp engine.cpp fuse.cpp gpu.cpp memory_plan.cpp plan.cpp
    problem.cpp tabulate.cpp view.cpp window.cpp
    operators/arithmetic.cpp operators/builder.cpp operators/movement.cpp operators/operators.cpp
    operators/products.cpp operators/quantisation.cpp operators/reductions.cpp operators/resize.cpp
    operators/sizes.cpp operators/slices.cpp
    problems/conv_algorithms.cpp problems/conv_samples.cpp problems/convolutions.cpp
    cpu/backend.cpp cpu/candidates.cpp cpu/executable.cpp cpu/loops.cpp cpu/machine.cpp
    cpu/memory.cpp cpu/packed_weights.cpp cpu/workspaces.cpp
    cpu/deformable.cpp cpu/depthwise.cpp cpu/direct.cpp cpu/estimate.cpp cpu/panels.cpp
    cpu/winograd.cpp cpu/winograd_tiles.cpp
    cpu/int8/depthwise.cpp cpu/int8/direct.cpp cpu/int8/requantisation.cpp cpu/int8/weights.cpp
    cpu/int8/window_rows.cpp cpu/int8/winograd.cpp
  USES layerprof::graph layerprof::platform
  PRIVATE highway_headers ${CMAKE_DL_LIBS})
set_source_files_properties(gpu.cpp
  PROPERTIES COMPILE_DEFINITIONS LAYERPROF_VERSION="${PROJECT_VERSION}")
if(LAYERPROF_SANITIZE MATCHES thread)
  # g++ 12 crashes on these files with that sanitizer's clean-ups. Nothing in them throws.
  set_source_files_properties(cpu/routines.cpp cpu/int8/routines.cpp
    PROPERTIES COMPILE_OPTIONS -fno-exceptions)
endif()

if(NOT LAYERPROF_GPU_KERNELS STREQUAL none)
  add_subdirectory(cuda)
endif()
