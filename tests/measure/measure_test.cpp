#include <gmock/gmock.h>

#include <random>
#include <string>

#include "measure/interleave.h"
#include "measure/peaks.h"
#include "measure/statistics.h"

namespace layerprof::measure {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// Time passes only while a contender runs.
struct FakeMachine {
  Nanoseconds now = 0;
  std::string log;  // A capital for each measured run, a small letter for each warm-up.
  Clock clock = [this] { return now; };

  Contender contender(char letter, const std::function<double()>& milliseconds) {
    return [this, letter, milliseconds](RunPurpose purpose) {
      log += purpose == RunPurpose::measure ? letter : static_cast<char>(letter - 'A' + 'a');
      const auto time = static_cast<Nanoseconds>(milliseconds() * millisecond);
      now += time;
      return time;
    };
  }

  Timings race(double milliseconds, const Budget& budget, double deviation = 0) {
    std::mt19937 random(budget.runs.value_or(1));
    std::normal_distribution<double> noise;
    const auto draw = [&] { return milliseconds * std::exp(deviation * noise(random)); };
    const Contender contenders[] = {contender('A', draw), contender('B', draw)};
    return interleave(contenders, static_cast<Nanoseconds>(milliseconds * millisecond), budget,
                      clock);
  }
};

TEST(Statistics, MatchTheTextbook) {
  const std::vector<double> values = {2, 4, 4, 4, 5, 5, 7, 9};
  Moments moments;
  for (const double value : values) moments.add(value + 1e9);  // Far from zero, as times are.
  EXPECT_NEAR(moments.mean(), 1e9 + 5, 1e-6);
  EXPECT_NEAR(*moments.stddev(), std::sqrt(32.0 / 7), 1e-6);
  EXPECT_EQ(median(values), 4.5);
}

TEST(Statistics, OneRunHasNoSpread) { EXPECT_EQ(summarize(std::vector{3.0}).stddev, std::nullopt); }

TEST(Statistics, OnlyRunsFarAboveTheRestAreDropped) {
  const Summary summary = summarize(std::vector<double>{10, 10.1, 9.9, 30, 10, 5, 10.5});
  EXPECT_EQ(summary.dropped, 1);
  EXPECT_NEAR(summary.mean, 55.5 / 6, 1e-9);
}

TEST(Statistics, AWideButHonestSpreadIsKept) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::vector<double> timings(200);
    for (double& timing : timings) timing = std::uniform_real_distribution(5.0, 15.0)(random);
    EXPECT_EQ(summarize(timings).dropped, 0);
  }
}

TEST(Statistics, TheIntervalOfARatioHoldsTheTruthNineteenTimesInTwentyDespiteDrift) {
  int hits = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    std::lognormal_distribution<double> noise(0, 0.05);
    std::vector<double> before;
    std::vector<double> after;
    for (int pair = 0; pair < 30; ++pair) {
      before.push_back((10 + pair) * noise(random));
      after.push_back((10 + pair) * 1.3 * noise(random));
    }
    const Ratio ratio = paired_ratio(after, before);
    EXPECT_LT(*ratio.high - *ratio.low, 0.2);
    hits += ratio.low <= 1.3 && ratio.high >= 1.3 ? 1 : 0;
  }
  EXPECT_GE(hits, 372);
}

TEST(Interleave, SlowContendersAlternateRunByRun) {
  FakeMachine machine;
  EXPECT_EQ(machine.race(200, {.runs = 3}).stop_reason, StopReason::runs_done);
  EXPECT_EQ(machine.log, "ABABAB");
}

TEST(Interleave, QuickContendersWarmTheCachesAtEachTurn) {
  FakeMachine machine;
  machine.race(10, {.runs = 9});
  EXPECT_EQ(machine.log, "aAAbBBaAAbBBaAAbBBaAAbBBaAbB");
}

TEST(Interleave, CachesThatTakeSeveralRunsToRefillDoNotSlowTheKeptRuns) {
  FakeMachine machine;
  const auto slow_after_the_other = [&machine] {
    const size_t runs_since_other = machine.log.size() - machine.log.find_last_of("bB") - 1;
    return runs_since_other <= 5 ? 1.5 : 1.0;
  };
  const Contender contenders[] = {machine.contender('B', [] { return 7; }),
                                  machine.contender('A', slow_after_the_other)};
  const Timings timings = interleave(contenders, 7 * millisecond, {}, machine.clock);
  ASSERT_FALSE(timings.nanoseconds[1].empty());
  EXPECT_THAT(timings.nanoseconds[1], Each(millisecond));
}

TEST(Interleave, RanksMakeTheSameRunsWhateverTheirSpeed) {
  for (const double milliseconds : {0.5, 3.0, 20.0}) {
    FakeMachine steady;
    FakeMachine erratic;
    steady.race(milliseconds, {.runs = 30});
    erratic.race(milliseconds, {.runs = 30}, 1);
    EXPECT_EQ(erratic.log, steady.log);
  }
}

TEST(Interleave, MeasuringStopsOnlyAtTheEndOfACycle) {
  FakeMachine machine;
  EXPECT_THAT(machine.race(30, {.runs = 2, .cycle = 7}).nanoseconds, Each(::testing::SizeIs(14)));
  for (const double milliseconds : {1.0, 30.0, 900.0}) {
    for (const Budget budget : {Budget{.cycle = 7}, Budget{.time = second, .cycle = 7}}) {
      EXPECT_EQ(machine.race(milliseconds, budget).nanoseconds.front().size() % 7, 0);
    }
  }
}

TEST(Interleave, ASteadyMachineSettlesEarly) {
  FakeMachine machine;
  EXPECT_EQ(machine.race(25, {}, 0.005).stop_reason, StopReason::settled);
  EXPECT_LT(machine.now, default_time_limit / 2);
}

TEST(Interleave, ANoisyMachineUsesTheWholeTime) {
  FakeMachine machine;
  EXPECT_EQ(machine.race(25, {}, 0.3).stop_reason, StopReason::time_up);
  EXPECT_NEAR(machine.now, default_time_limit, 0.4 * second);
}

TEST(Interleave, ATimeThatWasAskedForIsSpent) {
  FakeMachine machine;
  machine.race(25, {.time = 20 * second});
  EXPECT_NEAR(machine.now, 20 * second, 0.3 * second);
}

TEST(Interleave, AVerySlowModelStillGetsASpread) {
  FakeMachine machine;
  EXPECT_THAT(machine.race(60'000, {}).nanoseconds, Each(::testing::SizeIs(3)));
}

TEST(Interleave, TheReferenceLoopRunsAfterEachRoundAndIsNotChargedToTheBudget) {
  FakeMachine machine;
  const Contender contenders[] = {machine.contender('A', [] { return 500; })};
  const auto loop = [&machine](Nanoseconds duration) {
    EXPECT_LE(duration, 50 * millisecond);
    machine.log += '|';
    machine.now += second;
    return static_cast<double>(machine.log.size());
  };
  const Timings timings =
      interleave(contenders, 500 * millisecond, {.time = 2 * second}, machine.clock, loop);
  EXPECT_EQ(machine.log, "A|A|A|A|");
  EXPECT_THAT(timings.reference_gflops, ElementsAre(2, 4, 6, 8));
}

// Nine loops of 2 ms each, the n-th of which is n times as fast as `trial_at` says.
Peaks peaks_of(FakeMachine& machine, const std::function<Trial(Nanoseconds)>& trial_at) {
  std::vector<std::function<Trial()>> loops;
  for (int factor = 1; factor <= 9; ++factor) {
    loops.emplace_back([&, factor] {
      const Trial trial = trial_at(machine.now += 2 * millisecond);
      return Trial{factor * trial.rate, trial.was_interrupted};
    });
  }
  return find_peaks(loops, machine.clock);
}

TEST(Peaks, RepeatWithinATenthThoughTheMachineHasSlowSpells) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    // Half speed for 0.6 s in every 0.8 s, and each trial loses up to a tenth besides.
    const Nanoseconds offset = std::uniform_int_distribution<Nanoseconds>(0, second)(random);
    FakeMachine machine;
    const Peaks peaks = peaks_of(machine, [&](Nanoseconds now) {
      const bool is_slow = (now + offset) % (800 * millisecond) < 600 * millisecond;
      return Trial{(is_slow ? 50 : 100) * std::uniform_real_distribution(0.9, 1.0)(random)};
    });
    for (int loop = 0; loop < 9; ++loop) EXPECT_NEAR(peaks.rates[loop] / (loop + 1), 95, 5);
    EXPECT_FALSE(peaks.was_disturbed);
  }
}

TEST(Peaks, ASteadyMachineTakesASecondAndAnErraticOneThree) {
  FakeMachine steady;
  peaks_of(steady, [](Nanoseconds) { return Trial{100}; });
  EXPECT_NEAR(steady.now, second, 50 * millisecond);
  FakeMachine erratic;
  double rate = 1;
  peaks_of(erratic, [&rate](Nanoseconds) { return Trial{rate *= 1.01}; });
  EXPECT_NEAR(erratic.now, 3 * second, 50 * millisecond);
}

TEST(Peaks, AreDisturbedOnlyIfThreadsLostTheirCoresThroughout) {
  const auto is_disturbed_until = [](Nanoseconds end) {
    FakeMachine machine;
    return peaks_of(machine, [end](Nanoseconds now) { return Trial{1, now < end}; }).was_disturbed;
  };
  EXPECT_FALSE(is_disturbed_until(700 * millisecond));
  EXPECT_TRUE(is_disturbed_until(100 * second));
}

TEST(WarmUp, GoesOnWhileRunsGetFaster) {
  FakeMachine machine;
  double time = 32;
  const Contender contender =
      machine.contender('A', [&] { return time = std::max(time / 2, 1.0); });
  EXPECT_EQ(warm_up(contender, {}, machine.clock), millisecond);
  EXPECT_EQ(machine.log, "aaaaaaaa");  // 16, 8, 4, 2, 1, and three more of 1.
}

TEST(WarmUp, StartsNoSecondRunThatWouldEndAfterHalfASecond) {
  FakeMachine machine;
  warm_up(machine.contender('A', [] { return 300; }), {}, machine.clock);
  warm_up(machine.contender('B', [] { return 200; }), {}, machine.clock);
  EXPECT_EQ(machine.log, "abb");
}

TEST(WarmUp, MakesAsManyRunsAsAsked) {
  FakeMachine machine;
  const Contender contender = machine.contender('A', [] { return 1; });
  EXPECT_EQ(warm_up(contender, {.warmup_runs = 0}, machine.clock), std::nullopt);
  warm_up(contender, {.warmup_runs = 2}, machine.clock);
  EXPECT_THAT(machine.log, ElementsAre('a', 'a'));
}

}  // namespace
}  // namespace layerprof::measure
