#include "import/nvidia/activity_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/op_set.h"
#include "import/builders/unread_parts.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

// These describe the machine, count something, or repeat time that calls and kernels have.
bool is_irrelevant(std::string_view kind) {
  static const graph::OpSet kinds(
      "BRANCH CONTEXT CUDA_EVENT DEVICE DEVICE_ATTRIBUTE ENVIRONMENT EXTERNAL_CORRELATION FUNCTION "
      "GLOBAL_ACCESS INTERNAL_LAUNCH_API MARKER_DATA MEMORY MODULE NAME NVLINK OVERHEAD PCIE "
      "PREEMPTION SHARED_ACCESS SOURCE_LOCATOR STREAM SYNCHRONIZATION");
  constexpr std::string_view counters[] = {"EVENT", "METRIC", "INSTANTANEOUS_", "INSTRUCTION_",
                                           "PC_SAMPLING"};
  return kinds.contains(kind) ||
         std::ranges::any_of(counters, [kind](auto start) { return kind.starts_with(start); });
}

}  // namespace

void report_unread_tables(const Database& database,
                          std::initializer_list<std::string_view> read_kinds,
                          profile::Context& context) {
  UnreadParts unread;
  for (const std::string& table : database.tables()) {
    const bool is_activity = table.starts_with(activity_prefix);
    const std::string_view kind =
        std::string_view(table).substr(is_activity ? activity_prefix.size() : 0);
    // Nsight keeps the GPU's work for Vulkan, OpenGL and Direct3D in tables of their own.
    const bool has_work = is_activity
                              ? std::ranges::count(read_kinds, kind) == 0 && !is_irrelevant(kind)
                              : table.ends_with("_WORKLOAD");
    if (has_work) unread.add(kind, database.count_rows(table));
  }
  unread.report("event", context);
}

void report_open_ranges(int64_t count, profile::Context& context) {
  if (count == 0) return;
  context.lost["unfinished_ranges"] = count;
  context.warnings.push_back(
      {profile::WarningKind::events_lost,
       fmt::format("The report leaves out {} that began before the recording did, or had not ended "
                   "when it stopped. The work inside is counted without them.",
                   counted(count, "NVTX range"))});
}

}  // namespace layerprof::import
