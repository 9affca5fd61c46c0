// What `nvprof -o` writes.
#include <unordered_map>

#include "import/gpu_names.h"
#include "import/readers.h"
#include "import/trace_builder.h"
#include "profile/validate.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;
using Strings = std::unordered_map<int64_t, std::string>;

// A range is two rows of one id. Their object is a process id and a thread id, of 32 bits each.
void read_ranges(const Database& database, Strings& strings, TraceBuilder& builder) {
  constexpr int64_t start_flag = 2;
  constexpr int64_t end_flag = 4;
  struct Start {
    profile::Nanoseconds time;
    int64_t name;
    profile::TrackId track;
  };
  std::unordered_map<int64_t, Start> open;
  database.read("CUPTI_ACTIVITY_KIND_MARKER", "flags, timestamp, id, name, objectId",
                [&](const DatabaseRow& row) {
                  if ((row.integer(0) & start_flag) != 0) {
                    uint32_t ids[2] = {};
                    row.text(4).copy(reinterpret_cast<char*>(ids), sizeof ids);
                    open[row.integer(2)] = {row.integer(1), row.integer(3),
                                            builder.track(ids[0], ids[1])};
                  } else if ((row.integer(0) & end_flag) != 0) {
                    if (const auto start = open.extract(row.integer(2))) {
                      builder.add_range(strings[start.mapped().name], start.mapped().time,
                                        row.integer(1), start.mapped().track);
                    }
                  }
                });
}

}  // namespace

Profiles read_nvprof_database(const Database& database) {
  if (!database.has("StringTable", "value")) return {};
  Strings strings;
  database.read("StringTable", "_id_, value", [&](const DatabaseRow& row) {
    strings[row.integer(0)] = demangle(std::string(row.text(1)));
  });

  TraceBuilder builder("nvprof", "nvprof");
  const auto add = [&builder](const DatabaseRow& row, profile::SiteId site,
                              profile::TrackId track) {
    builder.add({row.integer(0), profile::duration_between(row.integer(0), row.integer(1)), site,
                 track, builder.link(0, row.integer(2))});
  };
  const auto read_activity = [&](const std::string& table, SiteKind kind,
                                 const std::string& detail) {
    database.read(
        "CUPTI_ACTIVITY_KIND_" + table, "start, end, correlationId, deviceId, streamId, " + detail,
        [&](const DatabaseRow& row) {
          std::string name(memset_name);
          if (kind == SiteKind::kernel) name = strings[row.integer(5)];
          if (kind == SiteKind::memcpy) name = memcpy_name(row.integer(5));
          add(row, builder.site(kind, name), builder.track(0, row.integer(4), row.integer(3)));
        });
  };
  read_activity("KERNEL", SiteKind::kernel, "name");
  read_activity("CONCURRENT_KERNEL", SiteKind::kernel, "name");
  read_activity("MEMCPY", SiteKind::memcpy, "copyKind");
  read_activity("MEMCPY2", SiteKind::memcpy, "copyKind");
  read_activity("MEMSET", SiteKind::memset, "0");

  const auto read_calls = [&](const std::string& table, std::string (*name_of)(int64_t)) {
    database.read("CUPTI_ACTIVITY_KIND_" + table,
                  "start, end, correlationId, processId, threadId, cbid",
                  [&](const DatabaseRow& row) {
                    add(row, builder.site(SiteKind::api, name_of(row.integer(5))),
                        builder.track(static_cast<uint32_t>(row.integer(3)),
                                      static_cast<uint32_t>(row.integer(4))));
                  });
  };
  read_calls("RUNTIME", runtime_call_name);
  read_calls("DRIVER", driver_call_name);
  read_ranges(database, strings, builder);

  Profiles profiles;
  if (profiles.emplace_back(std::move(builder).finish()).spans.empty()) profiles.clear();
  return profiles;
}

}  // namespace layerprof::import
