// A function of one byte has only 256 results, so they are worked out beforehand.
#include <algorithm>
#include <cmath>

#include "engine/program.h"
#include "engine/uses.h"

namespace layerprof::engine {
namespace {

float decode(const Encoding& encoding, int32_t byte) {
  return static_cast<float>(byte - encoding.zero) * encoding.scale;
}

uint8_t encode(const Encoding& encoding, float value) {
  const float level = std::nearbyint(value / encoding.scale) + static_cast<float>(encoding.zero);
  return level > 0 ? static_cast<uint8_t>(std::min(level, 255.0F)) : 0;
}

// `step` becomes a lookup of `input`. `value_of(byte)` is its result before the activation.
template <typename Function>
void make_lookup(Step& step, View input, const Function& value_of) {
  Lookup lookup;
  for (int32_t byte = 0; byte < std::ssize(lookup.table); ++byte) {
    const double result = evaluate(step.activation, value_of(byte));
    lookup.table[byte] = encode(step.output.encoding, static_cast<float>(result));
  }
  step.work = lookup;
  step.inputs = {std::move(input)};
  step.activation = {};
}

}  // namespace

void tabulate(Program& program, bool merges) {
  Uses uses(program);
  for (Step& step : program.steps) {
    const auto* const work = std::get_if<Elementwise>(&step.work);
    const auto suits = [&](const View& view) {
      return view.encoding.is_held_bytes() && laid_out_alike(view, step.output);
    };
    if (work == nullptr || !step.output.encoding.is_held_bytes() ||
        !std::ranges::all_of(step.inputs, suits))
      continue;
    if (work->kind == Elementwise::Kind::identity) {
      const View input = step.inputs[0];
      make_lookup(step, input, [&](int32_t byte) { return decode(input.encoding, byte); });
      continue;
    }
    if (work->kind != Elementwise::Kind::multiply || !merges) continue;
    for (const size_t side : {0, 1}) {
      const View input = step.inputs[1 - side];
      const Step* const gate = uses.private_producer(step.inputs[side]);
      const auto* const lookup = gate != nullptr ? std::get_if<Lookup>(&gate->work) : nullptr;
      if (lookup == nullptr || !same_elements(gate->inputs[0], input)) continue;
      make_lookup(step, input, [&](int32_t byte) {
        return decode(input.encoding, byte) * decode(gate->output.encoding, lookup->table[byte]);
      });
      uses.merge(*gate, step);
      break;
    }
  }
  uses.erase_merged_steps();
}

}  // namespace layerprof::engine
