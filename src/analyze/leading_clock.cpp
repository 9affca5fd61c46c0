#include "analyze/leading_clock.h"

#include "analyze/tables/roofline.h"

namespace layerprof::analyze {

RowTime LeadingClock::whole() const {
  if (!is_device_) return {result_.profiled_ms, result_.profiled_stddev_ms};
  RowTime time{.mean_ms = 0};
  for (const CallRow& kernel : result_.kernels) accumulate(time.mean_ms, kernel.total_ms);
  return time;
}

RowTime LeadingClock::unattributed() const {
  if (is_device_) return {result_.device.unattributed_ms};
  return {result_.unattributed_ms, result_.unattributed_stddev_ms};
}

RowTime LeadingClock::total(const LayerRow& layer) const {
  if (is_device_) return {layer.device_ms, layer.device_stddev_ms};
  return {layer.total_ms, layer.stddev_ms};
}

RowTime LeadingClock::own(const LayerRow& layer) const {
  return {is_device_ ? layer.device_self_ms : layer.self_ms};
}

RowTime LeadingClock::own(const NodeRow& node) const {
  if (is_device_) return {node.device_ms};
  // The deviation is that of its total.
  return {node.self_ms, node.self_ms == node.total_ms ? node.stddev_ms : std::nullopt};
}

RowTime LeadingClock::own(const OpRow& op) const {
  if (is_device_) return {op.device_ms};
  return {op.self_ms, op.stddev_ms};
}

}  // namespace layerprof::analyze
