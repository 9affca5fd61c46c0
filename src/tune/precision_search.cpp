#include "tune/precision_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

namespace layerprof::tune {
namespace {

using measure::Nanoseconds;
using Samples = PrecisionBench::Samples;

constexpr int timing_rounds = 3;
// A precision is tried for a layer only if it takes less than this share of the time of each more
// exact one. A smaller gain could be noise.
constexpr double worthwhile_share = 0.9;
// With more rows than this, a product does not wait for its weights, so shorter ones gain nothing.
constexpr int64_t most_streaming_rows = 16;
constexpr int plotted_mixes = 8;

// The most exact first.
constexpr Arithmetic lower_arithmetics[] = {Arithmetic::s16,    Arithmetic::bf16,
                                            Arithmetic::f32_w8, Arithmetic::s8_w8,
                                            Arithmetic::f32_w4, Arithmetic::s8_w4};

bool only_shortens_weights(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::f32_w8 || arithmetic == Arithmetic::f32_w4 ||
         arithmetic == Arithmetic::s8_w4;
}

// One layer at one precision.
struct Option {
  std::string layer;
  Arithmetic arithmetic;
  Nanoseconds saved_time = 0;
  double squared_error = 0;
};

Nanoseconds median(std::vector<Nanoseconds> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

class Search {
 public:
  Search(PrecisionBench& bench, const PrecisionLimits& limits, LayerErrors& known,
         const std::function<void(const std::string&)>& on_progress)
      : bench_(bench), limits_(limits), known_(known), on_progress_(on_progress) {}

  ChosenPrecisions run() && {
    const PrecisionBench::Run own = bench_.run({});
    for (const auto& [layer, timed] : own.layers) result_.layers.push_back(layer);
    result_.error = std::max(bench_.error({}, Samples::searched), bench_.error({}, Samples::kept));
    if (!(result_.error <= limits_.max_error) || own.layers.empty()) return std::move(result_);
    order_changes(measure_errors(find_faster_options(own)));
    const size_t chosen = find_longest_mix();
    describe(chosen);
    measure_trade_offs(chosen);
    return std::move(result_);
  }

 private:
  // The precisions take turns, so that a drift in the machine's speed affects all alike.
  std::vector<Option> find_faster_options(const PrecisionBench::Run& own) {
    std::map<Arithmetic, Precisions> mixes = {{Arithmetic::f32, {}}};
    for (const Arithmetic arithmetic : lower_arithmetics) {
      for (const auto& [layer, timed] : own.layers) {
        const bool may_gain = !only_shortens_weights(arithmetic) ||
                              timed.rows <= most_streaming_rows || has_blocks(timed.arithmetic);
        if (may_gain && timed.arithmetic != arithmetic) mixes[arithmetic][layer] = arithmetic;
      }
    }
    std::map<std::pair<std::string, Arithmetic>, std::vector<Nanoseconds>> times;
    for (int round = 0; round < timing_rounds; ++round) {
      on_progress_(fmt::format("timing each precision: round {} of {}", round + 1, timing_rounds));
      for (const auto& [arithmetic, mix] : mixes) {
        for (const auto& [layer, timed] : bench_.run(mix).layers) {
          const bool is_as_asked =
              mix.empty() || (mix.contains(layer) && timed.arithmetic == arithmetic);
          if (is_as_asked) times[{layer, arithmetic}].push_back(timed.time);
        }
      }
    }
    std::vector<Option> options;
    for (const std::string& layer : result_.layers) {
      const auto fastest = [&](Arithmetic arithmetic) {
        const auto found = times.find({layer, arithmetic});
        return found == times.end() ? INT64_MAX : std::ranges::min(found->second);
      };
      Nanoseconds best = fastest(Arithmetic::f32);
      for (const Arithmetic arithmetic : lower_arithmetics) {
        const Nanoseconds time = fastest(arithmetic);
        if (static_cast<double>(time) >= worthwhile_share * static_cast<double>(best)) continue;
        options.push_back({layer, arithmetic, fastest(Arithmetic::f32) - time});
        best = time;
      }
    }
    return options;
  }

  // If time runs out, the options that were measured are the most exact, and save the most.
  std::vector<Option> measure_errors(std::vector<Option> options) {
    std::ranges::stable_sort(options, {}, [](const Option& option) {
      return std::pair(std::ranges::find(lower_arithmetics, option.arithmetic), -option.saved_time);
    });
    std::vector<Option> measured;
    for (Option& option : options) {
      const std::pair key(option.layer, option.arithmetic);
      if (!known_.contains(key)) {
        if (limits_.is_time_up()) result_.ran_out_of_time = true;
        if (result_.ran_out_of_time) continue;
        known_[key] = bench_.error({{option.layer, option.arithmetic}}, Samples::probe);
        on_progress_(fmt::format("measuring each layer's error: {} of {}",
                                 &option - options.data() + 1, options.size()));
      }
      option.squared_error = known_[key] * known_[key];
      if (std::isfinite(option.squared_error)) measured.push_back(std::move(option));
    }
    return measured;
  }

  // For each layer this follows the convex hull of its options, and then merges the layers' lists.
  void order_changes(const std::vector<Option>& options) {
    std::map<std::string, std::vector<const Option*>> by_layer;
    for (const Option& option : options) by_layer[option.layer].push_back(&option);
    std::multimap<double, Option> by_cost;
    for (const auto& [layer, own] : by_layer) {
      Option last{layer, Arithmetic::f32};
      const auto cost = [&](const Option* next) {
        const auto saved = static_cast<double>(next->saved_time - last.saved_time);
        return saved > 0 ? std::max(next->squared_error - last.squared_error, 0.0) / saved
                         : INFINITY;
      };
      for (double last_cost = 0;;) {
        const Option* const next = std::ranges::min(own, {}, cost);
        if (std::isinf(cost(next))) break;
        last_cost = std::max(last_cost, cost(next));
        by_cost.emplace(last_cost, last = *next);
      }
    }
    for (auto& [cost, option] : by_cost) changes_.push_back(std::move(option));
  }

  // Each layer's option, after the first `count` changes.
  std::map<std::string, const Option*> options_after(size_t count) const {
    std::map<std::string, const Option*> chosen;
    for (const Option& change : std::span(changes_).first(count)) chosen[change.layer] = &change;
    return chosen;
  }

  Precisions mix_after(size_t count) const {
    Precisions mix;
    for (const auto& [layer, option] : options_after(count)) mix[layer] = option->arithmetic;
    return mix;
  }

  Nanoseconds saved_after(size_t count) const {
    Nanoseconds saved = 0;
    for (const auto& [layer, option] : options_after(count)) saved += option->saved_time;
    return saved;
  }

  // The most changes, up to `most`, that keep the error within the limit. It is a bisection.
  size_t bisect(size_t most, Samples samples) {
    size_t good = 0;
    for (size_t bad = most + 1, trying = most; bad - good > 1; trying = (good + bad) / 2) {
      on_progress_(fmt::format("checking the error of {} of {} changes", trying, changes_.size()));
      (bench_.error(mix_after(trying), samples) <= limits_.max_error ? good : bad) = trying;
    }
    return good;
  }

  // The kept samples can only make the mix more exact.
  size_t find_longest_mix() {
    return bisect(bisect(changes_.size(), Samples::searched), Samples::kept);
  }

  void describe(size_t chosen) {
    result_.mix = mix_after(chosen);
    double squares = 0;
    for (const auto& [layer, option] : options_after(chosen)) squares += option->squared_error;
    for (const auto& [layer, option] : options_after(chosen)) {
      result_.lowered[layer] = {option->saved_time,
                                squares > 0 ? option->squared_error / squares : 0};
    }
  }

  // The mixes are spread evenly over the time that can be saved.
  void measure_trade_offs(size_t chosen) {
    std::set<size_t> counts = {0, chosen};
    const Nanoseconds most_saved = saved_after(changes_.size());
    size_t count = 0;
    for (int part = 1; part <= plotted_mixes; ++part) {
      while (count < changes_.size() && saved_after(count) * plotted_mixes < most_saved * part)
        ++count;
      counts.insert(count);
    }
    std::map<size_t, std::vector<Nanoseconds>> times;
    for (int round = 0; round < timing_rounds; ++round) {
      on_progress_(fmt::format("timing other limits: round {} of {}", round + 1, timing_rounds));
      for (const size_t own : counts) times[own].push_back(bench_.run(mix_after(own)).time);
    }
    for (const size_t own : counts) {
      const Precisions mix = mix_after(own);
      const double error = bench_.error(mix, Samples::kept);
      if (own == chosen) result_.error = error;
      if (!std::isfinite(error)) continue;
      result_.mixes.push_back({error, median(times[own]), std::ssize(mix), own == chosen});
    }
  }

  PrecisionBench& bench_;
  const PrecisionLimits& limits_;
  LayerErrors& known_;
  const std::function<void(const std::string&)>& on_progress_;
  std::vector<Option> changes_;  // The cheapest in error first. A later one may replace an earlier.
  ChosenPrecisions result_;
};

}  // namespace

ChosenPrecisions search_precisions(PrecisionBench& bench, const PrecisionLimits& limits,
                                   LayerErrors& known,
                                   const std::function<void(const std::string&)>& on_progress) {
  return Search(bench, limits, known, on_progress).run();
}

}  // namespace layerprof::tune
