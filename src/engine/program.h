// A network at one set of input shapes, as a list of steps over buffers. It says what is computed
// and where it is stored. It knows nothing about kernels or devices.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/activation.h"
#include "engine/conv_shape.h"
#include "engine/element_types.h"
#include "engine/formula.h"
#include "engine/integer_math.h"
#include "engine/sequence_work.h"
#include "engine/step_kinds.h"
#include "engine/view.h"
#include "graph/graph.h"

namespace layerprof::engine {

struct Buffer {
  enum class Storage { arena, input, output, constant };

  Storage storage = Storage::arena;
  int64_t bytes = 0;
  // For a buffer in the arena, its offset in bytes. For an input or an output, its index.
  int64_t place = 0;
  // A constant's values. They are in the graph, or else in `computed_values`.
  std::span<const float> values;
  std::shared_ptr<const std::vector<float>> computed_values;
};

// What an integer convolution has besides its weights. Output channel c is
// scales[c] * (bias[c] + sum of (input - input_zero) * (weight - zeros[c])).
struct IntegerTerms {
  int32_t input_zero = 0;
  std::vector<int32_t> zeros;
  std::vector<int32_t> bias;
  std::vector<float> scales;
};

// Weights that are quantised in blocks along the depth, as MatMulNBits holds them. Their data is
// [column][block][packed values], and a weight is scale * (value - zero).
struct BlockTerms {
  int64_t bits = 0;  // 4 or 8, or 0 if the weights are not of this kind.
  int64_t size = 0;
  const float* scales = nullptr;  // [column][block]
  // [column][block], packed like the values. If it is null, a zero is half of the range.
  const uint8_t* zeros = nullptr;
};

// A convolution's or a matrix product's weights, as the model holds them. Only packing reads
// `data`.
struct Weights {
  const void* data = nullptr;
  int64_t output_stride = 0;
  int64_t input_stride = 0;  // The taps of one input channel are adjacent.
  float scale = 1;           // Float weights are multiplied by it.
  graph::ElementType type = graph::ElementType::float32;
  IntegerTerms integer;
  BlockTerms blocks;

  bool is_integer() const { return traits_of(type).is_quantised(); }
  const float* floats() const { return static_cast<const float*>(data); }
};

// An addition that has been fused into a convolution.
struct Residual {
  Encoding addend;  // The convolution's own result is rounded to this before it is added.
  // Whether the residual was the Add's first operand. The order affects how bytes are rounded.
  bool is_first = false;
};

// The first input is a channels-last image. A deformable convolution then has its offsets and
// perhaps a mask, as matrices with a dense row for each output pixel. The last input is the
// residual, if there is one, laid out like the output. Only an integer convolution can have a
// quantised output, and then its activation can only be a clamp.
struct Convolve {
  ConvShape shape;
  Weights weights;
  std::vector<float> bias;
  int64_t offset_groups = 0;             // Above 0 if it is deformable.
  graph::NodeId owner = graph::no_node;  // The node whose weights these are.
  std::optional<Residual> residual;
};

// The input is a channels-last image. It is quantised if the output is. For a maximum, both have
// the same encoding.
struct Pool {
  enum class Kind { max, average, average_with_padding };

  Kind kind = Kind::max;
  WindowAxis y;
  WindowAxis x;
};

// Input i is copied to `targets[i]`, which is a view of the output's buffer with the same encoding.
struct Copy {
  std::vector<View> targets;
  // Only on a GPU: the one target is the output's first channels, and the others become zeros.
  bool pads_channels = false;
};

// The input is a channels-last image. Each output row blends two input rows, and likewise columns.
struct Resample {
  struct Tap {
    int64_t first = 0;
    int64_t second = 0;
    float second_weight = 0;
  };

  std::vector<Tap> rows;
  std::vector<Tap> columns;
};

// The input is bytes, laid out like the output. Each is replaced by its entry in the table.
struct Lookup {
  std::array<uint8_t, 256> table{};
};

// The input is dense floats. Each output is the sum of `count` adjacent inputs.
struct Sum {
  int64_t count = 0;
};

// A convolution that cut_into_bands() has replaced by several steps.
struct BandedStep {
  Shape input_shape;
  Shape output_shape;
  ConvShape usual_band;  // All the bands use the kernel that is chosen for this one.
};

struct Step {
  std::variant<Convolve, Pool, Elementwise, Copy, Resample, Lookup, Sum, Formula, Multiply,
               MultiplyBatches, Attend, Softmax, Normalise, ColumnMoments, Rotate, AppendToCache,
               FindRange, ConvertType>
      work;
  std::vector<View> inputs;
  // Dense. Until steps are cut into bands, it is a whole buffer that no other step writes.
  View output;
  Activation activation;  // Only Convolve and Elementwise have one.
  std::string op;         // The operator that it is named after.
  // The nodes whose work it does, in order. A change of layout has none.
  std::vector<graph::NodeId> sources;
  std::shared_ptr<const BandedStep> part_of;
};

struct Output {
  Shape shape;
  std::vector<int64_t> integers;  // Its values, if it is the result of arithmetic on shapes.
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Shape> input_shapes;
  std::vector<Output> outputs;
  int64_t arena_bytes = 0;
};

// The value of a constant whose elements are all the same one.
inline std::optional<float> scalar_of(const Program& program, const View& view) {
  const Buffer& buffer = program.buffers[view.buffer];
  if (buffer.storage != Buffer::Storage::constant) return std::nullopt;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 0 || repeats(view, axis) != (view.shape[axis] > 1)) return std::nullopt;
  }
  return buffer.values[view.offset];
}

// What a program is compiled for: an input's shape and, if the input holds sizes, its values too.
struct InputSignature {
  Shape shape;
  std::vector<int64_t> integers;
};

// The passes follow, in the order in which they run.

// Turns constants into floats: booleans, and quantised ones that no integer convolution takes as
// they are.
void decode_constants(graph::Graph& graph);

// `graph` must be a group from find_groups(), with its constants decoded, and must outlive the
// program. Throws Error, naming the node, if the shapes do not suit the network.
Program lower(const graph::Graph& graph, const std::vector<InputSignature>& inputs,
              DeviceKind device = DeviceKind::cpu);

// Replaces each product of a softmax of products by one Attend step, with its scaling and masks.
void fuse_attention(Program& program);

// Merges activations and residual additions into the steps that feed them.
void fuse(Program& program);

// Makes each chain of elementwise steps one pass. Where a matrix product feeds it, the chain
// becomes that product's epilogue.
void fuse_chains(Program& program);

// Turns each activation from bytes to bytes into a lookup table. With `merges`, a pattern such as
// x * sigmoid(x) becomes one table too. Quantised SiLU and HardSwish have that form.
void tabulate(Program& program, bool merges);

// A feature map is cut into bands only if it is this many times as large as a band.
inline constexpr int64_t fewest_bands = 4;

// The size of the largest feature map that one convolution writes and only one other reads, or 0.
int64_t largest_chained_map_bytes(Program& program);

// Makes each chain of convolutions with large feature maps run one band at a time. A band is some
// rows of an image, or some small images. Only about `band_bytes` of each inner feature map then
// exist at once. Nothing is computed twice.
void cut_into_bands(Program& program, int64_t band_bytes);

// Kernels may read, but not write, this far past the end of a buffer in the arena.
inline constexpr int64_t buffer_slack_bytes = 128;

// Places the arena's buffers, so that two overlap only if their lifetimes do not.
void plan_memory(Program& program);

}  // namespace layerprof::engine
