#include "engine/cuda/passes.h"

#include <algorithm>
#include <map>

#include "engine/cuda/weights.h"
#include "engine/uses.h"

namespace layerprof::engine::cuda {
namespace {

// The channels that the step's input must be copied to have, or 0 if it will do as it is.
int64_t wanted_channels(const Step& step, Precision precision) {
  const auto* const work = std::get_if<Convolve>(&step.work);
  if (work == nullptr || work->shape.is_depthwise()) return 0;
  const int64_t channels = ChannelLayout(work->shape, precision).input_channels();
  const int64_t offset_bytes = step.inputs[0].offset * storage_of(precision).element_bytes();
  return channels == work->shape.in_channels && offset_bytes % fetch_bytes == 0 ? 0 : channels;
}

Step padding_step(Program& program, const View& from, int64_t channels) {
  View to{.buffer = static_cast<BufferId>(program.buffers.size()), .shape = from.shape};
  to.shape[1] = channels;
  to.strides = dense_strides(to.shape, channels_last(to.shape.size()));
  program.buffers.push_back({.bytes = count_elements(to.shape) * to.encoding.element_bytes()});
  return {.work = Copy{{sliced(to, 1, 0, from.shape[1])}, true},
          .inputs = {from},
          .output = to,
          .op = "Reorder"};
}

bool is_plain_copy(const Step& step) {
  const auto* const copy = std::get_if<Copy>(&step.work);
  return copy != nullptr && copy->targets.size() == 1 && copy->targets[0] == step.output;
}

}  // namespace

void pad_channels(Program& program, Precision precision) {
  const Uses uses(program);
  std::multimap<BufferId, Step> paddings;  // By what they read, so that none is made twice.
  std::map<const Step*, Step> comes_before;
  for (Step& step : program.steps) {
    const int64_t channels = wanted_channels(step, precision);
    if (channels == 0) continue;
    View& input = step.inputs[0];
    if (Step* const copy = uses.private_producer(input); copy != nullptr && is_plain_copy(*copy)) {
      const Step padding = padding_step(program, copy->inputs[0], channels);
      copy->work = padding.work;
      input = copy->output = padding.output;
      continue;
    }
    const auto [first, last] = paddings.equal_range(input.buffer);
    auto padding = std::find_if(first, last, [&](const auto& known) {
      return known.second.inputs[0] == input && known.second.output.shape[1] == channels;
    });
    if (padding == last) {
      padding = paddings.emplace(input.buffer, padding_step(program, input, channels));
      comes_before.emplace(&step, padding->second);
    }
    input = padding->second.output;
  }

  std::vector<Step> steps;
  for (Step& step : program.steps) {
    if (const auto padding = comes_before.find(&step); padding != comes_before.end()) {
      steps.push_back(std::move(padding->second));
    }
    steps.push_back(std::move(step));
  }
  program.steps = std::move(steps);
}

void choose_storage(Program& program, Precision precision) {
  const Encoding storage = storage_of(precision);
  const auto store = [&](View& view) {
    if (program.buffers[view.buffer].storage == Buffer::Storage::arena) view.encoding = storage;
  };
  for (Step& step : program.steps) {
    std::ranges::for_each(step.inputs, store);
    store(step.output);
    if (auto* const copy = std::get_if<Copy>(&step.work))
      std::ranges::for_each(copy->targets, store);
  }
  for (Buffer& buffer : program.buffers) {
    if (buffer.storage != Buffer::Storage::arena) continue;
    // Whole cache lines, so that the memory plan starts each buffer at one.
    constexpr int64_t line_bytes = 128;
    static_assert(buffer_slack_bytes % line_bytes == 0);
    const int64_t elements = buffer.bytes / Encoding().element_bytes();
    buffer.bytes = round_up(elements * storage.element_bytes(), line_bytes);
  }
}

}  // namespace layerprof::engine::cuda
