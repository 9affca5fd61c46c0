layerprof_library(measure
  SOURCES clock.cpp interleave.cpp peaks.cpp reference_loop.cpp statistics.cpp trial.cpp
  USES layerprof::platform
  PRIVATE highway_headers Threads::Threads)

layerprof_library(ceilings
  SOURCES ceilings.cpp peak_loops.cpp
  USES layerprof::measure
  PRIVATE hwy::hwy)
