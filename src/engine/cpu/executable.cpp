#include "engine/cpu/executable.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/cpu/loops.h"
#include "engine/cpu/rows/product_step.h"
#include "engine/cpu/team.h"

namespace layerprof::engine::cpu {
namespace {

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

// "f32_winograd4_avx2_6x16": the types, the algorithm, the instruction set and the register tile.
std::string kernel_name(const Problem& problem, const Choice& choice, const Routines& routines) {
  const auto* const integer = std::get_if<IntegerConv>(&problem);
  return fmt::format("{}_{}_{}_{}x{}", integer != nullptr ? integer->arithmetic() : "f32",
                     choice.algorithm, integer != nullptr ? routines.int8->name : routines.name,
                     choice.tile_rows, choice.tile_vectors * routines.lanes);
}

// "u8_pool_avx2". A step that converts to or from a quantised type is named after that type.
std::string loop_name(const Step& step, std::string_view loop, const Routines& routines) {
  const Encoding& input = step.inputs[0].encoding;
  const Encoding& named = input.is_quantised() ? input : step.output.encoding;
  return fmt::format("{}_{}_{}", traits_of(named.traits().held_as).name, loop, routines.name);
}

graph::NodeId owner_of(const Step& step) {
  if (const auto* const work = std::get_if<Multiply>(&step.work)) return work->owner;
  const auto* const work = std::get_if<Convolve>(&step.work);
  return work != nullptr ? work->owner : graph::no_node;
}

}  // namespace

Executable::Executable(Program program, Host& host, const Settings& settings,
                       PackedWeights& weights, const rows::PackedMatrices& matrices)
    : program_(std::move(program)), host_(host), routines_(*host.machine.routines) {
  // A convolution, which may have been cut into many steps.
  struct Whole {
    size_t label;
    const SharedByBands* shared;
  };
  std::map<const BandedStep*, Whole> banded;
  std::vector<const Step*> steps_of_tasks;
  tasks_.reserve(program_.steps.size());
  labels_.reserve(program_.steps.size());
  int products = 0;
  for (const Step& step : program_.steps) {
    if (count_elements(step.output.shape) == 0) continue;
    steps_of_tasks.push_back(&step);
    const auto earlier = banded.find(step.part_of.get());
    if (const rows::PackedMatrix* const matrix = matrices.find(owner_of(step))) {
      const size_t label = earlier != banded.end() ? earlier->second.label : labels_.size();
      if (label == labels_.size()) labels_.push_back(label_of(step));
      if (step.part_of) banded.try_emplace(step.part_of.get(), Whole{label, nullptr});
      auto product = rows::make_product(step, *matrix, settings, host.machine, labels_[label]);
      tasks_.push_back({as_loop(step, std::move(product)).run, label});
      has_many_products_ = ++products > 1;
      continue;
    }
    if (!std::holds_alternative<Convolve>(step.work)) {
      Loop loop = prepare_loop(step);
      // A copy that moves rows between two bands counts as part of their convolution.
      if (earlier != banded.end()) {
        tasks_.push_back({std::move(loop.run), earlier->second.label});
        continue;
      }
      tasks_.push_back({std::move(loop.run), labels_.size()});
      labels_.emplace_back(label_of(step)).kernel = loop_name(step, loop.name, routines_);
      continue;
    }
    const Whole whole = earlier != banded.end()
                            ? earlier->second
                            : Whole{labels_.size(), &add_convolution(step, weights)};
    if (step.part_of) banded.try_emplace(step.part_of.get(), whole);
    tasks_.push_back({prepare_convolution(step, *whole.shared, labels_[whole.label]), whole.label});
  }
  describe_memory(steps_of_tasks);
}

// The bands of a convolution each write a buffer. Its label gives the largest.
void Executable::describe_memory(std::span<const Step* const> steps_of_tasks) {
  std::vector<std::optional<size_t>> writers(program_.buffers.size());
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const Step& step = *steps_of_tasks[index];
    const size_t label = tasks_[index].label;
    StepMemory& memory = labels_[label].memory;
    memory.workspace_bytes = workspace_bytes();
    const Buffer& output = program_.buffers[step.output.buffer];
    if (output.storage == Buffer::Storage::arena) {
      memory.output_bytes = std::max(memory.output_bytes, output.bytes);
    }
    const auto note_use = [&](size_t writer) {
      int64_t& last = labels_[writer].memory.last_reader;
      last = std::max(last, static_cast<int64_t>(label));
    };
    if (!writers[step.output.buffer]) writers[step.output.buffer] = label;
    note_use(*writers[step.output.buffer]);
    for (const View& input : step.inputs) {
      if (writers[input.buffer]) note_use(*writers[input.buffer]);
    }
  }
}

int64_t Executable::workspace_bytes() const {
  return program_.arena_bytes + host_.machine.threads * scratch_bytes_ + shared_scratch_bytes_;
}

const Executable::SharedByBands& Executable::add_convolution(const Step& step,
                                                             PackedWeights& weights) {
  const Convolve& work = std::get<Convolve>(step.work);
  const ConvShape& shape = step.part_of ? step.part_of->usual_band : work.shape;
  SharedByBands& shared = convolutions_.emplace_back();
  shared.problem = problem_of(work, shape);
  shared.selection = weights.select(work.owner, shared.problem, work.weights);
  if (work.weights.is_integer()) {
    shared.requantisation.emplace(step);
  } else {
    shared.bias = allocate_floats(shape.out_channels);
    std::ranges::copy(work.bias, shared.bias.floats());
  }

  StepLabel& label = labels_.emplace_back(label_of(step));
  label.problem = shared.problem;
  label.memory.packed_weight_bytes = shared.selection.packed->size();
  label.kernel = kernel_name(shared.problem, shared.selection.choice, routines_);
  if (step.part_of) label.kernel += "_banded";
  shared.calls =
      graph::element_count(label.output_shape) / static_cast<double>(shape.output_count());
  return shared;
}

bool Executable::count_runs(PackedWeights& weights, int64_t runs) const {
  bool changes_layout = false;
  for (const SharedByBands& convolution : convolutions_) {
    const double calls = convolution.calls * static_cast<double>(runs);
    if (weights.count_calls(convolution.selection, calls)) changes_layout = true;
  }
  return changes_layout;
}

void Executable::run(const RunArguments& arguments) const {
  const int threads = host_.machine.threads;
  const auto memory = host_.workspaces.borrow(workspace_bytes());
  std::byte* const scratch = memory->bytes() + program_.arena_bytes;
  Frame frame{memory->bytes(),
              arguments.inputs,
              arguments.outputs,
              {arguments.parallel_for, threads, scratch, scratch_bytes_,
               scratch + threads * scratch_bytes_}};
  if (!has_many_products_) return run_steps(frame, arguments);
  const auto lead = [&](ParallelFor team) {
    frame.threads.parallel_for = team;
    run_steps(frame, arguments);
  };
  with_team(arguments.parallel_for, threads, std::cref(lead));
}

void Executable::run_steps(const Frame& frame, const RunArguments& arguments) const {
  if (!arguments.times.empty()) return run_timed(frame, arguments);
  for (const Task& task : tasks_) {
    arguments.stop.check();
    task.run(frame);
  }
}

void Executable::run_timed(const Frame& frame, const RunArguments& arguments) const {
  const int64_t start = steady_ns();
  int64_t clock = start;
  for (const Task& task : tasks_) {
    arguments.stop.check();
    task.run(frame);
    const int64_t before = std::exchange(clock, steady_ns());
    arguments.times[task.label].end_ns += clock - before;
  }
  clock = start;
  for (StepTime& time : arguments.times) {
    time = {clock, clock + time.end_ns};
    clock = time.end_ns;
  }
}

const void* Executable::readable(const View& view, const Frame& frame) const {
  const Buffer& buffer = program_.buffers[view.buffer];
  if (buffer.storage == Buffer::Storage::constant) return buffer.values.data() + view.offset;
  if (buffer.storage != Buffer::Storage::input) return writable(view, frame);
  return static_cast<const std::byte*>(frame.inputs[buffer.place]) +
         view.offset * view.encoding.element_bytes();
}

void* Executable::writable(const View& view, const Frame& frame) const {
  const Buffer& buffer = program_.buffers[view.buffer];
  void* const start = buffer.storage == Buffer::Storage::output ? frame.outputs[buffer.place]
                                                                : frame.arena + buffer.place;
  return static_cast<std::byte*>(start) + view.offset * view.encoding.element_bytes();
}

Executable::Action Executable::prepare_convolution(const Step& step, const SharedByBands& shared,
                                                   StepLabel& label) {
  const Convolve& work = std::get<Convolve>(step.work);
  const std::shared_ptr<const Kernel> kernel =
      make_kernel(problem_of(work, work.shape), shared.selection.choice, routines_);
  scratch_bytes_ = std::max(scratch_bytes_, kernel->scratch_bytes());
  label.skips_arithmetic = kernel->skips_arithmetic();
  return [this, &step, &work, &shared, kernel](const Frame& frame) {
    Operands operands{.input = readable(step.inputs[0], frame),
                      .packed_weights = shared.selection.packed->bytes(),
                      .bias = shared.bias.floats(),
                      .residual = work.residual ? readable(step.inputs.back(), frame) : nullptr,
                      .activation = &step.activation,
                      .output = writable(step.output, frame),
                      .requantisation = shared.requantisation ? &*shared.requantisation : nullptr};
    const size_t count = step.inputs.size() - (work.residual ? 1 : 0);
    if (count > 1) {
      operands.deformation.offsets = static_cast<const float*>(readable(step.inputs[1], frame));
      operands.deformation.offset_stride = step.inputs[1].strides[0];
    }
    if (count > 2) {
      operands.deformation.mask = static_cast<const float*>(readable(step.inputs[2], frame));
      operands.deformation.mask_stride = step.inputs[2].strides[0];
    }
    kernel->run(operands, frame.threads);
  };
}

template <typename Function>
Executable::Action Executable::with_all_inputs(const Step& step, Function loop) const {
  return [this, &step, loop = std::move(loop)](const Frame& frame) {
    std::array<const void*, Formula::most_inputs + 1> inputs{};
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      inputs[index] = readable(step.inputs[index], frame);
    }
    loop(std::span(inputs).first(step.inputs.size()), writable(step.output, frame), frame.threads);
  };
}

Executable::Loop Executable::as_loop(const Step& step, std::shared_ptr<const rows::RowStep> ready) {
  scratch_bytes_ = std::max(scratch_bytes_, ready->scratch_bytes());
  shared_scratch_bytes_ = std::max(shared_scratch_bytes_, ready->shared_scratch_bytes());
  const std::string_view name = ready->name();
  return {name, with_all_inputs(step, [loop = std::move(ready)](auto&&... arguments) {
            loop->run(arguments...);
          })};
}

Executable::Loop Executable::prepare_loop(const Step& step) {
  const auto with_one_input = [&](std::string_view name, auto* function) {
    return Loop{name, [this, &step, function](const Frame& frame) {
                  function(routines_, step, readable(step.inputs[0], frame),
                           writable(step.output, frame), frame.threads);
                }};
  };
  return std::visit(
      Overloaded{[&](const Copy&) { return Loop{"copy", prepare_copy(step)}; },
                 [&](const Elementwise&) { return Loop{"elementwise", prepare_elementwise(step)}; },
                 [&](const Pool&) { return with_one_input("pool", run_pool); },
                 [&](const Resample&) { return with_one_input("resample", run_resample); },
                 [&](const Lookup&) { return with_one_input("lookup", run_lookup); },
                 [&](const Sum&) { return with_one_input("sum", run_sum); },
                 [&](const Formula&) {
                   return Loop{
                       "formula",
                       with_all_inputs(step, [this, loop = ChainLoop(step)](auto&&... arguments) {
                         loop.run(routines_, arguments...);
                       })};
                 },
                 [&](const auto&) { return as_loop(step, rows::make_step(step, host_.machine)); }},
      step.work);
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
  return [this, &step, loop = ElementwiseLoop(step)](const Frame& frame) {
    ElementwiseLoop::Inputs inputs{};
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      inputs[index] = readable(step.inputs[index], frame);
    }
    loop.run(routines_, inputs, writable(step.output, frame), frame.threads);
  };
}

}  // namespace layerprof::engine::cpu
