// What was recorded of one model, in one case and on one back end, whichever source recorded it.
//
// A source fills in spans if it saw each event, or summary rows if it has only totals. Both refer
// to sites: the things that can run. Nothing here is added up or attributed; analyze/ does that.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "profile/context.h"
#include "profile/launch.h"
#include "profile/layer_role.h"
#include "profile/string_pool.h"

namespace layerprof::profile {

// Indices into the tables of a Profile.
using LayerId = int32_t;
using ModelNodeId = int32_t;
using SiteId = int32_t;
using TensorId = int32_t;
using TrackId = int32_t;
inline constexpr TensorId no_tensor = -1;
inline constexpr LayerId no_layer = -1;
inline constexpr LayerId root_layer = 0;

// The name of a range that is a call of a PyTorch module starts so: "nn.Module: Conv2d_3".
inline constexpr std::string_view module_prefix = "nn.Module: ";

// A module of the network. Parents come before their children.
struct Layer {
  StringId path{};  // "layer1.0.conv1"; the root's is empty.
  StringId type{};
  LayerId parent = no_layer;
  int32_t calls = 1;  // In one pass through a model's graph, before any Loop multiplies it.
  LayerRole role = LayerRole::model;
};

// The least arithmetic and memory traffic that one call needs.
struct Work {
  std::optional<double> flops;
  std::optional<double> bytes;
  double streamed_bytes = 0;  // The part of the bytes that is weights, or a decoder's cache.
};

// A node of the model as its author wrote it, before a runtime fused or dropped it.
struct ModelNode {
  StringId name{};
  StringId op{};
  LayerId layer = no_layer;
  Work work;
  std::vector<LayerId> folded_layers;  // Those that the exporter folded into it: a batch norm.
};

struct TensorInfo {
  StringId type{};
  Shape shape;
  bool operator==(const TensorInfo&) const = default;
};

enum class SiteKind : uint8_t {
  node,         // A node that a graph runtime executed.
  layer,        // A call of a module, or a range that the user named.
  op,           // A framework's operator.
  backward_op,  // An autograd function.
  api,          // A call into a GPU's runtime or driver.
  kernel,
  memcpy,
  memset,
  mark,  // An instant that the user named.
};

// In the same order. Reports and saved files have these names, so they never change.
inline constexpr std::array<std::string_view, 9> site_kind_names = {
    "node", "layer", "op", "backward_op", "api", "kernel", "memcpy", "memset", "mark"};

inline std::string_view name_of(SiteKind kind) {
  return site_kind_names[static_cast<size_t>(kind)];
}

inline bool is_device_work(SiteKind kind) {
  return kind == SiteKind::kernel || kind == SiteKind::memcpy || kind == SiteKind::memset;
}

// The parts of a transformer that findings look for.
enum class Purpose : uint8_t {
  other,
  cache_copy,         // It copies the keys or values of all earlier tokens.
  logits,             // The product that gives a score to each word of the vocabulary.
  unfused_attention,  // One of the several nodes that attention runs as.
  weight_unpacking,   // It turns quantised weights into floats, in every run.
};

// In the same order. Saved files have these names, so they never change.
inline constexpr std::array<std::string_view, 5> purpose_names = {
    "", "cache_copy", "logits", "unfused_attention", "weight_unpacking"};

// What a GPU's hardware counters say of a kernel, each in percent of what the GPU can sustain.
struct KernelCounters {
  std::optional<double> compute_percent;
  std::optional<double> memory_percent;
  std::optional<double> occupancy_percent;  // The warps that were active.
};

// The arithmetic of one of the engine's steps on the processor.
struct StepPrecision {
  StringId name{};  // "fp32", "bf16", "int16", "int8" or "int4".
  int64_t multiplied_bits = 32;
  StringId layer_key{};  // By which a plan gives its precision.
  // If a tuning has just lowered it: what that saves in a run, and its share of the squared error.
  std::optional<Nanoseconds> saved_time;
  std::optional<double> error_share;
};

// Something that can run. Its spans are its calls.
struct Site {
  SiteKind kind = SiteKind::node;
  StringId name{};
  StringId op{};
  StringId provider{};  // The execution provider that ran a node.
  StringId kernel{};    // What was chosen for a node, or what a call of HIP launches.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  LayerId layer = no_layer;          // The owner of its time. If none, its caller's owner.
  std::vector<ModelNodeId> sources;  // The model's nodes that it replaced.
  Work work;
  bool is_integer = false;                 // Its arithmetic is on 8-bit integers.
  StringId problem{};                      // What its kernel solves, as a plan names it.
  std::optional<Nanoseconds> tuning_time;  // Counted at the first site that has the problem.
  std::optional<Launch> launch;            // Work on a GPU has a site for each that differs.
  StringId symbol{};  // A GPU kernel's mangled name, if that differs from its name.
  StringId domain{};  // The NVTX domain of a range or a mark.
  // Its algorithm does fewer FLOPs than are counted, as Winograd's does.
  bool skips_arithmetic = false;
  Purpose purpose = Purpose::other;
  bool is_range = false;  // It is listed as an operator, but is a range that the user named.
  std::optional<KernelCounters> counters;  // Means over its calls, weighted by their times.
  bool is_too_small = false;  // A kernel with blocks for under half of the GPU's multiprocessors.
  std::optional<int64_t> graph_node;  // Of a CUDA graph: the one that it runs as, or that it made.
  // It ran only while a graph was captured. Its spans stand in for it inside each replay, and take
  // next to no time. Their links are those of the kernels that it launched.
  bool is_captured = false;
  std::optional<StepPrecision> precision;

  std::vector<Shape> input_shapes() const;
};

// A timeline on which spans nest: a host thread, or a stream of a GPU.
struct Track {
  int64_t process = 0;
  int64_t thread = 0;  // Or the stream.
  std::optional<int32_t> device;
};

inline constexpr int64_t no_link = -1;

// A link's low bits are a serial number. Its high bits say who counted: the process that made a
// launch, or the thread that ran a backward function's forward operator.
inline constexpr int link_number_bits = 44;
inline int64_t link_number(int64_t link) { return link & ((int64_t{1} << link_number_bits) - 1); }
inline int64_t sequence_link(int64_t number, int64_t counter) {
  return (counter & 0xFFFF) << link_number_bits | link_number(number);
}

// One call of a site.
struct Span {
  Nanoseconds start = 0;
  Nanoseconds duration = 0;
  SiteId site = 0;
  TrackId track = 0;
  // Shared by a launch and its GPU work, or by a forward operator and its backward function.
  int64_t link = no_link;

  Nanoseconds end() const { return start + duration; }
  bool operator==(const Span&) const = default;
};

// One profiled run of the model, on the clock of the spans. Runs are in order and do not overlap.
struct Run {
  Nanoseconds start = 0;
  Nanoseconds duration = 0;

  Nanoseconds end() const { return start + duration; }
  bool operator==(const Run&) const = default;
};

// What a tensor is held for.
enum class MemoryKind : uint8_t { weights, activations, gradients, optimizer, cache, other };

// In the same order. Reports and saved files have these names, so they never change.
inline constexpr std::array<std::string_view, 6> memory_kind_names = {
    "weights", "activations", "gradients", "optimizer", "cache", "other"};

inline std::string_view name_of(MemoryKind kind) {
  return memory_kind_names[static_cast<size_t>(kind)];
}

// A point in time. A coarse clock gives several the same time, and `order` then tells them apart.
struct Moment {
  Nanoseconds time = 0;
  int64_t order = 0;

  auto operator<=>(const Moment&) const = default;
};

// A tensor that the source can name. An allocation may refer to it, and then gives its start or
// end.
struct Tensor {
  StringId name{};
  std::optional<TensorInfo> info;
  MemoryKind kind = MemoryKind::other;
  LayerId layer = no_layer;
  int64_t bytes = 0;
  std::optional<int32_t> device;  // None for the host's memory.
  std::optional<Moment> start;    // None if it was there before the recording,
  std::optional<Moment> end;      // or is still there after it.
};

// A tensor's memory being taken, or with a negative size given back.
struct Allocation {
  Nanoseconds time = 0;
  int64_t bytes = 0;
  TrackId track = 0;  // The thread that asked.
  bool is_on_device = false;
  int32_t device = 0;
  int64_t address = 0;  // 0 if it was not recorded.
  // A GPU's allocator says how much it has handed out afterwards, and how much it holds in all.
  std::optional<int64_t> total_bytes;
  std::optional<int64_t> reserved_bytes;
  int64_t refused_bytes = 0;  // Of a request that failed. It then took no bytes.
  TensorId tensor = no_tensor;
  // It counts towards what was allocated but not towards the peak, which is known without it.
  bool is_outside_peak = false;
};

// A line of another tool's table: all the calls of a site, already added up.
struct SummaryRow {
  SiteId site = 0;
  std::optional<double> calls;
  std::optional<Nanoseconds> self;
  std::optional<Nanoseconds> total;
  std::optional<Nanoseconds> stddev;
  std::optional<Nanoseconds> min;
  std::optional<Nanoseconds> max;
  std::optional<Nanoseconds> device;
  // As printed, which was before the total was rounded.
  std::optional<Nanoseconds> mean;
  std::optional<double> percent;
};

struct Profile {
  Context context;
  StringPool strings;
  std::vector<Layer> layers;  // Empty, or led by the root.
  std::vector<ModelNode> model_nodes;
  std::vector<Site> sites;
  std::vector<Track> tracks;
  std::vector<Span> spans;
  std::vector<Tensor> tensors;
  std::vector<Allocation> allocations;
  std::vector<SummaryRow> summary_rows;
  std::vector<Run> runs;                     // With none, all spans are one run.
  std::vector<Nanoseconds> plain_run_times;  // Of runs with no profiler attached.

  SiteId add_site(Site site);
  // Adds a site of another profile. Its layer and its sources keep their numbers.
  SiteId add_site_of(const Profile& other, SiteId id);
  LayerId add_layer(std::string_view path, std::string_view type, LayerId parent);

  // Calls `change` with a reference to each time at which memory was taken or given back.
  void for_each_memory_time(const auto& change) {
    for (Allocation& allocation : allocations) change(allocation.time);
    for (Tensor& tensor : tensors) {
      if (tensor.start) change(tensor.start->time);
      if (tensor.end) change(tensor.end->time);
    }
  }
};

// By track, then by start, and a span before those that it contains.
void sort_for_nesting(std::vector<Span>& spans, const std::vector<Site>& sites);
bool is_sorted_for_nesting(const std::vector<Span>& spans);

}  // namespace layerprof::profile
