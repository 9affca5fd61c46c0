layerprof_library(app
  SOURCES backends.cpp ceilings_cache.cpp info.cpp load.cpp foreign_model.cpp outputs.cpp run.cpp tune.cpp
  USES layerprof::ceilings layerprof::collect_onnx layerprof::report layerprof::tune)
