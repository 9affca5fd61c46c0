layerprof_library(tune
  SOURCES heat.cpp kernel_bench.cpp reference.cpp search.cpp
  USES layerprof::engine layerprof::measure)
