find_package(absl CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)

# So that a new reader needs no row here.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

layerprof_library(import
  SOURCES ${sources}
  USES layerprof::graph layerprof::profile
  PRIVATE absl::strings simdjson::simdjson ${SQLite3_LIBRARIES} Threads::Threads)
