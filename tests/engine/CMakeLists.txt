layerprof_test(engine
  SOURCES
    convolution_test.cpp engine_test.cpp int8_test.cpp matrix_product_test.cpp
    memory_plan_test.cpp plan_test.cpp row_steps_test.cpp shared_memory_test.cpp view_test.cpp
  USES layerprof::engine Threads::Threads)
target_compile_definitions(engine_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")

if(TARGET layerprof_engine_cuda)
  add_subdirectory(cuda)
endif()
