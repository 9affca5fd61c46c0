#include "report/nvprof/nvprof.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/error.h"
#include "report/nvprof/parts.h"
#include "report/sections.h"
#include "report/terminal_text.h"

namespace layerprof::report::nvprof {

std::string prefix_for(std::optional<int64_t> process) {
  return process ? fmt::format("=={}==", *process) : "========";
}

std::string describe_gpu(const profile::Context& context, int64_t id) {
  const auto gpu = std::ranges::find(context.hardware.gpus, id, &profile::Gpu::id);
  return fmt::format("{} ({})", gpu == context.hardware.gpus.end() ? "GPU" : gpu->name, id);
}

std::string_view domain_of(const profile::Profile& profile, const profile::Site& site) {
  return site.domain == profile::StringId::empty ? unnamed : profile.strings[site.domain];
}

std::string write_warnings(const analyze::Result& result, std::string_view prefix) {
  std::string out;
  // These tables have no use for layers.
  for (const std::string& problem : list_problems(result, profile::WarningKind::no_layers)) {
    out += fmt::format("{} Warning: {}\n", prefix, printable(problem));
  }
  return out;
}

std::string write(const profile::Profile& profile, const analyze::Result& result,
                  const Layout& layout, std::string_view prefix) {
  if (!profile.summary_rows.empty() && (layout.is_trace || layout.per_gpu)) {
    throw Error(
        fmt::format("{} has only totals, so all that can be printed of it is --print-summary",
                    profile.context.subject));
  }
  std::string out = write_warnings(result, prefix);
  out += fmt::format("{} Profiling result:\n", prefix);
  layout.is_trace ? write_trace(profile, layout, out) : write_summary(profile, layout, prefix, out);
  if (!layout.csv) write_remarks(result, prefix, out);
  return out;
}

}  // namespace layerprof::report::nvprof
