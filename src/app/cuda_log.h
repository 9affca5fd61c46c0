// Where `layerprof cuda` prints: a stream, a file, or a file for each process.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "app/file_pattern.h"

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

  // Writes everything. Text that cannot be written goes to standard error. Returns the errors.
  std::vector<std::string> finish() &&;

 private:
  LogTarget target_;
  std::map<std::filesystem::path, std::string> texts_;
};

}  // namespace layerprof::app
