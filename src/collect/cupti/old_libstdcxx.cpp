// The one function that the recorder would need from a libstdc++ newer than that of RHEL 8 or
// Ubuntu 20.04, which many GPU clusters run. The driver silently skips a library that it cannot
// load, so the program would just seem not to use CUDA.
#include <memory>
#include <new>

// NOLINTNEXTLINE(bugprone-std-namespace-modification)
void std::__throw_bad_array_new_length() { throw std::bad_array_new_length(); }
