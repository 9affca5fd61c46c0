layerprof_library(graph
  SOURCES cost.cpp flops.cpp graph.cpp kernel_categories.cpp layers.cpp module_scopes.cpp
    operator_categories.cpp
  USES layerprof::platform)
