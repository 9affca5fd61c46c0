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

GateAnswer gate(const Report& report, double percent) {
  return is_slower_by(report, report.comparisons.at(0), percent);
}

// The reference loop took about `slowness` times as long as on a quiet machine.
ComparedSide on_machine(ComparedSide side, double slowness, std::mt19937& random) {
  for (std::vector<Result>& repeat : side.repeats) {
    for (int round = 0; round < 8; ++round) {
      repeat[0].context.timing.reference_gflops.push_back(
          80 / slowness * std::lognormal_distribution(0.0, 0.03)(random));
    }
  }
  return side;
}

Result at_length(int64_t length, const std::string& error = "") {
  Result result = error.empty() ? with_layers({{"conv", static_cast<double>(length)}}) : Result();
  result.context.run_case = {.title = "length=" + std::to_string(length),
                             .inputs = {{"x", {length}}}};
  result.context.error = error;
  return result;
}

std::vector<std::string> gaps_between(const std::vector<std::vector<Result>>& before,
                                      const std::vector<std::vector<Result>>& after) {
  std::vector<std::string> texts;
  for (const Gap& gap : find_gaps({"old", before}, {"new", after})) {
    texts.push_back((gap.is_loss ? "loss: " : "") + gap.text);
  }
  return texts;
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
  EXPECT_EQ(gate(report, 10), GateAnswer::yes);
  EXPECT_EQ(gate(report, 150), GateAnswer::no);
}

TEST(Compare, ABusyMachineIsNoChangeAndHidesNone) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const ComparedSide quiet = measured(1, 1, 1, random);
  EXPECT_THAT(changed(compare(quiet, measured(1, 1, 1.4, random))), IsEmpty());
  EXPECT_THAT(changed(compare(measured(1, 1, 1.4, random), measured(1, 1.3, 1, random))),
              ElementsAre("layer4 slower"));
}

TEST(Compare, TheReferenceLoopTellsASlowerModelFromASlowerMachine) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    for (const int repeats : {1, 4}) {
      std::mt19937 random(seed);
      const auto side = [&](double model, double machine) {
        return on_machine(measured(repeats, 1, model * machine, random), machine, random);
      };
      const ComparedSide quiet = side(1, 1);
      EXPECT_EQ(gate(compare(quiet, side(1.45, 1)), 5), GateAnswer::yes);
      for (const double machine : {1.45, 2.5}) {
        const ComparedSide busy = side(1, machine);
        const Report report = compare(quiet, busy);
        EXPECT_THAT(changed(report), IsEmpty());
        EXPECT_THAT(changed(compare(busy, quiet)), IsEmpty());
        EXPECT_EQ(gate(report, 5), GateAnswer::cannot_tell);
        EXPECT_NEAR(*report.comparisons[0].machine_ratio, machine, 0.07 * machine);
      }
      // A faster machine may hide a slower model, so the gate must not say that all is well.
      EXPECT_NE(gate(compare(side(1, 1.45), side(1.45, 1)), 5), GateAnswer::no);
    }
  }
}

TEST(Compare, OnASlowerMachineAHeavierLayerIsNamedAndOneThatDidNotFeelItIsNot) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const ComparedSide quiet = on_machine(measured(1, 1, 1, random), 1, random);
  const auto busy = [&random](double fourth_layer) {
    return on_machine(measured(1, fourth_layer, 1.5, random), 1.5, random);
  };
  EXPECT_THAT(changed(compare(quiet, busy(1.5))), ElementsAre("layer4 slower"));
  EXPECT_THAT(changed(compare(quiet, busy(1 / 1.5))), IsEmpty());
}

TEST(Compare, ThreadsThatWaitedForACoreAreNotASlowerModel) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  ComparedSide before = on_machine(measured(1, 1, 1, random), 1, random);
  ComparedSide after = on_machine(measured(1, 1, 2, random), 1, random);
  for (ComparedSide* side : {&before, &after}) side->repeats[0][0].context.runtime.threads = 2;
  EXPECT_EQ(gate(compare(before, after), 5), GateAnswer::yes);
  after.repeats[0][0].context.timing.waiting_share = 0.3;
  EXPECT_EQ(gate(compare(before, after), 5), GateAnswer::cannot_tell);
}

TEST(Compare, ALayerIsNotBlamedForWaitsThatHappenedToFallOnIt) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  ComparedSide before = on_machine(measured(1, 1, 1, random), 1, random);
  ComparedSide after = on_machine(measured(1, 1.5, 1, random), 1, random);
  EXPECT_THAT(changed(compare(before, after)), ElementsAre("layer4 slower"));
  for (ComparedSide* side : {&before, &after}) {
    side->repeats[0][0].context.timing.waiting_share = 0.5;
  }
  EXPECT_THAT(changed(compare(before, after)), IsEmpty());
}

TEST(Compare, AProfileWithNoReferenceStillCompares) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const Report report =
      compare(measured(1, 1, 1, random), on_machine(measured(1, 1, 1.4, random), 1, random));
  EXPECT_EQ(report.comparisons.at(0).machine_ratio, std::nullopt);
  EXPECT_EQ(gate(report, 5), GateAnswer::cannot_tell);
}

TEST(Compare, WhateverOneSideLacksIsReported) {
  const std::vector<Result> both = {at_length(16), at_length(64)};
  const std::vector<Result> failing = {at_length(16), at_length(64, "too long")};
  EXPECT_THAT(gaps_between({both}, {both}), IsEmpty());
  EXPECT_THAT(gaps_between({both}, {failing}),
              ElementsAre("loss: length=64 in new failed: too long"));
  EXPECT_THAT(gaps_between({failing}, {both}), ElementsAre("length=64 in old failed: too long"));
  EXPECT_THAT(
      gaps_between({both}, {{at_length(16), at_length(32)}}),
      ElementsAre("loss: length=64 in new was not measured", "length=32 in old was not measured"));
  EXPECT_THAT(gaps_between({both}, {both, failing}),
              ElementsAre("loss: length=64 in new failed in 1 of 2 repeats: too long"));
  EXPECT_EQ(compare({"old", {failing, both}}, {"new", {both}}).comparisons.size(), 2);
  EXPECT_THAT(
      compare({"old", {both}}, {"new", {failing}}).results.at(1).context.warnings.at(0).text,
      ::testing::HasSubstr("too long"));

  std::vector<Result> ranks = {at_length(16), at_length(16)};
  for (const int rank : {0, 1}) ranks[rank].context.rank = rank;
  EXPECT_THAT(gaps_between({ranks}, {{ranks[0]}}),
              ElementsAre("loss: length=16 rank 1 in new was not measured"));

  Result cut_off = at_length(16);
  cut_off.context.warnings.push_back({profile::WarningKind::damaged_input, ""});
  EXPECT_THAT(gaps_between({{at_length(16)}}, {{at_length(16)}, {cut_off}}),
              ElementsAre("new has lost events in 1 of 2 repeats, so it may look too fast"));
}

TEST(Compare, ACaseIsFoundByItsShapesAndNoResultIsUsedTwice) {
  Result alone = at_length(64);
  alone.context.run_case.title.clear();
  const Report report = compare({"a", {{alone}}}, {"b", {{at_length(16), at_length(64)}}});
  EXPECT_EQ(report.changes.at(0).after_ms, 64);

  const std::vector<Result> tables = {with_layers({{"conv", 1}}), with_layers({{"conv", 5}})};
  const Report twice = compare({"a", {tables}}, {"b", {tables}});
  EXPECT_EQ(twice.comparisons.size(), 2);
  EXPECT_THAT(changed(twice), IsEmpty());
}

TEST(Compare, ALayerThatIsFusedIntoSeveralDoesNotJoinThem) {
  const Result apart = with_layers({{"conv1", 4}, {"relu", 2}, {"conv2", 8}});
  const auto fused = [](double second_ms) {
    Result result = with_layers({{"conv1", 5.9}, {"relu", 0}, {"conv2", second_ms}});
    result.layers[2].fused_into = {"conv1", "conv2"};
    result.context.runtime.fused = true;
    return result;
  };
  // Nearly all of the ReLU's time may have been that of its first call.
  EXPECT_THAT(changed(compare({"a", {{apart}}}, {"b", {{fused(8.1)}}})),
              ElementsAre("relu removed"));
  EXPECT_THAT(changed(compare({"a", {{fused(8.1)}}}, {"b", {{apart}}})), ElementsAre("relu added"));
  EXPECT_THAT(changed(compare({"a", {{apart}}}, {"b", {{fused(16)}}})),
              ElementsAre(" slower", "conv2 slower", "relu removed"));
}

TEST(Compare, OtherSettingsAreNotTakenForABusyMachine) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  ComparedSide fused = measured(1, 1, 1, random);
  ComparedSide apart = measured(1, 1, 1.4, random);
  EXPECT_EQ(gate(compare(fused, apart), 5), GateAnswer::cannot_tell);
  fused.repeats[0][0].context.runtime.fused = true;
  apart.repeats[0][0].context.runtime.fused = false;
  EXPECT_EQ(gate(compare(fused, apart), 10), GateAnswer::yes);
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
