#include "app/plan_file.h"

#include <gmock/gmock.h>

#include "platform/cleanup.h"

namespace layerprof::app {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

class TwoTunings : public ::testing::Test {
 protected:
  PlanFile open() const { return {folder.path() / "a.plan", {"processor", 2}}; }

  TemporaryPath folder = TemporaryPath::folder();
  engine::Problem first_problem =
      engine::parse_problem("conv", "f32 1x64x56x56 to 64 k3x3 s1x1 d1x1 p1,1,1,1 g1").value();
  engine::Problem second_problem =
      engine::parse_problem("conv", "f32 1x64x28x28 to 64 k3x3 s1x1 d1x1 p1,1,1,1 g1").value();
  engine::Choice choice = engine::parse_choice("winograd4 tile 6x2 block 24x4 split 1").value();
};

TEST_F(TwoTunings, OfDifferentModelsKeepEachOthersWork) {
  PlanFile one = open();
  PlanFile other = open();
  one.section = {{{first_problem, {choice, 3}}}, {"first"}, {{"first 1x1", 64}}};
  other.section = {{{second_problem, {choice, 4}}}, {"second"}, {{"second 1x1", 0}}};
  one.save();
  other.save();
  one.save();
  const engine::PlanSection stored = open().section;
  EXPECT_EQ(stored.entries.size(), 2);
  EXPECT_THAT(stored.vetoes, ElementsAre("first", "second"));
  EXPECT_THAT(stored.bands, ElementsAre(Pair("first 1x1", 64), Pair("second 1x1", 0)));
}

TEST_F(TwoTunings, OfOneProblemKeepTheLongerSearch) {
  PlanFile one = open();
  PlanFile other = open();
  one.section.entries[first_problem] = {choice, 20};
  one.save();
  for (const int trials : {8, 15, 22}) {
    other.section.entries[first_problem] = {choice, trials};
    other.save();
    one.save();
    EXPECT_EQ(open().section.entries[first_problem].trials, std::max(trials, 20));
  }
}

TEST_F(TwoTunings, DoNotBringBackWhatOneHasWithdrawn) {
  PlanFile earlier = open();
  earlier.section = {{{first_problem, {choice, 50}}}, {"group"}};
  earlier.save();
  PlanFile one = open();
  PlanFile other = open();
  one.section = {{{first_problem, {choice, 1}}}};
  one.save();
  other.save();
  EXPECT_EQ(open().section, one.section);
}

}  // namespace
}  // namespace layerprof::app
