#include "import/pytorch/kineto.h"

#include <algorithm>

#include "import/builders/trace_losses.h"
#include "import/builders/unread_parts.h"
#include "import/pytorch/kineto_gpus.h"
#include "import/reader.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;

// Before 2022 a user's ranges were written as operators.
bool is_annotation(std::string_view name) {
  return name.starts_with("ProfilerStep#") || name.starts_with("Optimizer.") ||
         name.starts_with("enumerate(DataLoader)") || name.starts_with("## ");
}

// These events repeat time that others have, or are no work: Python's frames, waits on a stream,
// the copy of a range on the GPU's timeline, and the profiler's own activity.
bool is_irrelevant(std::string_view category) {
  constexpr std::string_view categories[] = {"python_function",   "Trace",
                                             "overhead",          "cuda_sync",
                                             "cuda_event",        "cuda_profiler_range",
                                             "cpu_instant_event", "external_correlation"};
  return std::ranges::count(categories, category) > 0 || category.ends_with("_user_annotation");
}

// Nothing for an event that is irrelevant or unknown.
std::optional<SiteKind> kind_of(const JsonEvent& event) {
  const std::string_view category = event.category;
  if (category == "cpu_op" || category == "Operator") {
    if (category == "Operator" && is_annotation(event.name)) return SiteKind::layer;
    if (event.name.starts_with("ProfilerStep#")) return SiteKind::layer;
    // The name alone can mislead: a user's forward function may be called SomethingBackward.
    const bool is_backward = event.forward_thread && event.sequence >= 0
                                 ? *event.forward_thread > 0
                                 : is_backward_function(event.name);
    return is_backward ? SiteKind::backward_op : SiteKind::op;
  }
  if (category == "python_function") {
    return event.name.starts_with(profile::module_prefix) ? std::optional(SiteKind::layer)
                                                          : std::nullopt;
  }
  if (category == "kernel" || category == "Kernel") return SiteKind::kernel;
  if (category.ends_with("_runtime") || category.ends_with("_driver") || category == "Runtime") {
    return SiteKind::api;
  }
  if (category == "gpu_memcpy" || category == "Memcpy") return SiteKind::memcpy;
  if (category == "gpu_memset" || category == "Memset") return SiteKind::memset;
  if (category == "user_annotation") return SiteKind::layer;
  return std::nullopt;
}

// A sparse tensor has sizes, and no strides.
bool has_sparse_factor(const JsonEvent& event) {
  if (event.input_strides.empty() || !(event.name.ends_with("mm") || event.name.ends_with("mv"))) {
    return false;
  }
  return std::ranges::count(event.input_strides, ',') < std::ranges::count(event.input_shapes, ',');
}

void add_allocation(const JsonEvent& event, TraceBuilder& builder) {
  const bool has_failed = event.name == "[OutOfMemory]";
  if (!has_failed && event.name != "[memory]") return;
  profile::Allocation allocation{.time = *event.start,
                                 .track = builder.track(event.process, event.thread),
                                 .is_on_device = event.device_type.value_or(0) != 0,
                                 .address = event.address.value_or(0)};
  (has_failed ? allocation.refused_bytes : allocation.bytes) = *event.bytes;
  // The host's totals count only from the start of the recording, so they tell nothing new.
  if (allocation.is_on_device) {
    allocation.device = static_cast<int32_t>(event.device.value_or(0));
    allocation.total_bytes = event.total_bytes;
    allocation.reserved_bytes = event.reserved_bytes;
  }
  builder.profile().allocations.push_back(allocation);
}

// Work that is in no graph has the node 0.
TraceBuilder::GpuDetails gpu_details_of(const JsonEvent& event) {
  const std::optional<double> blocks = event.blocks_per_multiprocessor;
  return {event.launched_kernel, event.graph_node > 0 ? event.graph_node : std::nullopt,
          blocks > 0.0 && blocks < 0.5};
}

std::optional<int64_t> rank_in(std::string_view surroundings) {
  const size_t info = surroundings.find(R"("distributedInfo")");
  if (info == std::string_view::npos) return std::nullopt;
  const size_t key = surroundings.find(R"("rank")", info);
  return key == std::string_view::npos ? std::nullopt : number_after(surroundings.substr(key), ":");
}

// A trace may start with megabytes of settings, so any JSON may be one.
Confidence recognize_kineto(Input& input) {
  const auto is_known = [](const JsonEvent& event) { return kind_of(event).has_value(); };
  return input.has_early_event(is_known) ? Confidence::certain : Confidence::plausible;
}

Profiles read_kineto(Input& input) {
  TraceBuilder builder("kineto", "torch.profiler", &input.limits());
  add_kineto_events(input.events(), builder);
  profile::Profile profile = std::move(builder).finish();
  profile.context.rank = rank_in(input.events().surroundings());
  describe_gpus(input.events().surroundings(), profile);
  input.events().report_damage(profile.context);
  report_trace_losses(profile);
  return if_any_times(std::move(profile));
}

}  // namespace

void add_kineto_events(JsonEventReader& events, TraceBuilder& builder) {
  UnreadParts unread;
  events.read([&](const JsonEvent& event) {
    if (event.bytes && event.start) add_allocation(event, builder);
    const std::optional<SiteKind> kind = event.phase == "X" ? kind_of(event) : std::nullopt;
    if (!kind) {
      // Kineto writes no pairs of a beginning and an end, but a tool that merges traces may.
      const bool has_duration = event.phase == "X" || event.phase == "B" || event.phase == "b";
      if (has_duration && !is_irrelevant(event.category)) {
        unread.add(event.category.empty() ? event.name : event.category);
      }
      return;
    }
    const std::string_view name =
        kind == SiteKind::layer ? module_in_range(event.name).value_or(event.name) : event.name;
    const TorchArguments arguments{event.input_shapes, event.input_types, event.input_values,
                                   has_sparse_factor(event)};
    const bool is_on_device = profile::is_device_work(*kind);
    profile::Span span{.start = *event.start,
                       .duration = *event.duration,
                       .site = is_on_device || kind == SiteKind::api
                                   ? builder.gpu_site(*kind, name, gpu_details_of(event))
                                   : builder.site(*kind, name, arguments)};
    span.track = is_on_device ? builder.track(0, event.stream.value_or(event.thread),
                                              event.device.value_or(event.process))
                              : builder.track(event.process, event.thread);
    if (is_on_device || kind == SiteKind::api) {
      if (event.correlation) span.link = profile::sequence_link(*event.correlation, 0);
    } else if (event.sequence >= 0) {
      span.link = profile::sequence_link(*event.sequence, event.forward_thread.value_or(0));
    }
    builder.add(span);
  });
  unread.report("event", builder.profile().context);
}

Reader kineto_reader() { return {Form::json, recognize_kineto, read_kineto}; }

}  // namespace layerprof::import
