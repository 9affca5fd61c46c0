layerprof_test(tune SOURCES search_test.cpp USES layerprof::tune Threads::Threads)
layerprof_test(comparison
  SOURCES comparison_test.cpp
  USES layerprof::report)
