#include "tune/kernel_bench.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <set>
#include <tuple>
#include <utility>

#include "tune/reference.h"

namespace layerprof::tune {
namespace {

namespace cpu = engine::cpu;
using engine::Choice;
using engine::ConvProblem;

int64_t input_floats(const ConvProblem& problem) {
  return problem.input_pixels() * problem.in_channels;
}

int64_t output_floats(const ConvProblem& problem) {
  return problem.output_pixels() * problem.out_channels;
}

// Uniform in [-1, 1). A prime period spares the generator, and lines up with no shape.
cpu::Memory random_floats(int64_t count, uint32_t seed) {
  constexpr int64_t period = 65521;
  cpu::Memory memory = cpu::allocate_floats(count);
  float* const values = memory.floats();
  std::minstd_rand generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int64_t index = 0; index < count; ++index) {
    values[index] = index < period ? uniform(generator) : values[index - period];
  }
  return memory;
}

}  // namespace

KernelBench::KernelBench(std::span<const Workload> workloads, cpu::Machine machine,
                         engine::ParallelFor parallel_for, measure::Clock clock)
    : machine_(std::move(machine)), parallel_for_(parallel_for), clock_(std::move(clock)) {
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t channels = 0;
  int64_t traffic = 0;  // What one run of the model moves through the caches.
  for (const auto& [problem, calls] : workloads) {
    inputs = std::max(inputs, input_floats(problem));
    outputs = std::max(outputs, output_floats(problem));
    channels = std::max(channels, problem.out_channels);
    const Choice usual = propose_candidates(problem, machine_).front().choice;
    traffic += calls * make_convolution(problem, usual, *machine_.routines)->packed_floats();
  }
  input_ = random_floats(inputs, 1);
  output_ = cpu::allocate_floats(outputs);
  bias_ = cpu::allocate_floats(channels);
  ring_floats_ =
      std::min(traffic + inputs + outputs, 3 * machine_.last_level_bytes / cpu::float_bytes);
}

std::vector<Choice> KernelBench::candidates(const ConvProblem& problem) {
  // The estimates are rough, but not this wrong.
  constexpr double hopeless = 2;
  const std::vector<cpu::Candidate> proposed = propose_candidates(problem, machine_);
  // The best of each family goes first, in case the estimates are unfair to a whole family.
  std::set<std::tuple<std::string, int64_t, bool>> families;
  std::vector<Choice> leaders;
  std::vector<Choice> others;
  for (const auto& [choice, cycles] : proposed) {
    if (cycles > hopeless * proposed.front().cycles) break;
    const bool leads =
        families.emplace(choice.algorithm, choice.tile_vectors, choice.channel_split > 1).second;
    (leads ? leaders : others).push_back(choice);
  }
  leaders.insert(leaders.end(), others.begin(), others.end());
  return leaders;
}

bool KernelBench::accepts(const ConvProblem& problem, const Choice& choice) {
  return cpu::make_convolution(problem, choice, *machine_.routines) != nullptr;
}

engine::Threads KernelBench::threads_for(const cpu::Convolution& kernel) {
  const int64_t bytes = machine_.threads * kernel.scratch_bytes();
  if (scratch_.size() < bytes) {
    // In the engine it is part of a large block, and so on huge pages.
    scratch_ = cpu::Memory(std::max<int64_t>(2 * bytes, 4 << 20));
    std::fill_n(scratch_.bytes(), scratch_.size(), std::byte{0});
  }
  return {parallel_for_, machine_.threads, scratch_.bytes(), kernel.scratch_bytes()};
}

const float* KernelBench::next_weights(int64_t count) {
  count = engine::round_up(count, cpu::cache_line_bytes / cpu::float_bytes);
  if (ring_.size() < (ring_floats_ + count) * cpu::float_bytes) {
    ring_ = random_floats(ring_floats_ + 2 * count, 2);
  }
  if (ring_position_ >= ring_floats_) ring_position_ = 0;
  return ring_.floats() + std::exchange(ring_position_, ring_position_ + count);
}

// Inside a model the input has just been written, each part of it by one core, and the pool's
// threads are awake.
void KernelBench::rewrite_input(const ConvProblem& problem, const engine::Threads& threads) {
  constexpr int64_t parts = 64;
  constexpr int64_t line = cpu::cache_line_bytes / cpu::float_bytes;
  const int64_t lines = engine::divide_up(input_floats(problem), line);
  float* const input = input_.floats();
  threads.for_each(parts, [&](int64_t part) {
    for (int64_t index = lines * part / parts; index < lines * (part + 1) / parts; ++index) {
      input[index * line] = -input[index * line];
    }
  });
}

measure::Nanoseconds KernelBench::time(const ConvProblem& problem, const Choice& choice) {
  const auto kernel = cpu::make_convolution(problem, choice, *machine_.routines);
  const engine::Threads threads = threads_for(*kernel);
  const engine::Activation relu = engine::Activation::relu();
  const cpu::ConvOperands operands{.input = input_.floats(),
                                   .packed_weights = next_weights(kernel->packed_floats()),
                                   .bias = bias_.floats(),
                                   .activation = &relu,
                                   .output = output_.floats()};
  rewrite_input(problem, threads);
  return measure::time_call(clock_, [&] { kernel->run(operands, threads); });
}

cpu::Memory KernelBench::compute(const ConvProblem& problem, const Choice& choice,
                                 const float* weights) {
  const auto kernel = cpu::make_convolution(problem, choice, *machine_.routines);
  const cpu::Memory packed = cpu::allocate_floats(kernel->packed_floats());
  kernel->pack({weights, problem.group_inputs() * problem.taps(), problem.taps()}, packed.floats());
  cpu::Memory output = cpu::allocate_floats(output_floats(problem));
  std::fill_n(output.floats(), output_floats(problem), std::numeric_limits<float>::quiet_NaN());
  const engine::Activation none;
  kernel->run({.input = input_.floats(),
               .packed_weights = packed.floats(),
               .bias = bias_.floats(),
               .activation = &none,
               .output = output.floats()},
              threads_for(*kernel));
  return output;
}

// Every output is held against the default kernel's, and a sample against the definition: all of
// them would take longer than the search.
bool KernelBench::is_correct(const ConvProblem& problem, const Choice& choice) {
  constexpr int64_t samples = 1024;
  const cpu::Memory weights = random_floats(problem.weight_count(), 3);
  const Choice usual = propose_candidates(problem, machine_).front().choice;
  const cpu::Memory expected = compute(problem, usual, weights.floats());
  const cpu::Memory actual = compute(problem, choice, weights.floats());
  // A sum of n such products is about sqrt(n) / 3, and at its largest five times that.
  const double tolerance =
      1e-4 * std::sqrt(static_cast<double>(problem.group_inputs() * problem.taps()));
  const auto agrees = [&](int64_t index, double value) {
    return std::abs(actual.floats()[index] - value) <= tolerance;
  };

  const int64_t count = output_floats(problem);
  for (int64_t index = 0; index < count; ++index) {
    if (!agrees(index, expected.floats()[index])) return false;
  }
  std::minstd_rand generator(static_cast<uint32_t>(count));
  std::uniform_int_distribution<int64_t> anywhere(0, count - 1);
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t index = sample == 0 ? 0 : sample == 1 ? count - 1 : anywhere(generator);
    if (!agrees(index, reference_output(problem, input_.floats(), weights.floats(), index))) {
      return false;
    }
  }
  return true;
}

}  // namespace layerprof::tune
