// The traces: a row for each kernel, copy and fill, for each call, or for both.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "analyze/tables/call_totals.h"
#include "report/nvprof/parts.h"
#include "report/nvprof/table.h"

namespace layerprof::report::nvprof {
namespace {

using profile::Launch;
using profile::Nanoseconds;
using profile::Profile;
using profile::Site;
using profile::SiteKind;
using profile::Span;

// These explain nvprof's headings in its own words, since scripts use them to find the end.
constexpr std::string_view kernel_legend =
    "\nRegs: Number of registers used per CUDA thread. This number includes registers used "
    "internally by the CUDA driver and/or tools and can be more than what the compiler shows.\n"
    "SSMem: Static shared memory allocated per CUDA block.\n"
    "DSMem: Dynamic shared memory allocated per CUDA block.\n";
constexpr std::string_view memory_legend =
    "SrcMemType: The type of source memory accessed by memory operation/copy\n"
    "DstMemType: The type of destination memory accessed by memory operation/copy\n";

constexpr int gpu_width = 15;

Cell memory_cell(int32_t kind) {
  constexpr std::array<const char*, 6> names = {"Unknown", "Pageable", "Pinned",
                                                "Device",  "Array",    "Managed"};
  return kind >= 0 && kind < std::ssize(names) ? Cell(names[kind]) : Cell();
}

class TraceWriter {
 public:
  TraceWriter(const Profile& profile, const Layout& layout) : profile_(profile), layout_(layout) {
    for (const Span& span : profile.spans) note(span);
    std::ranges::stable_sort(lines_, {}, &Line::time);
  }

  void write(std::string& out) const {
    if (lines_.empty()) {
      out += fmt::format("{}.\n", layout_.gpu ? no_kernels : no_calls);
      return;
    }
    TableWriter table(list_columns(), layout_, out);
    for (const Line& line : lines_) table.choose_units_by(make_row(line));
    table.write_headings();
    for (const Line& line : lines_) table.write(make_row(line));
    if (!has_work_ || layout_.csv) return;
    out += kernel_legend;
    if (has_memory_work_) out += memory_legend;
  }

 private:
  struct Line {
    Nanoseconds time;
    const Span* span;
    std::string_view nvtx_tag;  // Empty for a call or for work.
  };

  void note(const Span& span) {
    const Site& site = profile_.sites[span.site];
    if (site.kind == SiteKind::kernel && span.link != profile::no_link) {
      kernel_of_link_[span.link] = &site;
    }
    if (profile::is_device_work(site.kind)) {
      if (!layout_.gpu) return;
      lines_.push_back({span.start, &span});
      has_work_ = true;
      has_memory_work_ = has_memory_work_ || site.kind != SiteKind::kernel;
      has_peer_copies_ = has_peer_copies_ || (site.launch && site.launch->is_between_gpus != 0);
    } else if (layout_.api) {
      if (site.kind == SiteKind::api) lines_.push_back({span.start, &span});
      if (site.kind == SiteKind::mark) lines_.push_back({span.start, &span, "Marker"});
      if (!analyze::is_nvtx_range(profile_, site)) return;
      lines_.push_back({span.start, &span, "Range start"});
      lines_.push_back({span.end(), &span, "Range end"});
    }
  }

  // make_row() has to agree with it.
  std::vector<Column> list_columns() const {
    std::vector<Column> columns = {{"Start", 8, &time_scale}, {"Duration", 8, &time_scale}};
    const auto add = [&columns](bool is_shown, std::initializer_list<Column> more) {
      if (is_shown) columns.insert(columns.end(), more);
    };
    add(has_work_ && layout_.csv, {{"Grid X"},
                                   {"Grid Y"},
                                   {"Grid Z"},
                                   {"Block X"},
                                   {"Block Y"},
                                   {"Block Z"},
                                   {"Registers Per Thread"},
                                   {"Static SMem", 8, &size_scale},
                                   {"Dynamic SMem", 8, &size_scale}});
    add(has_work_ && !layout_.csv, {{"Grid Size", 19},
                                    {"Block Size", 14},
                                    {"Regs*"},
                                    {"SSMem*", 8, &size_scale},
                                    {"DSMem*", 8, &size_scale}});
    add(has_memory_work_, {{"Size", 8, &size_scale},
                           {"Throughput", 10, &rate_scale},
                           {"SrcMemType", 10},
                           {"DstMemType", 10}});
    add(has_work_, {{"Device", gpu_width}, {"Context"}, {"Stream"}});
    add(has_peer_copies_,
        {{"Src Dev", gpu_width}, {"Src Ctx"}, {"Dst Dev", gpu_width}, {"Dst Ctx"}});
    add(true, {{"Name", 4}});
    add(layout_.csv, {{"Correlation_ID"}});
    return columns;
  }

  Row make_row(const Line& line) const {
    const Span& span = *line.span;
    const Site& site = profile_.sites[span.site];
    const profile::Track& track = profile_.tracks[span.track];
    const Launch launch = site.launch.value_or(Launch());
    Row row = {static_cast<double>(line.time - lines_.front().time),
               line.nvtx_tag.empty() ? Cell(static_cast<double>(span.duration)) : Cell()};
    const auto add = [&row](bool is_shown, bool is_known, std::initializer_list<Cell> cells) {
      if (!is_shown) return;
      is_known ? void(row.insert(row.end(), cells)) : row.resize(row.size() + cells.size());
    };

    const bool is_kernel = site.launch && site.kind == SiteKind::kernel;
    add(has_work_ && layout_.csv, is_kernel,
        {launch.grid_x, launch.grid_y, launch.grid_z, launch.block_x, launch.block_y,
         launch.block_z});
    add(has_work_ && !layout_.csv, is_kernel,
        {fmt::format("({} {} {})", launch.grid_x, launch.grid_y, launch.grid_z),
         fmt::format("({} {} {})", launch.block_x, launch.block_y, launch.block_z)});
    add(has_work_, is_kernel,
        {launch.registers, static_cast<double>(launch.static_shared_bytes),
         static_cast<double>(launch.dynamic_shared_bytes)});

    const auto bytes = static_cast<double>(launch.bytes);
    const double rate = 1e9 * bytes / static_cast<double>(std::max<Nanoseconds>(span.duration, 1));
    add(has_memory_work_, site.launch && !is_kernel,
        {bytes, span.duration > 0 ? Cell(std::floor(rate)) : Cell(),
         memory_cell(launch.source_memory),
         site.kind == SiteKind::memcpy ? memory_cell(launch.destination_memory) : Cell()});
    add(has_work_, track.device.has_value(),
        {gpu_cell(track.device.value_or(0)),
         site.launch ? Cell(std::to_string(launch.context)) : Cell(),
         std::to_string(track.thread)});
    add(has_peer_copies_, launch.is_between_gpus != 0,
        {gpu_cell(launch.source_device), std::to_string(launch.source_context),
         gpu_cell(launch.destination_device), std::to_string(launch.destination_context)});
    add(true, true, {make_name(line)});
    add(layout_.csv, line.nvtx_tag.empty() && span.link != profile::no_link,
        {profile::link_number(span.link)});
    return row;
  }

  Cell gpu_cell(int64_t id) const {
    const std::string name = describe_gpu(profile_.context, id);
    return layout_.csv ? name : name.substr(0, gpu_width);
  }

  // Text has no column for the id that ties a kernel to its launch, so both names carry it.
  std::string make_name(const Line& line) const {
    const Span& span = *line.span;
    const Site& site = profile_.sites[span.site];
    const std::string& name = profile_.strings[site.name];
    if (!line.nvtx_tag.empty()) {
      return fmt::format("[{}] {} (Domain: {})", line.nvtx_tag, name, domain_of(profile_, site));
    }
    const auto kernel = kernel_of_link_.find(span.link);
    if (layout_.csv || kernel == kernel_of_link_.end()) return name;
    const int64_t id = profile::link_number(span.link);
    if (site.kind == SiteKind::kernel) return fmt::format("{} [{}]", name, id);
    if (site.kind != SiteKind::api) return name;
    return fmt::format("{} ({} [{}])", name, profile_.strings[kernel->second->name], id);
  }

  const Profile& profile_;
  const Layout& layout_;
  std::vector<Line> lines_;
  std::unordered_map<int64_t, const Site*> kernel_of_link_;
  bool has_work_ = false;
  bool has_memory_work_ = false;
  bool has_peer_copies_ = false;
};

}  // namespace

void write_trace(const Profile& profile, const Layout& layout, std::string& out) {
  TraceWriter(profile, layout).write(out);
}

}  // namespace layerprof::report::nvprof
