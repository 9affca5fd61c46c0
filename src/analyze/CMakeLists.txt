file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

layerprof_library(analyze
  SOURCES ${sources}
  USES layerprof::graph layerprof::measure layerprof::profile)
