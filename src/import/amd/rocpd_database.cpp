// The database that rocprofv3 writes, in the format that AMD calls rocpd. Its environment, command
// line and host name are not read.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "import/amd/rocprof_names.h"
#include "import/amd/rocprof_trace.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;

constexpr std::string_view dispatch_table = "rocpd_kernel_dispatch";

// The names of a process's tables all end in its id. A merged file has several sets of tables.
std::vector<std::string> find_endings(const Database& database) {
  std::vector<std::string> endings;
  for (const std::string& table : database.tables()) {
    const bool is_plain = std::ranges::all_of(
        table, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
    if (table.starts_with(dispatch_table) && is_plain && database.has(table, "start")) {
      endings.push_back(table.substr(dispatch_table.size()));
    }
  }
  return endings;
}

// Reads one set of tables.
class ProcessReader {
 public:
  ProcessReader(Input& input, std::string ending, RocprofTrace& trace)
      : database_(input.database()),
        limits_(input.limits()),
        ending_(std::move(ending)),
        trace_(trace),
        strings_(database_, table("string"), "id, string", limits_),
        kernel_names_(database_, table("info_kernel_symbol"),
                      "id, coalesce(nullif(display_name, ''), kernel_name)", limits_),
        // A range's name is among the details of its event.
        messages_(database_, table("event"),
                  "id, CASE WHEN json_valid(extdata) THEN json_extract(extdata, '$.message') END",
                  limits_) {}

  // Adds the names of the GPUs that did work.
  void read(std::set<std::string>& gpu_names) {
    read_agents();
    // The id that links a call to its work is in stack_id. The user sets correlation_id.
    database_.read(table("event"), "id, category_id, stack_id", [&](const DatabaseRow& row) {
      events_[row.integer(0)] = {row.integer(1), row.integer(2)};
    });
    read_regions();
    read_work("kernel_dispatch", "kernel_id, agent_id, agent_id", SiteKind::kernel, kernel_names_);
    read_work("memory_copy", "name_id, src_agent_id, dst_agent_id", SiteKind::memcpy, strings_);
    for (const auto& [id, gpu] : gpus_) {
      if (gpu.has_work && !gpu.name.empty()) gpu_names.insert(gpu.name);
    }
  }

 private:
  struct Event {
    int64_t category = 0;
    int64_t correlation = 0;
  };

  struct Gpu {
    int64_t number = 0;
    std::string name;
    bool has_work = false;
  };

  std::string table(std::string_view name) const {
    return fmt::format("rocpd_{}{}", name, ending_);
  }

  Event event_of(int64_t id) const {
    const auto found = events_.find(id);
    return found == events_.end() ? Event() : found->second;
  }

  void read_agents() {
    database_.read(table("info_agent"), "id, type, type_index, product_name",
                   [&](const DatabaseRow& row) {
                     if (row.text(1) != "GPU") return;
                     limits_.count(profile::ReadLimits::name_bytes, row.text(3).size());
                     gpus_[row.integer(0)] = {row.integer(2), to_valid_utf8(row.text(3))};
                   });
  }

  void read_regions() {
    database_.read(
        table("region"), "start, end, pid, tid, name_id, event_id", [&](const DatabaseRow& row) {
          const Event event = event_of(row.integer(5));
          const std::string_view domain = strings_[event.category];
          const std::optional<SiteKind> kind = kind_in_rocprof_domain(domain);
          if (kind != SiteKind::api && kind != SiteKind::layer) return trace_.unread().add(domain);
          const std::string_view message = kind == SiteKind::layer ? messages_[row.integer(5)] : "";
          trace_.add({.kind = *kind,
                      .name = message.empty() ? strings_[row.integer(4)] : message,
                      .start = row.integer(0),
                      .end = row.integer(1),
                      .process = row.integer(2),
                      .thread = row.integer(3),
                      .correlation = event.correlation});
        });
  }

  // `details` are the columns of the name and of two agents, of which the first GPU has the work.
  void read_work(std::string_view name, const std::string& details, SiteKind kind,
                 const StringTable& names) {
    const std::string columns = "start, end, pid, stream_id, queue_id, event_id, " + details;
    database_.read(table(name), columns, [&](const DatabaseRow& row) {
      auto gpu = gpus_.find(row.integer(7));
      if (gpu == gpus_.end()) gpu = gpus_.find(row.integer(8));
      if (gpu != gpus_.end()) gpu->second.has_work = true;
      trace_.add({.kind = kind,
                  .name = names[row.integer(6)],
                  .start = row.integer(0),
                  .end = row.integer(1),
                  .process = row.integer(2),
                  .thread = row.integer(row.integer(3) > 0 ? 3 : 4),
                  .device = gpu == gpus_.end() ? 0 : gpu->second.number,
                  .correlation = event_of(row.integer(5)).correlation});
    });
  }

  const Database& database_;
  profile::ReadLimits& limits_;
  std::string ending_;
  RocprofTrace& trace_;
  StringTable strings_;
  StringTable kernel_names_;
  StringTable messages_;
  std::unordered_map<int64_t, Event> events_;
  std::map<int64_t, Gpu> gpus_;  // By the id of their agent.
};

Profiles read_rocpd_database(Input& input) {
  RocprofTrace trace(input);
  std::set<std::string> gpu_names;
  for (const std::string& ending : find_endings(input.database())) {
    ProcessReader(input, ending, trace).read(gpu_names);
  }
  trace.context().hardware.description = fmt::format("{}", fmt::join(gpu_names, ", "));
  return std::move(trace).finish();
}

Confidence recognize_rocpd_database(Input& input) {
  return certain_if(!find_endings(input.database()).empty());
}

}  // namespace

Reader rocpd_database_reader() {
  return {Form::database, recognize_rocpd_database, read_rocpd_database};
}

}  // namespace layerprof::import
