// The plugin's private interface. layerprof's own program uses it to watch the engine's steps and
// to borrow the runtime's threads. It is plain data and function pointers, since the two sides are
// separate binaries. Any change to it needs a new revision number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "engine/problem.h"
#include "engine/step_kinds.h"
#include "engine/threads.h"

namespace layerprof::ort_plugin {

using engine::Arithmetic;
using engine::ParallelFor;
using engine::Problem;
using engine::StepPlace;
using engine::StepRole;

inline constexpr uint32_t private_api_revision = 6;
// Problems are passed as they are, so both sides must also have the same kinds of problem.
inline constexpr uint32_t private_api_version =
    private_api_revision | std::variant_size_v<Problem> << 8 | sizeof(Problem) << 16;

inline constexpr const char* provider_name = "LayerprofExecutionProvider";
// The provider option whose value is a token from add_sink().
inline constexpr const char* sink_option = "sink";
inline constexpr const char* band_option = "band_bytes";

// A node as the runtime gave it to the plugin, which is after the basic optimisations.
struct NodeRecord {
  const char* name;
  const char* op;
  const char* output;  // The name of its first output.
};

struct ShapeRecord {
  const int64_t* sizes;
  size_t rank;
  int32_t type;  // As ONNX numbers them.
};

struct StepRecord {
  const char* op;
  const char* kernel;
  const Problem* problem;  // Null unless the step can be tuned.
  ShapeRecord input;       // The first.
  ShapeRecord output;
  const int32_t* sources;  // Indices of the group's nodes; none for a change of layout.
  size_t source_count;
  int64_t start_ns;  // On the steady clock. The length of work on a GPU is what the GPU measured.
  int64_t end_ns;
  StepPlace place;
  StepRole role;
  bool skips_arithmetic;  // It does fewer FLOPs than the textbook algorithm, as Winograd's does.
  engine::StepMemory memory;
  Arithmetic arithmetic;
  const char* layer_key;  // By which a plan gives its precision. Empty if that is not in question.
};

// One run of one group. What it points to is valid only during the call that it is passed to.
struct GroupRun {
  const char* name;      // The name of the group's node in the runtime's profile.
  const char* key;       // The group's name in a plan.
  const char* band_key;  // Its name at these shapes, where a plan gives the size of its bands.
  int64_t largest_chained_map_bytes;
  const NodeRecord* nodes;
  size_t node_count;
  const StepRecord* steps;
  size_t step_count;
  ParallelFor thread_pool;  // The session's.
};

// Why the plugin made a call of the runtime fail, where the model is not to blame.
enum class Failure : int32_t {
  host_memory,
  gpu_memory,
  gpu,  // The GPU or its driver is missing, is too old, or has failed.
};

// Any function may be null. They may be called from any thread that opens or runs a session, and
// must not throw.
struct Sink {
  void* user;
  void (*on_warning)(void* user, const char* text);
  void (*on_run)(void* user, const GroupRun* run);  // If it is null, steps are not timed.
  // Called just before the runtime is told. The runtime passes on only the message.
  void (*on_failure)(void* user, Failure failure, const char* text);
  // It replaces the plan's precisions, and is asked before each run. f32 means the model's own.
  Arithmetic (*choose_precision)(void* user, const char* layer_key);
};

struct PrivateApi {
  // A session copies the sink when it is opened, so `user` must outlive the session.
  uint64_t (*add_sink)(const Sink* sink);
  void (*remove_sink)(uint64_t token);
};

// The exported function. It returns null if the plugin has another version.
using GetPrivateApi = const PrivateApi* (*)(uint32_t version);
inline constexpr const char* private_api_symbol = "layerprof_private_api";

}  // namespace layerprof::ort_plugin
