#include "engine/plan.h"

#include <gtest/gtest.h>

#include "engine/random_problems.h"
#include "platform/files.h"
#include "platform/text.h"

namespace layerprof::engine {
namespace {

const std::string fixture = FIXTURES "/version1.plan";
const PlanTarget target{"Example processor (family 1, model 2), avx2", 2};

TEST(Plan, VersionOneIsReadAndWrittenAlike) {
  const std::string text = read_file(fixture);
  const Plan plan = parse_plan(text);
  const PlanSection expected{
      .entries = {{test::conv("f32 1x64x56x56 to 64 k3x3 s1x1 d1x1 p1,1,1,1 g1"),
                   {{"winograd4", 6, 2, 24, 4, 1}, 57}}},
      .vetoes = {"00c0ffee00c0ffee"}};
  EXPECT_TRUE(plan == (Plan{{target, expected}}));
  EXPECT_EQ(format_plan(plan), text);
}

TEST(Plan, VersionTwoIsReadAndWrittenAlike) {
  const std::string text = read_file(FIXTURES "/version2.plan");
  const Plan plan = parse_plan(text);
  const PlanSection& section = plan.at(target);
  EXPECT_EQ(std::get<DeformableConv>(section.entries.rbegin()->first).offset_groups, 8);
  EXPECT_EQ(std::get<IntegerConv>(section.entries.begin()->first).arithmetic(), "u8s8");
  EXPECT_EQ(section.bands.at("00c0ffee00c0ffee 1x1x896x896"), 2 << 20);
  EXPECT_EQ(format_plan(plan), text);

  // Each of the new things alone is more than version 1 can hold.
  for (const auto& entry : section.entries) {
    EXPECT_TRUE(format_plan({{target, {.entries = {entry}}}}).starts_with("layerprof plan 2"));
  }
  EXPECT_TRUE(format_plan({{target, {.bands = section.bands}}}).starts_with("layerprof plan 2"));
}

TEST(Plan, VersionThreeIsReadAndWrittenAlike) {
  const std::string text = read_file(FIXTURES "/version3.plan");
  const Plan plan = parse_plan(text);
  const PlanSection& section = plan.at(target);
  const auto& product = std::get<MatrixProduct>(section.entries.begin()->first);
  EXPECT_EQ(product.arithmetic, Arithmetic::s8_w4);
  EXPECT_EQ(product.columns, 1536);
  EXPECT_EQ(section.precisions,
            (Precisions{{"00c0ffee00c0ffee 0000000000000001", Arithmetic::s16},
                        {"00c0ffee00c0ffee 0000000000000002", Arithmetic::f32_w4}}));
  EXPECT_EQ(format_plan(plan), text);

  EXPECT_TRUE(
      format_plan({{target, {.entries = section.entries}}}).starts_with("layerprof plan 3"));
  EXPECT_TRUE(
      format_plan({{target, {.precisions = section.precisions}}}).starts_with("layerprof plan 3"));
}

TEST(Plan, AnyChangedByteOrLostEndingIsNoticed) {
  const std::string text = read_file(fixture);
  for (size_t index = 0; index + 1 < text.size(); ++index) {
    std::string changed = text;
    changed[index] ^= 1;
    EXPECT_THROW(parse_plan(changed), Error) << index;
    EXPECT_THROW(parse_plan(text.substr(0, index)), DamagedPlan) << index;
  }
}

TEST(Plan, LineEndingsDoNotMatter) {
  std::string text;
  for (const char character : read_file(fixture)) {
    text += character == '\n' ? "\r\n" : std::string(1, character);
  }
  EXPECT_TRUE(parse_plan(text) == parse_plan(read_file(fixture)));
}

TEST(Plan, ANewerVersionIsRefusedByNameAndIsNotCalledDamaged) {
  try {
    parse_plan("layerprof plan 7\nwhatever comes next\n");
    FAIL();
  } catch (const DamagedPlan&) {
    FAIL();
  } catch (const Error& error) {
    EXPECT_TRUE(contains(error.what(), "version 7"));
  }
}

TEST(Plan, OnlyThisProcessorAndThreadCountAreUsed) {
  EXPECT_EQ(load_plan(fixture, target).warning, "");
  EXPECT_EQ(load_plan(fixture, target).section.entries.size(), 1);
  for (const PlanTarget& other :
       {PlanTarget{target.processor, 4}, PlanTarget{"Another, neon", 2}}) {
    const UsablePlan plan = load_plan(fixture, other);
    EXPECT_TRUE(plan.section == PlanSection());
    EXPECT_TRUE(contains(plan.warning, "was tuned for 2 threads on Example")) << plan.warning;
  }
}

TEST(Plan, ProblemsThatMakeNoSenseAreRefused) {
  for (const char* const text : {"", "f32 1x6x5x5 to 8 k3x3 s1x1 d1x1 p1,1,1,1 g4",
                                 "f32 1x8x5x5 to 8 k3x3 s0x1 d1x1 p1,1,1,1 g1",
                                 "f32 1x8x2x2 to 8 k3x3 s1x1 d1x1 p0,0,0,0 g1",
                                 "f32 1x8x5x5 to 8 k3x3 s1x1 d1x1 p1,1,1,1 g1 deform3",
                                 "f32 1x8x5x5 to 8 k3x3 s1x1 d1x1 p1,1,1,1 g1 deform0",
                                 "u8s8 1x8x5x5 to 8 k3x3 s1x1 d1x1 p1,1,1,1 g1 deform2",
                                 "f16 1x8x5x5 to 8 k3x3 s1x1 d1x1 p1,1,1,1 g1"}) {
    EXPECT_FALSE(parse_problem("conv", text)) << text;
  }
  EXPECT_FALSE(parse_problem("other", "f32 1x8x5x5 to 8 k3x3 s1x1 d1x1 p1,1,1,1 g1"));
}

TEST(Plan, ProblemsOfEveryKindComeBackEqualAndAreWrittenInTheOrderOfTheirKeys) {
  test::Random random(3);
  PlanSection section;
  while (section.entries.size() < 300) {
    const ConvShape shape = cpu::random_shapes(random, 8);
    if (shape.output_pixels() == 0) continue;
    for (const Problem& problem :
         {Problem(FloatConv{shape}), Problem(cpu::random_of_kind<IntegerConv>(random, shape)),
          Problem(cpu::random_of_kind<DeformableConv>(random, shape))}) {
      section.entries[problem] = {{"direct", random.between(1, 8)}, 5};
    }
  }
  const std::string text = format_plan({{target, section}});
  EXPECT_TRUE(parse_plan(text).at(target) == section);
  std::vector<std::string_view> keys;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with("conv")) keys.push_back(trim(split(line, '|')[1]));
  }
  EXPECT_EQ(keys.size(), section.entries.size());
  EXPECT_TRUE(std::ranges::is_sorted(keys));
}

}  // namespace
}  // namespace layerprof::engine
