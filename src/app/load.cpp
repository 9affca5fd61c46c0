#include "app/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "analyze/analyze.h"
#include "analyze/compare/compare.h"
#include "analyze/timeline/selection.h"
#include "app/foreign_model.h"
#include "app/outputs.h"
#include "import/import.h"
#include "platform/error.h"
#include "profile/lprof.h"

namespace layerprof::app {
namespace {

namespace fs = std::filesystem;

std::vector<profile::Profile> read_file(const std::string& path, const LoadOptions& options,
                                        const StatusListener& status) {
  profile::ByteStream stream = profile::ByteStream::open(path);
  std::vector<profile::Profile> profiles = import::read_profiles(stream, [&] {
    const std::optional<double> done = stream.progress();
    status(fmt::format("reading {}{}", stream.name(),
                       done ? fmt::format(": {:.0f}%", 100 * *done) : ""));
  });
  status(fmt::format("adding up {}", stream.name()));
  for (profile::Profile& profile : profiles) {
    if (options.step) analyze::select_step(profile, *options.step);
    if (options.device) analyze::select_device(profile, *options.device);
    if (!options.model.empty() &&
        profile.context.source.records == profile::Recording::onnx_nodes &&
        profile.layers.empty()) {
      attach_foreign_model(profile, options.model);
    }
  }
  return profiles;
}

}  // namespace

std::vector<std::string> list_repeats(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  const auto is_saved = [](const std::string& file) { return file.ends_with(".lprof"); };
  if (std::ranges::any_of(files, is_saved)) std::erase_if(files, std::not_fn(is_saved));
  if (error) throw Error(fmt::format("cannot read {}: {}", path, error.message()));
  if (files.empty())
    throw Error(
        fmt::format("{} is a folder with no profiles in it; save some there with -o", path));
  std::ranges::sort(files);
  return files;
}

Loaded load_report(const std::vector<std::string>& paths, const LoadOptions& options,
                   bool keeps_profiles, const StatusListener& status) {
  Loaded loaded;
  for (const std::string& given : paths) {
    for (const std::string& path : list_repeats(given)) {
      std::vector<profile::Profile> profiles = read_file(path, options, status);
      if (keeps_profiles) loaded.lprof += profile::to_lprof(profiles);
      add_results(std::move(profiles), options.keeps_recordings, loaded.report);
    }
  }
  analyze::finish_report(loaded.report);
  return loaded;
}

analyze::Report compare_files(const std::string& before, const std::string& after,
                              const LoadOptions& options, const StatusListener& status) {
  const auto read_side = [&](const std::string& path) {
    analyze::ComparedSide side{.name = fs::path(path).has_filename()
                                           ? fs::path(path).filename()
                                           : fs::path(path).parent_path().filename()};
    for (const std::string& file : list_repeats(path)) {
      side.repeats.push_back(
          make_report(read_file(file, options, status), options.keeps_recordings).results);
    }
    return side;
  };
  const analyze::ComparedSide old_side = read_side(before);
  return analyze::compare(old_side, read_side(after));
}

}  // namespace layerprof::app
