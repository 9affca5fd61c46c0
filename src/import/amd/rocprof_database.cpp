// The database that the first rocprof writes beside its CSV files.
#include <fmt/format.h>

#include <algorithm>

#include "import/amd/rocprof_names.h"
#include "import/amd/rocprof_trace.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;

// Old releases call the table of dispatches "A".
constexpr const char* all_tables[] = {"HIP", "HSA", "rocTX", "OPS", "COPY", "KERN", "A"};

class DatabaseReader {
 public:
  explicit DatabaseReader(Input& input) : database_(input.database()), trace_(input) {}

  Profiles read() && {
    // HIP and HSA each number their own calls, and a copy may have either's number.
    const bool has_hsa = has_rows("HSA");
    read_table("HIP", SiteKind::api, true);
    read_table("HSA", SiteKind::api, false);
    read_table("rocTX", SiteKind::layer, false);
    read_table("COPY", SiteKind::memcpy, !has_hsa);
    // These have the same kernels, as HIP and as HSA saw them.
    if (has_rows("OPS")) {
      read_table("OPS", SiteKind::kernel, true);
    } else {
      read_table(has_rows("KERN") ? "KERN" : "A", SiteKind::kernel, false);
    }
    return std::move(trace_).finish();
  }

 private:
  bool has_rows(const std::string& table) const {
    return database_.has(table, "BeginNs") && database_.count_rows(table) > 0;
  }

  // The first of the columns that the table has.
  std::string column(const std::string& table, std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (database_.has(table, name)) return fmt::format("`{}`", name);
    }
    return "NULL";
  }

  void read_table(const std::string& table, SiteKind kind, bool is_linked) {
    if (!has_rows(table)) return;
    const bool is_work = profile::is_device_work(kind);
    // In old releases, "pid" is a place in the picture of the trace.
    const bool has_process = database_.has(table, "__section");
    const std::string columns = fmt::format(
        "BeginNs, EndNs, {}, {}, {}, {}, {}", column(table, {"KernelName", "Name"}),
        column(table, {has_process ? "pid" : "proc-id"}),
        is_work ? column(table, {"stream-id", "queue-id"}) : column(table, {"tid"}),
        column(table, {"dev-id", "gpu-id"}), is_linked ? column(table, {"Index"}) : "NULL");
    database_.read(table, columns, [&](const DatabaseRow& row) {
      trace_.add({.kind = is_work ? kind_of_rocprof_work(row.text(2), kind) : kind,
                  .name = row.text(2),
                  .start = row.integer(0),
                  .end = row.integer(1),
                  .process = row.integer(3),
                  .thread = row.integer(4),
                  .device = row.integer(5),
                  .correlation = row.integer(6)});
    });
  }

  const Database& database_;
  RocprofTrace trace_;
};

Profiles read_rocprof_database(Input& input) { return DatabaseReader(input).read(); }

Confidence recognize_rocprof_database(Input& input) {
  const auto has_stamps = [&](const char* table) { return input.database().has(table, "BeginNs"); };
  return certain_if(std::ranges::any_of(all_tables, has_stamps));
}

}  // namespace

Reader rocprof_database_reader() {
  return {Form::database, recognize_rocprof_database, read_rocprof_database};
}

}  // namespace layerprof::import
