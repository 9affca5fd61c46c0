// Reads a result's times by the clock that matters: the GPU's if the host only queued the work, and
// otherwise the host's. Tables that set results side by side have room for only one time a row.
#pragma once

#include "analyze/report.h"

namespace layerprof::analyze {

struct RowTime {
  Figure mean_ms;
  Figure stddev_ms;
};

// It refers to the result, which must outlive it.
class LeadingClock {
 public:
  explicit LeadingClock(const Result& result)
      : result_(result), is_device_(result.is_led_by_device()) {}

  RowTime whole() const;  // Of a profiled run.
  RowTime unattributed() const;
  RowTime total(const LayerRow& layer) const;
  RowTime own(const LayerRow& layer) const;
  RowTime own(const NodeRow& node) const;
  RowTime own(const OpRow& op) const;
  static RowTime own(const CallRow& call) { return {call.total_ms}; }

 private:
  const Result& result_;
  bool is_device_;
};

// The time of a profiled run by that clock, or 0 if it is not known.
inline double leading_ms(const Result& result) {
  return LeadingClock(result).whole().mean_ms.value_or(0);
}

}  // namespace layerprof::analyze
