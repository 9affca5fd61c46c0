// One model on several back ends, side by side.
#pragma once

#include "analyze/report.h"
#include "report/options.h"
#include "report/sections.h"
#include "report/table.h"

namespace layerprof::report {

// How many consecutive results are `first` or have it as their baseline.
size_t count_backends(const analyze::Report& report, size_t first);

bool had_nothing_to_tune(const profile::Context& context);

// How much faster a result is than its baseline. `interval_label` goes before the interval.
Headline gain_of(const analyze::Report& report, size_t index, std::string_view interval_label = "");

// Whether a result's outputs agree with its baseline's, and what was tuned.
std::vector<std::string> details_of_backend(const profile::Context& context);

// Both of the above, for all the results that were interleaved.
Section describe_backends(const analyze::Report& report, size_t first, size_t count);

// The tree of layers or, after tuning, a row for each operator. `results` stand for the report's
// from `first` on.
Table backend_view(const analyze::Report& report, size_t first,
                   std::span<const analyze::Result> results, const Options& options);

}  // namespace layerprof::report
