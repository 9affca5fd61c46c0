#include "engine/cuda/convolution.h"

#include <algorithm>

#include "engine/cuda/loops.h"

namespace layerprof::engine::cuda {
namespace {

// CUTLASS takes no tensor of 2 GB.
constexpr int64_t most_elements = (int64_t{1} << 29) - 1;
// Splitting helps only small images, so this limit excludes no candidate that could win.
constexpr int64_t most_scratch_bytes = 256 << 20;
constexpr int64_t longest_grid_side = 65535;

// Returns 0 if even one image is too large.
int64_t images_in_launch(const ConvShape& problem, const ChannelLayout& layout) {
  const int64_t inputs = problem.y.input * problem.x.input * layout.input_channels();
  const int64_t outputs =
      problem.y.output * problem.x.output * layout.groups * layout.padded_outputs;
  const int64_t most_inputs = layout.has_few_channels ? most_few_channel_elements : most_elements;
  return std::min({problem.batch, most_inputs / std::max<int64_t>(inputs, 1),
                   most_elements / std::max<int64_t>(outputs, 1)});
}

const Instance* find_instance(const Choice& choice, Precision precision) {
  const auto found = std::ranges::find_if(instance_list(), [&](const Instance& instance) {
    return instance.tile.is_half == (precision == Precision::fp16) &&
           choice_of(instance, choice.channel_split) == choice;
  });
  return found != instance_list().end() ? &*found : nullptr;
}

// For the pixels from `first_pixel` on.
Finish finish_of(const Step& step, const ChannelLayout& layout, const Places& places,
                 int64_t first_pixel, int64_t pixels) {
  const Convolve& work = std::get<Convolve>(step.work);
  const int64_t channels = work.shape.out_channels;
  const auto tensor = [&](View view) {
    view.offset += first_pixel * channels;
    return places.tensor(view, layout.outputs);
  };
  const auto quads_at = [&](int64_t offset) {
    return reinterpret_cast<const Quad*>(places.constants + offset);
  };
  return {.pixels = narrow(pixels),
          .channels = narrow(channels),
          .bias = work.bias.empty() ? nullptr : quads_at(0),
          .slopes = step.activation.slopes.empty() ? nullptr : quads_at(layout.slopes_offset),
          .curve = curve_of(step.activation),
          .residual = work.residual ? tensor(step.inputs.back()) : Tensor(),
          .output = tensor(step.output)};
}

Launch depthwise_launch(const Step& step, const ChannelLayout& layout, const Places& places) {
  const ConvShape& problem = std::get<Convolve>(step.work).shape;
  return launch_loop(DepthwiseKernel{
      .items = narrow(problem.output_pixels() * quads_of(layout.outputs)),
      .image = image_items(layout.outputs, problem.y.output, problem.x.output),
      .y = slide_of(problem.y),
      .x = slide_of(problem.x),
      .input = places.tensor(step.inputs[0], layout.inputs),
      .weights = reinterpret_cast<const Quad*>(places.constants + layout.weights_offset),
      .finish = finish_of(step, layout, places, 0, problem.output_pixels())});
}

// Sends the sums to the scratch memory, and returns the launch that finishes them from there.
Launch divert_to_scratch(GemmOperands& operands, const Places& places) {
  const Finish finish = operands.finish;
  const int quads = narrow(quads_of(finish.channels));
  operands.group_outputs = quads * quad_size;
  operands.split_pixels = finish.pixels;
  operands.finish = {.pixels = finish.pixels,
                     .channels = operands.group_outputs,
                     .output = {.data = places.scratch, .has_whole_quads = true}};
  return launch_loop(JoinSplitsKernel{.items = finish.pixels * quads,
                                      .quads = quads,
                                      .splits = operands.size.split_k_slices,
                                      .partial_sums = reinterpret_cast<const Quad*>(places.scratch),
                                      .finish = finish});
}

}  // namespace

Choice choice_of(const Instance& instance, int64_t splits) {
  const Tile& tile = instance.tile;
  return {tile.has_few_channels ? "few_channel" : "gemm",
          tile.rows,
          tile.columns,
          tile.depth(),
          tile.stages,
          splits};
}

cutlass::conv::Conv2dProblemSize cutlass_size(const ConvShape& problem, const ChannelLayout& layout,
                                              int64_t splits) {
  const Slide y = slide_of(problem.y);
  const Slide x = slide_of(problem.x);
  // The padding after the image is not given: it follows from the output's size.
  return {narrow(images_in_launch(problem, layout)),
          y.input,
          x.input,
          narrow(layout.inputs),
          narrow(layout.padded_outputs),
          y.kernel,
          x.kernel,
          narrow(problem.y.output),
          narrow(problem.x.output),
          y.pad_before,
          x.pad_before,
          y.stride,
          x.stride,
          y.dilation,
          x.dilation,
          cutlass::conv::Mode::kCrossCorrelation,
          narrow(splits)};
}

bool accepts(const ConvShape& problem, const Choice& choice, const Target& target) {
  if (problem.is_depthwise()) return choice == depthwise_choice;
  const Instance* const instance = find_instance(choice, target.precision);
  const ChannelLayout layout(problem, target.precision);
  const int64_t images = images_in_launch(problem, layout);
  if (instance == nullptr || instance->code.shared_bytes > target.capacity.shared_bytes ||
      instance->tile.has_few_channels != layout.has_few_channels || images == 0 ||
      layout.groups > longest_grid_side || layout.constant_bytes > INT32_MAX) {
    return false;
  }
  // CUTLASS splits the channels, a step at a time.
  const bool can_split = layout.groups == 1 && images == problem.batch;
  const int64_t most_splits = can_split ? divide_up(layout.inputs, instance->tile.depth()) : 1;
  const int64_t splits = choice.channel_split;
  return splits >= 1 && splits <= std::min(most_splits, longest_grid_side) &&
         scratch_bytes(problem, choice) <= most_scratch_bytes &&
         instance->can_implement(cutlass_size(problem, layout, splits));
}

std::string kernel_name(const ConvShape& problem, const Choice& choice, const Target& target) {
  if (problem.is_depthwise()) return short_name(DepthwiseKernel::name);
  const std::string name = short_name(find_instance(choice, target.precision)->code.name);
  return choice.channel_split > 1 ? name + "_split" + std::to_string(choice.channel_split) : name;
}

int64_t scratch_bytes(const ConvShape& problem, const Choice& choice) {
  const int64_t quads = problem.output_pixels() * quads_of(problem.out_channels);
  return choice.channel_split > 1 ? choice.channel_split * quads * int64_t{sizeof(Quad)} : 0;
}

std::vector<Launch> convolution_launches(const Step& step, const Choice& choice,
                                         const Target& target, const Places& places) {
  const ConvShape& problem = std::get<Convolve>(step.work).shape;
  const ChannelLayout layout(problem, target.precision);
  if (problem.is_depthwise()) return {depthwise_launch(step, layout, places)};

  const Instance& instance = *find_instance(choice, target.precision);
  const int64_t image_pixels = problem.y.output * problem.x.output;
  GemmOperands operands{.size = cutlass_size(problem, layout, choice.channel_split),
                        .groups = narrow(layout.groups),
                        .input_channels = narrow(layout.input_channels()),
                        .group_outputs = narrow(layout.outputs),
                        .weights = places.constants + layout.weights_offset};
  std::vector<Launch> launches;
  for (int64_t image = 0; image < problem.batch; image += operands.size.N) {
    operands.size.N = narrow(std::min<int64_t>(operands.size.N, problem.batch - image));
    View input = step.inputs[0];
    input.offset += image * problem.y.input * problem.x.input * layout.input_channels();
    operands.input = places.tensor(input, layout.inputs).data;
    operands.finish =
        finish_of(step, layout, places, image * image_pixels, operands.size.N * image_pixels);
    std::optional<Launch> join;
    if (choice.channel_split > 1) join = divert_to_scratch(operands, places);
    launches.push_back(instance.prepare(instance.code, operands));
    if (join) launches.push_back(*join);
  }
  return launches;
}

}  // namespace layerprof::engine::cuda
