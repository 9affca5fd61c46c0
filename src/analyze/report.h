// What the analysis makes of profiles: the tables that every output format is written from.
//
// Times and calls are means per run. What a source does not know is absent, never 0.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analyze/memory/memory_use.h"
#include "measure/statistics.h"
#include "profile/profile.h"

namespace layerprof::analyze {

using Figure = std::optional<double>;

inline constexpr double nanoseconds_per_ms = 1e6;

template <typename Number>
double in_ms(Number nanoseconds) {
  return static_cast<double>(nanoseconds) / nanoseconds_per_ms;
}

template <typename Number>
Figure in_ms(std::optional<Number> nanoseconds) {
  return nanoseconds ? Figure(in_ms(*nanoseconds)) : std::nullopt;
}

// The work that was done in a row's time, and how fast.
struct Throughput {
  Figure flops;
  Figure bytes;
  Figure gflops_per_s;
  Figure roofline;        // The least time in which this machine could do it, over the time taken.
  Figure streamed_bytes;  // See profile::Work.
  Figure memory_share;    // The part of that least time in which memory is the limit.
};

struct LayerRow {
  std::string path;
  std::string type;
  int parent = -1;  // A row before this one; the root has none.
  profile::LayerRole role = profile::LayerRole::model;
  Figure calls;
  Figure self_ms;
  Figure total_ms;
  Figure stddev_ms;
  Figure backward_self_ms;
  Figure backward_ms;
  Figure device_self_ms;
  Figure device_ms;
  Figure device_stddev_ms;  // At most: the sum of its own and its children's.
  Figure allocated_bytes;   // For tensors, in its time and its children's, whether or not freed.
  Figure weight_bytes;      // With its children's, as are the next two.
  Figure bytes_at_peak;
  ByKind<double> kinds_at_peak{};
  // Of the layer's own nodes and its children's, wherever they ran: the same on any back end.
  Figure flops;
  Figure bytes;
  // Of what ran in the layer's time, which includes whatever was fused into it.
  Throughput executed;
  std::vector<std::string> fused_into;  // Layers in whose time some of this one's nodes ran.
  std::string kernel;                   // The GPU kernel that has most of its own device time.
  std::vector<std::string> absorbed;    // Short names of what else ran in this one's time.
};

// The same layer in each of several repeated blocks, summed: "model.layers.*.mlp".
struct GroupRow {
  std::string path;
  std::string type;
  Figure count;
  Figure total_ms;
  Figure backward_ms;
  Figure device_ms;
  Figure flops;
  Figure bytes;
  Figure weight_bytes;
  Figure bytes_at_peak;
  std::vector<std::string> odd_members;  // The blocks whose time is far from the others'.
};

struct NodeRow {
  std::string name;
  std::string op;
  std::optional<std::string> layer;
  profile::LayerRole layer_role = profile::LayerRole::model;
  std::vector<std::string> layers;  // All that it spans.
  std::vector<std::string> sources;
  std::vector<profile::Shape> input_shapes;
  std::string provider;
  std::string kernel;
  std::vector<std::string> kernels;  // All that it ran on a GPU, the longest first.
  Figure calls;
  Figure self_ms;  // Less than the total only for a node with a body.
  Figure total_ms;
  Figure stddev_ms;
  Figure device_ms;
  Figure tuning_s;
  std::string precision;  // Of one of the engine's steps on the processor.
  Figure saved_ms;        // By its lower precision, as the tuner measured it.
  Figure error_share;
  Throughput executed;
  profile::Purpose purpose = profile::Purpose::other;
  bool is_integer = false;  // Its arithmetic is on 8-bit integers.
};

// A GPU kernel, copy or fill, or a function of a GPU's API.
struct CallRow {
  std::string name;
  profile::SiteKind kind = profile::SiteKind::kernel;
  Figure calls;
  Figure total_ms;
  Figure min_ms;
  Figure max_ms;
  // See profile::KernelCounters.
  Figure compute_percent;
  Figure memory_percent;
  Figure occupancy_percent;
};

struct OpRow {
  std::string name;
  std::vector<profile::Shape> input_shapes;  // If all of its calls have the same.
  Figure calls;
  Figure self_ms;
  Figure total_ms;
  Figure stddev_ms;  // Of self_ms.
  Figure device_ms;  // Of the kernels that it launched itself.
  Figure device_total_ms;
  std::string precision;  // On a GPU, the type that most of its time is spent in: "bf16".
  // Bytes allocated less bytes freed, as torch.profiler gives them.
  Figure self_memory_bytes;
  Figure memory_bytes;
  Figure device_self_memory_bytes;
  Figure device_memory_bytes;
  Throughput executed;
};

// The calls of an operator that one layer made itself.
struct LayerOpRow {
  int layer = 0;  // A row of the table of layers.
  bool is_backward = false;
  OpRow op;  // Its work is left out if an operator that it lies in has that too.
  std::vector<CallRow> kernels;  // Those that it launched itself, the longest first.
  profile::Purpose purpose = profile::Purpose::other;
};

// Who launches a GPU kernel, and how.
struct KernelUse {
  std::string op;                            // The operator that has most of its time.
  std::vector<profile::Shape> input_shapes;  // Of that operator's longest calls.
  double too_small_ms = 0;                   // See profile::Site.
  double in_graph_ms = 0;                    // In replays of a graph whose operators are not known.
};

struct DeviceTime {
  std::optional<int64_t> device;  // None for the sum over all.
  Figure busy_ms;                 // The union of all activity.
  Figure span_ms;                 // From its first start to its last end.
  Figure unattributed_ms;
  Figure unlaunched_ms;             // The part of that whose launch is not in the trace.
  Figure computation_ms;            // The union of all activity but communication.
  Figure exposed_communication_ms;  // In which the GPU did nothing but communicate.
};

// A training step. Its parts add up to its total.
struct StepRow {
  bool is_warm = true;
  Figure total_ms;
  Figure data_ms;
  Figure forward_ms;
  Figure backward_ms;
  Figure communication_ms;  // In which nothing else was being done.
  Figure optimizer_ms;
  Figure other_ms;
};

struct Finding {
  std::string kind;
  std::vector<std::string> rows;
  Figure ms;
  std::string text;
  Figure bytes;  // By which the peak would fall.
  int rule = 0;  // Several rules may give findings of one kind.
};

// What ran the model.
enum class Executor : uint8_t { other, onnx_runtime, engine };

enum class Side : uint8_t { none, before, after };

// How a result relates to the other results of its report.
struct Relations {
  // A number that it shares with the results that differ from it only in their case.
  int series = 0;
  // The result whose runs were interleaved with its own, and which it is compared with.
  std::optional<int> baseline;
  Side side = Side::none;  // In a comparison of saved profiles.
};

struct Result {
  profile::Context context;  // With the warnings of the analysis added.
  Relations relations;

  std::optional<int64_t> runs;              // Profiled. At least as many were plain.
  int64_t dropped_runs = 0;                 // Profiled ones that were disturbed.
  std::optional<measure::Summary> wall_ms;  // Of the plain runs.
  bool is_device_clock = false;
  Figure profiled_ms;
  Figure profiled_stddev_ms;
  Figure unattributed_ms;
  Figure unattributed_stddev_ms;
  Figure overhead;                   // What the profiler adds, as a share of a plain run.
  Figure remaining_overhead;         // The part of that which has not been taken out of the rows.
  std::vector<OpRow> uncounted_ops;  // The long calls whose FLOPs are not known.

  DeviceTime device;
  std::vector<DeviceTime> devices;
  std::vector<LayerRow> layers;
  std::vector<GroupRow> groups;
  std::vector<NodeRow> nodes;
  std::vector<OpRow> ops;
  std::vector<OpRow> ops_by_shape;
  std::vector<LayerOpRow> layer_ops;  // By layer, and in a layer in the order of first calls.
  std::vector<CallRow> kernels;
  std::map<std::string, KernelUse> kernel_uses;  // By name, if there is a timeline.
  std::vector<CallRow> api;
  std::vector<StepRow> steps;
  std::optional<MemoryUse> memory;
  std::vector<Finding> findings;

  // The profile itself, kept only for a format that shows more than these tables have.
  std::shared_ptr<const profile::Profile> recording;

  // The subject, with its case and its phase if it has several.
  std::string label() const;
  // Unprofiled, if that is known.
  Figure run_ms() const;
  Figure ms_per_item() const;
  Figure tokens_per_s() const;
  // Whether it has layers of the model, apart from the root.
  bool has_named_layers() const;
  Executor executor() const;
  // True even if the GPU's own times were not recorded.
  bool runs_on_gpu() const;
  // The engine waits for the GPU inside each step, so a step's host time includes its GPU time.
  bool is_waiting_for_device() const;
  // Whether the host only queued the work, so that rows are ranked and compared by GPU time.
  bool is_led_by_device() const { return device.busy_ms && !is_waiting_for_device(); }
};

enum class Verdict : uint8_t { same, slower, faster, added, removed };
std::string_view name_of(Verdict verdict);

// A layer under two back ends, or before and after a change.
struct Change {
  std::string path;
  Figure before_ms;
  Figure after_ms;
  Figure ratio;
  Figure ratio_low;
  Figure ratio_high;
  std::optional<Verdict> verdict;
  bool is_whole_run = false;
  // From a comparison of saved profiles: the other layers that are counted in, since one side has
  // them fused; and the kernel that took longest on each side.
  std::vector<std::string> merged;
  std::string before_kernel;
  std::string after_kernel;
  // Which of the report's results it compares.
  std::optional<int> before_result;
  std::optional<int> after_result;
};

// What a layer holds at the peak, before and after a change. It includes the layer's children.
struct MemoryChange {
  std::string path;
  Figure before_bytes;
  Figure after_bytes;
  std::optional<int> before_result;
  std::optional<int> after_result;
};

// The table whose rows were matched up.
enum class ComparedRows : uint8_t { layers, operators, kernels };
std::string_view name_of(ComparedRows rows);

// How two saved profiles, or folders of them, were compared.
struct Comparison {
  std::string before;
  std::string after;
  int64_t before_repeats = 1;
  int64_t after_repeats = 1;
  ComparedRows rows = ComparedRows::layers;
  bool is_device_clock = false;
  double drift = 1;         // The ratio that is common to all rows, and is not held against any.
  size_t first_change = 0;  // In the report's list. It is that of the whole run.
  size_t change_count = 0;
  Figure machine_ratio;  // The reference loop's time, after over before.
  // If the model has repeated blocks: each group of layers, with all that is inside it.
  std::vector<Change> group_changes;
  std::vector<MemoryChange> memory_changes;  // For each layer, if both sides know their memory.
};

struct Report {
  std::vector<Result> results;
  std::vector<Change> changes;
  std::vector<Comparison> comparisons;
};

}  // namespace layerprof::analyze
