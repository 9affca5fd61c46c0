#include "analyze/compare/compare.h"

#include <gmock/gmock.h>

#include <random>

#include "platform/error.h"

namespace layerprof::analyze {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

Result with_layers(const std::vector<std::pair<std::string, double>>& times) {
  Result result{.runs = 1, .profiled_ms = 0, .layers = {{.self_ms = 0}}};
  for (const auto& [path, ms] : times) {
    result.layers.push_back({.path = path, .parent = 0, .self_ms = ms, .total_ms = ms});
    *result.profiled_ms += ms;
  }
  return result;
}

// Each process has a speed of its own, and each layer a little luck of its own.
ComparedSide measured(int repeats, double fourth_layer, double all_layers, std::mt19937& random) {
  ComparedSide side;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const double speed = all_layers * std::lognormal_distribution(0.0, 0.04)(random);
    std::vector<std::pair<std::string, double>> times;
    for (int layer = 0; layer < 20; ++layer) {
      const double luck = std::lognormal_distribution(0.0, 0.02)(random);
      times.emplace_back("layer" + std::to_string(layer),
                         (1 + layer % 3) * speed * luck * (layer == 4 ? fourth_layer : 1));
    }
    side.repeats.push_back({with_layers(times)});
  }
  return side;
}

std::vector<std::string> changed(const Report& report) {
  std::vector<std::string> rows;
  for (const Change& change : report.changes) {
    if (change.verdict != Verdict::same)
      rows.push_back(change.path + " " + std::string(name_of(*change.verdict)));
  }
  return rows;
}

// In how many of 100 seeded tries exactly these rows are called changed.
int hits(int repeats, double fourth_layer, const std::vector<std::string>& expected) {
  int count = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const ComparedSide before = measured(repeats, 1, 1, random);
    count +=
        changed(compare(before, measured(repeats, fourth_layer, 1, random))) == expected ? 1 : 0;
  }
  return count;
}

TEST(Compare, NoiseIsNoChange) {
  EXPECT_GE(hits(1, 1, {}), 95);
  EXPECT_GE(hits(5, 1, {}), 92);
}

TEST(Compare, AHeavierLayerIsNamedAndRepeatsFindASmallerChange) {
  EXPECT_GE(hits(1, 1.3, {"layer4 slower"}), 90);
  EXPECT_LE(hits(1, 1.12, {"layer4 slower"}), 30);
  EXPECT_GE(hits(5, 1.12, {"layer4 slower"}), 80);
}

TEST(Compare, SlowingEveryLayerIsNotDrift) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const Report report = compare(measured(1, 1, 1, random), measured(1, 1, 2, random));
  EXPECT_EQ(changed(report).size(), 21);
  EXPECT_TRUE(is_slower_by(report, 10));
  EXPECT_FALSE(is_slower_by(report, 100));
}

TEST(Compare, ABusyMachineIsNoChangeAndHidesNone) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const ComparedSide quiet = measured(1, 1, 1, random);
  EXPECT_THAT(changed(compare(quiet, measured(1, 1, 1.4, random))), IsEmpty());
  EXPECT_THAT(changed(compare(measured(1, 1, 1.4, random), measured(1, 1.3, 1, random))),
              ElementsAre("layer4 slower"));
}

TEST(Compare, OtherSettingsAreNotTakenForABusyMachine) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  ComparedSide fused = measured(1, 1, 1, random);
  ComparedSide apart = measured(1, 1, 1.4, random);
  EXPECT_FALSE(is_slower_by(compare(fused, apart), 0));
  fused.repeats[0][0].context.runtime.fused = true;
  apart.repeats[0][0].context.runtime.fused = false;
  EXPECT_TRUE(is_slower_by(compare(fused, apart), 10));
  EXPECT_EQ(compare(fused, apart).comparisons.at(0).drift, 1);
}

TEST(Compare, OtherShapesOrThreadsAreSaid) {
  Result before = with_layers({{"conv", 10}});
  before.context = {.run_case = {.inputs = {{"x", {1, 3}}}}, .runtime = {.threads = 2}};
  Result after = before;
  after.context.run_case.inputs[0].name = "input";  // As an exporter may call it.
  const auto warnings = [&] {
    return compare({"a", {{before}}}, {"b", {{after}}}).results.at(1).context.warnings;
  };
  EXPECT_THAT(warnings(), IsEmpty());
  after.context = {.run_case = {.inputs = {{"x", {4, 3}}}}, .runtime = {.threads = 1}};
  ASSERT_EQ(warnings().size(), 2);
  EXPECT_EQ(warnings()[0].text, "Its inputs are 4x3, where those before were 1x3.");
  EXPECT_EQ(warnings()[1].text, "It had 1 thread, where the one before had 2.");
}

TEST(Compare, ASliverThatIsGoneDoesNotLeadTheList) {
  const Report report = compare({"a", {{with_layers({{"conv", 10}, {"view", 0.01}, {"pad", 1}})}}},
                                {"b", {{with_layers({{"conv", 10.5}})}}});
  std::vector<std::string> order;
  order.reserve(report.changes.size());
  for (const Change& change : report.changes) order.push_back(change.path);
  EXPECT_THAT(order, ElementsAre("", "pad", "conv", "view"));
}

TEST(Compare, ABatchNormThatAnExporterFoldedIsCountedWithItsConvolution) {
  Result model = with_layers({{"conv", 8}, {"bn", 2}, {"left", 4}, {"right", 4}, {"left_bn", 1}});
  for (LayerRow& layer : std::span(model.layers).subspan(1)) {
    layer.type = layer.path.ends_with("bn") ? "BatchNorm2d" : "Conv2d";
  }
  Result exported = with_layers({{"conv", 10}, {"left", 4}, {"right", 4}});
  EXPECT_THAT(changed(compare({"a", {{model}}}, {"b", {{exported}}})), Contains("bn removed"));
  exported.context.source = profile::source_named("ort");
  const Report report = compare({"a", {{model}}}, {"b", {{exported}}});
  EXPECT_EQ(std::ranges::find(report.changes, "conv", &Change::path)->before_ms, 10);
  EXPECT_THAT(changed(report), ElementsAre("left_bn removed"));
}

TEST(Compare, AFusedLayerFacesTheSumOfTheOthers) {
  Result fused = with_layers({{"conv", 10}, {"relu", 0}, {"fc", 5}, {"(inserted)", 1}});
  fused.layers[2].fused_into = {"conv"};
  const Result apart = with_layers({{"conv", 8}, {"relu", 2}, {"fc", 5}});
  const Report report = compare({"a", {{apart}}}, {"b", {{fused}}});
  const Change& conv = *std::ranges::find(report.changes, "conv", &Change::path);
  EXPECT_EQ(conv.before_ms, 10);
  EXPECT_THAT(conv.merged, ElementsAre("relu"));
  EXPECT_THAT(changed(report), ElementsAre("(inserted) added"));
  EXPECT_THAT(compare({"a", {{fused}}}, {"b", {{fused}}}).changes[1].merged, IsEmpty());
}

TEST(Compare, WithNoLayersItLinesUpOperatorsOrRefuses) {
  const Result before{.ops = {{.name = "mm", .self_ms = 5}, {.name = "add", .self_ms = 1}}};
  const Result after{.ops = {{.name = "mm", .self_ms = 5}, {.name = "add", .self_ms = 1.5}}};
  EXPECT_THAT(changed(compare({"a", {{before}}}, {"b", {{after}}})), ElementsAre("add slower"));
  EXPECT_THROW(compare({"a", {{before}}}, {"b", {{with_layers({{"conv", 1}})}}}), Error);
}

}  // namespace
}  // namespace layerprof::analyze
