// What `nsys export --type sqlite` writes. Its environment, host and user are left behind.
#include <fmt/format.h>

#include <unordered_map>

#include "import/builders/trace_builder.h"
#include "import/nvidia/gpu_names.h"
#include "import/reader.h"
#include "profile/validate.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;

// A global id has the thread in its low 24 bits, and the process in the next 24.
int64_t process_of(int64_t global_id) { return global_id >> 24 & 0xFFFFFF; }
int64_t thread_of(int64_t global_id) { return global_id & 0xFFFFFF; }

Profiles read(Input& input) {
  const Database& database = input.database();
  std::unordered_map<int64_t, std::string> strings;
  database.read("StringIds", "id, value",
                [&](const DatabaseRow& row) { strings[row.integer(0)] = row.text(1); });

  TraceBuilder builder("nsys", "Nsight Systems");
  const auto host_track = [&builder](int64_t id) {
    return builder.track(process_of(id), thread_of(id));
  };
  // `name_of` gets the value of the column `detail`.
  const auto read_activity = [&](const std::string& table, SiteKind kind, const std::string& detail,
                                 const auto& name_of) {
    database.read(
        "CUPTI_ACTIVITY_KIND_" + table,
        "start, end, globalPid, correlationId, deviceId, streamId, " + detail,
        [&](const DatabaseRow& row) {
          const int64_t process = process_of(row.integer(2));
          builder.add({row.integer(0), profile::duration_between(row.integer(0), row.integer(1)),
                       builder.site(kind, name_of(row.integer(6))),
                       builder.track(process, row.integer(5), row.integer(4)),
                       builder.link(process, row.integer(3))});
        });
  };
  read_activity("KERNEL", SiteKind::kernel, "demangledName",
                [&](int64_t id) -> std::string_view { return strings[id]; });
  read_activity("MEMCPY", SiteKind::memcpy, "copyKind", memcpy_name);
  read_activity("MEMSET", SiteKind::memset, "0", [](int64_t) { return memset_name; });
  // Unless it is told otherwise, Nsight records a graph's replay as a whole and not its kernels.
  read_activity("GRAPH_TRACE", SiteKind::kernel, "graphId",
                [](int64_t id) { return fmt::format("[CUDA graph {}]", id); });

  database.read(
      "CUPTI_ACTIVITY_KIND_RUNTIME", "start, end, globalTid, correlationId, nameId",
      [&](const DatabaseRow& row) {
        builder.add({row.integer(0), profile::duration_between(row.integer(0), row.integer(1)),
                     builder.site(SiteKind::api, api_name(strings[row.integer(4)])),
                     host_track(row.integer(2)),
                     builder.link(process_of(row.integer(2)), row.integer(3))});
      });

  // Marks have no end. A range's name is in its row, or was registered once.
  const std::string text_id = database.has("NVTX_EVENTS", "textId") ? "textId" : "NULL";
  database.read(
      "NVTX_EVENTS", "start, end, globalTid, text, " + text_id, [&](const DatabaseRow& row) {
        if (row.integer(1) == 0) return;
        std::string_view name = row.text(3);
        if (name.empty()) name = strings[row.integer(4)];
        builder.add_range(name, row.integer(0), row.integer(1), host_track(row.integer(2)));
      });

  return if_any_times(std::move(builder).finish());
}

Confidence recognize(Input& input) {
  return certain_if(input.database().has("StringIds", "value"));
}

}  // namespace

Reader nsight_database_reader() { return {Form::database, recognize, read}; }

}  // namespace layerprof::import
