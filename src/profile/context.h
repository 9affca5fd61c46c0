// What was run, on what and how: all that a profile knows apart from its events.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/source.h"
#include "profile/warning.h"

namespace layerprof::profile {

using Nanoseconds = int64_t;
using Shape = std::vector<int64_t>;  // A size of -1 is unknown, or differs between calls.

struct NamedShape {
  std::string name;
  Shape shape;
};

// One set of inputs. The cases of a sweep are its columns.
struct Case {
  std::string title;  // What sets it apart from the other cases: "batch=4". Empty if it is alone.
  std::vector<NamedShape> inputs;
  std::optional<int64_t> batch;
  std::map<std::string, int64_t> assumed_sizes;  // Symbolic dimensions that the user left open.
  std::optional<double> padding_share;  // Of the tokens, by the attention mask that the user gave.
};

// The part of a model's work that a profile covers. Only generation has several.
enum class Phase : uint8_t { whole, encode, prefill, decode };
inline constexpr std::array<std::string_view, 4> phase_names = {"", "encode", "prefill", "decode"};

inline std::string_view name_of(Phase phase) { return phase_names[static_cast<size_t>(phase)]; }

// What a decoder does with the keys and values of earlier tokens at each step.
enum class CacheUse : uint8_t { unknown, none, copied, in_place };
inline constexpr std::array<std::string_view, 4> cache_use_names = {"", "none", "copied",
                                                                    "in_place"};

// What a phase of a generation takes in. A decode run is one step.
struct Generation {
  std::optional<int64_t> prompt;      // The tokens of one sequence's prompt.
  std::optional<int64_t> tokens;      // That a run takes in, over the batch.
  std::optional<double> context;      // The mean of the tokens already in one sequence's cache.
  std::vector<int64_t> run_contexts;  // The same for each profiled run, or empty.
  CacheUse cache = CacheUse::unknown;
};

struct Backend {
  enum class Kind : uint8_t { other, ort_cpu, ort_provider, engine };

  std::string name;  // As --backend takes it. Empty in another tool's profile.
  Kind kind = Kind::other;
  bool uses_cuda = false;
};

Backend backend_named(std::string_view name);

// The software that ran the model, and its settings.
struct Runtime {
  std::string name;  // "ONNX Runtime"
  std::string version;
  std::optional<int64_t> threads;
  std::optional<bool> fused;  // Whether it was allowed to optimise the graph.

  auto operator<=>(const Runtime&) const = default;
};

struct Bandwidth {
  int64_t working_set_bytes = 0;
  double gbytes_per_s = 0;
};

// The most that the measuring machine could do, on as many threads as the model had.
struct Ceilings {
  double gflops = 0;
  double int8_gops = 0;
  std::vector<Bandwidth> bandwidths;  // By rising working set; the last is main memory's.
};

struct Gpu {
  int64_t id = 0;
  std::string name;
  std::optional<int64_t> multiprocessors;
  std::optional<int64_t> memory_bytes;
  std::optional<int64_t> architecture;  // Its compute capability: 90 for 9.0.
};

// The most that a GPU can do, in TFLOP/s on dense matrices. A type that it has no faster unit for
// has the figure of the next wider one.
struct GpuPeaks {
  std::string name;
  double float64 = 0;
  double float32 = 0;
  double tf32 = 0;
  double float16 = 0;  // And bfloat16.
  double int8 = 0;     // And float8.
  double gbytes_per_s = 0;
};

struct Hardware {
  std::string description;  // For people only: "CPU", "NVIDIA H100".
  std::vector<Gpu> gpus;
  std::optional<GpuPeaks> gpu_peaks;
  std::optional<Ceilings> ceilings;
  // All the weights and cached keys and values that a run reads. Their size decides which level of
  // memory they come from.
  std::optional<double> streamed_bytes;
};

// What layerprof saw while it timed the model itself.
struct Timing {
  std::optional<Nanoseconds> load_time;
  std::optional<Nanoseconds> first_run_time;
  std::string stop_reason;              // For the report only: "settled", "runs" or "time".
  std::optional<double> waiting_share;  // See ContentionMeter.
  // One thread's speed on a fixed reference loop, once for each round of runs.
  std::vector<double> reference_gflops;
  // If plain and profiled runs did not take turns: this many came before the profiled ones, and the
  // rest after them.
  std::optional<int64_t> plain_runs_before;
  // The profiler's own cost in a run. It has been taken out of the spans and the runs.
  std::optional<Nanoseconds> profiler_time;
};

// What goes with the rows of a profile that has only totals.
struct Totals {
  std::optional<Nanoseconds> run_time;  // Of a whole run, if the source states it.
  std::optional<Nanoseconds> run_stddev;
  bool is_device_clock = false;  // A GPU's clock timed the rows.
  int64_t dropped_runs = 0;      // Runs that were disturbed, and are not in the rows.
};

// A source measures one of these at most. Reports give either as `peak_memory_bytes`.
struct PeakMemory {
  std::optional<int64_t> resident_bytes;  // What loading and running added to the process.
  std::optional<int64_t> tensor_bytes;    // What a run's tensors added to those that it began with.
};

// The request for memory that ended a recording.
struct OutOfMemory {
  std::optional<int64_t> bytes;
  std::optional<std::string> layer;  // The path of the layer that asked.
};

// What is known of memory, apart from the tensors.
struct MemoryFacts {
  std::optional<int64_t> capacity_bytes;  // What the machine or the GPU had room for.
  // The most that the allocator had handed out at once, beyond the tensors that are listed.
  std::optional<int64_t> unlisted_bytes;
  std::optional<int64_t> spare_bytes;  // What it held beyond all that, for later requests.
  std::optional<OutOfMemory> failure;
};

// Several back ends ran one case in alternation, so their runs can be compared in pairs.
struct Interleaving {
  int64_t group = 0;  // The same for all of them, and for no other profile of the job or file.
  int64_t place = 0;  // In the order in which the user gave them. The baseline's is 0.
  // How far its outputs are from the baseline's, as a share of the largest value.
  std::optional<double> output_error;
};

// How a model's outputs differ from those of the first model that it took turns with. Errors are
// relative, in the L2 norm.
struct Divergence {
  std::optional<double> error;  // Of the worst output. Nothing if they cannot be compared.
  // The first layer whose result has a tenth of that error, if one can be told.
  std::string layer;
  std::optional<double> layer_error;
};

// One mix of precisions, as the tuner measured it.
struct TradeOff {
  double error = 0;
  Nanoseconds time = 0;
  int64_t lowered_layers = 0;
  bool is_chosen = false;
};

// The result of a search for the fastest precisions within an error.
struct ErrorBudget {
  double max_error = 0;
  double error = 0;  // On the samples that were kept out of the search.
  int64_t searched_samples = 0;
  int64_t kept_samples = 0;
  int64_t layers = 0;                // Those that could have a lower precision.
  std::vector<TradeOff> trade_offs;  // From the model's own precision to the fastest mix.
};

// How to open a session that is as fast as the tuner found it can be.
struct Recipe {
  std::string model;   // The paths, as the user gave them.
  std::string plan;    // Empty if the runtime alone is the fastest.
  std::string device;  // Of the engine, with its precision. Empty for the processor.
  std::string precision;
  int64_t threads = 1;
  bool stops_spinning = false;
  bool is_basic_only = false;  // Only the runtime's basic optimisations.
  double settings_gain = 1;    // Of those three, over the settings that the report was made with.
};

// What the tuner did just before a measurement.
struct Tuning {
  std::string plan;  // The file's name. Empty if none was written.
  Nanoseconds time = 0;
  int64_t problems = 0;
  int64_t trials = 0;
  bool ran_out_of_time = false;
  bool vetoed = false;  // The engine was slower, so the plan leaves the model to the runtime.
  std::optional<ErrorBudget> error_budget;
  std::optional<Recipe> recipe;
};

// The counters of losses that the analysis acts on. A source may name others.
inline constexpr const char* unmapped_nodes_counter = "unmapped_nodes";
inline constexpr const char* runs_over_event_cap_counter = "runs_over_event_cap";
inline constexpr const char* filtered_events_counter = "filtered_events";  // Cut by --filter.

struct Context {
  std::string subject;   // The model, or the file that was read.
  bool is_demo = false;  // The subject is the built-in network.
  Source source;

  // These four tell a subject's profiles apart.
  Case run_case;
  Phase phase = Phase::whole;
  Backend backend;
  std::optional<int64_t> rank;

  Generation generation;  // Empty if the phase is `whole`.
  Runtime runtime;
  Hardware hardware;
  Timing timing;
  Totals totals;
  PeakMemory peak_memory;
  MemoryFacts memory;
  std::optional<Interleaving> interleaving;
  std::string contender;  // What sets it apart in its interleaving, if its back end does not.
  std::optional<Divergence> divergence;
  std::optional<Tuning> tuning;

  std::string error;  // Why there are no measurements.
  std::vector<Warning> warnings;
  std::map<std::string, int64_t> lost;  // A named counter for each kind of loss.

  const std::string& contender_name() const { return contender.empty() ? backend.name : contender; }
  bool has_warning(WarningKind kind) const;
  int64_t count_lost(const std::string& counter) const;
  std::optional<int64_t> peak_memory_bytes() const;
  std::optional<double> output_error() const;
};

}  // namespace layerprof::profile
