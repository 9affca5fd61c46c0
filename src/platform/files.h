// Reading and writing whole files, with errors that name the file and the reason.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace layerprof {

// Follows symbolic links to the file that they name, which need not exist.
std::filesystem::path link_target(std::filesystem::path path);

// Throws Error if the file cannot be read.
std::string read_file(const std::filesystem::path& path);

// For files that may well be absent: caches, and what the kernel tells under /proc and /sys.
std::optional<std::string> try_read_file(const std::filesystem::path& path);

// Writes under a temporary name and renames, so `path` has its old content or all of the new.
// A device or a pipe is written to directly. Throws Error.
void write_file(const std::filesystem::path& path, std::string_view content);

// As write_file(), for content that is made from what the file holds. Processes that update one
// file take turns, so that none undoes another's change.
void update_file(const std::filesystem::path& path,
                 const std::function<std::string()>& make_content);

// Throws the Error that write_file() would throw, but leaves `path` unchanged.
void check_writable(const std::filesystem::path& path);

// Where results that can be measured again are kept. It may not exist, or be read-only.
std::optional<std::filesystem::path> cache_folder();

}  // namespace layerprof
