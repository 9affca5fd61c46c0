find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

layerprof_test(platform SOURCES platform/platform_test.cpp USES layerprof::platform)
layerprof_test(measure
  SOURCES measure/ceilings_test.cpp measure/measure_test.cpp
  USES layerprof::ceilings)
layerprof_test(graph
  SOURCES
    graph/categories_test.cpp graph/cost_test.cpp graph/kernel_names_test.cpp
    graph/layers_test.cpp
  USES layerprof::graph)
layerprof_test(profile SOURCES profile/lprof_test.cpp USES layerprof::profile)
layerprof_test(import SOURCES import/import_test.cpp USES layerprof::analyze layerprof::import)
layerprof_test(runner SOURCES collect/runner_test.cpp USES layerprof::collect_runner)
layerprof_test(collect
  SOURCES collect/inputs_test.cpp collect/runtime_test.cpp
  USES layerprof::collect_onnx)
layerprof_test(torch SOURCES collect/torch_test.cpp USES layerprof::analyze layerprof::collect_torch)
layerprof_test(analyze
  SOURCES
    analyze/adding_up_test.cpp analyze/compare_test.cpp analyze/findings_test.cpp
    analyze/node_mapping_test.cpp analyze/profiler_cost_test.cpp analyze/relations_test.cpp
    analyze/transformer_findings_test.cpp
  USES layerprof::analyze)
layerprof_test(report SOURCES report/report_test.cpp USES layerprof::report)
layerprof_test(app SOURCES app/plan_file_test.cpp USES layerprof::app)
layerprof_test(cli SOURCES cli/arguments_test.cpp USES layerprof::cli)
add_subdirectory(cupti)
add_subdirectory(engine)
add_subdirectory(tune)

# Only clang has libFuzzer. Other builds still compile the target, so that it cannot rot.
add_library(fuzz_reader_code OBJECT fuzz/fuzz_reader.cpp)
target_link_libraries(fuzz_reader_code PUBLIC layerprof::import layerprof::report)
if(LAYERPROF_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz_reader)
  target_link_libraries(fuzz_reader PRIVATE fuzz_reader_code)
  target_link_options(fuzz_reader PRIVATE -fsanitize=fuzzer)
endif()
