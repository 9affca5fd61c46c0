layerprof_test(tune SOURCES search_test.cpp USES layerprof::tune Threads::Threads)
