// The search on a fake clock, where the right answer is planted, and the real bench's check.
#include "tune/search.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "engine/cpu/int8/routines.h"
#include "engine/support.h"
#include "tune/band_search.h"
#include "tune/kernel_bench.h"

namespace layerprof::tune {
namespace {

using engine::Choice;
using engine::FloatConv;
using engine::Problem;
using engine::test::conv;
using measure::millisecond;

// Candidate i has a row_block of i. A problem takes as many milliseconds as it has images, times
// its candidate's factor, with 2% of noise and an interruption in one run of ten.
struct FakeBench : Bench {
  std::vector<Choice> candidates(const Problem& /*problem*/) override {
    std::vector<Choice> choices(50, {"fake"});
    for (int64_t index = 0; index < 50; ++index) choices[index].row_block = index;
    return choices;
  }

  bool accepts(const Problem& /*problem*/, const Choice& choice) override {
    return choice.algorithm == "fake";
  }

  measure::Nanoseconds time(const Problem& problem, const Choice& choice) override {
    timed.insert(choice.row_block);
    const double factor = factors.contains(choice.row_block) ? factors[choice.row_block] : usual;
    const double noise = 1 + static_cast<double>(random.between(-20, 20)) / 1000;
    const double time = static_cast<double>(std::get<FloatConv>(problem).batch * millisecond) *
                        factor * noise * (random.one_in(10) ? 1.5 : 1);
    now += static_cast<measure::Nanoseconds>(time);
    return static_cast<measure::Nanoseconds>(time);
  }

  bool is_correct(const Problem& /*problem*/, const Choice& choice) override {
    return choice.row_block != wrong;
  }

  std::map<int64_t, double> factors = {{0, 1}};
  double usual = 1.3;
  int64_t wrong = -1;
  std::set<int64_t> timed;
  measure::Nanoseconds now = 0;
  engine::test::Random random{1};
};

struct Search : testing::Test {
  Progress run(const Limits& limits = {}) {
    return search(
        workloads, bench, limits, [&] { return bench.now; }, plan,
        [&](const Progress&) { saved = plan; });
  }

  engine::PlanEntry& entry(size_t index = 0) { return plan.entries[workloads[index].problem]; }

  FakeBench bench;
  std::vector<Workload> workloads = {{FloatConv()}};
  engine::PlanSection plan;
  engine::PlanSection saved;
};

TEST_F(Search, FindsAPlantedWinnerThroughNoise) {
  bench.factors = {{0, 1}, {5, 0.9}, {37, 0.8}, {38, 0.9}};
  run();
  EXPECT_EQ(entry().choice.row_block, 37);
  EXPECT_EQ(entry().trials, 50);
  EXPECT_TRUE(saved == plan);
}

TEST_F(Search, KeepsTheDefaultAmongEquals) {
  bench.usual = 1;
  run();
  EXPECT_EQ(entry().choice.row_block, 0);
}

TEST_F(Search, AWrongAnswerCannotWin) {
  bench.factors = {{0, 1}, {3, 0.2}, {4, 0.8}};
  bench.wrong = 3;
  EXPECT_EQ(run().rejected, 1);
  EXPECT_EQ(entry().choice.row_block, 4);
}

TEST_F(Search, StopsAtItsTrialsAndResumesAfterThem) {
  bench.factors = {{0, 1}, {4, 0.9}, {30, 0.7}};
  run({.trials = 10});
  EXPECT_EQ(bench.timed.size(), 10);
  EXPECT_EQ(entry().choice.row_block, 4);

  bench.timed.clear();
  EXPECT_EQ(run().trials, 40);
  EXPECT_EQ(entry().choice.row_block, 30);
  EXPECT_FALSE(bench.timed.contains(7));
  EXPECT_EQ(run().trials, 0);
}

TEST_F(Search, StopsWithinOneRunOfItsTime) {
  EXPECT_TRUE(run({.time = 50 * millisecond}).ran_out_of_time);
  EXPECT_LE(bench.now, 52 * millisecond);
  EXPECT_LT(entry().trials, 50);
}

TEST_F(Search, SpendsItsEffortWhereTheModelsTimeIs) {
  workloads = {{FloatConv{{.batch = 1}}, 1}, {FloatConv{{.batch = 2}}, 500}};
  run();
  EXPECT_EQ(entry(0).trials, 8);
  EXPECT_EQ(entry(1).trials, 50);
}

TEST_F(Search, ReplacesAnEntryThatCannotRun) {
  entry() = {{"from another build"}, 50};
  run();
  EXPECT_EQ(entry().choice.algorithm, "fake");
}

// It advances by one each time that it is read.
measure::Clock counting_clock() {
  return [now = std::make_shared<measure::Nanoseconds>()] { return ++*now; };
}

void check_float_kernels(engine::cpu::Machine machine) {
  const std::vector<Workload> workloads = {
      {conv("f32 1x20x13x13 to 24 k3x3 s1x1 d1x1 p1,1,1,1 g1")}};
  const Problem& problem = workloads[0].problem;
  const engine::cpu::Routines& sound = *machine.routines;
  engine::cpu::Routines routines = sound;
  machine.routines = &routines;
  KernelBench bench(workloads, machine, engine::test::fresh_threads(), counting_clock());
  for (const Choice& choice : bench.candidates(problem)) {
    EXPECT_EQ(bench.time(problem, choice), 1);
    EXPECT_TRUE(bench.is_correct(problem, choice)) << to_text(choice);
  }

  routines.winograd_input[0] = [](const engine::cpu::WinogradInput&) {};
  EXPECT_FALSE(bench.is_correct(problem, {"winograd2", 4, 1}));

  // Every algorithm packs its weights with this routine, so the default is just as wrong, whichever
  // it is. Only the comparison with the definition can tell.
  routines = sound;
  routines.transpose = [](const float* input, int64_t stride, const engine::cpu::Block& output) {
    engine::cpu::supported_routines().back()->transpose(input, stride, output);
    output.data[0] += 0.01F;
  };
  EXPECT_FALSE(bench.is_correct(problem, bench.candidates(problem).front()));
}

TEST(KernelBench, PassesRealKernelsAndCatchesABrokenOne) {
  for (const engine::cpu::Routines* const routines : engine::cpu::supported_routines()) {
    for (const engine::cpu::Machine& machine : engine::test::machines_with(*routines)) {
      SCOPED_TRACE(machine.description());
      check_float_kernels(machine);
    }
  }
}

TEST(KernelBench, ServesIntegerAndDeformableProblemsAndAllowsIntegersNoError) {
  const std::vector<Workload> workloads = {
      {conv<engine::IntegerConv>("u8s8 1x40x9x9 to 24 k3x3 s1x1 d1x1 p1,1,1,1 g1")},
      {conv<engine::IntegerConv>("u8s9 1x12x9x9 to 12 k3x3 s2x2 d1x1 p1,1,1,1 g12")},
      {conv<engine::DeformableConv>("f32 1x12x7x7 to 10 k3x3 s1x1 d1x1 p1,1,1,1 g1 deform2")}};
  engine::cpu::Machine machine =
      engine::test::machines_with(*engine::cpu::supported_routines().front())[0];
  engine::cpu::Routines routines = *machine.routines;
  engine::cpu::int8::Routines integers = *routines.int8;
  routines.int8 = &integers;
  machine.routines = &routines;
  KernelBench bench(workloads, machine, {}, counting_clock());
  for (const auto& [problem, calls] : workloads) {
    for (const Choice& choice : bench.candidates(problem)) {
      EXPECT_EQ(bench.time(problem, choice), 1);
      EXPECT_TRUE(bench.is_correct(problem, choice)) << to_text(choice);
    }
  }

  // One level in one sum is enough.
  static const auto transform = integers.winograd_output[0];
  integers.winograd_output[0] = [](const engine::cpu::int8::WinogradOutput& tile) {
    transform(tile);
    ++tile.sums[0];
  };
  EXPECT_FALSE(bench.is_correct(workloads[0].problem, {"winograd2", 4, 1}));
}

struct Bands : testing::Test {
  std::optional<int64_t> search(int64_t largest_map_bytes) {
    return search_bands({.largest_map_bytes = largest_map_bytes,
                         .default_bytes = 100,
                         .prepare = [&](int64_t bytes) -> std::function<measure::Nanoseconds()> {
                           if (!times.contains(bytes)) return {};
                           return [this, bytes] { return times[bytes] + random.between(0, 20); };
                         },
                         .run_time = 1000,
                         .time_left = [&] { return time_left; }});
  }

  std::map<int64_t, measure::Nanoseconds> times = {{0, 1000}, {50, 1000}, {100, 1000}, {400, 1000}};
  measure::Nanoseconds time_left = measure::second;
  engine::test::Random random{1};
};

TEST_F(Bands, TheDefaultStaysUnlessAnotherSizeOrWholeMapsAreFaster) {
  EXPECT_EQ(search(10000), 100);
  times[400] = 900;
  EXPECT_EQ(search(10000), 400);
  EXPECT_EQ(search(1000), 100);  // Such bands would leave these maps whole.
  times[0] = 800;
  EXPECT_EQ(search(10000), 0);
  times.erase(0);  // They do not fit in memory.
  EXPECT_EQ(search(10000), 400);
}

TEST_F(Bands, NothingIsDecidedForSmallMapsOrWithoutTime) {
  EXPECT_EQ(search(100), std::nullopt);
  time_left = 20000;
  EXPECT_EQ(search(10000), std::nullopt);
}

}  // namespace
}  // namespace layerprof::tune
