// Saves profiles and reports to the files that -o names.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "analyze/report.h"
#include "report/options.h"

namespace layerprof::app {

// Throws now what would go wrong later: an ending that names no format, or an unwritable place.
void check_outputs(std::span<const std::filesystem::path> paths);

// Whether any of them is an .lprof.
bool saves_profiles(std::span<const std::filesystem::path> paths);

// Whether any of them, or the format of standard output, needs the results' recordings.
bool needs_recordings(std::span<const std::filesystem::path> paths, std::string_view format);

// Adds the profiles' results, but not their findings. The profiles are freed, unless
// `keeps_recordings` has the results keep them.
void add_results(std::vector<profile::Profile> profiles, bool keeps_recordings,
                 analyze::Report& report);

// The same, for a new report that also gets its findings.
analyze::Report make_report(std::vector<profile::Profile> profiles, bool keeps_recordings);

// Writes `lprof` to an .lprof, and to any other file the report.
void save_output(const std::filesystem::path& path, std::string_view lprof,
                 const analyze::Report& report, report::Options options);

}  // namespace layerprof::app
