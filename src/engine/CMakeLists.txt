# Highway's headers without its library, which the plugin could not count on finding.
add_library(highway_headers INTERFACE)
target_include_directories(highway_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)

layerprof_library(engine
  SOURCES
    cpu/routines.cpp  # First, since it takes the longest to compile.
    claim.cpp engine.cpp fuse.cpp memory_plan.cpp plan.cpp problem.cpp view.cpp window.cpp
    operators/arithmetic.cpp operators/builder.cpp operators/movement.cpp operators/operators.cpp
    operators/resize.cpp operators/sizes.cpp operators/windows.cpp
    cpu/convolution.cpp cpu/depthwise.cpp cpu/direct.cpp cpu/estimate.cpp cpu/executable.cpp
    cpu/loops.cpp cpu/memory.cpp cpu/panels.cpp cpu/winograd.cpp
  USES layerprof::graph layerprof::platform
  PRIVATE highway_headers)
if(LAYERPROF_SANITIZE MATCHES thread)
  # g++ 12 crashes on this file with that sanitizer's clean-ups. Nothing in it throws.
  set_source_files_properties(cpu/routines.cpp PROPERTIES COMPILE_OPTIONS -fno-exceptions)
endif()
