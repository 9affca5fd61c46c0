# How our libraries and tests are declared. Each folder of src/ is one library, so that a
# dependency which points the wrong way fails to link.

add_library(layerprof_options INTERFACE)
target_include_directories(layerprof_options INTERFACE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(layerprof_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  # g++ 12 reports overlaps and overflows in std::string and std::vector code that has none.
  -Wno-restrict -Wno-stringop-overflow -Wno-stringop-overread
  $<$<BOOL:${LAYERPROF_WARNINGS_AS_ERRORS}>:-Werror>)
if(LAYERPROF_SANITIZE)
  target_compile_options(layerprof_options INTERFACE
    -fsanitize=${LAYERPROF_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_definitions(layerprof_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(layerprof_options INTERFACE -fsanitize=${LAYERPROF_SANITIZE})
endif()

# Most of the time to compile a file goes on headers and templates that its neighbours use too, so a
# folder's files are compiled as one. No two of them may define the same name, even privately.
function(layerprof_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # g++ takes such files for headers, where a member of a private type would be a mistake.
  target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# layerprof_library(graph SOURCES graph.cpp USES layerprof::other PRIVATE vendor::library)
# Files listed after SEPARATE are each compiled on their own. Highway needs that, since it includes
# a file again for every instruction set.
function(layerprof_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SEPARATE;SOURCES;USES;PRIVATE")
  add_library(layerprof_${name} STATIC ${arg_SEPARATE} ${arg_SOURCES})
  layerprof_compile_by_folder(layerprof_${name} ${arg_SOURCES})
  add_library(layerprof::${name} ALIAS layerprof_${name})
  target_link_libraries(layerprof_${name} PUBLIC layerprof_options ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()

# layerprof_test(graph SOURCES graph_test.cpp USES layerprof::graph)
function(layerprof_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name}_test PRIVATE
    ${arg_USES} GTest::gmock GTest::gtest_main rapidcheck)
  # Optimising test code triples its compile time and buys nothing.
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "RC_PARAMS=seed=1;LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/known_leaks.txt")
endfunction()

# layerprof_guest(cupti SOURCES injection.cpp USES layerprof::other)
# A library that other people's processes load. It exports what the folder's exports.map lists, and
# needs no library but the system's own.
function(layerprof_guest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(layerprof_${name} MODULE ${arg_SOURCES})
  target_link_libraries(layerprof_${name} PRIVATE ${arg_USES})
  target_link_options(layerprof_${name} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:--as-needed)
  set_target_properties(layerprof_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
    SKIP_BUILD_RPATH ON)
  # The compiler adds its own folder to every RPATH, and a newer libstdc++ lies there than the host's.
  add_custom_command(TARGET layerprof_${name} POST_BUILD
    COMMAND "${CMAKE_COMMAND}" "-DFILE=$<TARGET_FILE:layerprof_${name}>"
      -P "${PROJECT_SOURCE_DIR}/cmake/remove_rpath.cmake")
endfunction()
