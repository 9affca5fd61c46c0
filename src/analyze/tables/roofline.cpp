#include "analyze/tables/roofline.h"

#include <algorithm>
#include <cmath>

namespace layerprof::analyze {

double least_time_ms(const profile::Ceilings& ceilings, double flops, double bytes,
                     bool is_integer) {
  // A node that works in place needs room for only half of what it reads and writes.
  const auto level = std::ranges::find_if(ceilings.bandwidths, [bytes](const auto& bandwidth) {
    return bytes / 2 <= static_cast<double>(bandwidth.working_set_bytes);
  });
  const double gbytes_per_s =
      (level == ceilings.bandwidths.end() ? ceilings.bandwidths.back() : *level).gbytes_per_s;
  const double gflops = is_integer ? ceilings.int8_gops : ceilings.gflops;
  return std::max(flops / gflops, bytes / gbytes_per_s) / nanoseconds_per_ms;
}

void WorkSum::add(const profile::Profile& profile, const profile::Site& site, double calls,
                  double self_ms) {
  accumulate(bytes_, site.work.bytes, calls);
  if (!site.work.flops) return;
  accumulate(flops_, site.work.flops, calls);
  counted_ms_ += self_ms;
  if (const auto& ceilings = profile.context.hardware.ceilings) {
    accumulate(
        least_ms_,
        least_time_ms(*ceilings, *site.work.flops, site.work.bytes.value_or(0), site.is_integer),
        calls);
  }
}

void WorkSum::add(const WorkSum& other) {
  accumulate(flops_, other.flops_);
  accumulate(bytes_, other.bytes_);
  accumulate(least_ms_, other.least_ms_);
  counted_ms_ += other.counted_ms_;
}

WorkSum WorkSum::per_run(double runs) const {
  WorkSum mean = *this;
  for (Figure* const sum : {&mean.flops_, &mean.bytes_, &mean.least_ms_}) {
    if (*sum) **sum /= runs;
  }
  mean.counted_ms_ /= runs;
  return mean;
}

Throughput WorkSum::throughput() const {
  Throughput throughput{.flops = flops_, .bytes = bytes_};
  if (counted_ms_ <= 0) return throughput;
  if (flops_.value_or(0) > 0)
    throughput.gflops_per_s = *flops_ / (counted_ms_ * nanoseconds_per_ms);
  if (least_ms_.value_or(0) > 0) throughput.roofline = *least_ms_ / counted_ms_;
  return throughput;
}

Throughput WorkSum::throughput_in(Figure row_ms) const {
  // The two are often one time, added up in a different order.
  if (std::abs(counted_ms_ - row_ms.value_or(0)) <= 1e-12 * counted_ms_) return throughput();
  WorkSum row = *this;
  row.counted_ms_ = 2 * counted_ms_ >= row_ms.value_or(0) ? row_ms.value_or(0) : 0;
  return row.throughput();
}

Throughput WorkSum::throughput_in(Figure host_ms, Figure device_ms) const {
  // Only work on the host can make the counted time longer than the GPU's.
  constexpr double rounding = 1.05;
  const bool ran_on_device = device_ms > 0.0 && counted_ms_ <= rounding * *device_ms;
  return throughput_in(ran_on_device ? device_ms : host_ms);
}

}  // namespace layerprof::analyze
