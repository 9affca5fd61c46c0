layerprof_test(tune
  SOURCES precision_search_test.cpp search_test.cpp
  USES layerprof::tune Threads::Threads)
layerprof_test(comparison
  SOURCES comparison_test.cpp
  USES layerprof::report)
