# Run at install time: copies the libraries that the program takes from the build environment.
# Each already looks for the others beside itself.

cmake_policy(VERSION 3.25)
if(POLICY CMP0207)  # Paths are normalised before they are matched.
  cmake_policy(SET CMP0207 NEW)
endif()
set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
set(onnxruntime "${LAYERPROF_ENV}/lib/libonnxruntime.so.1")

file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES "${LAYERPROF_PROGRAM}"
  MODULES "${onnxruntime}"
  RESOLVED_DEPENDENCIES_VAR libraries
  CONFLICTING_DEPENDENCIES_PREFIX conflicting
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")
# One library can be reached by several spellings of its path.
foreach(name IN LISTS conflicting_FILENAMES)
  list(APPEND libraries "${LAYERPROF_ENV}/lib/${name}")
endforeach()

file(RPATH_SET FILE "${prefix}/bin/layerprof" NEW_RPATH "$ORIGIN/../lib/layerprof")
file(MAKE_DIRECTORY "${prefix}/lib/layerprof")
foreach(library IN LISTS libraries onnxruntime)
  get_filename_component(name "${library}" NAME)
  file(REAL_PATH "${library}" source)
  execute_process(
    COMMAND "${LAYERPROF_STRIP}" --strip-debug -o "${prefix}/lib/layerprof/${name}" "${source}"
    COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/lib/layerprof/${name}")
endforeach()

set(packages cli11 fmt libabseil libgcc libhwy libonnx libprotobuf libsqlite libstdcxx
  libunistring libutf8proc libzlib miniz onnxruntime-cpp simdjson)
set(gpu_packages cuda-cudart-static cutlass)
if(LAYERPROF_GPU_ENV)
  list(APPEND packages ${gpu_packages})
endif()
foreach(package IN LISTS packages)
  set(environment "${LAYERPROF_ENV}")
  if(package IN_LIST gpu_packages)
    set(environment "${LAYERPROF_GPU_ENV}")
  endif()
  file(GLOB record "${environment}/conda-meta/${package}-[0-9]*.json")
  file(READ "${record}" description)
  string(JSON licence GET "${description}" license)
  string(JSON version GET "${description}" version)
  string(APPEND notice "${package} ${version}: ${licence}\n")
  string(JSON unpacked ERROR_VARIABLE unknown GET "${description}" extracted_package_dir)
  if(EXISTS "${unpacked}/info/licenses")
    file(COPY "${unpacked}/info/licenses/" DESTINATION "${prefix}/share/layerprof/licenses/${package}")
  endif()
endforeach()
file(WRITE "${prefix}/share/layerprof/licenses/README.txt"
  "layerprof comes with these libraries, as conda-forge builds them.\n\n${notice}")
