find_package(absl CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)

# So that a new reader needs no row here.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
# The CUPTI recorder calls this one, and must not get the readers' libraries with it.
set(for_guests "${CMAKE_CURRENT_SOURCE_DIR}/nvidia/gpu_names.cpp")
list(REMOVE_ITEM sources ${for_guests})

layerprof_library(import
  SEPARATE ${for_guests}
  SOURCES ${sources}
  USES layerprof::graph layerprof::profile
  PRIVATE absl::strings simdjson::simdjson ${SQLite3_LIBRARIES} Threads::Threads)
