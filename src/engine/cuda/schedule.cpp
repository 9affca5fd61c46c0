#include "engine/cuda/schedule.h"

#include <fmt/format.h>

#include <utility>

#include "engine/cuda/candidates.h"
#include "engine/cuda/loops.h"
#include "engine/cuda/passes.h"

namespace layerprof::engine::cuda {
namespace {

using Storage = Buffer::Storage;

Error too_large(const Shape& shape) {
  return Error{fmt::format("a tensor of {} is too large for the GPU engine's 32-bit indices",
                           graph::format_shape(shape))};
}

// With room for a block's worth of items beyond the last, and for channels that are padded.
void check_indices(const Program& program, const View& view) {
  constexpr int64_t most_in_a_tensor = INT32_MAX - (1 << 24);
  const int64_t stored = program.buffers[view.buffer].bytes / view.encoding.element_bytes();
  if (std::max(stored, count_elements(view.shape)) > most_in_a_tensor) throw too_large(view.shape);
}

}  // namespace

Schedule::Schedule(Program program, const Target& target, const Settings& settings)
    : program_(std::move(program)), target_(target) {
  pad_channels(program_, target.precision);
  choose_storage(program_, target.precision);
  plan_memory(program_);
  for (const Step& step : program_.steps) {
    if (count_elements(step.output.shape) > 0) add_task(step, settings);
  }
  place_buffers();
  label_all();
}

void Schedule::add_task(const Step& step, const Settings& settings) {
  check_indices(program_, step.output);
  for (const View& input : step.inputs) check_indices(program_, input);
  Choice& choice = tasks_.emplace_back(Task{&step}).choice;
  const auto* const work = std::get_if<Convolve>(&step.work);
  if (work == nullptr) return;
  const ConvShape& problem = work->shape;
  const auto is_accepted = [&](const Choice& named) { return accepts(problem, named, target_); };
  if (const std::optional<Choice> planned =
          settings.planned_choice(FloatConv{problem}, is_accepted)) {
    choice = *planned;
  } else {
    const std::vector<Choice> candidates = propose_candidates(problem, target_);
    if (candidates.empty()) {
      throw too_large(std::max(step.inputs[0].shape, step.output.shape,
                               [](const Shape& left, const Shape& right) {
                                 return count_elements(left) < count_elements(right);
                               }));
    }
    choice = candidates.front();
  }
  scratch_bytes_ = std::max(scratch_bytes_, scratch_bytes(problem, choice));
}

// An input whose shape alone is used is not sent, nor a constant that was folded into a
// convolution.
void Schedule::place_buffers() {
  std::vector<bool> is_used(program_.buffers.size(), false);
  for (const Task& task : tasks_) {
    is_used[task.step->output.buffer] = true;
    for (const View& input : task.step->inputs) is_used[input.buffer] = true;
  }
  offsets_.assign(program_.buffers.size(), 0);
  for (size_t id = 0; id < program_.buffers.size(); ++id) {
    Buffer& buffer = program_.buffers[id];
    if (!is_used[id]) buffer.values = {};
    if (!is_used[id] || buffer.storage == Storage::arena || buffer.bytes == 0) continue;
    int64_t& end = buffer.storage == Storage::constant ? constant_bytes_ : pinned_bytes_;
    offsets_[id] = std::exchange(end, end + round_up(buffer.bytes, alignment_bytes));
    if (buffer.storage == Storage::constant) continue;
    (buffer.storage == Storage::input ? uploads_ : downloads_)
        .push_back({static_cast<size_t>(buffer.place), offsets_[id], buffer.bytes});
  }
}

StepLabel Schedule::describe(const Task& task) const {
  StepLabel label = label_of(*task.step);
  label.place = StepPlace::device_kernel;
  if (const auto* const work = std::get_if<Convolve>(&task.step->work)) {
    label.kernel = kernel_name(work->shape, task.choice, target_);
    label.problem = FloatConv{work->shape};
    label.input_shape[1] = work->shape.in_channels;
  } else {
    label.kernel = loop_name(*task.step);
  }
  return label;
}

void Schedule::label_all() {
  const auto add = [&](const Shape& shape, const char* op, const char* kernel, StepPlace place,
                       StepRole role) {
    constexpr auto type = graph::ElementType::float32;
    labels_.push_back({op, kernel, {}, shape, shape, type, type, {}, place, role});
  };
  for (const Transfer& upload : uploads_) {
    add(program_.input_shapes[upload.index], "MemcpyToPinned", "memcpy", StepPlace::host,
        StepRole::copy_in);
  }
  for (const Transfer& upload : uploads_) {
    add(program_.input_shapes[upload.index], "MemcpyFromHost", "[CUDA memcpy HtoD]",
        StepPlace::device_copy, StepRole::copy_in);
  }
  for (const Task& task : tasks_) labels_.push_back(describe(task));
  for (const Transfer& download : downloads_) {
    add(program_.outputs[download.index].shape, "MemcpyToHost", "[CUDA memcpy DtoH]",
        StepPlace::device_copy, StepRole::copy_out);
  }
  add({0}, "GraphLaunch", "cuGraphLaunch", StepPlace::host, StepRole::launch);
  for (const Transfer& download : downloads_) {
    add(program_.outputs[download.index].shape, "MemcpyFromPinned", "memcpy", StepPlace::host,
        StepRole::copy_out);
  }
}

std::vector<std::byte> Schedule::program_constants() const {
  std::vector<std::byte> block(constant_bytes_);
  for (size_t id = 0; id < program_.buffers.size(); ++id) {
    std::ranges::copy(std::as_bytes(program_.buffers[id].values),
                      block.begin() + (program_.buffers[id].values.empty() ? 0 : offsets_[id]));
  }
  return block;
}

std::vector<std::byte> Schedule::constants_of(const Task& task) const {
  return std::holds_alternative<Convolve>(task.step->work)
             ? pack_weights(*task.step, target_.precision)
             : loop_constants(*task.step);
}

std::vector<std::byte*> Schedule::buffer_addresses(std::byte* block,
                                                   std::byte* program_constants) const {
  std::vector<std::byte*> addresses;
  addresses.reserve(program_.buffers.size());
  for (size_t id = 0; id < program_.buffers.size(); ++id) {
    const Buffer& buffer = program_.buffers[id];
    addresses.push_back(buffer.storage == Storage::arena ? block + buffer.place
                        : buffer.storage == Storage::constant
                            ? program_constants + offsets_[id]
                            : block + mirror_offset() + offsets_[id]);
  }
  return addresses;
}

std::vector<Launch> Schedule::launches_of(const Task& task, const Places& places) const {
  return std::holds_alternative<Convolve>(task.step->work)
             ? convolution_launches(*task.step, task.choice, target_, places)
             : loop_launches(*task.step, target_.capacity, places);
}

}  // namespace layerprof::engine::cuda
