#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "analyze/tables/clock_rows.h"
#include "collect/torch/assemble.h"
#include "collect/torch/compiled_kernels.h"
#include "collect/torch/layer_clock.h"
#include "import/pytorch/torch_work.h"
#include "platform/error.h"

namespace layerprof::collect {
namespace {

using ::testing::ElementsAre;

TEST(LayerClock, SharesEachNanosecondAmongTheThreadsAtWork) {
  constexpr int modules = 4;
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    LayerClock clock;
    struct Worker {
      LayerClock::Thread thread;
      std::vector<std::pair<int, LayerClock::Place>> calls;
    };
    std::vector<Worker> workers(1 + random() % 3);
    std::vector<double> expected(modules, 0);
    const auto is_busy = [](const Worker& worker) { return !worker.calls.empty(); };
    for (int now = 0; now < 300 || std::ranges::any_of(workers, is_busy); ++now) {
      Worker& worker = workers[random() % workers.size()];
      if (now < 300 && random() % 3 == 0) {
        const int module = static_cast<int>(random() % modules);
        worker.calls.emplace_back(module, clock.enter(worker.thread, {module}, now));
      } else if (is_busy(worker) && random() % 2 == 0) {
        clock.leave(worker.thread, worker.calls.back().second, now);
        worker.calls.pop_back();
      }
      const auto busy = static_cast<double>(std::ranges::count_if(workers, is_busy));
      for (const Worker& one : workers) {
        if (is_busy(one)) expected[one.calls.back().first] += 1 / busy;
      }
    }
    const std::vector<ModuleTimes> times = clock.take();
    for (int module = 0; module < modules; ++module) {
      EXPECT_NEAR(times.at(module).forward_ns, expected[module], 1e-9) << "seed " << seed;
    }
    EXPECT_EQ(clock.take().front().forward_ns, 0);
  }
}

TEST(LayerClock, CountsACallInsideBackwardAsBackwardTimeAndNoCall) {
  LayerClock clock;
  LayerClock::Thread thread;
  const LayerClock::Place outside = clock.enter(thread, {0, true}, 10);
  clock.leave(thread, clock.enter(thread, {1}, 13), 20);
  clock.leave(thread, outside, 22);
  const std::vector<ModuleTimes> times = clock.take();
  EXPECT_EQ(times[0].backward_ns, 5);
  EXPECT_EQ(times[1].backward_ns, 7);
  EXPECT_EQ(times[1].forward_ns, 0);
  EXPECT_EQ(times[1].calls, 0);
}

TEST(ClockRows, DropADisturbedRunWhole) {
  Manifest manifest{.modules = {{"", "Net"}, {"a", "Linear"}}};
  for (const double own : {10, 12, 14, 12, 9000}) {
    manifest.clock_runs.push_back({static_cast<int64_t>(own) + 1000, {{1, 900, 0}, {2, own, 0}}});
  }
  auto [profile, clock_runs] = assemble_recording(manifest);
  analyze::add_clock_rows(clock_runs, profile);
  EXPECT_EQ(profile.context.totals.dropped_runs, 1);
  EXPECT_EQ(profile.context.totals.run_time, 1012);
  EXPECT_EQ(profile.summary_rows[0].total, 912);
  EXPECT_EQ(profile.summary_rows[1].self, 12);
  EXPECT_EQ(profile.summary_rows[1].calls, 2);
}

TEST(Manifest, ThatIsNotWholeIsRefused) {
  EXPECT_THROW(read_manifest(R"({"context": {}, "uses_gpu": false, "modules": [)"), Error);
  EXPECT_THROW(read_manifest(R"({"context": {}, "uses_gpu": false, "modules": [{"path": 3}]})"),
               Error);
}

class Kernels : public ::testing::Test {
 protected:
  std::vector<std::string> owners(const CompiledGraph& graph) {
    std::vector<std::string> paths;
    for (const KernelPlace& place : place_kernels(graph, profile::root_layer, layers_)) {
      paths.push_back(place.owner == profile::no_layer ? "caller" : path_of(place.owner));
    }
    return paths;
  }
  std::string path_of(profile::LayerId layer) {
    return profile_.strings[profile_.layers[layer].path];
  }

  std::vector<Module> modules_ = {{"", "Net"},        {"a", "Block"},     {"a.conv", "Conv"},
                                  {"a.norm", "Norm"}, {"a.next", "Conv"}, {"b", "Block"},
                                  {"b.conv", "Conv"}};
  profile::Profile profile_;
  ModuleLayers layers_{modules_, profile_};
};

TEST_F(Kernels, GoToTheirCostliestSourceAndNotToALibraryCallThatAskedForThem) {
  const auto origin = [](const char* op, ModuleId module, double elements, int64_t node) {
    return CompiledGraph::Origin{
        .name = op, .op = op, .module = module, .elements = elements, .node = node};
  };
  const CompiledGraph graph{
      .kernels = {{"cpp_0", true, {"buf0"}},
                  {"convolution", false, {"buf1", "buf0"}},
                  {"cpp_1", true, {"buf2", "buf1"}},
                  {"convolution", false, {"buf3", "buf2"}},
                  {"cpp_2", true, {"buf3"}}},
      .origins = {origin("convolution", 2, 900, 0), origin("mul", 3, 10, 1),
                  origin("add", 1, 15, 2), origin("add", 3, 10, 3),
                  origin("convolution", 4, 900, 4)},
      .origins_of_buffer = {
          {"buf0", {0}}, {"buf1", {0}}, {"buf2", {1, 2, 3, 4}}, {"buf3", {3, 4}}}};
  EXPECT_THAT(owners(graph), ElementsAre("a.conv", "a.conv", "a.norm", "a.next", "caller"));
  EXPECT_EQ(place_kernels(graph, profile::root_layer, layers_)[2].sources.size(), 3);
}

TEST_F(Kernels, WithNoOriginsFollowTheirWeightsThroughCopiesMadeInAnotherOrder) {
  const CompiledGraph graph{.kernels = {{"cpp_0", true, {"w2", "w1", "buf2", "buf1"}},
                                        {"convolution", false, {"x", "buf1"}, "buf1"},
                                        {"attention", false, {"buf3"}},
                                        {"cpp_1", true, {"scale", "buf3"}},
                                        {"convolution", false, {"buf3", "buf2"}, "buf2"},
                                        {"cpp_2", true, {"buf4"}}},
                            .weights = {{"w1", {2, 4}}, {"scale", {3, 1}}, {"w2", {4, 4}}}};
  EXPECT_THAT(owners(graph), ElementsAre("a.next", "a.conv", "a", "a.norm", "a.next", "caller"));
}

TEST_F(Kernels, OfSharedCodeBelongToTheBlockThatCallsThem) {
  const auto seen = [this](const char* caller, const char* layer) {
    return path_of(layers_.as_seen_from(layers_.of_path(caller), layers_.of_path(layer)));
  };
  EXPECT_EQ(seen("b", "a.conv"), "b.conv");
  EXPECT_EQ(seen("a", "a.conv"), "a.conv");
  EXPECT_EQ(seen("", "a.conv"), "a.conv");
}

TEST(TorchWork, IsUnknownWhereAnArgumentIsMissingOrMakesNoSense) {
  using import::count_torch_work;
  EXPECT_EQ(count_torch_work("aten::mm", {"[[2, 3], [3, 4]]", R"(["c10::Half"])"}).bytes, 52);
  EXPECT_EQ(count_torch_work("aten::mm", {"[[2, 3], [3, 4]]"}).flops, 48);
  EXPECT_EQ(count_torch_work("aten::mm", {"[[2, 3], [3, 4]]"}).bytes, std::nullopt);
  EXPECT_EQ(count_torch_work("aten::mm", {"[[2, 0], [0, 4]]"}).flops, 0);
  for (const char* shapes : {"", "[]", "[[2, -3], [3]]", "[[2, ", R"([["a"]])"}) {
    EXPECT_EQ(count_torch_work("aten::mm", {shapes}).flops, std::nullopt) << shapes;
  }
  // Older traces have shapes and no strides.
  EXPECT_EQ(count_torch_work("aten::convolution", {"[[1, 1, 4, 4], [1, 1, 3, 3]]"}).flops,
            std::nullopt);
  EXPECT_EQ(count_torch_work("mm", {"[[2, 3], [3, 4]]"}).flops, std::nullopt);
}

}  // namespace
}  // namespace layerprof::collect
