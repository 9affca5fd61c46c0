// What `nsys export --type sqlite` writes. Its environment, host name and user name are not read.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <span>

#include "import/builders/trace_builder.h"
#include "import/builders/trace_losses.h"
#include "import/nvidia/activity_tables.h"
#include "import/nvidia/gpu_names.h"
#include "import/reader.h"
#include "platform/text.h"
#include "profile/overlaps.h"
#include "profile/validate.h"

namespace layerprof::import {
namespace {

using profile::Claim;
using profile::SiteKind;
using profile::Span;

// A global id has the thread in its low 24 bits, and the process in the next 24.
int64_t process_of(int64_t global_id) { return global_id >> 24 & 0xFFFFFF; }
int64_t thread_of(int64_t global_id) { return global_id & 0xFFFFFF; }

// The values of NVTX_EVENTS.eventType. The second of each pair is for a range imported from text.
bool is_push_pop_range(int64_t type) { return type == 59 || type == 70; }
bool is_start_end_range(int64_t type) { return type == 60 || type == 71; }

class NsightReader {
 public:
  explicit NsightReader(Input& input)
      : database_(input.database()),
        limits_(input.limits()),
        strings_(database_, "StringIds", "id, value", limits_),
        builder_("nsys", "Nsight Systems", &limits_) {}

  profile::Profile read() && {
    read_gpu_numbers();
    read_work("KERNEL", SiteKind::kernel, "demangledName",
              [&](int64_t id) { return std::string(strings_[id]); });
    read_work("MEMCPY", SiteKind::memcpy, "copyKind", memcpy_name);
    read_work("MEMSET", SiteKind::memset, "0", [](int64_t) { return std::string(memset_name); });
    // Unless it is told otherwise, Nsight records a graph's replay as a whole and not its kernels.
    read_work("GRAPH_TRACE", SiteKind::kernel, "graphId",
              [](int64_t id) { return fmt::format("[CUDA graph {}]", id); });
    read_calls();
    read_ranges();
    read_diagnostics();
    report_unread_tables(database_, {"KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE", "RUNTIME"},
                         context());
    profile::Profile profile = std::move(builder_).finish();
    report_trace_losses(profile);
    return profile;
  }

 private:
  profile::Context& context() { return builder_.profile().context; }

  profile::TrackId host_track(int64_t global_id) {
    return builder_.track(process_of(global_id), thread_of(global_id));
  }

  std::string column_or_null(const std::string& table, const std::string& column) const {
    return database_.has(table, column) ? column : "NULL";
  }

  // Each process numbers the GPUs that it can see from 0, so every rank may call its own "GPU 0".
  void read_gpu_numbers() {
    const std::string table = "TARGET_INFO_CUDA_DEVICE";
    const auto has = [&](const char* column) { return database_.has(table, column); };
    if (!has("pid") || !has("cudaId") || !has("gpuId")) return;
    database_.read(table, "pid, cudaId, gpuId", [&](const DatabaseRow& row) {
      if (!row.is_null(2)) gpus_[{row.integer(0), row.integer(1)}] = row.integer(2);
    });
  }

  // `name_of` gets the value of the column `detail`.
  void read_work(const std::string& table, SiteKind kind, const std::string& detail,
                 const std::function<std::string(int64_t)>& name_of) {
    database_.read(
        std::string(activity_prefix) + table,
        "start, end, globalPid, correlationId, deviceId, streamId, " + detail,
        [&](const DatabaseRow& row) {
          const int64_t process = process_of(row.integer(2));
          const auto gpu = gpus_.find({process, row.integer(4)});
          builder_.add({row.integer(0), profile::duration_between(row.integer(0), row.integer(1)),
                        builder_.site(kind, name_of(row.integer(6))),
                        builder_.track(process, row.integer(5),
                                       gpu == gpus_.end() ? row.integer(4) : gpu->second),
                        builder_.link(process, row.integer(3))});
        });
  }

  void read_calls() {
    database_.read(
        std::string(activity_prefix) + "RUNTIME", "start, end, globalTid, correlationId, nameId",
        [&](const DatabaseRow& row) {
          builder_.add({row.integer(0), profile::duration_between(row.integer(0), row.integer(1)),
                        builder_.site(SiteKind::api, api_name(strings_[row.integer(4)])),
                        host_track(row.integer(2)),
                        builder_.link(process_of(row.integer(2)), row.integer(3))});
        });
  }

  void read_ranges() {
    const std::string table = "NVTX_EVENTS";
    std::vector<Span>& spans = builder_.profile().spans;
    const size_t first = spans.size();
    std::vector<Claim> claims;
    int64_t open_ranges = 0;
    database_.read(
        table,
        fmt::format("start, end, globalTid, text, {}, {}, {}", column_or_null(table, "textId"),
                    column_or_null(table, "eventType"), column_or_null(table, "domainId")),
        [&](const DatabaseRow& row) {
          const int64_t type = row.integer(5);
          if (row.integer(1) == 0) {  // A mark, a name, or a range that never ended.
            if (is_push_pop_range(type) || is_start_end_range(type)) ++open_ranges;
            return;
          }
          // The name is in the row, unless it was registered.
          const std::string_view name =
              row.text(3).empty() ? strings_[row.integer(4)] : row.text(3);
          limits_.count(profile::ReadLimits::text_bytes, row.text(3).size() / 16);
          builder_.add_range(name, row.integer(0), row.integer(1), host_track(row.integer(2)));
          Claim claim = row.integer(6) == 0 ? Claim::range : Claim::library_range;
          if (is_start_end_range(type)) claim = Claim::start_end_range;
          claims.resize(spans.size() - first, claim);  // Unless its times were impossible.
        });
    make_ranges_nest(std::span(spans).subspan(first), claims);
    report_open_ranges(open_ranges, context());
  }

  // Only push/pop ranges of one domain are sure to nest. The profile does not keep a range's type,
  // so overlaps are settled here, where it is known.
  void make_ranges_nest(std::span<Span> ranges, const std::vector<Claim>& claims) {
    std::vector<Span> sorted(ranges.begin(), ranges.end());
    for (size_t index = 0; index < sorted.size(); ++index)
      sorted[index].link = static_cast<int64_t>(index);
    profile::sort_for_nesting(sorted, builder_.profile().sites);
    const auto shortenings =
        profile::resolve_overlaps(sorted, [&](const Span& span) { return claims[span.link]; });
    profile::report_shortened_ranges(profile::shorten(sorted, shortenings), context());
    for (const Span& span : sorted) {
      ranges[span.link].start = span.start;
      ranges[span.link].duration = span.duration;
    }
  }

  // Nsight notes here when its buffers overflowed, or a process ended before they were saved.
  void read_diagnostics() {
    if (!database_.has("DIAGNOSTIC_EVENT", "text")) return;
    bool has_lost_events = false;
    database_.read("DIAGNOSTIC_EVENT", "text", [&](const DatabaseRow& row) {
      const std::string_view text = row.text(0);
      if (text.starts_with("Not all CUDA events") || text.starts_with("Not all NVTX events"))
        has_lost_events = true;
    });
    if (!has_lost_events) return;
    context().warnings.push_back(
        {profile::WarningKind::events_lost,
         "Nsight Systems says that it may not have collected all of the program's events. Call "
         "cudaProfilerStop, or synchronise, before the program exits."});
  }

  const Database& database_;
  profile::ReadLimits& limits_;
  StringTable strings_;
  TraceBuilder builder_;
  std::map<std::pair<int64_t, int64_t>, int64_t> gpus_;  // By a process and its own number for it.
};

Confidence recognize_nsight_database(Input& input) {
  return certain_if(input.database().has("StringIds", "value"));
}

Profiles read_nsight_database(Input& input) { return if_any_times(NsightReader(input).read()); }

}  // namespace

Reader nsight_database_reader() {
  return {Form::database, recognize_nsight_database, read_nsight_database};
}

}  // namespace layerprof::import
