layerprof_library(measure
  SOURCES clock.cpp interleave.cpp statistics.cpp
  USES layerprof::platform)

layerprof_library(ceilings
  SOURCES ceilings.cpp peak_loops.cpp
  USES layerprof::measure
  PRIVATE hwy::hwy Threads::Threads)
