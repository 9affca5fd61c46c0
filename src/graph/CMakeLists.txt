layerprof_library(graph
  SOURCES cost.cpp flops.cpp graph.cpp layers.cpp module_scopes.cpp
  USES layerprof::platform)
