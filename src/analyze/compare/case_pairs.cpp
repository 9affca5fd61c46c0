#include "analyze/compare/case_pairs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "analyze/relations.h"

namespace layerprof::analyze {
namespace {

using profile::Context;

// A case's title depends on the flags and on the other cases of its sweep. Its shapes do not.
bool have_same_shapes(const Context& first, const Context& second) {
  return std::tie(first.phase, first.backend.name, first.rank) ==
             std::tie(second.phase, second.backend.name, second.rank) &&
         !first.run_case.inputs.empty() &&
         std::ranges::equal(first.run_case.inputs, second.run_case.inputs, {},
                            &profile::NamedShape::shape, &profile::NamedShape::shape);
}

class Pairing {
 public:
  void add_repeat(const std::vector<Result>& repeat, SideOfCase CasePair::* side) {
    std::vector<size_t> pair_of(repeat.size(), no_pair);
    // Two files of one result each are compared, however they were made.
    if (repeat.size() == 1 && first_repeat_size_ == 1) pair_of.front() = 0;
    if (pairs_.empty()) first_repeat_size_ = repeat.size();
    std::vector<bool> is_taken(pairs_.size(), false);
    for (const auto matches : {are_counterparts, have_same_shapes}) {
      for (size_t index = 0; index < repeat.size(); ++index) {
        for (size_t pair = 0; pair < is_taken.size() && pair_of[index] == no_pair; ++pair) {
          if (is_taken[pair] || !matches(*contexts_[pair], repeat[index].context)) continue;
          pair_of[index] = pair;
          is_taken[pair] = true;
        }
      }
    }
    for (size_t index = 0; index < repeat.size(); ++index) {
      const Result& result = repeat[index];
      if (pair_of[index] == no_pair) {
        pair_of[index] = pairs_.size();
        pairs_.emplace_back();
        contexts_.push_back(&result.context);
      }
      SideOfCase& results = pairs_[pair_of[index]].*side;
      (result.context.error.empty() ? results.measured : results.failed).push_back(&result);
    }
  }

  std::vector<CasePair> finish() && {
    if (pairs_.size() < 2) return std::move(pairs_);
    const auto differ_in = [this](const auto& member_of) {
      return std::ranges::any_of(contexts_, [&](const Context* context) {
        return member_of(*context) != member_of(*contexts_.front());
      });
    };
    const bool names_backend = differ_in([](const Context& one) { return one.backend.name; });
    const bool names_rank = differ_in([](const Context& one) { return one.rank; });
    for (size_t index = 0; index < pairs_.size(); ++index) {
      const Context& context = *contexts_[index];
      std::vector<std::string> words = {
          context.run_case.title, std::string(name_of(context.phase)),
          names_backend ? context.backend.name : "",
          names_rank && context.rank ? fmt::format("rank {}", *context.rank) : ""};
      std::erase(words, "");
      pairs_[index].name = fmt::format("{}", fmt::join(words, " "));
    }
    return std::move(pairs_);
  }

 private:
  static constexpr size_t no_pair = SIZE_MAX;

  std::vector<CasePair> pairs_;
  std::vector<const Context*> contexts_;  // For each pair, that of its first result.
  size_t first_repeat_size_ = 0;
};

bool is_incomplete(const Result* result) {
  return result->context.has_warning(profile::WarningKind::events_lost) ||
         result->context.has_warning(profile::WarningKind::damaged_input);
}

// What is wrong with one side of a pair, as the end of a sentence about that side.
std::vector<std::string> list_faults(const SideOfCase& results, size_t repeats,
                                     const SideOfCase& other) {
  const auto in_some = [repeats](size_t count) {
    return count == repeats ? "" : fmt::format(" in {} of {} repeats", count, repeats);
  };
  std::vector<std::string> faults;
  if (!results.failed.empty()) {
    faults.push_back(fmt::format("failed{}: {}", in_some(results.failed.size()),
                                 results.failed.front()->context.error));
  }
  if (const size_t absent = repeats - results.measured.size() - results.failed.size()) {
    faults.push_back("was not measured" + in_some(absent));
  }
  if (const size_t count = std::ranges::count_if(results.measured, is_incomplete)) {
    faults.push_back(fmt::format("has lost events{}, so it may look too fast", in_some(count)));
  }
  const auto has_gpu_times = [](const Result* result) {
    return result->is_device_clock || result->device.busy_ms || !result->kernels.empty();
  };
  const size_t untraced = std::ranges::count_if(results.measured, [&](const Result* result) {
    return result->runs_on_gpu() && !has_gpu_times(result);
  });
  if (untraced > 0 && (std::ranges::any_of(other.measured, has_gpu_times) ||
                       std::ranges::any_of(results.measured, has_gpu_times))) {
    faults.push_back(
        fmt::format("has no GPU times{}, so the host's are compared", in_some(untraced)));
  }
  return faults;
}

}  // namespace

std::vector<CasePair> pair_cases(const ComparedSide& before, const ComparedSide& after) {
  Pairing pairing;
  for (const auto& repeat : before.repeats) pairing.add_repeat(repeat, &CasePair::before);
  for (const auto& repeat : after.repeats) pairing.add_repeat(repeat, &CasePair::after);
  return std::move(pairing).finish();
}

std::vector<Gap> find_gaps(const ComparedSide& before, const ComparedSide& after) {
  std::vector<Gap> gaps;
  for (const CasePair& pair : pair_cases(before, after)) {
    const auto add = [&](const ComparedSide& side, const SideOfCase& results,
                         const SideOfCase& other, bool is_loss) {
      for (const std::string& fault : list_faults(results, side.repeats.size(), other)) {
        const std::string subject =
            pair.name.empty() ? side.name : fmt::format("{} in {}", pair.name, side.name);
        gaps.push_back({fmt::format("{} {}", subject, fault), is_loss});
      }
    };
    add(before, pair.before, pair.after, false);
    add(after, pair.after, pair.before,
        !pair.before.measured.empty() &&
            (pair.after.measured.empty() || !pair.after.failed.empty()));
  }
  return gaps;
}

}  // namespace layerprof::analyze
