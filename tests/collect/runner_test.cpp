// Measuring and sweeping, with runners that only move a fake clock.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <new>

#include "collect/runner/sweep.h"

namespace layerprof::collect {
namespace {

using measure::millisecond;
using measure::Nanoseconds;
using measure::RunPurpose;
using profile::Profile;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::StrEq;
using ::testing::ThrowsMessage;

Output output_of(const std::vector<double>& values) {
  return {{std::ssize(values)}, [values](size_t index) { return values.at(index); }};
}

struct Behaviour {
  char letter = 'a';
  Nanoseconds run_time =
      200 * millisecond;  // The first run takes thrice this, a profiled one twice.
  double output = 1;
  Tolerance tolerance;
  std::function<void()> on_run = [] {};
};

struct World {
  Nanoseconds now = 0;
  std::string log;  // A runner's letter for each plain run, and its capital for each profiled one.
  int live_runners = 0;
};

class FakeRunner : public Runner {
 public:
  FakeRunner(World& world, Behaviour behaviour) : world_(world), behaviour_(std::move(behaviour)) {
    ++world_.live_runners;
  }
  ~FakeRunner() override { --world_.live_runners; }

  Nanoseconds load() override { return pass(7 * millisecond); }
  Nanoseconds run_plain(RunPurpose) override {
    behaviour_.on_run();
    world_.log += behaviour_.letter;
    return pass((plain_runs_++ == 0 ? 3 : 1) * behaviour_.run_time);
  }
  Outputs compute_outputs() override { return {{"y", output_of({behaviour_.output})}}; }
  Tolerance tolerance() const override { return behaviour_.tolerance; }
  void start_profiler(const StatusListener&) override { has_profiler_ = true; }
  Nanoseconds run_profiled(RunPurpose purpose) override {
    EXPECT_TRUE(has_profiler_);
    world_.log += static_cast<char>(std::toupper(behaviour_.letter));
    if (purpose == RunPurpose::measure) runs_.push_back({world_.now, 2 * behaviour_.run_time});
    return pass(2 * behaviour_.run_time);
  }
  void finish() override { profile().runs = runs_; }

 private:
  Nanoseconds pass(Nanoseconds time) {
    world_.now += time;
    return time;
  }

  World& world_;
  Behaviour behaviour_;
  int plain_runs_ = 0;
  bool has_profiler_ = false;
  std::vector<profile::Run> runs_;
};

class Sweeping : public ::testing::Test {
 protected:
  void add_case(const std::string& title, const std::vector<Behaviour>& backends) {
    const auto make_runners = [this, backends] {
      EXPECT_EQ(world.live_runners, 0);
      Runners runners;
      for (const Behaviour& one : backends) {
        runners.push_back(std::make_unique<FakeRunner>(world, one));
      }
      return runners;
    };
    const profile::Context context{.subject = "net", .run_case = {.title = title}};
    cases.push_back({title, std::vector(backends.size(), context), make_runners});
  }

  template <typename Failure>
  void add_failing_case(const std::string& title, const Failure& failure) {
    add_case(title, {{.on_run = [failure] { throw failure; }}});
  }

  std::vector<Profile> run(const measure::Budget& budget = {.warmup_runs = 1, .runs = 3}) {
    return sweep(cases, {.budget = budget,
                         .clock = [this] { return world.now; },
                         .reference_loop = [](Nanoseconds) { return 42.0; }});
  }

  World world;
  std::vector<SweepCase> cases;
};

TEST_F(Sweeping, ColdAndProfiledRunsStayOutOfThePlainTimes) {
  add_case("", {{}});
  const Profile profile = std::move(run().at(0));
  EXPECT_EQ(profile.context.timing.load_time, 7 * millisecond);
  EXPECT_EQ(profile.context.timing.first_run_time, 600 * millisecond);
  EXPECT_THAT(profile.plain_run_times, AllOf(SizeIs(3), Each(200 * millisecond)));
  EXPECT_THAT(profile.runs, SizeIs(3));
  EXPECT_THAT(profile.context.timing.reference_gflops, ElementsAre(42, 42, 42));
  EXPECT_FALSE(profile.context.interleaving);
}

TEST_F(Sweeping, BackEndsAreWarmedAndThenTakeTurns) {
  add_case("", {{.letter = 'a'}, {.letter = 'b', .run_time = 300 * millisecond}});
  const std::vector<Profile> profiles = run();
  EXPECT_EQ(world.log, "aabbAABBabABabABabAB");
  EXPECT_THAT(profiles.at(1).plain_run_times, Each(300 * millisecond));
}

TEST_F(Sweeping, AVeryLongRunIsWarmedByItsFirstAlone) {
  add_case("", {{.run_time = 20 * measure::second}});
  EXPECT_THAT(run({}).at(0).plain_run_times, Each(20 * measure::second));
  EXPECT_EQ(world.log, "aAaAaAaA");
}

TEST_F(Sweeping, AFirstCycleOfShortStepsIsDiscarded) {
  const auto count_plain_runs = [this](Nanoseconds step_time, int warmup_runs) {
    world.log.clear();
    cases.clear();
    add_case("", {{.run_time = step_time}});
    cases.back().cycle = 5;
    EXPECT_THAT(run({.warmup_runs = warmup_runs, .runs = 1}).at(0).plain_run_times, SizeIs(5));
    return std::ranges::count(world.log, 'a');
  };
  EXPECT_EQ(count_plain_runs(50 * millisecond, 1), 2 + 5 + 5);
  EXPECT_EQ(count_plain_runs(500 * millisecond, 1), 2 + 5);
  EXPECT_EQ(count_plain_runs(50 * millisecond, 0), 1 + 5);
}

TEST_F(Sweeping, EachBackEndGetsTheWholeTime) {
  add_case("", {{}, {}});
  // A plain and a profiled run take 0.6 s together.
  EXPECT_THAT(run({.time = 6 * measure::second}).at(1).plain_run_times, SizeIs(10));
}

TEST_F(Sweeping, OutputsAreHeldAgainstTheFirstBackEndOfTheSameCase) {
  add_case("small", {{}, {}});
  add_case("large", {{.tolerance = {.known_cause = "It saturates."}},
                     {.output = 1.001},
                     {.output = 1.001, .tolerance = {0.01}}});
  const std::vector<Profile> profiles = run();
  ASSERT_THAT(profiles, SizeIs(5));
  EXPECT_EQ(profiles[1].context.output_error(), 0);
  EXPECT_EQ(profiles[4].context.interleaving->group, 1);
  EXPECT_EQ(profiles[4].context.interleaving->place, 2);
  EXPECT_NEAR(*profiles[3].context.output_error(), 0.001, 1e-9);
  EXPECT_THAT(profiles[3].context.warnings.at(0).text, HasSubstr("It saturates."));
  EXPECT_THAT(profiles[4].context.warnings, IsEmpty());
}

TEST_F(Sweeping, CasesThatFailCostNoOther) {
  add_failing_case("odd", CaseError("rejected"));
  add_failing_case("huge", std::bad_alloc());
  add_case("good", {{}});
  add_failing_case("late", Error("the disk is full"));
  std::vector<std::string> outcomes;
  for (const Profile& profile : run()) {
    outcomes.push_back(profile.context.run_case.title + ": " + profile.context.error);
  }
  EXPECT_THAT(outcomes, ElementsAre("odd: rejected", HasSubstr("huge: it does not fit in memory"),
                                    "good: ", "late: the disk is full"));
}

TEST_F(Sweeping, AFailureOfTheMachineIsNotBlamedOnTheCase) {
  add_failing_case("first", Error("the GPU failed"));
  add_case("second", {{}});
  EXPECT_THAT([this] { run(); }, ThrowsMessage<Error>(StrEq("the GPU failed")));
}

TEST_F(Sweeping, IfEveryCaseFailsTheFirstIsNamed) {
  add_failing_case("1x3", CaseError("rejected"));
  add_failing_case("2x3", CaseError("also rejected"));
  EXPECT_THAT([this] { run(); }, ThrowsMessage<Error>(StrEq("cannot run net at 1x3: rejected")));
}

TEST(Outputs, TheErrorIsRelativeToTheLargestValue) {
  EXPECT_EQ(relative_error(output_of({1, -8, NAN}), output_of({0, -8, NAN})), 0.125);
  EXPECT_EQ(relative_error(output_of({0, 0}), output_of({0, 0})), 0);
  EXPECT_EQ(relative_error(output_of({NAN, 1}), output_of({0, 1})), INFINITY);
  EXPECT_EQ(relative_error(output_of({1}), output_of({1, 1})), INFINITY);
}

}  // namespace
}  // namespace layerprof::collect
