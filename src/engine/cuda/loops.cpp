#include "engine/cuda/loops.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/error.h"

namespace layerprof::engine::cuda {
namespace {

using Kind = ElementwiseKernel::Kind;

Kind kind_of(const Elementwise& work) {
  switch (work.kind) {
    case Elementwise::Kind::add:
      return Kind::add;
    case Elementwise::Kind::subtract:
      return Kind::subtract;
    case Elementwise::Kind::multiply:
      return Kind::multiply;
    case Elementwise::Kind::divide:
      return Kind::divide;
    case Elementwise::Kind::prelu:
      return Kind::prelu;
    case Elementwise::Kind::multiply_add:
      return Kind::multiply_add;
    default:
      return Kind::identity;
  }
}

// `views` are the output and then the inputs, and `axes` a loop over them. The output's innermost
// axis has `output_width` elements.
ElementwiseKernel walk(std::span<const View> views, const std::vector<LoopAxis>& axes,
                       int64_t output_width, const Places& places) {
  if (axes.size() > ElementwiseKernel::most_axes) {
    throw Error(
        fmt::format("a tensor of {} is rearranged along more than the {} axes that the GPU "
                    "engine can follow",
                    graph::format_shape(views[0].shape), ElementwiseKernel::most_axes));
  }
  ElementwiseKernel kernel{.items = 1,
                           .rank = narrow(std::ssize(axes)),
                           .input_width = narrow(axes.back().size),
                           .output_width = narrow(output_width),
                           .input_count = narrow(std::ssize(views) - 1)};
  for (int level = 0; level < kernel.rank; ++level) {
    kernel.sizes[level] =
        divisor_of(level == 0 ? quads_of(output_width) : axes.rbegin()[level].size);
    kernel.items *= kernel.sizes[level].divisor;
  }
  for (size_t view = 0; view < views.size(); ++view) {
    ElementwiseKernel::Operand& operand = view == 0 ? kernel.output : kernel.inputs[view - 1];
    Tensor& tensor = operand.tensor;
    tensor = places.tensor(views[view], view == 0 ? output_width : kernel.input_width);
    tensor.step = narrow(axes.back().strides[view]);
    for (int level = 0; level < kernel.rank; ++level) {
      const int stride = operand.strides[level] = narrow(axes.rbegin()[level].strides[view]);
      if (level == 0 ? stride != 1 : stride % quad_size != 0) tensor.has_whole_quads = false;
    }
  }
  return kernel;
}

ElementwiseKernel walk(std::span<const View> views, const Places& places) {
  std::vector<LoopAxis> axes = merged_axes(views);
  if (axes.empty()) axes.emplace_back();
  return walk(views, axes, axes.back().size, places);
}

// The channels are the innermost axis, however few they are.
Launch padding_launch(const Step& step, const Places& places) {
  const View& from = step.inputs[0];
  const std::array views = {sliced(step.output, 1, 0, 1), sliced(from, 1, 0, 1)};
  std::vector<LoopAxis> axes = merged_axes(views);
  axes.push_back({from.shape[1], {1, from.strides[1]}});
  return launch_loop(walk(views, axes, step.output.shape[1], places));
}

std::vector<Launch> copy_launches(const Step& step, const Places& places) {
  const Copy& copy = std::get<Copy>(step.work);
  if (copy.pads_channels) return {padding_launch(step, places)};
  std::vector<Launch> launches;
  for (size_t part = 0; part < copy.targets.size(); ++part) {
    if (count_elements(copy.targets[part].shape) == 0) continue;
    launches.push_back(
        launch_loop(walk(std::array{copy.targets[part], step.inputs[part]}, places)));
  }
  return launches;
}

Launch elementwise_launch(const Step& step, const Places& places) {
  std::vector<View> views = {step.output};
  views.insert(views.end(), step.inputs.begin(), step.inputs.end());
  ElementwiseKernel kernel = walk(views, places);
  kernel.kind = kind_of(std::get<Elementwise>(step.work));
  kernel.curve = curve_of(step.activation);
  return launch_loop(kernel);
}

// Threads share a window while each keeps a few taps, and the GPU has threads to spare.
int count_sharers(int64_t items, int64_t taps, const Capacity& capacity) {
  constexpr int64_t fewest_taps = 6;
  const int64_t busy_threads = int64_t{1024} * capacity.processors;
  int sharers = 1;
  while (sharers < loop_block_threads && taps >= 2 * sharers * fewest_taps &&
         items * sharers < busy_threads) {
    sharers *= 2;
  }
  return sharers;
}

Launch window_launch(const Step& step, PoolKernel::Kind kind, int64_t channels, const WindowAxis& y,
                     const WindowAxis& x, const Capacity& capacity, const Places& places) {
  const int64_t items = count_elements(step.output.shape) / channels * quads_of(channels);
  const PoolKernel kernel{.items = narrow(items),
                          .sharers = count_sharers(items, y.kernel * x.kernel, capacity),
                          .kind = kind,
                          .image = image_items(channels, y.output, x.output),
                          .y = slide_of(y),
                          .x = slide_of(x),
                          .window_width = divisor_of(x.kernel),
                          .input = places.tensor(step.inputs[0], channels),
                          .output = places.tensor(step.output, channels)};
  return launch_loop(kernel, kernel.sharers);
}

Launch pool_launch(const Step& step, const Capacity& capacity, const Places& places) {
  const Pool& pool = std::get<Pool>(step.work);
  const PoolKernel::Kind kind = pool.kind == Pool::Kind::max ? PoolKernel::Kind::max
                                : pool.kind == Pool::Kind::average
                                    ? PoolKernel::Kind::average
                                    : PoolKernel::Kind::average_with_padding;
  return window_launch(step, kind, step.output.shape[1], pool.y, pool.x, capacity, places);
}

// Each sum is treated as a pool over an image of one row and one channel.
Launch sum_launch(const Step& step, const Capacity& capacity, const Places& places) {
  const int64_t count = std::get<Sum>(step.work).count;
  return window_launch(step, PoolKernel::Kind::sum, 1, {}, {.input = count, .kernel = count},
                       capacity, places);
}

Launch resample_launch(const Step& step, const Places& places) {
  const Shape& from = step.inputs[0].shape;
  const Shape& to = step.output.shape;
  const auto* const rows = reinterpret_cast<const ResampleKernel::Tap*>(places.constants);
  return launch_loop(ResampleKernel{.items = narrow(to[0] * to[2] * to[3] * quads_of(to[1])),
                                    .image = image_items(to[1], to[2], to[3]),
                                    .input_height = narrow(from[2]),
                                    .input_width = narrow(from[3]),
                                    .rows = rows,
                                    .columns = rows + to[2],
                                    .input = places.tensor(step.inputs[0], to[1]),
                                    .output = places.tensor(step.output, to[1])});
}

}  // namespace

Curve curve_of(const Activation& activation) {
  using Form = Curve::Form;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case Activation::Kind::clamp:
      return {Form::clamp, alpha, beta};
    case Activation::Kind::leaky:
    case Activation::Kind::leaky_slopes:
      return {Form::leaky, alpha};
    case Activation::Kind::sigmoid:
      return {Form::logistic, 1};
    case Activation::Kind::silu:
      return {.form = Form::logistic, .alpha = 1, .multiplies = true};
    case Activation::Kind::tanh:
      return {.form = Form::logistic, .alpha = 2, .scale = 2, .shift = -1};
    case Activation::Kind::hard_sigmoid:
      return {Form::ramp, alpha, beta};
    case Activation::Kind::hard_swish:
      return {Form::ramp, alpha, beta, true};
    default:
      return {};
  }
}

std::string short_name(std::string_view kernel) {
  return std::string(kernel.substr(kernel.find('_') + 1));
}

std::string loop_name(const Step& step) {
  if (std::holds_alternative<Copy>(step.work)) return "copy";
  if (std::holds_alternative<Elementwise>(step.work)) return short_name(ElementwiseKernel::name);
  return short_name(std::holds_alternative<Resample>(step.work) ? ResampleKernel::name
                                                                : PoolKernel::name);
}

std::vector<std::byte> loop_constants(const Step& step) {
  const auto* const resample = std::get_if<Resample>(&step.work);
  if (resample == nullptr) return {};
  std::vector<ResampleKernel::Tap> taps;
  for (const auto* const axis : {&resample->rows, &resample->columns}) {
    for (const Resample::Tap& tap : *axis) {
      taps.push_back({narrow(tap.first), narrow(tap.second), tap.second_weight});
    }
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(taps));
  return {bytes.begin(), bytes.end()};
}

std::vector<Launch> loop_launches(const Step& step, const Capacity& capacity,
                                  const Places& places) {
  if (std::holds_alternative<Copy>(step.work)) return copy_launches(step, places);
  if (std::holds_alternative<Pool>(step.work)) return {pool_launch(step, capacity, places)};
  if (std::holds_alternative<Sum>(step.work)) return {sum_launch(step, capacity, places)};
  if (std::holds_alternative<Resample>(step.work)) return {resample_launch(step, places)};
  return {elementwise_launch(step, places)};
}

}  // namespace layerprof::engine::cuda
