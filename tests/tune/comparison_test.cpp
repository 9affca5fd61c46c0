// Two back ends side by side, on profiles whose times are planted.
#include <gtest/gtest.h>

#include "analyze/analyze.h"
#include "platform/text.h"
#include "report/sections.h"

namespace layerprof {
namespace {

using profile::Nanoseconds;
using profile::Profile;

// Ten runs of layers that take these many milliseconds, and up to 0.9% more.
Profile planted(const std::string& backend,
                const std::vector<std::pair<std::string, Nanoseconds>>& layers) {
  Profile profile;
  profile.context.backend = profile::backend_named(backend);
  profile.context.interleaving = {.place = backend == "ort" ? 0 : 1};
  profile.tracks.emplace_back();
  profile.add_layer("", "", profile::no_layer);
  for (const auto& [path, ms] : layers) {
    profile.add_site({.layer = profile.add_layer(path, "", profile::root_layer)});
  }
  Nanoseconds now = 0;
  for (int run = 0; run < 10; ++run) {
    const Nanoseconds start = now += 1000;
    for (profile::SiteId site = 0; site < std::ssize(layers); ++site) {
      profile.spans.push_back({now, layers[site].second * (1'000'000 + 1000 * run), site});
      now = profile.spans.back().end();
    }
    profile.runs.push_back({start, now - start});
    profile.plain_run_times.push_back(now - start);
  }
  return profile;
}

std::vector<Profile> both(Profile first, Profile second) {
  std::vector<Profile> profiles;
  profiles.push_back(std::move(first));
  profiles.push_back(std::move(second));
  return profiles;
}

TEST(Comparison, EachLayerGetsItsRatioAndVerdict) {
  const std::vector<Profile> profiles =
      both(planted("ort", {{"quick", 12}, {"equal", 3}, {"slow", 1}, {"gone", 4}}),
           planted("native", {{"quick", 4}, {"equal", 3}, {"slow", 2}, {"new", 1}}));
  const analyze::Report report = analyze::analyze_profiles(profiles);
  std::string verdicts;
  for (const analyze::Change& change : report.changes) {
    verdicts += change.path + ':' + std::string(name_of(*change.verdict)) + ' ';
  }
  ASSERT_EQ(verdicts, ":faster quick:faster equal:same slow:slower gone:removed new:added ");
  EXPECT_NEAR(*report.changes[0].ratio, 0.5, 1e-9);
  EXPECT_NEAR(*report.changes[1].ratio, 1.0 / 3, 1e-9);
  EXPECT_TRUE(report::lay_out(report, {}).at(0).headline.starts_with("native is 2.00x as fast"));
}

TEST(Comparison, ATuningThatGainsNothingSaysSo) {
  std::vector<Profile> profiles =
      both(planted("ort", {{"conv", 4}}), planted("native", {{"conv", 5}}));
  profiles[1].context.tuning = {.plan = "a.plan", .problems = 1, .vetoed = true};
  const report::Section section = report::lay_out(analyze::analyze_profiles(profiles), {}).at(0);
  EXPECT_TRUE(section.headline.starts_with("No sure gain: native is 0.80x")) << section.headline;
  EXPECT_TRUE(contains(section.details.at(0), "leaves this model to the runtime"));
}

TEST(Comparison, ProfilesThatDidNotTakeTurnsAreNotCompared) {
  std::vector<Profile> profiles =
      both(planted("ort", {{"conv", 5}}), planted("native", {{"conv", 4}}));
  profiles[1].context.interleaving->group = 1;
  EXPECT_TRUE(analyze::analyze_profiles(profiles).changes.empty());
}

}  // namespace
}  // namespace layerprof
