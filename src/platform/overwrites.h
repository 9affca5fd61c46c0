// Keeps a command from writing over a file that it reads, or writing one file twice.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace layerprof {

struct NamedFile {
  std::string role;            // What messages call it: "the model", "-o".
  std::filesystem::path path;  // "-" is standard input as an input, standard output as an output.
};

// Throws UsageError if an output is the same file as an input or as another output, whatever paths
// or links lead to it. Devices and pipes store nothing, so they may be named any number of times.
void refuse_overwrites(std::span<const NamedFile> inputs, std::span<const NamedFile> outputs);

}  // namespace layerprof
