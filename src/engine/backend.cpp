#include "engine/backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

namespace layerprof::engine {

std::optional<Choice> Settings::planned_choice(
    const Problem& problem, const std::function<bool(const Choice&)>& accepts) const {
  const auto planned = plan.entries.find(problem);
  if (planned == plan.entries.end()) return std::nullopt;
  const Choice& choice = planned->second.choice;
  if (accepts(choice)) return choice;
  if (warn) {
    warn(
        fmt::format("the plan asks for '{}', which cannot compute '{}'. The default kernel is "
                    "used; `layerprof tune` mends the plan",
                    to_text(choice), key_of(problem)));
  }
  return std::nullopt;
}

Problem problem_of(const Convolve& work, const ConvShape& shape) {
  if (work.offset_groups > 0) return DeformableConv{shape, work.offset_groups};
  const ElementTraits& type = traits_of(work.weights.type);
  if (!type.is_quantised()) return FloatConv{shape};
  const int32_t middle = (type.lowest + type.highest + 1) / 2;
  const auto is_off_centre = [&](int32_t zero) { return zero != middle; };
  return IntegerConv{shape, std::ranges::any_of(work.weights.integer.zeros, is_off_centre)};
}

StepLabel label_of(const Step& step) {
  const auto* const convolution = std::get_if<Convolve>(&step.work);
  const bool is_integer = convolution != nullptr && convolution->weights.is_integer();
  return {.op = step.op,
          .input_shape = step.part_of ? step.part_of->input_shape : step.inputs[0].shape,
          .output_shape = step.part_of ? step.part_of->output_shape : step.output.shape,
          .input_type = step.inputs[0].encoding.type,
          .output_type = step.output.encoding.type,
          .sources = step.sources,
          .owner = convolution != nullptr ? convolution->owner : graph::no_node,
          .arithmetic = is_integer ? Arithmetic::u8_s8 : Arithmetic::f32};
}

int64_t steady_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void StopFlag::check() const {
  if (flag_ == nullptr || !__atomic_load_n(flag_, __ATOMIC_RELAXED)) return;
  // These are ONNX Runtime's words, which callers look for.
  throw Error("Exiting due to terminate flag being set to true.");
}

}  // namespace layerprof::engine
