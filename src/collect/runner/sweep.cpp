#include "collect/runner/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <new>

namespace layerprof::collect {
namespace {

using profile::Profile;

std::vector<Profile> measure_one(const SweepCase& sweep_case, const MeasureOptions& options) {
  try {
    const Runners runners = sweep_case.make_runners();
    for (size_t index = 0; index < runners.size(); ++index) {
      runners[index]->profile().context = sweep_case.contexts[index];
    }
    measure_case(runners, options);
    std::vector<Profile> profiles;
    for (const auto& runner : runners) profiles.push_back(std::move(runner->profile()));
    return profiles;
  } catch (const std::bad_alloc&) {
    throw CaseError("it does not fit in memory; try a smaller shape or batch");
  }
}

std::vector<Profile> failed_profiles(const SweepCase& sweep_case, const Error& error) {
  std::vector<Profile> profiles;
  for (const profile::Context& context : sweep_case.contexts) {
    profiles.push_back({.context = context});
    profiles.back().context.error = error.what();
  }
  return profiles;
}

}  // namespace

std::vector<Profile> sweep(std::span<const SweepCase> cases, const MeasureOptions& options) {
  std::vector<Profile> all;
  bool has_measured = false;
  for (int64_t index = 0; index < std::ssize(cases); ++index) {
    const SweepCase& sweep_case = cases[index];
    MeasureOptions own_options = options;
    own_options.budget.cycle = sweep_case.cycle;
    if (cases.size() > 1) {
      own_options.status = [&](std::string_view text) {
        options.status(
            fmt::format("{} ({} of {}): {}", sweep_case.title, index + 1, cases.size(), text));
      };
    }
    std::vector<Profile> profiles;
    try {
      profiles = measure_one(sweep_case, own_options);
      has_measured = true;
    } catch (const CaseError& error) {
      profiles = failed_profiles(sweep_case, error);
    } catch (const Error& error) {
      if (!has_measured) throw;  // The other cases would fail in the same way.
      profiles = failed_profiles(sweep_case, error);
    }
    for (Profile& profile : profiles) {
      if (profile.context.interleaving) profile.context.interleaving->group = index;
    }
    std::ranges::move(profiles, std::back_inserter(all));
  }
  if (has_measured) return all;
  const std::string& title = cases.front().title;
  throw Error(fmt::format("cannot run {}{}{}: {}", all.front().context.subject,
                          title.empty() ? "" : " at ", title, all.front().context.error));
}

}  // namespace layerprof::collect
