layerprof_library(measure
  SEPARATE reference_loop.cpp
  SOURCES clock.cpp interleave.cpp peaks.cpp statistics.cpp trial.cpp
  USES layerprof::platform
  PRIVATE highway_headers Threads::Threads)

layerprof_library(ceilings
  SEPARATE peak_loops.cpp
  SOURCES ceilings.cpp
  USES layerprof::measure
  PRIVATE hwy::hwy)
