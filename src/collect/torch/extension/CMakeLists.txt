# It uses only the stable ABI of Python 3.9, so one build serves every later version, and the
# interpreter that installs it needs no headers.
layerprof_guest(layer_clock
  SOURCES interceptor.cpp module.cpp turns.cpp usdt_filter.cpp
  USES layerprof::measure)
file(GLOB python_headers "${LAYERPROF_ENV}/include/python3.*")
target_include_directories(layerprof_layer_clock SYSTEM PRIVATE ${python_headers})
target_compile_definitions(layerprof_layer_clock PRIVATE Py_LIMITED_API=0x03090000)
set_target_properties(layerprof_layer_clock PROPERTIES
  PREFIX "" OUTPUT_NAME layer_clock SUFFIX .abi3.so)
