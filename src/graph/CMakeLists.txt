layerprof_library(graph SOURCES graph.cpp USES layerprof::platform)
