# Installs environment.yml into .env/build if need be, and builds with what is in it. Every route
# to a build (make, a preset, pip) comes through here, so they all give the same result.

get_filename_component(layerprof_root "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)

function(layerprof_make_env file folder)
  # pip names the interpreter that has the build requirements.
  if(Python_EXECUTABLE)
    set(installer_python "${Python_EXECUTABLE}")
  else()
    set(installer_python python3)
  endif()
  execute_process(
    COMMAND "${installer_python}" tools/make_env.py ${file} ${folder}
    WORKING_DIRECTORY "${layerprof_root}"
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

get_property(in_try_compile GLOBAL PROPERTY IN_TRY_COMPILE)
if(NOT in_try_compile)
  layerprof_make_env(environment.yml .env/build)
endif()

get_filename_component(LAYERPROF_ENV "${layerprof_root}/.env/build" REALPATH)
file(GLOB CMAKE_CXX_COMPILER "${LAYERPROF_ENV}/bin/*-conda-linux-gnu-g++")
if(LAYERPROF_SANITIZE MATCHES "fuzzer")
  # clang, over the same standard library and system headers.
  file(GLOB sysroot "${LAYERPROF_ENV}/*-conda-linux-gnu/sysroot")
  file(GLOB gcc_folder "${LAYERPROF_ENV}/lib/gcc/*-conda-linux-gnu/12.*")
  set(CMAKE_CXX_COMPILER "${layerprof_root}/.env/fuzz/bin/clang++")
  set(CMAKE_CXX_FLAGS_INIT "--no-default-config --sysroot=${sysroot} --gcc-install-dir=${gcc_folder} -w")
  set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${LAYERPROF_ENV}/lib -Wl,-rpath,${LAYERPROF_ENV}/lib")
endif()
if(LAYERPROF_FOR_ARM)
  # Only the plugin can be built this way. It takes nothing but headers from the environment.
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR aarch64)
  set(CMAKE_CXX_COMPILER "${layerprof_root}/.env/arm-tools/bin/aarch64-conda-linux-gnu-g++")
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LAYERPROF_SANITIZE LAYERPROF_FOR_ARM)
list(PREPEND CMAKE_PREFIX_PATH "${LAYERPROF_ENV}")
