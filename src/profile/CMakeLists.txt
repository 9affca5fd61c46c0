find_package(ZLIB REQUIRED)

layerprof_library(profile
  SOURCES
    byte_stream.cpp context.cpp gpu_peaks.cpp gzip.cpp json_writer.cpp layer_role.cpp
    lprof_read.cpp lprof_write.cpp overlaps.cpp profile.cpp read_limits.cpp source.cpp
    string_pool.cpp validate.cpp
  USES layerprof::platform
  PRIVATE simdjson::simdjson ZLIB::ZLIB)
target_compile_definitions(layerprof_profile PRIVATE ZLIB_CONST)
