layerprof_library(import
  SOURCES ort_events.cpp
  USES layerprof::profile
  PRIVATE simdjson::simdjson)
