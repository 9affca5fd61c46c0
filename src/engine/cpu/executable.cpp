#include "engine/cpu/executable.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/cpu/loops.h"

namespace layerprof::engine::cpu {
namespace {

// The plan's choice if it has one that works here, and else the default.
Choice choose(const ConvProblem& problem, const Settings& settings) {
  const auto planned = settings.plan.entries.find(to_text(problem));
  if (planned != settings.plan.entries.end()) {
    const Choice& choice = planned->second.choice;
    if (make_convolution(problem, choice, *settings.machine.routines)) return choice;
    if (settings.warn) {
      settings.warn(
          fmt::format("the plan asks for '{}', which cannot compute '{}'. The default "
                      "kernel is used; `layerprof tune` mends the plan",
                      to_text(choice), planned->first));
    }
  }
  return propose_candidates(problem, settings.machine).front().choice;
}

}  // namespace

std::shared_ptr<const Memory> PackedWeights::get(const Convolve& work, const Choice& choice,
                                                 const Convolution& kernel) {
  std::weak_ptr<const Memory>& slot = packed_[{work.owner, choice.algorithm, choice.tile_vectors}];
  if (std::shared_ptr<const Memory> known = slot.lock()) return known;
  auto memory = std::make_shared<const Memory>(allocate_floats(kernel.packed_floats()));
  kernel.pack(work.weights, memory->floats());
  slot = memory;
  return memory;
}

Executable::Executable(Program program, const Settings& settings, PackedWeights& weights)
    : program_(std::move(program)), routines_(*settings.machine.routines) {
  for (const Step& step : program_.steps) {
    if (count_elements(step.output.shape) == 0) continue;
    StepLabel label{.op = step.op,
                    .input_shape = step.inputs[0].shape,
                    .output_shape = step.output.shape,
                    .sources = step.sources};
    const auto name = [&](std::string_view kind) {
      label.kernel = fmt::format("f32_{}_{}", kind, routines_.name);
    };
    if (std::holds_alternative<Convolve>(step.work)) {
      actions_.push_back(prepare_convolution(step, settings, weights, label));
    } else if (std::holds_alternative<Copy>(step.work)) {
      name("copy");
      actions_.push_back(prepare_copy(step));
    } else if (std::holds_alternative<Elementwise>(step.work)) {
      name("elementwise");
      actions_.push_back(prepare_elementwise(step));
    } else {
      const bool pools = std::holds_alternative<Pool>(step.work);
      name(pools ? "pool" : "resample");
      actions_.emplace_back(
          [this, &step, run = pools ? run_pool : run_resample](const Frame& frame) {
            run(routines_, step, readable(step.inputs[0], frame), writable(step.output, frame),
                frame.threads);
          });
    }
    labels_.push_back(std::move(label));
  }
}

const float* Executable::readable(const View& view, const Frame& frame) const {
  const Buffer& buffer = program_.buffers[view.buffer];
  if (buffer.storage == Buffer::Storage::constant) return buffer.values.data() + view.offset;
  if (buffer.storage != Buffer::Storage::input) return writable(view, frame);
  return static_cast<const float*>(frame.inputs[buffer.place]) + view.offset;
}

float* Executable::writable(const View& view, const Frame& frame) const {
  const Buffer& buffer = program_.buffers[view.buffer];
  void* const start = buffer.storage == Buffer::Storage::output ? frame.outputs[buffer.place]
                                                                : frame.arena + buffer.place;
  return static_cast<float*>(start) + view.offset;
}

Executable::Action Executable::prepare_convolution(const Step& step, const Settings& settings,
                                                   PackedWeights& weights, StepLabel& label) {
  const Convolve& work = std::get<Convolve>(step.work);
  const Choice choice = choose(work.problem, settings);
  const std::shared_ptr<const Convolution> kernel =
      make_convolution(work.problem, choice, routines_);
  label.kernel = kernel_name(choice, routines_);
  label.problem = to_text(work.problem);
  scratch_bytes_ = std::max(scratch_bytes_, kernel->scratch_bytes());

  const auto bias = std::make_shared<const Memory>(allocate_floats(work.problem.out_channels));
  std::ranges::copy(work.bias, bias->floats());
  return
      [this, &step, kernel, bias, packed = weights.get(work, choice, *kernel)](const Frame& frame) {
        kernel->run({.input = readable(step.inputs[0], frame),
                     .packed_weights = packed->floats(),
                     .bias = bias->floats(),
                     .residual = step.inputs.size() > 1 ? readable(step.inputs[1], frame) : nullptr,
                     .activation = &step.activation,
                     .output = writable(step.output, frame)},
                    frame.threads);
      };
}

Executable::Action Executable::prepare_copy(const Step& step) const {
  const std::vector<View>& targets = std::get<Copy>(step.work).targets;
  std::vector<StridedCopy> copies;
  copies.reserve(targets.size());
  for (size_t index = 0; index < targets.size(); ++index) {
    copies.emplace_back(step.inputs[index], targets[index]);
  }
  return [this, &step, &targets, copies](const Frame& frame) {
    for (size_t index = 0; index < copies.size(); ++index) {
      copies[index].run(routines_, readable(step.inputs[index], frame),
                        writable(targets[index], frame), frame.threads);
    }
  };
}

Executable::Action Executable::prepare_elementwise(const Step& step) const {
  std::vector<View> views = {step.output};
  views.insert(views.end(), step.inputs.begin(), step.inputs.end());
  return [this, &step, nest = LoopNest(views)](const Frame& frame) {
    std::array<const float*, 3> inputs{};
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      inputs[index] = readable(step.inputs[index], frame);
    }
    run_elementwise(routines_, step, nest, inputs, writable(step.output, frame), frame.threads);
  };
}

}  // namespace layerprof::engine::cpu
