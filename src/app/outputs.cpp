#include "app/outputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/analyze.h"
#include "platform/error.h"
#include "platform/files.h"
#include "platform/text.h"
#include "report/formats.h"

namespace layerprof::app {
namespace {

constexpr std::string_view profile_ending = ".lprof";

// Null for an .lprof. If two endings match, the longer is used.
const report::Format* format_for(const std::filesystem::path& path) {
  const std::string name = to_lower(path.filename().string());
  if (name.ends_with(profile_ending)) return nullptr;
  const report::Format* best = nullptr;
  std::string endings(profile_ending);
  for (const report::Format& format : report::formats()) {
    const bool is_longer = best == nullptr || format.ending.size() > best->ending.size();
    if (name.ends_with(format.ending) && is_longer) best = &format;
    endings += fmt::format(", {}", format.ending);
  }
  if (best != nullptr) return best;
  throw UsageError(fmt::format("-o {}: a file's ending chooses its format; use one of {}",
                               path.string(), endings));
}

}  // namespace

void check_outputs(std::span<const std::filesystem::path> paths) {
  for (const std::filesystem::path& path : paths) {
    format_for(path);
    check_writable(path);
  }
}

bool saves_profiles(std::span<const std::filesystem::path> paths) {
  return std::ranges::any_of(paths, [](const auto& path) { return format_for(path) == nullptr; });
}

bool needs_recordings(std::span<const std::filesystem::path> paths, std::string_view format) {
  return std::ranges::any_of(report::formats(), [&](const report::Format& known) {
    const auto is_saved = [&known](const auto& path) { return format_for(path) == &known; };
    return known.reads_recordings && (known.name == format || std::ranges::any_of(paths, is_saved));
  });
}

void add_results(std::vector<profile::Profile> profiles, bool keeps_recordings,
                 analyze::Report& report) {
  const size_t first = report.results.size();
  analyze::add_results(profiles, report);
  if (!keeps_recordings) return;
  for (size_t index = 0; index < profiles.size(); ++index) {
    report.results[first + index].recording =
        std::make_shared<profile::Profile>(std::move(profiles[index]));
  }
}

analyze::Report make_report(std::vector<profile::Profile> profiles, bool keeps_recordings) {
  analyze::Report report;
  add_results(std::move(profiles), keeps_recordings, report);
  analyze::finish_report(report);
  return report;
}

void save_output(const std::filesystem::path& path, std::string_view lprof,
                 const analyze::Report& report, report::Options options) {
  options.width = report::Options().width;
  options.color = false;
  const report::Format* const format = format_for(path);
  format == nullptr ? write_file(path, lprof) : write_file(path, format->write(report, options));
}

}  // namespace layerprof::app
