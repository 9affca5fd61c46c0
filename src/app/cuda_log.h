// Where `layerprof cuda` prints: a stream, a file, or a file for each process.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "app/file_pattern.h"
#include "platform/overwrites.h"

namespace layerprof::app {

// The value of --log-file.
struct LogTarget {
  bool is_standard_output = false;  // With neither, it is standard error.
  std::optional<FilePattern> file;
};

class CudaLog {
 public:
  // Throws Error now if the file could not be written later.
  explicit CudaLog(LogTarget target);

  void add(int64_t process, std::string_view text);

  // Writes everything, and returns the errors. Text that cannot be written, or would overwrite one
  // of `inputs`, goes to standard error.
  std::vector<std::string> finish(std::span<const NamedFile> inputs) &&;

 private:
  LogTarget target_;
  std::map<std::filesystem::path, std::string> texts_;
};

}  // namespace layerprof::app
