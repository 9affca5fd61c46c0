layerprof_library(platform
  SOURCES cleanup.cpp control_group.cpp files.cpp memory.cpp processor.cpp text.cpp
  USES fmt::fmt-header-only
  PRIVATE Threads::Threads)
