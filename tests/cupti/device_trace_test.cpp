#include "collect/onnx/recording/device_trace.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>

#include "analyze/analyze.h"
#include "import/nvidia/gpu_trace.h"

namespace layerprof::collect {
namespace {

using profile::Nanoseconds;
using profile::SiteKind;

constexpr Nanoseconds microsecond = 1000;
constexpr int64_t thread = 4242;
constexpr int64_t stream = 7;

// A session as it really went, and as the runtime and CUPTI would each record it.
class Session {
 public:
  Session(int nodes, uint64_t seed) : random_(seed), planted_(nodes, 0) {
    nodes_.tracks.push_back({.thread = thread});
    for (int node = 0; node < nodes; ++node) {
      const profile::StringId name = nodes_.strings.intern("node" + std::to_string(node));
      nodes_.add_site({.name = name, .op = name});
    }
  }

  // Nodes and calls are only nanoseconds apart, where the runtime counts microseconds.
  void run(bool is_measured) {
    now_ += draw(5 * microsecond, 900 * microsecond);
    const Nanoseconds run_start = rounded(now_);
    const Nanoseconds shift =
        (nodes_.runs.empty() ? 0 : nodes_.runs.back().end() + 10'000) - run_start;
    now_ += 2 * microsecond;
    outside_nodes_ += launch(is_measured);
    now_ += 2 * microsecond;
    for (int node = 0; node < std::ssize(planted_); ++node) {
      const Nanoseconds start = now_ += draw(microsecond, 2 * microsecond);
      for (int64_t count = draw(1, 3); count > 0; --count) planted_[node] += launch(is_measured);
      now_ += draw(1, 300);
      if (!is_measured) continue;
      nodes_.spans.push_back({rounded(start) + shift, rounded(now_ - start), node});
    }
    now_ = gpu_free_ + 2 * microsecond;
    if (!is_measured) return;
    nodes_.runs.push_back({run_start + shift, rounded(now_ - run_start)});
    trace_.run_starts.push_back(origin + run_start);
  }

  analyze::Result join() {
    trace_.profile = std::move(gpu_).finish();
    EXPECT_TRUE(join_device_trace(trace_, nodes_));
    return analyze::analyze_profile(nodes_);
  }

  double planted_ms(size_t node) const { return per_run(planted_[node]); }
  double outside_nodes_ms() const { return per_run(outside_nodes_); }

 private:
  static constexpr Nanoseconds origin = 1'800'000'000'000'000'123;

  static Nanoseconds rounded(Nanoseconds time) { return time / microsecond * microsecond; }
  int64_t draw(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }
  double per_run(Nanoseconds time) const {
    return static_cast<double>(time) / 1e6 / static_cast<double>(nodes_.runs.size());
  }

  // Returns the time of its kernel, if that counts.
  Nanoseconds launch(bool is_measured) {
    const Nanoseconds start = now_ += draw(1, 300);
    now_ += draw(200, 4 * microsecond);
    gpu_.add_call("cudaLaunchKernel", {origin + start, origin + now_, thread}, ++correlation_);
    const Nanoseconds begin = std::max(gpu_free_, now_);
    gpu_free_ = begin + draw(microsecond, 50 * microsecond);
    gpu_.add_work(SiteKind::kernel, "kernel", {}, 0, {origin + begin, origin + gpu_free_, stream},
                  correlation_);
    return is_measured ? gpu_free_ - begin : 0;
  }

  std::mt19937_64 random_;
  profile::Profile nodes_;
  import::GpuTraceBuilder gpu_{"cupti", "CUPTI"};
  DeviceTrace trace_;
  std::vector<Nanoseconds> planted_;
  Nanoseconds outside_nodes_ = 0;
  Nanoseconds now_ = 0;
  Nanoseconds gpu_free_ = 0;
  int64_t correlation_ = 0;
};

RC_GTEST_PROP(DeviceTrace, EachNodeGetsTheTimeOfItsOwnKernels, (uint64_t seed)) {
  const int nodes = *rc::gen::inRange(1, 30);
  Session session(nodes, seed);
  for (const bool is_measured : {false, true, true, false, true, false}) session.run(is_measured);
  const analyze::Result result = session.join();

  RC_ASSERT(std::ssize(result.nodes) == nodes);
  double in_nodes_ms = 0;
  for (size_t node = 0; node < result.nodes.size(); ++node) {
    RC_ASSERT(std::abs(*result.nodes[node].device_ms - session.planted_ms(node)) < 1e-9);
    in_nodes_ms += session.planted_ms(node);
  }
  RC_ASSERT(std::abs(*result.kernels.at(0).total_ms - in_nodes_ms - session.outside_nodes_ms()) <
            1e-9);
}

TEST(DeviceTrace, TheTimeBetweenRunsIsNotIdleTime) {
  profile::Profile profile{.tracks = {{.thread = stream, .device = 0}}};
  const profile::SiteId kernel = profile.add_site({.kind = SiteKind::kernel});
  for (const Nanoseconds start : {0, 50'000'000}) {
    profile.runs.push_back({start, 5'000'000});
    profile.spans.push_back({start + 1'000'000, 1'000'000, kernel});
    profile.spans.push_back({start + 3'000'000, 1'000'000, kernel});
  }
  const analyze::DeviceTime device = analyze::analyze_profile(profile).device;
  EXPECT_DOUBLE_EQ(*device.busy_ms, 2);
  EXPECT_DOUBLE_EQ(*device.span_ms, 3);
}

}  // namespace
}  // namespace layerprof::collect
