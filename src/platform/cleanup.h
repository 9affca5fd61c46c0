// Temporary files and folders that do not outlive the program, even when it is interrupted.
#pragma once

#include <filesystem>
#include <string>

namespace layerprof {

// Makes SIGINT, SIGTERM and SIGHUP remove every live TemporaryPath before they end the process.
// Call it from main() before any thread starts. A guest in another's process must never call it.
void clean_up_on_interrupt();

// Owns a newly made file or folder, and removes whatever is at its path when destroyed.
class TemporaryPath {
 public:
  // A private folder under TMPDIR.
  static TemporaryPath folder();
  // An empty file in the same folder as `target`, so that it can be renamed over it.
  static TemporaryPath file_beside(const std::filesystem::path& target);

  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const std::filesystem::path& path() const { return path_; }

 private:
  enum class Kind { file, folder };
  TemporaryPath(Kind kind, const std::filesystem::path& parent, const std::string& if_it_fails);

  std::filesystem::path path_;
};

}  // namespace layerprof
