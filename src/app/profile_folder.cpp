#include "app/profile_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "import/import.h"
#include "platform/error.h"

namespace layerprof::app {
namespace {

namespace fs = std::filesystem;

bool is_own_report(const fs::path& file) {
  // The shell has just made this file, for the report that we are about to print.
  std::error_code ignored;
  if (fs::equivalent(file, "/dev/stdout", ignored) && fs::is_empty(file, ignored)) return true;
  try {
    profile::ByteStream stream = profile::ByteStream::open(file);
    return import::own_file_kind(stream) == import::OwnFile::report;
  } catch (const Error&) {
    return false;  // Reading it will say what is wrong.
  }
}

}  // namespace

std::vector<std::string> list_possible_profiles(const std::string& path) {
  std::error_code error;
  if (path == "-" || !fs::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    std::error_code ignored;
    if (entry.is_regular_file(ignored) && !entry.path().filename().string().starts_with('.') &&
        !is_own_report(entry.path())) {
      files.push_back(entry.path());
    }
  }
  if (error) throw Error(fmt::format("cannot read {}: {}", path, error.message()));
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> list_repeats(const std::string& path) {
  std::vector<std::string> files = list_possible_profiles(path);
  const auto is_saved = [](const std::string& file) { return file.ends_with(".lprof"); };
  if (std::ranges::any_of(files, is_saved)) std::erase_if(files, std::not_fn(is_saved));
  if (!files.empty()) return files;
  throw Error(fmt::format(
      "{} is a folder with no profiles in it; save some there with -o NAME.lprof", path));
}

}  // namespace layerprof::app
