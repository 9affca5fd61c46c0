#include "tune/kernel_bench.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

#include "engine/cpu/candidates.h"
#include "tune/check_output.h"

namespace layerprof::tune {
namespace {

namespace cpu = engine::cpu;
using engine::Choice;
using engine::Problem;

// Grows it if need be. Its pages are touched, so that no timing pays for their faults.
void reserve(cpu::Memory& memory, int64_t bytes) {
  if (memory.size() >= bytes) return;
  // In the engine it is part of a large block, and so lies on huge pages.
  constexpr int64_t least_bytes = 4 << 20;
  memory = {};
  memory = cpu::Memory(std::max(bytes, least_bytes));
  std::memset(memory.bytes(), 0, memory.size());
}

// Inside a model, the input has just been written, each part by one core, and the pool's threads
// are awake. This brings about the same state.
void rewrite(const cpu::Memory& input, const engine::Threads& threads) {
  constexpr int64_t parts = 64;
  const int64_t lines = input.size() / cpu::cache_line_bytes;
  threads.for_each(parts, [&](int64_t part) {
    for (int64_t line = lines * part / parts; line < lines * (part + 1) / parts; ++line) {
      input.bytes()[line * cpu::cache_line_bytes] ^= std::byte{1};
    }
  });
}

}  // namespace

KernelBench::KernelBench(std::span<const Workload> workloads, cpu::Machine machine,
                         engine::ParallelFor parallel_for, measure::Clock clock)
    : machine_(std::move(machine)), parallel_for_(parallel_for), clock_(std::move(clock)) {
  // Together these are what one run of the model moves through the caches.
  int64_t weight_bytes = 0;
  int64_t activation_bytes = 0;
  for (const auto& [problem, calls] : workloads) {
    const Choice usual = cpu::propose_candidates(problem, machine_).front().choice;
    weight_bytes += calls * cpu::make_kernel(problem, usual, *machine_.routines)->packed_bytes();
    // An output is about as large as an input.
    activation_bytes = std::max(activation_bytes, 2 * sample_for(problem).input().size());
  }
  ring_floats_ =
      std::min(weight_bytes + activation_bytes, 3 * machine_.last_level_bytes) / cpu::float_bytes;
}

std::vector<Choice> KernelBench::candidates(const Problem& problem) {
  // The estimates are rough, but they are not wrong by this factor.
  constexpr double hopeless = 2;
  const std::vector<cpu::Candidate> proposed = cpu::propose_candidates(problem, machine_);
  // The best of each family goes first, in case the estimates are unfair to a whole family.
  std::set<std::tuple<std::string, int64_t, bool>> families;
  std::vector<Choice> firsts;
  std::vector<Choice> others;
  for (const auto& [choice, cycles, is_last_resort] : proposed) {
    if (is_last_resort || cycles > hopeless * proposed.front().cycles) break;
    const bool is_first =
        families.emplace(choice.algorithm, choice.tile_vectors, choice.channel_split > 1).second;
    (is_first ? firsts : others).push_back(choice);
  }
  firsts.insert(firsts.end(), others.begin(), others.end());
  return firsts;
}

bool KernelBench::accepts(const Problem& problem, const Choice& choice) {
  return cpu::make_kernel(problem, choice, *machine_.routines) != nullptr;
}

const cpu::Sample& KernelBench::sample_for(const Problem& problem) {
  if (sampled_ != problem) {
    sampled_.reset();
    sample_.reset();
    sample_ = std::visit([](const auto& kind) { return kind.make_sample(); }, problem);
    sampled_ = problem;
  }
  return *sample_;
}

engine::Threads KernelBench::threads_for(const cpu::Kernel& kernel) {
  reserve(scratch_, machine_.threads * kernel.scratch_bytes());
  return {parallel_for_, machine_.threads, scratch_.bytes(), kernel.scratch_bytes()};
}

const float* KernelBench::next_weights(int64_t bytes) {
  const int64_t count = engine::round_up(bytes, cpu::cache_line_bytes) / cpu::float_bytes;
  if (ring_.size() < (ring_floats_ + count) * cpu::float_bytes) {
    ring_ = cpu::random_floats(ring_floats_ + 2 * count, 2);
  }
  if (ring_position_ >= ring_floats_) ring_position_ = 0;
  return ring_.floats() + std::exchange(ring_position_, ring_position_ + count);
}

measure::Nanoseconds KernelBench::time(const Problem& problem, const Choice& choice) {
  const cpu::Sample& sample = sample_for(problem);
  const auto kernel = cpu::make_kernel(problem, choice, *machine_.routines);
  const engine::Threads threads = threads_for(*kernel);
  reserve(output_, sample.output_count() * cpu::float_bytes);
  cpu::Operands operands = sample.other_operands(cpu::Sample::Use::timing);
  operands.input = sample.input().bytes();
  operands.packed_weights = next_weights(kernel->packed_bytes());
  operands.output = output_.bytes();
  rewrite(sample.input(), threads);
  return measure::time_call(clock_, [&] { kernel->run(operands, threads); });
}

cpu::Memory KernelBench::compute(const Problem& problem, const Choice& choice) {
  const cpu::Sample& sample = sample_for(problem);
  const auto kernel = cpu::make_kernel(problem, choice, *machine_.routines);
  const cpu::Memory packed = pack_weights(*kernel, sample.weights());
  cpu::Memory output = cpu::allocate_floats(sample.output_count());
  std::fill_n(output.floats(), sample.output_count(), std::numeric_limits<float>::quiet_NaN());
  cpu::Operands operands = sample.other_operands(cpu::Sample::Use::checking);
  operands.input = sample.input().bytes();
  operands.packed_weights = packed.bytes();
  operands.output = output.floats();
  const engine::Threads threads = threads_for(*kernel);
  // What an earlier kernel left in the scratch memory could hide a step that this one skips. So
  // could NaN, which sends Winograd to the direct algorithm. These bytes make floats of about 0.75.
  std::fill_n(scratch_.bytes(), scratch_.size(), std::byte{0x3F});
  kernel->run(operands, threads);
  return output;
}

bool KernelBench::is_correct(const Problem& problem, const Choice& choice) {
  const cpu::Memory usual =
      compute(problem, cpu::propose_candidates(problem, machine_).front().choice);
  const cpu::Memory actual = compute(problem, choice);
  const cpu::Sample& sample = sample_for(problem);
  const auto count = static_cast<size_t>(sample.output_count());
  return is_right_output(sample, {actual.floats(), count}, {usual.floats(), count},
                         sample.tolerance());
}

}  // namespace layerprof::tune
