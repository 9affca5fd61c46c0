#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <cmath>

#include "analyze/analyze.h"
#include "analyze/tables/roofline.h"
#include "support/random_profile.h"

namespace layerprof::analyze {
namespace {

using profile::Profile;
using profile::Span;

constexpr profile::Nanoseconds ms = 1'000'000;

// Each layer's own time a run, in nanoseconds, found by looking at every nanosecond.
std::vector<double> count_nanoseconds(const Profile& profile) {
  std::vector<double> own(profile.layers.size(), 0);
  for (profile::Nanoseconds now = 0; now < profile.runs.back().end(); ++now) {
    std::map<profile::TrackId, const Span*> innermost;
    for (const Span& span : profile.spans) {
      if (span.start > now || span.end() <= now) continue;
      const Span*& best = innermost[span.track];
      if (best == nullptr || span.duration < best->duration) best = &span;
    }
    for (const auto& [track, span] : innermost) {
      own[profile.sites[span->site].layer] +=
          1.0 / static_cast<double>(innermost.size() * profile.runs.size());
    }
  }
  return own;
}

// Runs of one layer of one node, which takes all but a millisecond of each.
Profile runs_of(const std::vector<int>& profiled_ms, int plain_ms) {
  Profile profile;
  profile.tracks.resize(1);
  profile.add_site({.layer = profile.add_layer("", "", profile::no_layer), .work = {2e9, 8}});
  for (const int time : profiled_ms) {
    const profile::Nanoseconds start = profile.runs.empty() ? 0 : profile.runs.back().end();
    profile.runs.push_back({start, time * ms});
    profile.spans.push_back({start, (time - 1) * ms});
    profile.plain_run_times.push_back(plain_ms * ms);
  }
  return profile;
}

std::vector<std::string> warning_kinds(const Profile& profile) {
  std::vector<std::string> kinds;
  const Result result = analyze_profile(profile);
  kinds.reserve(result.context.warnings.size());
  for (const profile::Warning& warning : result.context.warnings)
    kinds.emplace_back(name_of(warning.kind));
  return kinds;
}

TEST(Roof, WeightsComeFromTheLevelThatHoldsAllOfThem) {
  const auto roof_with = [](double all_weights_bytes) {
    Profile profile = runs_of({3, 3}, 3);
    profile.sites[0].work = {.flops = 1e6, .bytes = 1e7, .streamed_bytes = 1e7};
    profile.context.hardware.ceilings = {100, 200, {{30'000'000, 100}, {1'000'000'000, 10}}};
    profile.context.hardware.streamed_bytes = all_weights_bytes;
    return analyze_profile(profile).nodes.at(0).executed.roofline.value();
  };
  EXPECT_DOUBLE_EQ(roof_with(2e7), 0.1 / 2);
  EXPECT_DOUBLE_EQ(roof_with(5e8), 1.0 / 2);
}

// One run of 25 calls of an operator with no formula, of which the first `long_calls` are long.
Profile calls_with(int long_calls) {
  Profile profile{.context = {.source = profile::source_named("torch")}, .tracks = {{}}};
  const profile::StringId name = profile.strings.intern("aten::unheard_of");
  profile.add_site({.kind = profile::SiteKind::op, .name = name, .op = name});
  for (int call = 0; call < 25; ++call) {
    const profile::Nanoseconds start = call == 0 ? 0 : profile.spans.back().end();
    profile.spans.push_back({start, call < long_calls ? 4 * ms : 2000});
  }
  return profile;
}

TEST(Warnings, ACallThatWasHeldUpIsNotTakenForUnknownWork) {
  EXPECT_THAT(warning_kinds(calls_with(2)), ::testing::IsEmpty());
  EXPECT_THAT(warning_kinds(calls_with(24)), ::testing::ElementsAre("flops-unknown"));
}

TEST(Warnings, FewerThreadsAreNoRemedyOnAGpu) {
  Profile profile{.context = {.source = profile::source_named("ort"),
                              .backend = profile::backend_named("native"),
                              .timing = {.waiting_share = 0.5}}};
  const auto text = [&profile] { return analyze_profile(profile).context.warnings.at(0).text; };
  EXPECT_THAT(text(), ::testing::HasSubstr("--threads"));
  profile.context.backend = profile::backend_named("native:cuda");
  EXPECT_THAT(text(), ::testing::Not(::testing::HasSubstr("--threads")));
}

TEST(AddingUp, EachNanosecondHasOneOwner) {
  EXPECT_TRUE(rc::check([](unsigned seed) {
    const Profile profile = testing::RandomProfile(seed).make();
    const Result result = analyze_profile(profile);
    const std::vector<double> expected = count_nanoseconds(profile);
    double sum = 0;
    for (size_t index = 0; index < expected.size(); ++index) {
      RC_ASSERT(std::abs(*result.layers[index].self_ms * ms - expected[index]) < 1e-6);
      sum += *result.layers[index].self_ms;
    }
    RC_ASSERT(std::abs(sum + *result.unattributed_ms - *result.profiled_ms) < 1e-12);
    RC_ASSERT(std::abs(sum - *result.layers[0].total_ms) < 1e-12);
    for (const OpRow& op : result.ops) sum -= *op.self_ms;  // These are not shared between threads.
    RC_ASSERT((profile.tracks.size() == 1 ? std::abs(sum) : sum) < 1e-12);
  }));
}

TEST(AddingUp, ASpanThatRoundingLetsOutOfItsParentIsCutToFit) {
  Profile profile = runs_of({10}, 10);
  profile.add_site({.layer = profile.add_layer("inner", "", profile::root_layer)});
  profile.spans.push_back({5 * ms, 4 * ms + 1000, 1});
  const Result result = analyze_profile(profile);
  EXPECT_DOUBLE_EQ(*result.layers[1].self_ms, 4);
  EXPECT_DOUBLE_EQ(*result.layers[0].total_ms, 9);
}

TEST(AddingUp, ADisturbedRunIsDroppedWhole) {
  const Result result = analyze_profile(runs_of({10, 10, 50, 10, 10, 10}, 10));
  EXPECT_EQ(result.runs, 6);
  EXPECT_EQ(result.dropped_runs, 1);
  EXPECT_DOUBLE_EQ(*result.profiled_ms, 10);
  EXPECT_DOUBLE_EQ(*result.layers[0].self_ms, 9);
}

TEST(AddingUp, TheHeadlineIsUnprofiledAndNothingIsRescaled) {
  const Result result = analyze_profile(runs_of({21, 21}, 7));
  EXPECT_DOUBLE_EQ(result.wall_ms->mean, 7);
  EXPECT_DOUBLE_EQ(*result.layers[0].total_ms, 20);
  EXPECT_DOUBLE_EQ(*result.overhead, 2);
}

TEST(Warnings, AHealthyProfileHasNone) {
  Profile profile = runs_of({102, 101, 103}, 100);
  profile.context.timing.waiting_share = 0.01;
  EXPECT_THAT(warning_kinds(profile), ::testing::IsEmpty());
}

TEST(Warnings, NameACostlyProfilerAndABusyNeighbour) {
  Profile profile = runs_of({21, 21}, 7);
  profile.context.timing.waiting_share = 0.3;
  EXPECT_THAT(warning_kinds(profile), ::testing::ElementsAre("noisy", "overhead"));
}

TEST(Warnings, OneUnluckyProfiledRunIsNotTheProfilersCost) {
  EXPECT_THAT(warning_kinds(runs_of({840, 850, 1290}, 836)), ::testing::IsEmpty());
}

TEST(Roofline, IsBoundByArithmeticOrByTheLevelOfMemoryThatHoldsTheData) {
  const profile::Ceilings ceilings{100, 400, {{1'000'000, 200}, {1'000'000'000, 10}}};
  const auto least_ms = [&](const profile::Site& site, double streamed_in_all = 0) {
    const Profile machine{
        .context = {.hardware = {.ceilings = ceilings, .streamed_bytes = streamed_in_all}}};
    WorkSum sum;
    sum.add(machine, site, 1, 1);
    return sum.throughput().roofline.value_or(0);
  };
  EXPECT_DOUBLE_EQ(least_ms({.work = {1e9, 1e6}}), 10);
  EXPECT_DOUBLE_EQ(least_ms({.work = {1e9, 1e6}, .is_integer = true}), 2.5);
  EXPECT_DOUBLE_EQ(least_ms({.work = {0, 1e6}}), 0.005);
  EXPECT_DOUBLE_EQ(least_ms({.work = {0, 1e10}}), 1000);
  // Weights that fit a cache come from memory if the whole model's do not fit.
  EXPECT_DOUBLE_EQ(least_ms({.work = {0, 1e6, 8e5}}, 8e5), 0.005);
  EXPECT_DOUBLE_EQ(least_ms({.work = {0, 1e6, 8e5}}, 5e8), 0.081);

  Profile profile = runs_of({41}, 41);
  EXPECT_EQ(analyze_profile(profile).layers[0].executed.roofline, std::nullopt);
  profile.context.hardware.ceilings = ceilings;
  EXPECT_DOUBLE_EQ(*analyze_profile(profile).layers[0].executed.gflops_per_s, 50);
  EXPECT_DOUBLE_EQ(*analyze_profile(profile).layers[0].executed.roofline, 0.5);
}

// A layer of 10 ms, in which an operator of 2 GFLOP takes some of the time, on the host or a GPU.
Throughput rate_with(int counted_ms, bool is_on_gpu) {
  using profile::SiteKind;
  Profile profile{.tracks = {{}, {.device = 0}}};
  const profile::SiteId range =
      profile.add_site({.kind = SiteKind::layer, .name = profile.strings.intern("step")});
  const profile::SiteId op = profile.add_site({.kind = SiteKind::op, .work = {2e9, 8}});
  const profile::SiteId launch = profile.add_site({.kind = SiteKind::api});
  const profile::SiteId kernel = profile.add_site({.kind = SiteKind::kernel});
  profile.spans = {{0, 10 * ms, range}, {0, counted_ms * ms, op}};
  if (is_on_gpu) {
    profile.spans = {{0, 100, range},
                     {10, 20, op},
                     {15, 5, launch, 0, 1},
                     {50, 5, launch, 0, 2},  // As a CUDA graph's: it lies in no operator.
                     {100, counted_ms * ms, kernel, 1, 1},
                     {20 * ms, (10 - counted_ms) * ms, kernel, 1, 2}};
  }
  return analyze_profile(profile).layers.at(1).executed;
}

TEST(Rates, ARowsRateIsItsFlopsOverItsOwnPrintedTime) {
  for (const bool is_on_gpu : {false, true}) {
    EXPECT_DOUBLE_EQ(rate_with(8, is_on_gpu).gflops_per_s.value(), 200);
    EXPECT_EQ(rate_with(1, is_on_gpu).gflops_per_s, std::nullopt);
    EXPECT_EQ(rate_with(1, is_on_gpu).flops, 2e9);
  }
}

}  // namespace
}  // namespace layerprof::analyze
