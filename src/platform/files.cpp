#include "platform/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "platform/cleanup.h"
#include "platform/environment.h"
#include "platform/error.h"

namespace layerprof {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void fail_to_write(const fs::path& path, std::string_view reason) {
  throw Error(fmt::format("cannot write {}: {}", path.string(), reason));
}

bool is_device_or_pipe(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

void refuse_if_protected(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) fail_to_write(path, "it is a folder; give a file name");
  if (fs::exists(path, ignored) && access(path.c_str(), W_OK) != 0) {
    fail_to_write(path, std::strerror(errno));
  }
}

// Leaves the reason for a failure in errno. It never creates the file, which an interrupt may just
// have removed.
bool write_in_place(const fs::path& path, std::string_view content) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  const File file(descriptor < 0 ? nullptr : fdopen(descriptor, "wb"));
  if (!file) return false;
  if (std::fwrite(content.data(), 1, content.size(), file.get()) != content.size()) return false;
  if (std::fflush(file.get()) != 0) return false;
  return fsync(fileno(file.get())) == 0 || errno == EINVAL;  // EINVAL: a pipe has no disk.
}

}  // namespace

fs::path link_target(fs::path path) {
  constexpr int most_links = 40;  // As in Linux.
  std::error_code error;
  for (int links = 0; links < most_links && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

std::optional<std::string> try_read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return std::nullopt;
  std::string content;
  struct stat status = {};
  // The slack lets a JSON parser read past the end without a second copy.
  constexpr size_t slack_bytes = 128;
  if (fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode)) {
    content.reserve(static_cast<size_t>(status.st_size) + slack_bytes);
  }
  std::array<char, 1 << 16> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    content.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) return std::nullopt;
  return content;
}

std::string read_file(const fs::path& path) {
  std::optional<std::string> content = try_read_file(path);
  if (!content) throw Error(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  return std::move(*content);
}

void write_file(const fs::path& path, std::string_view content) {
  refuse_if_protected(path);
  if (is_device_or_pipe(path)) {
    if (!write_in_place(path, content)) fail_to_write(path, std::strerror(errno));
    return;
  }
  // Renaming over a symbolic link would replace the link, and leave its target as it was.
  const fs::path target = link_target(path);
  const TemporaryPath draft = TemporaryPath::file_beside(target);
  if (!write_in_place(draft.path(), content)) fail_to_write(path, std::strerror(errno));
  std::error_code error;
  if (const fs::file_status old = fs::status(target, error); fs::exists(old)) {
    fs::permissions(draft.path(), old.permissions(), error);
  }
  fs::rename(draft.path(), target, error);
  if (error) fail_to_write(path, error.message());
}

void update_file(const fs::path& path, const std::function<std::string()>& make_content) {
  if (is_device_or_pipe(path)) return write_file(path, make_content());
  const TemporaryPath lock = TemporaryPath::lock_beside(link_target(path));
  write_file(path, make_content());
}

void check_writable(const fs::path& path) {
  refuse_if_protected(path);
  if (is_device_or_pipe(path)) return;
  std::error_code ignored;
  if (path.has_parent_path() && !fs::exists(path.parent_path(), ignored)) {
    fail_to_write(path, fmt::format("there is no folder {}; make it, or choose another place",
                                    path.parent_path().string()));
  }
  const TemporaryPath trial = TemporaryPath::file_beside(link_target(path));
}

std::optional<fs::path> cache_folder() {
  if (const auto cache = environment_variable("XDG_CACHE_HOME"))
    return fs::path(*cache) / "layerprof";
  if (const auto home = environment_variable("HOME")) return fs::path(*home) / ".cache/layerprof";
  return std::nullopt;
}

}  // namespace layerprof
