// The stored name of each member of each table, listed once for both the reader and the writer.
// These names are the file format: never change one.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "profile/profile.h"

namespace layerprof::profile {

// `Type`, const or not.
template <typename Actual, typename Type>
concept Any = std::same_as<std::remove_const_t<Actual>, Type>;

void for_each_member(Any<Layer> auto& layer, auto&& visit) {
  visit("path", layer.path);
  visit("type", layer.type);
  visit("parent", layer.parent);
  visit("calls", layer.calls);
}

void for_each_member(Any<ModelNode> auto& node, auto&& visit) {
  visit("name", node.name);
  visit("op", node.op);
  visit("layer", node.layer);
  visit("flops", node.work.flops);
  visit("bytes", node.work.bytes);
  visit("folded_layers", node.folded_layers);
}

void for_each_member(Any<TensorInfo> auto& tensor, auto&& visit) {
  visit("type", tensor.type);
  visit("shape", tensor.shape);
}

void for_each_member(Any<Launch> auto& launch, auto&& visit) {
  visit("context", launch.context);
  visit("grid_x", launch.grid_x);
  visit("grid_y", launch.grid_y);
  visit("grid_z", launch.grid_z);
  visit("block_x", launch.block_x);
  visit("block_y", launch.block_y);
  visit("block_z", launch.block_z);
  visit("registers", launch.registers);
  visit("static_shared_bytes", launch.static_shared_bytes);
  visit("dynamic_shared_bytes", launch.dynamic_shared_bytes);
  visit("source_memory", launch.source_memory);
  visit("destination_memory", launch.destination_memory);
  visit("is_between_gpus", launch.is_between_gpus);
  visit("bytes", launch.bytes);
  visit("source_device", launch.source_device);
  visit("source_context", launch.source_context);
  visit("destination_device", launch.destination_device);
  visit("destination_context", launch.destination_context);
}

void for_each_member(Any<KernelCounters> auto& counters, auto&& visit) {
  visit("compute_percent", counters.compute_percent);
  visit("memory_percent", counters.memory_percent);
  visit("occupancy_percent", counters.occupancy_percent);
}

void for_each_member(Any<StepPrecision> auto& precision, auto&& visit) {
  visit("name", precision.name);
  visit("multiplied_bits", precision.multiplied_bits);
  visit("layer_key", precision.layer_key);
  visit("saved_time", precision.saved_time);
  visit("error_share", precision.error_share);
}

void for_each_member(Any<Site> auto& site, auto&& visit) {
  visit("kind", site.kind);
  visit("name", site.name);
  visit("op", site.op);
  // The file has one member for each of these pairs. The kind, which is read first, says which.
  visit("provider", site.kind == SiteKind::node ? site.provider : site.domain);
  visit("kernel", is_device_work(site.kind) ? site.symbol : site.kernel);
  visit("inputs", site.inputs);
  visit("outputs", site.outputs);
  visit("layer", site.layer);
  visit("sources", site.sources);
  visit("flops", site.work.flops);
  visit("bytes", site.work.bytes);
  visit("is_integer", site.is_integer);
  visit("problem", site.problem);
  visit("tuning_time", site.tuning_time);
  visit("launch", site.launch);
  visit("skips_arithmetic", site.skips_arithmetic);
  visit("streamed_bytes", site.work.streamed_bytes);
  visit("purpose", site.purpose);
  visit("is_range", site.is_range);
  visit("counters", site.counters);
  visit("is_too_small", site.is_too_small);
  visit("graph_node", site.graph_node);
  visit("is_captured", site.is_captured);
  visit("precision", site.precision);
}

void for_each_member(Any<Track> auto& track, auto&& visit) {
  visit("process", track.process);
  visit("thread", track.thread);
  visit("device", track.device);
}

void for_each_member(Any<Run> auto& run, auto&& visit) {
  visit("start", run.start);
  visit("duration", run.duration);
}

void for_each_member(Any<Allocation> auto& allocation, auto&& visit) {
  visit("time", allocation.time);
  visit("bytes", allocation.bytes);
  visit("track", allocation.track);
  visit("is_on_device", allocation.is_on_device);
  visit("device", allocation.device);
  visit("address", allocation.address);
  visit("total_bytes", allocation.total_bytes);
  visit("reserved_bytes", allocation.reserved_bytes);
  visit("refused_bytes", allocation.refused_bytes);
  visit("tensor", allocation.tensor);
  visit("is_outside_peak", allocation.is_outside_peak);
}

void for_each_member(Any<Moment> auto& moment, auto&& visit) {
  visit("time", moment.time);
  visit("order", moment.order);
}

void for_each_member(Any<Tensor> auto& tensor, auto&& visit) {
  visit("name", tensor.name);
  visit("info", tensor.info);
  visit("kind", tensor.kind);
  visit("layer", tensor.layer);
  visit("bytes", tensor.bytes);
  visit("device", tensor.device);
  visit("start", tensor.start);
  visit("end", tensor.end);
}

void for_each_member(Any<OutOfMemory> auto& failure, auto&& visit) {
  visit("bytes", failure.bytes);
  visit("layer", failure.layer);
}

void for_each_member(Any<MemoryFacts> auto& memory, auto&& visit) {
  visit("capacity_bytes", memory.capacity_bytes);
  visit("unlisted_bytes", memory.unlisted_bytes);
  visit("spare_bytes", memory.spare_bytes);
  visit("failure", memory.failure);
}

void for_each_member(Any<SummaryRow> auto& row, auto&& visit) {
  visit("site", row.site);
  visit("calls", row.calls);
  visit("self", row.self);
  visit("total", row.total);
  visit("stddev", row.stddev);
  visit("min", row.min);
  visit("max", row.max);
  visit("device", row.device);
  visit("mean", row.mean);
  visit("percent", row.percent);
}

void for_each_member(Any<Bandwidth> auto& bandwidth, auto&& visit) {
  visit("working_set_bytes", bandwidth.working_set_bytes);
  visit("gbytes_per_s", bandwidth.gbytes_per_s);
}

void for_each_member(Any<Ceilings> auto& ceilings, auto&& visit) {
  visit("gflops", ceilings.gflops);
  visit("int8_gops", ceilings.int8_gops);
  visit("bandwidths", ceilings.bandwidths);
}

void for_each_member(Any<Warning> auto& warning, auto&& visit) {
  visit("kind", warning.kind);
  visit("text", warning.text);
}

void for_each_member(Any<NamedShape> auto& input, auto&& visit) {
  visit("name", input.name);
  visit("shape", input.shape);
}

void for_each_member(Any<Gpu> auto& gpu, auto&& visit) {
  visit("id", gpu.id);
  visit("name", gpu.name);
  visit("multiprocessors", gpu.multiprocessors);
  visit("memory_bytes", gpu.memory_bytes);
  visit("architecture", gpu.architecture);
}

void for_each_member(Any<GpuPeaks> auto& peaks, auto&& visit) {
  visit("name", peaks.name);
  visit("float64", peaks.float64);
  visit("float32", peaks.float32);
  visit("tf32", peaks.tf32);
  visit("float16", peaks.float16);
  visit("int8", peaks.int8);
  visit("gbytes_per_s", peaks.gbytes_per_s);
}

void for_each_member(Any<Divergence> auto& divergence, auto&& visit) {
  visit("error", divergence.error);
  visit("layer", divergence.layer);
  visit("layer_error", divergence.layer_error);
}

void for_each_member(Any<TradeOff> auto& mix, auto&& visit) {
  visit("error", mix.error);
  visit("time", mix.time);
  visit("lowered_layers", mix.lowered_layers);
  visit("is_chosen", mix.is_chosen);
}

void for_each_member(Any<ErrorBudget> auto& budget, auto&& visit) {
  visit("max_error", budget.max_error);
  visit("error", budget.error);
  visit("searched_samples", budget.searched_samples);
  visit("kept_samples", budget.kept_samples);
  visit("layers", budget.layers);
  visit("trade_offs", budget.trade_offs);
}

void for_each_member(Any<Recipe> auto& recipe, auto&& visit) {
  visit("model", recipe.model);
  visit("plan", recipe.plan);
  visit("device", recipe.device);
  visit("precision", recipe.precision);
  visit("threads", recipe.threads);
  visit("stops_spinning", recipe.stops_spinning);
  visit("is_basic_only", recipe.is_basic_only);
  visit("settings_gain", recipe.settings_gain);
}

void for_each_member(Any<Tuning> auto& tuning, auto&& visit) {
  visit("plan", tuning.plan);
  visit("time", tuning.time);
  visit("problems", tuning.problems);
  visit("trials", tuning.trials);
  visit("ran_out_of_time", tuning.ran_out_of_time);
  visit("vetoed", tuning.vetoed);
  visit("error_budget", tuning.error_budget);
  visit("recipe", tuning.recipe);
}

void for_each_member(Any<Generation> auto& generation, auto&& visit) {
  visit("prompt", generation.prompt);
  visit("tokens", generation.tokens);
  visit("context", generation.context);
  visit("run_contexts", generation.run_contexts);
  visit("cache", generation.cache);
}

void for_each_member(Any<Context> auto& context, auto&& visit) {
  visit("subject", context.subject);
  visit("is_demo", context.is_demo);
  visit("variant", context.run_case.title);
  visit("phase", context.phase);
  visit("generation", context.generation);
  visit("source", context.source);
  visit("backend", context.backend);
  visit("runtime", context.runtime.name);
  visit("runtime_version", context.runtime.version);
  visit("device", context.hardware.description);
  visit("gpus", context.hardware.gpus);
  visit("gpu_peaks", context.hardware.gpu_peaks);
  visit("threads", context.runtime.threads);
  visit("rank", context.rank);
  visit("fused", context.runtime.fused);
  visit("inputs", context.run_case.inputs);
  visit("batch", context.run_case.batch);
  visit("assumed_sizes", context.run_case.assumed_sizes);
  visit("padding_share", context.run_case.padding_share);
  visit("error", context.error);
  visit("stop_reason", context.timing.stop_reason);
  visit("stated_total", context.totals.run_time);
  visit("stated_stddev", context.totals.run_stddev);
  visit("is_device_clock", context.totals.is_device_clock);
  visit("dropped_runs", context.totals.dropped_runs);
  visit("load_time", context.timing.load_time);
  visit("first_run_time", context.timing.first_run_time);
  // The source, which is read first, says what the peak was measured of.
  visit("peak_memory_bytes", context.source.is_python_package ? context.peak_memory.tensor_bytes
                                                              : context.peak_memory.resident_bytes);
  visit("memory", context.memory);
  visit("plain_runs_before", context.timing.plain_runs_before);
  visit("waiting_share", context.timing.waiting_share);
  visit("reference_gflops", context.timing.reference_gflops);
  visit("profiler_time", context.timing.profiler_time);
  visit("ceilings", context.hardware.ceilings);
  visit("streamed_bytes", context.hardware.streamed_bytes);
  visit("tuning", context.tuning);
  visit("contender", context.contender);
  visit("divergence", context.divergence);
  visit("warnings", context.warnings);
  visit("lost", context.lost);
}

// Context::interleaving, as the file has it among the context's members. Profiles that were
// interleaved follow each other, and all but the baseline say how far back the baseline is.
struct StoredInterleaving {
  std::optional<int64_t> baseline_distance;
  std::optional<double> output_error;
};

void for_each_member(Any<StoredInterleaving> auto& stored, auto&& visit) {
  visit("baseline_distance", stored.baseline_distance);
  visit("output_error", stored.output_error);
}

// The tables, each of which is stored in lines of a bounded number of rows.
void for_each_table(Any<Profile> auto& profile, auto&& visit) {
  visit("layers", profile.layers);
  visit("model_nodes", profile.model_nodes);
  visit("sites", profile.sites);
  visit("tracks", profile.tracks);
  visit("spans", profile.spans);
  visit("tensors", profile.tensors);
  visit("allocations", profile.allocations);
  visit("summary_rows", profile.summary_rows);
  visit("runs", profile.runs);
  visit("plain_run_times", profile.plain_run_times);
}

}  // namespace layerprof::profile
