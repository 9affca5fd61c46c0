layerprof_library(collect_runner
  SOURCES measure_case.cpp outputs.cpp sweep.cpp
  USES layerprof::measure layerprof::profile)
