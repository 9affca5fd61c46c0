# Only Highway's headers are used. The plugin could not rely on finding its library.
add_library(highway_headers INTERFACE)
target_include_directories(highway_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)

layerprof_library(engine
  SEPARATE cpu/routines.cpp cpu/rows/routines.cpp cpu/int8/routines.cpp
  SOURCES
    activation.cpp backend.cpp bands.cpp choice.cpp claim.cpp engine.cpp formula.cpp fuse.cpp
    fuse_attention.cpp fuse_chains.cpp gpu.cpp layer_matrices.cpp lent_constants.cpp memory_plan.cpp
    plan.cpp problem.cpp shared_engines.cpp stages.cpp tabulate.cpp view.cpp window.cpp
    rewrite/dynamic_quantisation.cpp rewrite/patterns.cpp rewrite/quantised_operators.cpp
    rewrite/rewrite.cpp
    operators/arithmetic.cpp operators/attention.cpp operators/builder.cpp operators/gemm.cpp
    operators/heads.cpp operators/matrices.cpp operators/matrix_products.cpp operators/movement.cpp
    operators/normalisation.cpp operators/operators.cpp operators/padding.cpp operators/products.cpp
    operators/quantisation.cpp operators/reductions.cpp operators/resize.cpp operators/sizes.cpp
    operators/slices.cpp operators/transposed_conv.cpp
    problems/conv_algorithms.cpp problems/conv_samples.cpp problems/convolutions.cpp
    problems/matrix_product.cpp
    cpu/backend.cpp cpu/candidates.cpp cpu/executable.cpp cpu/formula_loop.cpp cpu/loops.cpp
    cpu/machine.cpp cpu/memory.cpp cpu/packed_weights.cpp cpu/team.cpp cpu/workspaces.cpp
    cpu/rows/formats.cpp cpu/rows/heads.cpp cpu/rows/narrow_attention.cpp
    cpu/rows/packed_matrices.cpp cpu/rows/panel_product.cpp cpu/rows/prepared_rows.cpp
    cpu/rows/product_step.cpp cpu/rows/row_blocks.cpp cpu/rows/steps.cpp cpu/rows/wide_attention.cpp
    cpu/rows/winograd_product.cpp
    cpu/deformable.cpp cpu/depthwise.cpp cpu/direct.cpp cpu/estimate.cpp cpu/panels.cpp
    cpu/winograd.cpp cpu/winograd_tiles.cpp
    cpu/int8/depthwise.cpp cpu/int8/direct.cpp cpu/int8/requantisation.cpp cpu/int8/weights.cpp
    cpu/int8/window_rows.cpp cpu/int8/winograd.cpp
  USES layerprof::graph layerprof::platform
  PRIVATE highway_headers ${CMAKE_DL_LIBS})
set_source_files_properties(gpu.cpp
  PROPERTIES COMPILE_DEFINITIONS LAYERPROF_VERSION="${PROJECT_VERSION}")
if(LAYERPROF_SANITIZE MATCHES thread)
  # g++ 12 crashes on these files with that sanitizer's clean-ups. Nothing in them throws.
  set_source_files_properties(cpu/routines.cpp cpu/rows/routines.cpp cpu/int8/routines.cpp
    PROPERTIES COMPILE_OPTIONS -fno-exceptions)
endif()

if(NOT LAYERPROF_GPU_KERNELS STREQUAL none)
  add_subdirectory(cuda)
endif()
