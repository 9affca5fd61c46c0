#include "engine/cuda/stopwatch.h"

#include <algorithm>

#include "engine/cuda/convolution.h"

namespace layerprof::engine::cuda {

std::byte* Stopwatch::room(Memory& memory, int64_t bytes) {
  // An ordinary number, whether it is read as one float or as two halves.
  constexpr uint32_t filler = 0x3aab2e66;
  if (memory.grow(device_, Memory::Kind::device, round_up(bytes, alignment_bytes))) {
    stream_.fill(memory, filler);
  }
  return memory.bytes();
}

int64_t Stopwatch::time_ns(const ConvShape& problem, const Choice& choice, int64_t model_values) {
  const Encoding storage = storage_of(target_.precision);
  const int64_t element_bytes = storage.element_bytes();
  const ChannelLayout layout(problem, target_.precision);
  const int64_t ring_bytes =
      std::min(model_values * element_bytes, 2 * target_.capacity.cache_bytes);
  std::byte* const ring = room(ring_, ring_bytes + layout.constant_bytes);
  const std::array buffers = {
      room(input_, problem.input_pixels() * layout.input_channels() * element_bytes),
      room(output_, problem.output_pixels() * problem.out_channels * element_bytes)};
  std::byte* const scratch = room(scratch_, scratch_bytes(problem, choice));
  const Step step{.work = Convolve{.shape = problem, .bias = {0}},
                  .inputs = {{.buffer = 0, .encoding = storage}},
                  .output = {.buffer = 1, .encoding = storage},
                  .activation = Activation::relu()};

  // Events are read to half a microsecond, so a short kernel runs several times between two. The
  // run before them leaves the input in the cache, as the step before would.
  constexpr double long_flops = 2e10;
  const int runs = problem.flops() < long_flops ? 4 : 1;
  Graph graph(device_);
  for (int run = 0; run <= runs; ++run) {
    if (ring_position_ >= ring_bytes) ring_position_ = 0;
    const Places places{buffers, ring + ring_position_, scratch};
    ring_position_ += round_up(layout.constant_bytes, alignment_bytes);
    for (const Launch& launch : convolution_launches(step, choice, target_, places)) {
      graph.add_launch(launch);
    }
    if (run == 0) graph.add_mark();
  }
  graph.add_mark();
  graph.run(stream_);
  return graph.mark_ns(1) / runs;
}

}  // namespace layerprof::engine::cuda
