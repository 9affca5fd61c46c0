find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

layerprof_test(platform SOURCES platform/platform_test.cpp USES layerprof::platform)
layerprof_test(measure SOURCES measure/measure_test.cpp USES layerprof::measure)
layerprof_test(graph SOURCES graph/cost_test.cpp graph/layers_test.cpp USES layerprof::graph)
layerprof_test(profile SOURCES profile/lprof_test.cpp USES layerprof::profile)
layerprof_test(collect SOURCES collect/inputs_test.cpp USES layerprof::collect_onnx)
layerprof_test(analyze
  SOURCES analyze/adding_up_test.cpp analyze/node_mapping_test.cpp
  USES layerprof::analyze)
layerprof_test(report SOURCES report/report_test.cpp USES layerprof::report)
layerprof_test(cli SOURCES cli/arguments_test.cpp USES layerprof::cli)
add_subdirectory(engine)
add_subdirectory(tune)
