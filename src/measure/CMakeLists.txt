layerprof_library(measure
  SOURCES clock.cpp interleave.cpp statistics.cpp
  USES layerprof::platform)
