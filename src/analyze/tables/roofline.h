// Compares the work that was done with the most that the machine can do.
#pragma once

#include "analyze/gpu/precision.h"
#include "analyze/report.h"
#include "profile/profile.h"

namespace layerprof::analyze {

// The bandwidth of the fastest level of memory that holds this many bytes.
double gbytes_per_s_for(const profile::Ceilings& ceilings, double working_set_bytes);

// The processor's peak for the type in which the site multiplies.
double gflops_for(const profile::Ceilings& ceilings, const profile::Site& site);

// Adds up the work of the sites that make a row.
class WorkSum {
 public:
  // With `on_gpu`, the work is held against the GPU's peaks, and otherwise against the processor's.
  void add(const profile::Profile& profile, const profile::Site& site, double calls, double self_ms,
           std::optional<Precision> on_gpu = std::nullopt);
  void add(const WorkSum& other);
  // Of a sum over this many runs.
  WorkSum per_run(double runs) const;

  // The rates are over the time of the sites whose FLOPs are known.
  Throughput throughput() const;
  // The rates are over the time that is printed in the row, so that they follow from its figures.
  // They are blank if the FLOPs of most of that time are unknown.
  Throughput throughput_in(Figure row_ms) const;
  // The same for a row with a time on each clock. Work that ran on a GPU is set against the GPU's.
  Throughput throughput_in(Figure host_ms, Figure device_ms) const;

 private:
  Figure flops_;
  Figure bytes_;
  double streamed_bytes_ = 0;
  Figure least_ms_;
  double memory_ms_ = 0;  // The part of the least time in which memory is the limit.
  double counted_ms_ = 0;

  void add_least_time(double arithmetic_ms, double memory_ms, double calls);
};

// Adds `term` if it is known; the sum is unknown until one term is.
inline void accumulate(Figure& sum, Figure term, double factor = 1) {
  if (term) sum = sum.value_or(0) + *term * factor;
}

}  // namespace layerprof::analyze
