add_subdirectory(platform)
add_subdirectory(graph)
add_subdirectory(measure)
