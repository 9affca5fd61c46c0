// Merges activations and residual additions into the steps that feed them.
#include <algorithm>
#include <optional>

#include "engine/program.h"
#include "engine/uses.h"

namespace layerprof::engine {
namespace {

bool is_elementwise(const Step& step, Elementwise::Kind kind) {
  const auto* const elementwise = std::get_if<Elementwise>(&step.work);
  return elementwise != nullptr && elementwise->kind == kind;
}

bool has_activation(const Step& step) { return step.activation.kind != Activation::Kind::none; }

bool is_float(const View& view) { return !view.encoding.is_quantised(); }

// Each rule looks at one step and may absorb the step that produces one of its inputs. The merged
// step takes the later one's place, where all of its inputs are ready.
class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), uses_(program) {}

  void run() {
    for (Step& step : program_.steps) {
      fuse_gate(step);
      fuse_residual(step);
      fuse_slopes(step);
      fuse_activation(step);
    }
    uses_.erase_merged_steps();
  }

 private:
  // As Uses::private_producer(), but only if the input is laid out like the step's output.
  Step* private_producer(const Step& step, size_t input) const {
    const View& view = step.inputs[input];
    return laid_out_alike(view, step.output) ? uses_.private_producer(view) : nullptr;
  }

  // `step` becomes the producer's work, with its own output and activation.
  void absorb(Step& step, Step& producer) {
    uses_.merge(producer, step);
    step.work = std::move(producer.work);
    step.inputs = std::move(producer.inputs);
    step.op = producer.op;
  }

  // x * sigmoid(x) and x * hard_sigmoid(x), which is how exporters write SiLU and HardSwish.
  void fuse_gate(Step& step) {
    if (!is_elementwise(step, Elementwise::Kind::multiply)) return;
    for (const size_t side : {0, 1}) {
      Step* const gate = private_producer(step, side);
      if (gate == nullptr || !is_elementwise(*gate, Elementwise::Kind::identity) ||
          !is_float(gate->output) || !same_elements(gate->inputs[0], step.inputs[1 - side]) ||
          gate->inputs[0].encoding != step.inputs[1 - side].encoding) {
        continue;
      }
      const bool is_smooth = gate->activation.kind == Activation::Kind::sigmoid;
      if (!is_smooth && gate->activation.kind != Activation::Kind::hard_sigmoid) continue;
      step.activation = gate->activation;
      step.activation.kind = is_smooth ? Activation::Kind::silu : Activation::Kind::hard_swish;
      uses_.forget_reader(gate->inputs[0]);
      absorb(step, *gate);
      return;
    }
  }

  void fuse_residual(Step& step) {
    if (!is_elementwise(step, Elementwise::Kind::add)) return;
    for (const size_t side : {0, 1}) {
      Step* const convolution = private_producer(step, side);
      const View residual = step.inputs[1 - side];
      auto* const work =
          convolution != nullptr ? std::get_if<Convolve>(&convolution->work) : nullptr;
      if (work == nullptr || work->residual || has_activation(*convolution) ||
          !laid_out_alike(residual, step.output)) {
        continue;
      }
      // Float kernels add floats, and integer ones add bytes.
      const auto suits = [&](const View& view) {
        return view.encoding.is_quantised() == work->weights.is_integer();
      };
      if (!suits(convolution->output) || !suits(residual) || !suits(step.output)) continue;
      work->residual = {convolution->output.encoding, side == 1};
      absorb(step, *convolution);
      step.inputs.push_back(residual);
      return;
    }
  }

  // The constant's value for each channel, if it varies along no other axis.
  std::optional<std::vector<float>> per_channel(const View& view) const {
    const Buffer& buffer = program_.buffers[view.buffer];
    if (buffer.storage != Buffer::Storage::constant) return std::nullopt;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (axis != 1 && view.shape[axis] > 1 && view.strides[axis] != 0) return std::nullopt;
    }
    std::vector<float> values(view.shape[1]);
    for (int64_t channel = 0; channel < view.shape[1]; ++channel) {
      values[channel] = buffer.values[view.offset + channel * view.strides[1]];
    }
    return values;
  }

  void fuse_slopes(Step& step) {
    if (!is_elementwise(step, Elementwise::Kind::prelu)) return;
    Step* const convolution = private_producer(step, 0);
    if (convolution == nullptr || !std::holds_alternative<Convolve>(convolution->work) ||
        has_activation(*convolution) || !is_float(convolution->output) || !is_float(step.output)) {
      return;
    }
    if (std::optional<std::vector<float>> slopes = per_channel(step.inputs[1])) {
      step.activation = {.kind = Activation::Kind::leaky_slopes, .slopes = std::move(*slopes)};
      absorb(step, *convolution);
    }
  }

  void fuse_activation(Step& step) {
    if (!is_elementwise(step, Elementwise::Kind::identity)) return;
    Step* const producer = private_producer(step, 0);
    if (producer == nullptr || has_activation(*producer)) return;
    const bool convolves = std::holds_alternative<Convolve>(producer->work);
    if (!convolves && !std::holds_alternative<Elementwise>(producer->work)) return;
    // A clamp gives the same before rounding to bytes as after; no other activation does.
    const bool keeps_result = is_float(producer->output)
                                  ? !convolves || is_float(step.output)
                                  : step.activation.kind == Activation::Kind::clamp &&
                                        step.output.encoding == producer->output.encoding;
    if (keeps_result) absorb(step, *producer);
  }

  Program& program_;
  Uses uses_;
};

}  // namespace

void fuse(Program& program) { Fuser(program).run(); }

}  // namespace layerprof::engine
