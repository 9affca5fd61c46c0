// The search for precisions, on a made-up model whose times and errors are known.
#include "tune/precision_search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace layerprof::tune {
namespace {

// Each layer takes 100 in float32, 50 in 16 bits and 30 in 8. bfloat16 is no faster than int16.
struct MadeUpBench : PrecisionBench {
  Run run(const Precisions& mix) override {
    Run result;
    for (const auto& [layer, sensitivity] : sensitivities) {
      const Arithmetic arithmetic = mix.contains(layer) ? mix.at(layer) : Arithmetic::f32;
      const int bits = multiplied_bits(arithmetic);
      result.layers[layer] = {arithmetic, bits == 32 ? 100 : bits == 16 ? 50 : 30, 1000};
      result.time += result.layers[layer].time;
    }
    return result;
  }

  double error(const Precisions& mix, Samples samples) override {
    probes += samples == Samples::probe ? 1 : 0;
    double squares = samples == Samples::probe ? 0 : own_error * own_error;
    for (const auto& [layer, arithmetic] : mix) {
      squares +=
          std::pow(sensitivities.at(layer) * (arithmetic == Arithmetic::s16 ? 1e-4 : 1e-2), 2);
    }
    return std::sqrt(squares) * (samples == Samples::kept ? surprise : 1);
  }

  ChosenPrecisions search(double max_error, int most_probes = 1000) {
    return search_precisions(*this, {max_error, [&] { return probes >= most_probes; }}, known,
                             [](const std::string&) {});
  }

  std::map<std::string, double> sensitivities = {{"calm", 0.1}, {"usual", 1}, {"touchy", 200}};
  double own_error = 0;
  double surprise = 1;  // How much worse the kept samples are.
  int probes = 0;
  LayerErrors known;
};

TEST(PrecisionSearch, LowersEachLayerAsFarAsTheLimitAllows) {
  MadeUpBench bench;
  const ChosenPrecisions chosen = bench.search(5e-3);
  EXPECT_EQ(chosen.mix, (Precisions{{"calm", Arithmetic::s8_w8}, {"usual", Arithmetic::s16}}));
  EXPECT_NEAR(chosen.error, std::hypot(1e-3, 1e-4), 1e-9);
  EXPECT_EQ(chosen.lowered.at("calm").saved_time, 70);
  EXPECT_NEAR(chosen.lowered.at("calm").error_share, 1 / 1.01, 1e-9);
  EXPECT_EQ(chosen.mixes.front().time, 300);
  EXPECT_EQ(chosen.mixes.back().time, 90);
  EXPECT_EQ(std::ranges::find(chosen.mixes, true, &MeasuredMix::is_chosen)->time, 180);
}

TEST(PrecisionSearch, StepsBackIfTheKeptSamplesAreWorse) {
  MadeUpBench bench;
  bench.surprise = 10;
  const ChosenPrecisions chosen = bench.search(5e-3);
  EXPECT_EQ(chosen.mix, (Precisions{{"calm", Arithmetic::s16}, {"usual", Arithmetic::s16}}));
  EXPECT_LE(chosen.error, 5e-3);
}

TEST(PrecisionSearch, ResumesWithoutMeasuringALayerTwice) {
  MadeUpBench bench;
  const ChosenPrecisions first = bench.search(0.5, 2);
  EXPECT_TRUE(first.ran_out_of_time);
  EXPECT_EQ(first.mix.size(), 2);
  EXPECT_FALSE(bench.search(0.5).ran_out_of_time);
  EXPECT_EQ(bench.search(1e-3).mix.size(), 2);
  EXPECT_EQ(bench.probes, 6);  // Three layers in int16 and int8.
}

TEST(PrecisionSearch, LowersNothingThatPassesTheLimit) {
  MadeUpBench bench;
  EXPECT_EQ(bench.search(1e-6).mix, Precisions());
  bench.sensitivities["usual"] = INFINITY;
  bench.known.clear();
  EXPECT_FALSE(bench.search(0.9).mix.contains("usual"));
  bench.own_error = 0.1;
  const ChosenPrecisions none = bench.search(1e-2);
  EXPECT_EQ(none.mix, Precisions());
  EXPECT_DOUBLE_EQ(none.error, 0.1);
}

}  // namespace
}  // namespace layerprof::tune
