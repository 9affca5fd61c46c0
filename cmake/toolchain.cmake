# Installs environment.yml into .env/build if need be, and builds with what is in it. Every route
# to a build (make, a preset, pip) comes through here, so they all give the same result.

get_filename_component(layerprof_root "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)

get_property(in_try_compile GLOBAL PROPERTY IN_TRY_COMPILE)
if(NOT in_try_compile)
  # pip names the interpreter that has the build requirements.
  if(Python_EXECUTABLE)
    set(installer_python "${Python_EXECUTABLE}")
  else()
    set(installer_python python3)
  endif()
  execute_process(
    COMMAND "${installer_python}" tools/make_env.py environment.yml .env/build
    WORKING_DIRECTORY "${layerprof_root}"
    COMMAND_ERROR_IS_FATAL ANY)
endif()

get_filename_component(LAYERPROF_ENV "${layerprof_root}/.env/build" REALPATH)
file(GLOB CMAKE_CXX_COMPILER "${LAYERPROF_ENV}/bin/*-conda-linux-gnu-g++")
list(PREPEND CMAKE_PREFIX_PATH "${LAYERPROF_ENV}")
