find_package(ZLIB REQUIRED)

layerprof_library(profile
  SOURCES
    byte_stream.cpp gzip.cpp json_writer.cpp lprof_read.cpp lprof_write.cpp profile.cpp
    string_pool.cpp validate.cpp
  USES layerprof::platform
  PRIVATE simdjson::simdjson ZLIB::ZLIB)
