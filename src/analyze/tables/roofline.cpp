#include "analyze/tables/roofline.h"

#include <algorithm>
#include <cmath>

namespace layerprof::analyze {

namespace {

// Weights are read once in a run, so all the model's other weights pass through the caches before
// their next use. Other tensors have just been written, and are in the level that can hold them.
double traffic_ms(const profile::Hardware& hardware, const profile::Work& work) {
  const double bytes = work.bytes.value_or(0);
  // A node that works in place needs room for only half of what it reads and writes.
  const double near_rate = gbytes_per_s_for(*hardware.ceilings, bytes / 2);
  const double streaming_rate = std::min(
      near_rate, gbytes_per_s_for(*hardware.ceilings, hardware.streamed_bytes.value_or(0)));
  const double streamed = std::min(work.streamed_bytes, bytes);
  return (streamed / streaming_rate + (bytes - streamed) / near_rate) / nanoseconds_per_ms;
}

}  // namespace

double gbytes_per_s_for(const profile::Ceilings& ceilings, double working_set_bytes) {
  const auto level = std::ranges::find_if(ceilings.bandwidths, [=](const auto& bandwidth) {
    return working_set_bytes <= static_cast<double>(bandwidth.working_set_bytes);
  });
  return (level == ceilings.bandwidths.end() ? ceilings.bandwidths.back() : *level).gbytes_per_s;
}

double gflops_for(const profile::Ceilings& ceilings, const profile::Site& site) {
  if (site.is_integer) return ceilings.int8_gops;
  // A vector holds twice as many values of 16 bits as floats.
  return ceilings.gflops * (site.precision && site.precision->multiplied_bits == 16 ? 2 : 1);
}

void WorkSum::add(const profile::Profile& profile, const profile::Site& site, double calls,
                  double self_ms, std::optional<Precision> on_gpu) {
  accumulate(bytes_, site.work.bytes, calls);
  streamed_bytes_ += calls * site.work.streamed_bytes;
  if (!site.work.flops) return;
  accumulate(flops_, site.work.flops, calls);
  counted_ms_ += self_ms;
  const profile::Hardware& hardware = profile.context.hardware;
  if (on_gpu && hardware.gpu_peaks) {
    add_least_time(
        *site.work.flops / peak_gflops(*hardware.gpu_peaks, *on_gpu) / nanoseconds_per_ms,
        site.work.bytes.value_or(0) / hardware.gpu_peaks->gbytes_per_s / nanoseconds_per_ms, calls);
  }
  if (on_gpu || !hardware.ceilings) return;
  const double gflops = gflops_for(*hardware.ceilings, site);
  add_least_time(*site.work.flops / gflops / nanoseconds_per_ms, traffic_ms(hardware, site.work),
                 calls);
}

void WorkSum::add_least_time(double arithmetic_ms, double memory_ms, double calls) {
  accumulate(least_ms_, std::max(arithmetic_ms, memory_ms), calls);
  if (memory_ms > arithmetic_ms) memory_ms_ += calls * memory_ms;
}

void WorkSum::add(const WorkSum& other) {
  accumulate(flops_, other.flops_);
  accumulate(bytes_, other.bytes_);
  accumulate(least_ms_, other.least_ms_);
  streamed_bytes_ += other.streamed_bytes_;
  memory_ms_ += other.memory_ms_;
  counted_ms_ += other.counted_ms_;
}

WorkSum WorkSum::per_run(double runs) const {
  WorkSum mean = *this;
  for (Figure* const sum : {&mean.flops_, &mean.bytes_, &mean.least_ms_}) {
    if (*sum) **sum /= runs;
  }
  mean.streamed_bytes_ /= runs;
  mean.memory_ms_ /= runs;
  mean.counted_ms_ /= runs;
  return mean;
}

Throughput WorkSum::throughput() const {
  Throughput throughput{.flops = flops_, .bytes = bytes_, .streamed_bytes = streamed_bytes_};
  if (least_ms_ > 0.0) throughput.memory_share = memory_ms_ / *least_ms_;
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
