// What `nvprof -o` writes.
#include <map>
#include <unordered_map>

#include "import/builders/trace_losses.h"
#include "import/nvidia/activity_tables.h"
#include "import/nvidia/gpu_names.h"
#include "import/nvidia/gpu_trace.h"
#include "import/reader.h"

namespace layerprof::import {
namespace {

using profile::Launch;
using profile::SiteKind;

int32_t int32_at(const DatabaseRow& row, int column) {
  return static_cast<int32_t>(row.integer(column));
}

class NvprofReader {
 public:
  explicit NvprofReader(Input& input)
      : database_(input.database()),
        strings_(database_, "StringTable", "_id_, value", input.limits()),
        builder_("nvprof", "nvprof", &input.limits()) {}

  profile::Profile read() && {
    read_table("DEVICE", "id, name",
               [&](const DatabaseRow& row) { builder_.add_gpu(row.integer(0), text(row, 1)); });
    read_kernels("KERNEL");
    read_kernels("CONCURRENT_KERNEL");
    read_copies();
    read_calls("RUNTIME", runtime_call_name);
    read_calls("DRIVER", driver_call_name);
    read_migrations();
    read_ranges();
    report_unread_tables(database_,
                         {"KERNEL", "CONCURRENT_KERNEL", "MEMCPY", "MEMCPY2", "MEMSET", "RUNTIME",
                          "DRIVER", "MARKER", "UNIFIED_MEMORY_COUNTER"},
                         builder_.context());
    profile::Profile profile = std::move(builder_).finish();
    report_trace_losses(profile);
    return profile;
  }

 private:
  // Every table of work on a GPU is read with these columns first.
  static constexpr std::string_view work_columns =
      "start, end, streamId, correlationId, deviceId, contextId, ";

  // The number 0 stands for no text.
  std::string_view text(const DatabaseRow& row, int column) const {
    return row.integer(column) == 0 ? "" : strings_[row.integer(column)];
  }

  void read_table(const std::string& kind, const std::string& columns,
                  const std::function<void(const DatabaseRow&)>& handle) const {
    database_.read(std::string(activity_prefix) + kind, columns, handle);
  }

  void add_work(const DatabaseRow& row, SiteKind kind, std::string_view name, Launch launch) {
    launch.context = row.integer(5);
    builder_.add_work(kind, name, launch, row.integer(4),
                      {row.integer(0), row.integer(1), row.integer(2)}, row.integer(3));
  }

  void read_kernels(const std::string& table) {
    read_table(table,
               std::string(work_columns) +
                   "name, gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread, "
                   "staticSharedMemory, dynamicSharedMemory",
               [&](const DatabaseRow& row) {
                 add_work(row, SiteKind::kernel, text(row, 6),
                          {0, int32_at(row, 7), int32_at(row, 8), int32_at(row, 9),
                           int32_at(row, 10), int32_at(row, 11), int32_at(row, 12),
                           int32_at(row, 13), int32_at(row, 14), int32_at(row, 15)});
               });
  }

  void read_copies() {
    const std::string columns = std::string(work_columns) + "copyKind, srcKind, dstKind, bytes";
    const auto add_copy = [&](const DatabaseRow& row, Launch launch) {
      launch.source_memory = int32_at(row, 7);
      launch.destination_memory = int32_at(row, 8);
      launch.bytes = row.integer(9);
      add_work(row, SiteKind::memcpy, memcpy_name(row.integer(6)), launch);
    };
    read_table("MEMCPY", columns, [&](const DatabaseRow& row) { add_copy(row, {}); });
    read_table("MEMCPY2", columns + ", srcDeviceId, srcContextId, dstDeviceId, dstContextId",
               [&](const DatabaseRow& row) {
                 add_copy(row, {.is_between_gpus = 1,
                                .source_device = row.integer(10),
                                .source_context = row.integer(11),
                                .destination_device = row.integer(12),
                                .destination_context = row.integer(13)});
               });
    const bool has_memory = database_.has("CUPTI_ACTIVITY_KIND_MEMSET", "memoryKind");
    read_table("MEMSET", std::string(work_columns) + "bytes, " + (has_memory ? "memoryKind" : "0"),
               [&](const DatabaseRow& row) {
                 add_work(row, SiteKind::memset, memset_name,
                          {.source_memory = int32_at(row, 7), .bytes = row.integer(6)});
               });
  }

  // Migrations of managed memory. The table's other rows are page faults, which are time inside
  // kernels.
  void read_migrations() {
    const std::map<int64_t, std::string_view> directions = {{1, "HtoD"}, {2, "DtoH"}, {8, "DtoD"}};
    if (!database_.has("CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER", "end")) return;
    read_table("UNIFIED_MEMORY_COUNTER", "counterKind, start, end, value, srcId, dstId, streamId",
               [&](const DatabaseRow& row) {
                 const auto direction = directions.find(row.integer(0));
                 if (direction == directions.end()) return;
                 builder_.add_work(SiteKind::memcpy, migration_name(direction->second),
                                   {.bytes = row.integer(3)},
                                   row.integer(direction->second == "DtoH" ? 4 : 5),
                                   {row.integer(1), row.integer(2), row.integer(6)}, 0);
               });
  }

  void read_calls(const std::string& table, std::string (*name_of)(int64_t)) {
    read_table(table, "start, end, threadId, correlationId, cbid", [&](const DatabaseRow& row) {
      builder_.add_call(name_of(row.integer(4)),
                        {row.integer(0), row.integer(1), static_cast<uint32_t>(row.integer(2))},
                        row.integer(3));
    });
  }

  // A range is two rows with the same id. Their objectId is a process id and a thread id, of 32
  // bits each.
  void read_ranges() {
    constexpr int64_t instant_flag = 1;
    constexpr int64_t start_flag = 2;
    constexpr int64_t end_flag = 4;
    struct Start {
      std::string_view name;
      std::string_view domain;
      GpuTraceBuilder::Place place;
    };
    std::unordered_map<int64_t, Start> open;
    int64_t ends_without_start = 0;
    const bool has_domains = database_.has("CUPTI_ACTIVITY_KIND_MARKER", "domain");
    const std::string columns = "flags, timestamp, id, name, objectId, ";
    read_table("MARKER", columns + (has_domains ? "domain" : "0"), [&](const DatabaseRow& row) {
      uint32_t ids[2] = {};
      row.text(4).copy(reinterpret_cast<char*>(ids), sizeof ids);
      const Start here{text(row, 3), text(row, 5), {row.integer(1), row.integer(1), ids[1]}};
      if ((row.integer(0) & start_flag) != 0) {
        open[row.integer(2)] = here;
      } else if ((row.integer(0) & instant_flag) != 0) {
        builder_.add_mark(here.name, here.domain, here.place);
      } else if ((row.integer(0) & end_flag) != 0) {
        if (const auto start = open.extract(row.integer(2))) {
          start.mapped().place.end = here.place.end;
          builder_.add_range(start.mapped().name, start.mapped().domain, start.mapped().place);
        } else {
          ++ends_without_start;
        }
      }
    });
    report_open_ranges(std::ssize(open) + ends_without_start, builder_.context());
  }

  const Database& database_;
  StringTable strings_;
  GpuTraceBuilder builder_;
};

Profiles read_nvprof_database(Input& input) { return if_any_times(NvprofReader(input).read()); }

Confidence recognize_nvprof_database(Input& input) {
  return certain_if(input.database().has("StringTable", "value"));
}

}  // namespace

Reader nvprof_database_reader() {
  return {Form::database, recognize_nvprof_database, read_nvprof_database};
}

}  // namespace layerprof::import
