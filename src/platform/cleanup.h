// Temporary files and folders that do not outlive the program, even when it is interrupted.
#pragma once

#include <filesystem>
#include <string>

namespace layerprof {

// Makes SIGINT, SIGTERM, SIGHUP and SIGQUIT remove every live TemporaryPath before they end the
// process. Call it from main() before any thread starts. Never call it from a library that
// is loaded into another program.
void clean_up_on_interrupt();

// Sends this process SIGTERM when its parent ends, or at once if its parent is no longer `parent`.
void end_with_parent(int parent);

// Owns a newly made file or folder, and removes whatever is at its path when destroyed.
class TemporaryPath {
 public:
  // A private folder under TMPDIR. A process that is killed or crashes cannot remove its own, so
  // the first call removes any whose process has ended.
  static TemporaryPath folder();
  // An empty file in the same folder as `target`, so that it can be renamed over it.
  static TemporaryPath file_beside(const std::filesystem::path& target);
  // A lock file for `target`. Waits until no other process holds it.
  static TemporaryPath lock_beside(const std::filesystem::path& target);

  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const std::filesystem::path& path() const { return path_; }

 private:
  enum class Kind { file, folder, lock };
  // `place` is the target of a file or a lock, or the parent of a folder.
  TemporaryPath(Kind kind, const std::filesystem::path& place, const std::string& if_it_fails);

  // Leaves the reason for a failure in errno, which is EEXIST if it is worth trying again.
  bool try_to_make(Kind kind, const std::filesystem::path& place);

  std::filesystem::path path_;
  int lock_ = -1;  // The descriptor of a locked file, if any.
};

}  // namespace layerprof
