layerprof_library(tune
  SOURCES
    band_search.cpp check_output.cpp gpu_bench.cpp kernel_bench.cpp pick_fastest.cpp
    precision_search.cpp search.cpp
  USES layerprof::engine layerprof::measure)
