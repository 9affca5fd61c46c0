#include "collect/onnx/generation/single_pass.h"

#include <algorithm>

#include "platform/text.h"

namespace layerprof::collect {
namespace {

using graph::DecoderInput;
using graph::InputRole;

constexpr int64_t default_past = 128;

class Reconciler {
 public:
  Reconciler(const DecoderModel& model, const std::set<std::string>& chosen, ShapeCase& planned)
      : model_(model), chosen_(chosen), planned_(planned) {}

  StepSizes reconcile() {
    const StepSizes sizes = choose_sizes();
    const Shapes wanted = model_.shapes_for(sizes);
    for (const DecoderInput& input : model_.decoder().inputs) {
      const graph::Tensor& tensor = model_.tensor(input);
      if (input.role == InputRole::unknown || !tensor.shape) continue;
      for (size_t axis = 0; axis < tensor.shape->size(); ++axis) {
        const int64_t size = wanted.at(tensor.name)[axis];
        if (!is_assumed(input, axis) || size < 0) continue;
        planned_.shapes.at(tensor.name)[axis] = size;
        const auto assumed = planned_.assumed.find(dimension_name(tensor, axis));
        if (assumed != planned_.assumed.end()) assumed->second = size;
      }
    }
    return sizes;
  }

 private:
  // An exporter may name the mask's length by a sum that held only for its example.
  bool is_assumed(const DecoderInput& input, size_t axis) const {
    const graph::Tensor& tensor = model_.tensor(input);
    if (!tensor.shape || axis >= tensor.shape->size() || (*tensor.shape)[axis] >= 0) return false;
    const std::string name = dimension_name(tensor, axis);
    return !chosen_.contains(tensor.name) &&
           (planned_.assumed.contains(name) || contains(name, "+"));
  }

  int64_t planned_size(const DecoderInput& input, size_t axis) const {
    const graph::Shape& shape = planned_.shapes.at(model_.tensor(input).name);
    return axis < shape.size() ? shape[axis] : 1;
  }

  StepSizes choose_sizes() const {
    const graph::Decoder& decoder = model_.decoder();
    const DecoderInput& prompt = *decoder.prompt();
    const DecoderInput& cache = *decoder.find(InputRole::cache);
    StepSizes sizes{.batch = planned_size(prompt, 0),
                    .tokens = planned_size(prompt, 1),
                    .past = planned_size(cache, *cache.length_axis),
                    .encoder_length = default_past};
    // A merged decoder's branch for a cache is made for one token at a time.
    if (decoder.find(InputRole::uses_cache) != nullptr && is_assumed(prompt, 1)) sizes.tokens = 1;
    if (is_assumed(cache, *cache.length_axis)) {
      const DecoderInput* const mask = decoder.find(InputRole::mask);
      const bool is_mask_given = mask != nullptr && !is_assumed(*mask, 1);
      sizes.past = is_mask_given ? std::max<int64_t>(planned_size(*mask, 1) - sizes.tokens, 0)
                                 : default_past;
      if (const auto most = model_.most_positions(); most && !is_mask_given) {
        if (is_assumed(prompt, 1)) sizes.tokens = std::clamp<int64_t>(*most / 2, 1, sizes.tokens);
        sizes.past = std::clamp<int64_t>(*most - sizes.tokens, 0, sizes.past);
      }
    }
    if (const DecoderInput* const states = decoder.find(InputRole::encoder_states)) {
      sizes.encoder_length = planned_size(*states, 1);
    } else if (const DecoderInput* const mask = decoder.find(InputRole::encoder_mask)) {
      sizes.encoder_length = planned_size(*mask, 1);
    }
    return sizes;
  }

  const DecoderModel& model_;
  const std::set<std::string>& chosen_;
  ShapeCase& planned_;
};

}  // namespace

std::optional<StepSizes> reconcile_sizes(const DecoderModel& model,
                                         const std::set<std::string>& chosen, ShapeCase& planned) {
  const graph::Decoder& decoder = model.decoder();
  const bool is_whole = planned.error.empty() && planned.shapes.size() == decoder.inputs.size();
  if (!decoder.has_cache() || decoder.prompt() == nullptr || !is_whole) return std::nullopt;
  return Reconciler(model, chosen, planned).reconcile();
}

}  // namespace layerprof::collect
