#include "tune/gpu_bench.h"

#include <array>

#include "engine/problems/conv_reference.h"
#include "tune/check_output.h"

namespace layerprof::tune {
namespace {

using engine::Buffer;
using engine::Choice;
using engine::FloatConv;
using engine::Problem;
using engine::View;

// The convolution by itself, from a channels-last input to a channels-last output.
engine::Program program_of(const FloatConv& problem, const engine::Weights& weights) {
  engine::Program program;
  const auto add = [&](Buffer::Storage storage, const engine::Shape& shape) {
    const View view{.buffer = static_cast<engine::BufferId>(program.buffers.size()),
                    .shape = shape,
                    .strides = engine::dense_strides(shape, engine::channels_last(4))};
    program.buffers.push_back(
        {storage, engine::count_elements(shape) * view.encoding.element_bytes()});
    return view;
  };
  const View given = add(Buffer::Storage::input,
                         {problem.batch, problem.in_channels, problem.y.input, problem.x.input});
  const View image = add(Buffer::Storage::arena, given.shape);
  const View result = add(Buffer::Storage::output, {problem.batch, problem.out_channels,
                                                    problem.y.output, problem.x.output});
  program.steps = {
      {.work = engine::Copy{{image}}, .inputs = {given}, .output = image},
      {.work = engine::Convolve{problem, weights}, .inputs = {image}, .output = result}};
  program.input_shapes = {given.shape};
  program.outputs = {{result.shape}};
  return program;
}

}  // namespace

double gpu_tolerance(const FloatConv& problem) {
  // Tensor cores round their operands to 11 bits, which puts each product out by about 1e-4.
  return 1.5e-3 * engine::error_growth(problem);
}

GpuBench::GpuBench(std::span<const Workload> workloads, engine::Gpu& gpu) : gpu_(gpu) {
  for (const auto& [problem, calls] : workloads) {
    const auto& conv = std::get<FloatConv>(problem);
    model_values_ += calls * (conv.weight_count() + conv.output_count());
  }
}

std::vector<Choice> GpuBench::candidates(const Problem& problem) {
  return gpu_.candidates(std::get<FloatConv>(problem));
}

bool GpuBench::accepts(const Problem& problem, const Choice& choice) {
  return gpu_.accepts(std::get<FloatConv>(problem), choice);
}

measure::Nanoseconds GpuBench::time(const Problem& problem, const Choice& choice) {
  return gpu_.time_ns(std::get<FloatConv>(problem), choice, model_values_);
}

std::vector<float> GpuBench::compute(const FloatConv& problem, const Choice& choice,
                                     const engine::cpu::Sample& sample) {
  engine::Settings settings;
  settings.plan.entries[problem].choice = choice;
  std::vector<float> output(problem.output_count());
  gpu_.make_compiler(settings)
      ->compile(program_of(problem, sample.weights()))
      ->run({std::array<const void*, 1>{sample.input().bytes()},
             std::array<void*, 1>{output.data()}});
  return output;
}

bool GpuBench::is_correct(const Problem& problem, const Choice& choice) {
  const auto& conv = std::get<FloatConv>(problem);
  const auto sample = conv.make_sample();
  return is_right_output(*sample, compute(conv, choice, *sample),
                         compute(conv, candidates(problem).front(), *sample), gpu_tolerance(conv));
}

}  // namespace layerprof::tune
