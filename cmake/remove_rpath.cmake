# cmake -DFILE=library.so -P remove_rpath.cmake
file(RPATH_REMOVE FILE "${FILE}")
