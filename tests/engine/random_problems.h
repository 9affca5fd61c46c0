// Seeded random problems and choices, for checking each kernel against its definition.
#pragma once

#include <numeric>
#include <optional>
#include <type_traits>

#include "engine/cpu/candidates.h"
#include "engine/support.h"

namespace layerprof::engine::cpu {

using test::Random;

inline WindowAxis random_axis(Random& random, int64_t kernel, bool may_stride) {
  WindowAxis axis{.input = random.one_in(4) ? random.between(1, 3) : random.between(4, 19),
                  .kernel = kernel,
                  .stride = may_stride ? random.pick({1, 1, 2, 2, 3}) : 1,
                  .dilation = random.pick({1, 1, 1, 2, 3})};
  axis.pad_before = random.between(0, axis.span());
  axis.pad_after = random.between(0, axis.span());
  axis.output = axis.whole_windows();
  return axis;
}

// Channels mostly fill no vector, padding is uneven and may exceed the window, and a quarter of the
// sides are at most 3.
inline ConvShape random_shapes(Random& random, int64_t lanes) {
  ConvShape problem{.batch = random.pick({1, 1, 2})};
  const int64_t side = random.pick({1, 3, 3, 3, 5, 7});
  const bool may_stride = random.one_in(2);
  problem.y = random_axis(random, random.one_in(4) ? random.between(1, 4) : side, may_stride);
  problem.x = random_axis(random, random.one_in(4) ? random.between(1, 4) : side, may_stride);
  if (random.one_in(4)) {
    problem.groups = problem.in_channels = problem.out_channels = random.between(1, 50);
    return problem;
  }
  problem.groups = random.pick({1, 1, 1, 2, 3, 4});
  problem.in_channels = problem.groups * random.between(1, random.pick({4, 20, 40}));
  problem.out_channels = problem.groups * random.between(1, random.pick({3, 9, 33, 70}));
  if (random.one_in(4)) problem.out_channels = problem.groups * lanes * random.between(1, 5);
  return problem;
}

template <typename Kind>
Kind random_of_kind(Random& random, const ConvShape& shape) {
  if constexpr (std::is_same_v<Kind, IntegerConv>) {
    return {shape, random.one_in(3)};
  } else if constexpr (std::is_same_v<Kind, DeformableConv>) {
    return {shape, std::gcd(shape.in_channels, random.between(1, 12))};
  } else {
    return {shape};
  }
}

// One that the algorithm can compute. Nothing if it has no kernel for these instructions.
template <typename Kind>
std::optional<Kind> random_problem(Random& random, const Algorithm<Kind>& algorithm,
                                   const Routines& routines) {
  const double most_flops = std::is_same_v<Kind, DeformableConv> ? 1e6 : 4e6;
  for (int draw = 0; draw < 2000; ++draw) {
    const Kind problem = random_of_kind<Kind>(random, random_shapes(random, routines.lanes));
    if (problem.output_pixels() > 0 && problem.flops() < most_flops && algorithm.applies(problem) &&
        (algorithm.make(problem, {"", 7, 1}, routines) ||
         algorithm.make(problem, {"", 4, 2}, routines))) {
      return problem;
    }
  }
  return std::nullopt;
}

// Half are the algorithm's own proposals; the others are whatever a plan file could hold.
template <typename Kind>
Choice random_choice(Random& random, const Algorithm<Kind>& algorithm, const Kind& problem,
                     const Machine& machine) {
  const std::vector<Candidate> proposed = algorithm.propose(algorithm.name, problem, machine);
  if (!proposed.empty() && random.one_in(2)) {
    return proposed[random.between(0, std::ssize(proposed) - 1)].choice;
  }
  while (true) {
    Choice choice{std::string(algorithm.name),
                  random.between(1, 9),
                  random.between(1, 5),
                  random.pick({1, 2, 5, 13, 40, INT32_MAX}),
                  random.pick({1, 2, 3, INT32_MAX}),
                  random.pick({1, 1, 2, 3, INT32_MAX})};
    if (algorithm.make(problem, choice, *machine.routines)) return choice;
  }
}

inline Threads random_threads(Random& random, int count, const Memory& scratch) {
  return {random.one_in(4) ? test::one_thread() : test::fresh_threads(), count, scratch.bytes(),
          scratch.size() / count};
}

}  // namespace layerprof::engine::cpu
