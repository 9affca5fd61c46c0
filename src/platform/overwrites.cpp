#include "platform/overwrites.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <tuple>

#include "platform/error.h"
#include "platform/files.h"

namespace layerprof {
namespace {

namespace fs = std::filesystem;

// A file's device and inode. For a file that does not exist yet: its folder's, and its name.
using Identity = std::tuple<dev_t, ino_t, std::string>;

std::optional<Identity> identify_existing(const fs::path& path, int standard_stream) {
  struct stat status = {};
  const int result = path == "-" ? fstat(standard_stream, &status) : stat(path.c_str(), &status);
  if (result != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return Identity(status.st_dev, status.st_ino, "");
}

std::optional<Identity> identify_output(const fs::path& path) {
  std::error_code ignored;
  if (path == "-" || fs::exists(path, ignored)) return identify_existing(path, STDOUT_FILENO);
  const fs::path target = fs::absolute(link_target(path), ignored);
  struct stat folder = {};
  if (stat(target.parent_path().c_str(), &folder) != 0) return std::nullopt;
  return Identity(folder.st_dev, folder.st_ino, target.filename().string());
}

std::string describe(const NamedFile& file, std::string_view standard_stream) {
  return file.path == "-" ? fmt::format("the file on {}", standard_stream)
                          : fmt::format("{} {}", file.role, file.path.string());
}

}  // namespace

void refuse_overwrites(std::span<const NamedFile> inputs, std::span<const NamedFile> outputs) {
  std::map<Identity, const NamedFile*> written;
  for (const NamedFile& output : outputs) {
    const std::optional<Identity> identity = identify_output(output.path);
    if (!identity) continue;
    const auto [earlier, is_new] = written.emplace(*identity, &output);
    if (is_new) continue;
    throw UsageError(fmt::format("{} and {} are the same file; give each output its own",
                                 describe(*earlier->second, "standard output"),
                                 describe(output, "standard output")));
  }
  for (const NamedFile& input : inputs) {
    const std::optional<Identity> identity = identify_existing(input.path, STDIN_FILENO);
    const auto output = identity ? written.find(*identity) : written.end();
    if (output == written.end()) continue;
    throw UsageError(fmt::format("{} would overwrite {}; choose another name for the output",
                                 describe(*output->second, "standard output"),
                                 describe(input, "standard input")));
  }
}

}  // namespace layerprof
