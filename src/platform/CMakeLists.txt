find_package(utf8proc CONFIG REQUIRED)
find_library(unistring_library unistring REQUIRED)

add_library(fmt_headers INTERFACE)
target_include_directories(fmt_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

layerprof_library(platform
  # So that a guest gets only the files that it calls, and needs none of the others' libraries.
  SEPARATE
    cleanup.cpp control_group.cpp environment.cpp files.cpp fmt_library.cpp memory.cpp
    nvidia_driver.cpp overwrites.cpp processor.cpp text.cpp time_scale.cpp unicode.cpp
  USES fmt_headers
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(LAYERPROF_FOR_ARM)  # These libraries are for this machine, and the plugin uses neither.
  target_include_directories(layerprof_platform SYSTEM PRIVATE "${LAYERPROF_ENV}/include")
else()
  target_link_libraries(layerprof_platform PRIVATE utf8proc::utf8proc ${unistring_library})
endif()
