#include "collect/onnx/model/external_data.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "collect/onnx/model/proto_rewrite.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

namespace fs = std::filesystem;

// For each location, the size that the file must have at least.
std::map<std::string, int64_t> sizes_needed(onnx::GraphProto& graph) {
  std::map<std::string, int64_t> needed;
  for_each_constant(graph, [&needed](const onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    std::map<std::string, std::string> entries;
    for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
    const auto bytes_in = [&entries](const std::string& key) {
      return std::clamp<int64_t>(parse_number<int64_t>(entries[key]).value_or(0), 0, INT64_MAX / 2);
    };
    int64_t& size = needed[entries["location"]];
    size = std::max(size, bytes_in("offset") + bytes_in("length"));
  });
  return needed;
}

// Both paths must be canonical.
bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

bool are_all_inside(std::span<const DataFile> files, const fs::path& folder) {
  return std::ranges::all_of(
      files, [&](const DataFile& file) { return is_inside(fs::canonical(file.path), folder); });
}

}  // namespace

std::vector<DataFile> find_data_files(onnx::GraphProto& graph, const fs::path& model_path) {
  std::vector<DataFile> files;
  for (const auto& [location, bytes] : sizes_needed(graph)) {
    const fs::path file = model_path.parent_path() / location;
    std::error_code error;
    const auto size = static_cast<int64_t>(fs::file_size(file, error));
    if (error == std::errc::no_such_file_or_directory) {
      throw Error(fmt::format("{} keeps its weights in {}, which is missing; put that file there",
                              model_path.string(), file.string()));
    }
    if (error || access(file.c_str(), R_OK) != 0) {
      throw Error(fmt::format("cannot read {}, which holds the weights of {}: {}", file.string(),
                              model_path.string(), error ? error.message() : std::strerror(errno)));
    }
    if (size < bytes) {
      throw Error(fmt::format(
          "{}, which holds the weights of {}, is cut off at {} of {} bytes; copy it again",
          file.string(), model_path.string(), size, bytes));
    }
    files.push_back({location, file, size});
  }
  return files;
}

std::optional<fs::path> resolve_data_links(onnx::GraphProto& graph, const fs::path& model_path,
                                           std::span<const DataFile> files) {
  if (files.empty()) return std::nullopt;
  if (are_all_inside(files, fs::canonical(fs::absolute(model_path).parent_path()))) {
    return std::nullopt;
  }
  // The user's links are followed. A model that itself names a file elsewhere is left for the
  // runtime to refuse, since it could name any file on the machine.
  const auto names_another_folder = [](const DataFile& file) {
    const fs::path location = file.location;
    return location.is_absolute() || std::ranges::count(location, fs::path("..")) > 0;
  };
  if (std::ranges::any_of(files, names_another_folder)) return std::nullopt;

  fs::path folder = fs::canonical(files.front().path).parent_path();
  while (!are_all_inside(files, folder)) folder = folder.parent_path();
  std::map<std::string, std::string> real_locations;
  for (const DataFile& file : files) {
    real_locations[file.location] = fs::canonical(file.path).lexically_relative(folder);
  }
  for_each_constant(graph, [&real_locations](onnx::TensorProto& tensor) {
    for (auto& entry : *tensor.mutable_external_data()) {
      if (entry.key() == "location") entry.set_value(real_locations[entry.value()]);
    }
  });
  return folder;
}

bool is_beside_real_model(const fs::path& model_path, std::span<const DataFile> files) {
  return are_all_inside(files, fs::canonical(model_path).parent_path());
}

}  // namespace layerprof::collect
