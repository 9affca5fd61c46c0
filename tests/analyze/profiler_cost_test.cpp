// Each profile is made from true times and a planted cost, which the correction must find again.
#include "analyze/timeline/profiler_cost.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "analyze/analyze.h"

namespace layerprof::analyze {
namespace {

using profile::Nanoseconds;
using profile::Profile;

constexpr Nanoseconds us = 1000;

struct PlantedCost {
  Nanoseconds inside = 0;   // Of each call.
  Nanoseconds between = 0;  // After each call.
  double noise = 0;         // How much the speed of whole runs varies.
};

// Twenty runs, in which each time is that of one layer's only call.
Profile record(const std::vector<Nanoseconds>& true_times, PlantedCost cost,
               const char* source = "ort") {
  Profile profile{.context = {.source = profile::source_named(source)}};
  profile.tracks.resize(1);
  profile.add_layer("", "", profile::no_layer);
  for (size_t index = 0; index < true_times.size(); ++index) {
    profile.add_site({.layer = profile.add_layer("n" + std::to_string(index), "", 0)});
  }
  std::mt19937 random(true_times.size());
  std::uniform_real_distribution<double> speed(1 - cost.noise, 1 + cost.noise);
  const auto scaled = [](Nanoseconds time, double factor) {
    return static_cast<Nanoseconds>(static_cast<double>(time) * factor);
  };
  Nanoseconds now = 0;
  for (int run = 0; run < 20; ++run) {
    const Nanoseconds start = now;
    const double factor = speed(random);
    for (profile::SiteId site = 0; site < std::ssize(true_times); ++site) {
      profile.spans.push_back({now, scaled(true_times[site], factor) + cost.inside, site});
      now = profile.spans.back().end() + cost.between;
    }
    profile.runs.push_back({start, now - start});
    profile.plain_run_times.push_back(
        scaled(std::reduce(true_times.begin(), true_times.end()), speed(random)));
  }
  return profile;
}

Result corrected(Profile& profile) {
  take_out_profiler_cost(profile);
  return analyze_profile(profile);
}

double share_of_first(const Result& result) {
  return result.layers.at(1).total_ms.value() / result.profiled_ms.value();
}

// The first has three quarters of the time.
std::vector<Nanoseconds> one_large_and_2000_tiny() {
  std::vector<Nanoseconds> times(2001, 1 * us);
  times.front() = 6000 * us;
  return times;
}

TEST(ProfilerCost, ALargeNodeBesideTinyOnesGetsItsTrueShare) {
  for (const PlantedCost cost : {PlantedCost{4 * us, 4 * us, 0.02}, PlantedCost{2 * us, 9 * us},
                                 PlantedCost{6 * us, 3 * us, 0.05}}) {
    Profile profile = record(one_large_and_2000_tiny(), cost);
    EXPECT_LT(share_of_first(analyze_profile(profile)), 0.3);
    const Result result = corrected(profile);
    EXPECT_NEAR(share_of_first(result), 0.75, 0.03);
    const double planted_ms = in_ms(2001 * (cost.inside + cost.between));
    EXPECT_NEAR(in_ms(result.context.timing.profiler_time).value(), planted_ms, 0.03 * planted_ms);
  }
}

TEST(ProfilerCost, TheTimeThatIsLeftIsTheNodesAndNotTheGaps) {
  Profile profile = record(one_large_and_2000_tiny(), {2 * us, 5 * us});
  const Result result = corrected(profile);
  EXPECT_NEAR(result.layers.front().total_ms.value(), 8, 0.05);
}

TEST(ProfilerCost, WhatIsTakenOutAndWhatIsLeftAddUpToTheRecordedRun) {
  Profile profile = record(one_large_and_2000_tiny(), {3 * us, 5 * us});
  const double recorded_ms = analyze_profile(profile).profiled_ms.value();
  const Result result = corrected(profile);
  EXPECT_NEAR(*result.profiled_ms + *in_ms(result.context.timing.profiler_time), recorded_ms, 1e-5);
  for (const LayerRow& layer : result.layers) EXPECT_GT(layer.total_ms, 0);
}

TEST(ProfilerCost, ASlowerProfiledSessionIsNotTakenForTheCostOfAFewCalls) {
  Profile profile = record({50'000 * us, 30'000 * us}, {5 * us, 5 * us});
  for (Nanoseconds& time : profile.plain_run_times) time -= time / 10;
  const Result result = corrected(profile);
  EXPECT_LT(result.context.timing.profiler_time, 200 * us);
  EXPECT_NEAR(share_of_first(result), 5.0 / 8, 0.002);
}

TEST(ProfilerCost, RunsThatStandOutOnlyAfterTheCorrectionDoNotAddToIt) {
  Profile profile = record(one_large_and_2000_tiny(), {10 * us, 20 * us});
  // In every fourth run the large node is held up for 5 ms, which is under 10% of a profiled run.
  Nanoseconds delay = 0;
  for (size_t run = 0; run < profile.runs.size(); ++run) {
    const Nanoseconds held_up = run % 4 == 0 ? 5000 * us : 0;
    const std::span calls = std::span(profile.spans).subspan(run * 2001, 2001);
    profile.runs[run] = {profile.runs[run].start + delay, profile.runs[run].duration + held_up};
    calls.front().start += delay;
    calls.front().duration += held_up;
    delay += held_up;
    for (profile::Span& call : calls.subspan(1)) call.start += delay;
  }
  const Result result = corrected(profile);
  EXPECT_EQ(result.dropped_runs, 5);
  EXPECT_NEAR(result.profiled_ms.value(), 8, 0.05);
}

TEST(ProfilerCost, PyTorchsIsTakenOutOnlyWhereItMatters) {
  Profile tiny_calls = record(one_large_and_2000_tiny(), {3 * us, 3 * us}, "torch");
  EXPECT_NEAR(share_of_first(corrected(tiny_calls)), 0.75, 0.03);
  Profile large_calls = record({5000 * us, 3000 * us}, {3 * us, 3 * us}, "torch");
  EXPECT_EQ(corrected(large_calls).context.timing.profiler_time, 0);
}

TEST(ProfilerCost, WithNoPlainRunsNothingIsChanged) {
  Profile profile = record(one_large_and_2000_tiny(), {4 * us, 4 * us});
  profile.plain_run_times.clear();
  const std::vector<profile::Span> before = profile.spans;
  take_out_profiler_cost(profile);
  EXPECT_TRUE(profile.spans == before);
  EXPECT_EQ(profile.context.timing.profiler_time, std::nullopt);
}

}  // namespace
}  // namespace layerprof::analyze
