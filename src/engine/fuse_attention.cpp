// Finds attention among a program's steps. By now every Reshape, Transpose and Expand is only a
// view, so the steps show what is computed, however the exporter spelled it:
//
//   a product; any scaling, added masks and selections; a softmax; perhaps NaNs to zeros; a
//   product.
#include <algorithm>
#include <optional>

#include "engine/program.h"
#include "engine/uses.h"

namespace layerprof::engine {
namespace {

using Kind = Elementwise::Kind;

bool is_operation(const Step& step, Kind kind, Activation::Kind function = Activation::Kind::none) {
  const auto* const work = std::get_if<Elementwise>(&step.work);
  const auto is_float = [](const View& view) { return view.encoding == Encoding(); };
  return work != nullptr && work->kind == kind && step.activation.kind == function &&
         is_float(step.output) && std::ranges::all_of(step.inputs, is_float);
}

bool is_row_major(const View& view) { return is_dense(view, row_major(view.shape.size())); }

bool end_alike(const Shape& left, const Shape& right) {
  return left.size() >= 2 && right.size() >= 2 &&
         std::equal(left.end() - 2, left.end(), right.end() - 2);
}

View swap_last_axes(View view) {
  std::swap(view.shape.back(), view.shape.end()[-2]);
  std::swap(view.strides.back(), view.strides.end()[-2]);
  return view;
}

class AttentionFinder {
 public:
  explicit AttentionFinder(Program& program)
      : program_(program), uses_(program), is_merged_(program.steps.size()) {}

  void run() {
    for (size_t index = 0; index < program_.steps.size(); ++index) {
      if (std::holds_alternative<MultiplyBatches>(program_.steps[index].work)) try_at(index);
    }
    std::erase_if(program_.steps, [&](const Step& step) { return is_merged_[index_of(&step)]; });
  }

 private:
  // One attention, while it is being put together. Nothing is changed until all of it is found.
  struct Found {
    Attend work;
    std::vector<Step*> merged;
    std::optional<View> mask;
    std::vector<std::pair<Step*, Step>> mask_steps;  // Steps that now work on the mask alone.
  };

  size_t index_of(const Step* step) const { return step - program_.steps.data(); }

  // The step that writes the view's buffer, if that is read just so many times.
  Step* writer_of(const View& view, int readers = 1) const {
    if (uses_.producer_of(view.buffer) == nullptr || uses_.readers_of(view.buffer) != readers ||
        view.encoding != Encoding() ||
        program_.buffers[view.buffer].storage != Buffer::Storage::arena) {
      return nullptr;
    }
    return uses_.producer_of(view.buffer);
  }

  // The same, if the view is all of that step's output, and both are row-major.
  Step* scores_writer(const View& view, int readers = 1) const {
    Step* const step = writer_of(view, readers);
    const bool suits = step != nullptr && is_row_major(view) && is_row_major(step->output) &&
                       count_elements(view.shape) == count_elements(step->output.shape) &&
                       end_alike(view.shape, step->output.shape);
    return suits ? step : nullptr;
  }

  Step* find_softmax(const View& weights, Found& found) const {
    Step* step = scores_writer(weights);
    if (step != nullptr && is_operation(*step, Kind::select) &&
        scalar_of(program_, step->inputs[1]) == 0.0F) {
      Step* const test = scores_writer(step->inputs[0]);
      if (test == nullptr || !is_operation(*test, Kind::identity, Activation::Kind::is_nan) ||
          !same_elements(test->inputs[0], step->inputs[2])) {
        return nullptr;
      }
      found.merged = {step, test};
      found.work.zeroes_invalid_rows = true;
      step = scores_writer(step->inputs[2], 2);
    }
    const auto* const softmax = step != nullptr ? std::get_if<Softmax>(&step->work) : nullptr;
    return softmax != nullptr && softmax->count == weights.shape.back() ? step : nullptr;
  }

  // The steps from a product to `scores`, each with the input through which the scores come.
  using Path = std::vector<std::pair<Step*, size_t>>;

  std::optional<Path> find_path(const View& scores, int most_steps) const {
    Step* const step = scores_writer(scores);
    if (step == nullptr || most_steps == 0) return std::nullopt;
    if (std::holds_alternative<MultiplyBatches>(step->work)) return Path{{step, 0}};
    for (size_t input = 0; input < step->inputs.size(); ++input) {
      if (!passes_scores(*step, input)) continue;
      if (std::optional<Path> path = find_path(step->inputs[input], most_steps - 1)) {
        path->emplace_back(step, input);
        return path;
      }
    }
    return std::nullopt;
  }

  // The factor, if the step multiplies or divides this input by a constant.
  std::optional<float> factor_of(const Step& step, size_t input) const {
    const bool divides = is_operation(step, Kind::divide) && input == 0;
    if (!divides && !is_operation(step, Kind::multiply)) return std::nullopt;
    const std::optional<float> value = scalar_of(program_, step.inputs[1 - input]);
    if (!(value > 1e-6F && value < 1e6F)) return std::nullopt;
    return divides ? 1 / *value : *value;
  }

  bool passes_scores(const Step& step, size_t input) const {
    if (is_operation(step, Kind::add) || factor_of(step, input)) return true;
    if (!is_operation(step, Kind::select) || input == 0) return false;
    const std::optional<float> other = scalar_of(program_, step.inputs[3 - input]);
    return other && *other <= Attend::absorbing_mask;
  }

  View add_buffer(Buffer buffer, const Shape& shape) {
    buffer.bytes = count_elements(shape) * int64_t{sizeof(float)};
    program_.buffers.push_back(std::move(buffer));
    return {static_cast<BufferId>(program_.buffers.size() - 1), 0, shape,
            dense_strides(shape, row_major(shape.size()))};
  }

  // Does to the mask what the step does to the scores. Returns false if views cannot express that.
  bool apply_to_mask(Step& step, size_t input, Found& found) {
    static constexpr float zero = 0;
    const Shape& shape = step.output.shape;
    const std::optional<float> factor = factor_of(step, input);
    found.work.scale *= factor.value_or(1);
    if (!found.mask && !is_operation(step, Kind::select)) {
      if (!factor) found.mask = step.inputs[1 - input];
      found.merged.push_back(&step);
      return true;
    }
    const std::optional<View> so_far =
        found.mask
            ? reshaped(*found.mask, shape)
            : broadcast(
                  add_buffer({.storage = Buffer::Storage::constant, .values = {&zero, 1}}, {}),
                  shape);
    if (!so_far) return false;
    if (is_operation(step, Kind::select)) found.work.mask_selects = true;
    Step changed = step;
    changed.inputs[input] = *so_far;
    drop_repeats(changed.inputs);
    changed.output = add_buffer({}, changed.inputs[0].shape);
    found.mask = broadcast(changed.output, shape);
    found.mask_steps.emplace_back(&step, std::move(changed));
    return true;
  }

  // Goes back through scaling, and through copies that only repeat or rearrange heads.
  View find_source(View view, bool may_scale, Found& found) const {
    while (Step* const step = writer_of(view)) {
      if (count_elements(view.shape) != count_elements(step->output.shape)) break;
      std::optional<View> source;
      if (const auto* const copy = std::get_if<Copy>(&step->work)) {
        const View& target = copy->targets[0];
        const bool is_whole = copy->targets.size() == 1 && end_alike(view.shape, target.shape);
        const std::optional<View> recut = is_whole ? reshaped(view, target.shape) : std::nullopt;
        if (recut && same_elements(*recut, target)) source = step->inputs[0];
      }
      for (size_t input = 0; may_scale && !source && input < step->inputs.size(); ++input) {
        const std::optional<float> factor = factor_of(*step, input);
        if (!factor || !laid_out_alike(step->inputs[input], step->output)) continue;
        source = view;
        source->buffer = step->inputs[input].buffer;
        source->offset += step->inputs[input].offset;
        found.work.scale *= *factor;
      }
      if (!source) break;
      found.merged.push_back(step);
      view = *source;
    }
    return view;
  }

  void try_at(size_t index) {
    Step& last = program_.steps[index];
    Found found;
    Step* const softmax = find_softmax(last.inputs[0], found);
    constexpr int longest_path = 8;
    const std::optional<Path> path =
        softmax != nullptr ? find_path(softmax->inputs[0], longest_path) : std::nullopt;
    if (!path || last.inputs[0].shape.back() == 0) return;
    Step* const first = path->front().first;
    found.merged.insert(found.merged.end(), {softmax, first});
    for (const auto& [step, input] : std::span(*path).subspan(1)) {
      if (!apply_to_mask(*step, input, found)) return;
    }
    std::vector<View> inputs = {find_source(first->inputs[0], true, found),
                                find_source(swap_last_axes(first->inputs[1]), true, found),
                                find_source(last.inputs[1], false, found)};
    if (found.mask) inputs.push_back(*found.mask);

    for (auto& [step, changed] : found.mask_steps) *step = std::move(changed);
    for (const Step* const step : found.merged) {
      is_merged_[index_of(step)] = true;
      last.sources.insert(last.sources.end(), step->sources.begin(), step->sources.end());
    }
    std::ranges::sort(last.sources);
    last.work = std::move(found.work);
    last.inputs = std::move(inputs);
    last.op = "Attention";
  }

  Program& program_;
  Uses uses_;
  std::vector<bool> is_merged_;  // By step.
};

}  // namespace

void fuse_attention(Program& program) {
  const auto is_softmax = [](const Step& step) {
    return std::holds_alternative<Softmax>(step.work);
  };
  if (std::ranges::any_of(program.steps, is_softmax)) AttentionFinder(program).run();
}

}  // namespace layerprof::engine
