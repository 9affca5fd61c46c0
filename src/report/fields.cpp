#include "report/fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::report {
namespace {

using analyze::CallRow;
using analyze::Change;
using analyze::DeviceTime;
using analyze::Finding;
using analyze::GroupRow;
using analyze::LayerRow;
using analyze::MemoryChange;
using analyze::NodeRow;
using analyze::OpRow;
using analyze::StepRow;
using analyze::TensorRow;
using analyze::Throughput;

template <typename Member>
Value to_value(const Member& member) {
  if constexpr (std::is_enum_v<Member>) {
    return std::string(name_of(member));
  } else {
    return member;
  }
}

template <typename Known>
Value to_value(const std::optional<Known>& member) {
  if (!member) return {};
  if constexpr (std::is_arithmetic_v<Known>) {
    return static_cast<double>(*member);
  } else {
    return to_value(*member);
  }
}

template <auto member, typename Row>
Value get(const Row& row) {
  return to_value(row.*member);
}

// An empty text stands for an unknown one.
template <auto member, typename Row>
Value get_text(const Row& row) {
  return (row.*member).empty() ? Value() : Value(row.*member);
}

template <auto member, typename Row>
Value get_executed(const Row& row) {
  return to_value(row.executed.*member);
}

}  // namespace

template <>
std::span<const Field<LayerRow>> fields_of() {
  static constexpr Field<LayerRow> fields[] = {
      {"path", get<&LayerRow::path>},
      {"type", get_text<&LayerRow::type>},
      {"calls", get<&LayerRow::calls>},
      {"self_ms", get<&LayerRow::self_ms>},
      {"total_ms", get<&LayerRow::total_ms>},
      {"stddev_ms", get<&LayerRow::stddev_ms>},
      {"backward_self_ms", get<&LayerRow::backward_self_ms>},
      {"backward_ms", get<&LayerRow::backward_ms>},
      {"device_self_ms", get<&LayerRow::device_self_ms>},
      {"device_ms", get<&LayerRow::device_ms>},
      {"flops", get<&LayerRow::flops>},
      {"bytes", get<&LayerRow::bytes>},
      {"executed_flops", get_executed<&Throughput::flops>},
      {"executed_bytes", get_executed<&Throughput::bytes>},
      {"gflops_per_s", get_executed<&Throughput::gflops_per_s>},
      {"roofline", get_executed<&Throughput::roofline>},
      {"allocated_bytes", get<&LayerRow::allocated_bytes>},
      {"fused_into", get<&LayerRow::fused_into>},
      {"weight_bytes", get<&LayerRow::weight_bytes>},
      {"bytes_at_peak", get<&LayerRow::bytes_at_peak>},
  };
  return fields;
}

template <>
std::span<const Field<GroupRow>> fields_of() {
  static constexpr Field<GroupRow> fields[] = {
      {"path", get<&GroupRow::path>},
      {"type", get_text<&GroupRow::type>},
      {"count", get<&GroupRow::count>},
      {"total_ms", get<&GroupRow::total_ms>},
      {"backward_ms", get<&GroupRow::backward_ms>},
      {"device_ms", get<&GroupRow::device_ms>},
      {"flops", get<&GroupRow::flops>},
      {"bytes", get<&GroupRow::bytes>},
      {"odd_members", get<&GroupRow::odd_members>},
      {"weight_bytes", get<&GroupRow::weight_bytes>},
      {"bytes_at_peak", get<&GroupRow::bytes_at_peak>},
  };
  return fields;
}

template <>
std::span<const Field<NodeRow>> fields_of() {
  static constexpr Field<NodeRow> fields[] = {
      {"name", get<&NodeRow::name>},
      {"op", get_text<&NodeRow::op>},
      {"layer", get<&NodeRow::layer>},
      {"layers", get<&NodeRow::layers>},
      {"sources", get<&NodeRow::sources>},
      {"input_shapes", get<&NodeRow::input_shapes>},
      {"provider", get_text<&NodeRow::provider>},
      {"kernel", get_text<&NodeRow::kernel>},
      {"kernels", get<&NodeRow::kernels>},
      {"calls", get<&NodeRow::calls>},
      {"self_ms", get<&NodeRow::self_ms>},
      {"total_ms", get<&NodeRow::total_ms>},
      {"stddev_ms", get<&NodeRow::stddev_ms>},
      {"device_ms", get<&NodeRow::device_ms>},
      {"tuning_s", get<&NodeRow::tuning_s>},
      {"flops", get_executed<&Throughput::flops>},
      {"bytes", get_executed<&Throughput::bytes>},
      {"gflops_per_s", get_executed<&Throughput::gflops_per_s>},
      {"roofline", get_executed<&Throughput::roofline>},
      {"precision", get_text<&NodeRow::precision>},
      {"saved_ms", get<&NodeRow::saved_ms>},
      {"error_share", get<&NodeRow::error_share>},
  };
  return fields;
}

template <>
std::span<const Field<OpRow>> fields_of() {
  static constexpr Field<OpRow> fields[] = {
      {"name", get<&OpRow::name>},
      {"input_shapes", get<&OpRow::input_shapes>},
      {"calls", get<&OpRow::calls>},
      {"self_ms", get<&OpRow::self_ms>},
      {"total_ms", get<&OpRow::total_ms>},
      {"stddev_ms", get<&OpRow::stddev_ms>},
      {"device_ms", get<&OpRow::device_ms>},
      {"device_total_ms", get<&OpRow::device_total_ms>},
      {"self_memory_bytes", get<&OpRow::self_memory_bytes>},
      {"memory_bytes", get<&OpRow::memory_bytes>},
      {"device_self_memory_bytes", get<&OpRow::device_self_memory_bytes>},
      {"device_memory_bytes", get<&OpRow::device_memory_bytes>},
      {"flops", get_executed<&Throughput::flops>},
      {"bytes", get_executed<&Throughput::bytes>},
      {"gflops_per_s", get_executed<&Throughput::gflops_per_s>},
      {"roofline", get_executed<&Throughput::roofline>},
      {"precision", get_text<&OpRow::precision>},
  };
  return fields;
}

template <>
std::span<const Field<CallRow>> fields_of() {
  static constexpr Field<CallRow> fields[] = {
      {"name", get<&CallRow::name>},
      {"kind", get<&CallRow::kind>},
      {"calls", get<&CallRow::calls>},
      {"total_ms", get<&CallRow::total_ms>},
      {"min_ms", get<&CallRow::min_ms>},
      {"max_ms", get<&CallRow::max_ms>},
      {"compute_percent", get<&CallRow::compute_percent>},
      {"memory_percent", get<&CallRow::memory_percent>},
      {"occupancy_percent", get<&CallRow::occupancy_percent>},
  };
  return fields;
}

template <>
std::span<const Field<DeviceTime>> fields_of() {
  static constexpr Field<DeviceTime> fields[] = {
      {"id", get<&DeviceTime::device>},
      {"busy_ms", get<&DeviceTime::busy_ms>},
      {"span_ms", get<&DeviceTime::span_ms>},
      {"unattributed_ms", get<&DeviceTime::unattributed_ms>},
      {"unlaunched_ms", get<&DeviceTime::unlaunched_ms>},
      {"computation_ms", get<&DeviceTime::computation_ms>},
      {"exposed_communication_ms", get<&DeviceTime::exposed_communication_ms>},
  };
  return fields;
}

template <>
std::span<const Field<Finding>> fields_of() {
  static constexpr Field<Finding> fields[] = {
      {"kind", get<&Finding::kind>}, {"rows", get<&Finding::rows>},   {"ms", get<&Finding::ms>},
      {"text", get<&Finding::text>}, {"bytes", get<&Finding::bytes>},
  };
  return fields;
}

template <>
std::span<const Field<Change>> fields_of() {
  static constexpr Field<Change> fields[] = {
      {"path", get<&Change::path>},
      {"before_ms", get<&Change::before_ms>},
      {"after_ms", get<&Change::after_ms>},
      {"ratio", get<&Change::ratio>},
      {"ratio_low", get<&Change::ratio_low>},
      {"ratio_high", get<&Change::ratio_high>},
      {"verdict", get<&Change::verdict>},
      {"merged", get<&Change::merged>},
      {"before_kernel", get_text<&Change::before_kernel>},
      {"after_kernel", get_text<&Change::after_kernel>},
      {"before_result", get<&Change::before_result>},
      {"after_result", get<&Change::after_result>},
  };
  return fields;
}

template <>
std::span<const Field<MemoryChange>> fields_of() {
  static constexpr Field<MemoryChange> fields[] = {
      {"path", get<&MemoryChange::path>},
      {"before_bytes", get<&MemoryChange::before_bytes>},
      {"after_bytes", get<&MemoryChange::after_bytes>},
      {"before_result", get<&MemoryChange::before_result>},
      {"after_result", get<&MemoryChange::after_result>},
  };
  return fields;
}

// JSON also gives `warm`, which is neither a number nor a text.
template <>
std::span<const Field<StepRow>> fields_of() {
  static constexpr Field<StepRow> fields[] = {
      {"total_ms", get<&StepRow::total_ms>},
      {"data_ms", get<&StepRow::data_ms>},
      {"forward_ms", get<&StepRow::forward_ms>},
      {"backward_ms", get<&StepRow::backward_ms>},
      {"communication_ms", get<&StepRow::communication_ms>},
      {"optimizer_ms", get<&StepRow::optimizer_ms>},
      {"other_ms", get<&StepRow::other_ms>},
  };
  return fields;
}

// JSON also gives `shape`.
template <>
std::span<const Field<TensorRow>> fields_of() {
  static constexpr Field<TensorRow> fields[] = {
      {"name", get_text<&TensorRow::name>}, {"kind", get<&TensorRow::kind>},
      {"layer", get<&TensorRow::layer>},    {"type", get_text<&TensorRow::type>},
      {"bytes", get<&TensorRow::bytes>},    {"start_ms", get<&TensorRow::start_ms>},
      {"end_ms", get<&TensorRow::end_ms>},
  };
  return fields;
}

size_t find_sort_column(std::span<const std::string_view> names, std::string_view column) {
  static const std::multimap<std::string_view, std::string_view> headings = {
      {"time", "total_ms"},
      {"host", "total_ms"},
      {"forward", "total_ms"},
      {"gpu", "device_ms"},
      {"share", "total_ms"},
      {"own", "self_ms"},
      {"own_ms", "self_ms"},
      {"self", "total_ms"},
      {"own", "total_ms"},
      {"spread", "stddev_ms"},
      {"flop", "flops"},
      {"gflops", "gflops_per_s"},
      {"gflop/s", "gflops_per_s"},
      {"roof", "roofline"},
      {"name", "path"},
      {"layer", "path"},
      {"node", "name"},
      {"op", "name"},
      {"operator", "op"},
      {"operator", "name"},
      {"kernel", "name"},
      {"alloc", "allocated_bytes"},
      {"peak", "bytes_at_peak"},
      {"weights", "weight_bytes"},
      // As torch.profiler's sort_by has them.
      {"self_cpu_time_total", "self_ms"},
      {"cpu_time_total", "total_ms"},
      {"self_cuda_time_total", "device_self_ms"},
      {"self_cuda_time_total", "device_ms"},
      {"cuda_time_total", "device_total_ms"},
      {"cuda_time_total", "device_ms"},
      {"self_cpu_memory_usage", "self_memory_bytes"},
      {"cpu_memory_usage", "memory_bytes"},
      {"self_cuda_memory_usage", "device_self_memory_bytes"},
      {"cuda_memory_usage", "device_memory_bytes"},
      {"count", "calls"}};
  const std::string typed = to_lower(column);
  std::vector<std::string> meanings = {typed, typed + "_ms"};
  const auto [first, last] = headings.equal_range(typed);
  for (auto heading = first; heading != last; ++heading) meanings.emplace_back(heading->second);
  for (const std::string& meaning : meanings) {
    const auto found = std::ranges::find(names, meaning);
    if (found != names.end()) return found - names.begin();
  }
  throw UsageError(fmt::format("--sort {}: this view has no such column; it has {}", column,
                               fmt::join(names, ", ")));
}

}  // namespace layerprof::report
