// A report as people read it, before it is drawn as plain text or Markdown.
#pragma once

#include <string>
#include <vector>

#include "analyze/report.h"
#include "report/headline.h"
#include "report/options.h"
#include "report/table.h"

namespace layerprof::report {

// One result, or one sweep.
struct Section {
  // What was run, on what, and how. Empty if it goes on from the last.
  std::vector<std::string> title;
  std::string headline;              // The time of a run.
  std::vector<std::string> answers;  // Further lines that stand out: the step, and the peak.
  std::vector<std::string> details;
  Table table;
  std::vector<std::string> findings;
  std::vector<std::string> warnings;
  std::vector<std::string> python;  // Lines of code, which are never wrapped.
};

std::vector<Section> lay_out(const analyze::Report& report, const Options& options);

// The time of a run. It is empty if the source does not state one.
Headline headline_of(const analyze::Result& result);

// "36.0 ms ± 0.4"
std::string describe_run_time(const analyze::Result& result);

// "ONNX Runtime 1.24.2, CPU, 2 threads"
std::string describe_runtime(const profile::Context& context);

// The profiler's cost that was taken out of a run, unless it is too small to be worth a word.
analyze::Figure notable_profiler_ms(const analyze::Result& result);

// The words of one result's section, with no table.
Section describe_result(const analyze::Result& result);

// All that a reader must be told of a result: its failure, its warnings and its losses.
std::vector<std::string> list_problems(const analyze::Result& result,
                                       std::optional<profile::WarningKind> left_out = std::nullopt);

// Appends them to `texts`, each after `prefix`.
void add_problems(const analyze::Result& result, const std::string& prefix,
                  std::vector<std::string>& texts);

}  // namespace layerprof::report
