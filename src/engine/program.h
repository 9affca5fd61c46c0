// A network at one set of input shapes, as a list of steps over buffers. It says what is computed
// and where it is kept, and nothing of kernels or devices.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "engine/activation.h"
#include "engine/problem.h"
#include "engine/view.h"
#include "graph/graph.h"

namespace layerprof::engine {

struct Buffer {
  enum class Storage { arena, input, output, constant };

  Storage storage = Storage::arena;
  int64_t elements = 0;
  // In the arena, its offset in bytes; for an input or an output, which one it is.
  int64_t place = 0;
  std::vector<float> values;  // A constant's.
};

// A convolution's weights as the model holds them.
struct Weights {
  const float* data = nullptr;
  int64_t output_stride = 0;
  int64_t input_stride = 0;  // The taps of one input channel are adjacent.
  float scale = 1;
};

// Inputs: a channels-last image, then optionally a residual that is laid out like the output.
struct Convolve {
  ConvProblem problem;
  Weights weights;
  std::vector<float> bias;
  graph::NodeId owner = graph::no_node;  // The node whose weights these are.
};

// Input: a channels-last image.
struct Pool {
  enum class Kind { max, average, average_with_padding };

  Kind kind = Kind::max;
  WindowAxis y;
  WindowAxis x;
};

// Inputs: views of the output's shape, whose stride along its fastest axis is 0 or 1.
struct Elementwise {
  enum class Kind { identity, add, subtract, multiply, divide, prelu, multiply_add };

  Kind kind = Kind::identity;
};

// Each input goes to the view of the output's buffer that has its index in `targets`.
struct Copy {
  std::vector<View> targets;
};

// Input: a channels-last image. Each output row, and each column, blends two of the input's.
struct Resample {
  struct Tap {
    int64_t first = 0;
    int64_t second = 0;
    float second_weight = 0;
  };

  std::vector<Tap> rows;
  std::vector<Tap> columns;
};

struct Step {
  std::variant<Convolve, Pool, Elementwise, Copy, Resample> work;
  std::vector<View> inputs;
  View output;            // Dense, and the whole of a buffer that no other step writes.
  Activation activation;  // Of Convolve and Elementwise only.
  std::string op;         // The operator that it is named after.
  // The nodes whose work it does, in order. A change of layout has none.
  std::vector<graph::NodeId> sources;
};

struct Output {
  Shape shape;
  std::vector<int64_t> integers;  // If it is the result of arithmetic on shapes.
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Output> outputs;
  int64_t arena_bytes = 0;
};

// What a program is specialised for: an input's shape and, if it holds sizes, its values too.
struct InputSignature {
  Shape shape;
  std::vector<int64_t> integers;
};

// The passes, in order.

// `graph` must be a group that find_groups() gave, and must outlive the program. Throws Error,
// naming the node, if the shapes do not suit the network.
Program lower(const graph::Graph& graph, const std::vector<InputSignature>& inputs);

// Merges activations and residual additions into the steps that feed them.
void fuse(Program& program);

// Kernels may read, but not write, this far past the end of a buffer in the arena.
inline constexpr int64_t buffer_slack_bytes = 64;

// Places the arena's buffers, so that two overlap only if their lifetimes do not.
void plan_memory(Program& program);

}  // namespace layerprof::engine
