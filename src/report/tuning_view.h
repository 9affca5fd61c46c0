// What a report says about a tuning, and about how two models' results differ.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profile/context.h"
#include "profile/json_writer.h"

namespace layerprof::report {

std::string describe_tuning(const profile::Tuning& tuning);

// The error and the other limits that could be chosen. Empty without --max-error.
std::vector<std::string> describe_error_budget(const profile::Tuning& tuning);

// The lines of Python that open the fastest session.
std::vector<std::string> python_lines(const profile::Recipe& recipe);

std::string describe_divergence(const profile::Context& context);

// These write one value of the JSON report.
void write_tuning(profile::JsonWriter& json, const std::optional<profile::Tuning>& tuning);
void write_divergence(profile::JsonWriter& json,
                      const std::optional<profile::Divergence>& divergence);

}  // namespace layerprof::report
