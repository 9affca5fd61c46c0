#include <algorithm>
#include <cmath>

#include "profile/json_writer.h"
#include "report/fields.h"
#include "report/formats.h"
#include "report/tuning_view.h"

namespace layerprof::report {
namespace {

using analyze::in_ms;
using analyze::Result;
using profile::JsonWriter;

constexpr int schema_version = 1;

std::optional<std::string> or_null(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

void write_value(JsonWriter& json, const Value& value) {
  std::visit(
      [&json]<typename Held>(const Held& held) {
        if constexpr (std::is_same_v<Held, std::monostate>) {
          json.null();
        } else {
          json.value(held);
        }
      },
      value);
}

template <typename Row>
void write_fields(JsonWriter& json, const Row& row) {
  for (const Field<Row>& field : fields_of<Row>())
    write_value(json.key(field.name), field.get(row));
}

template <typename Row>
void write_row(JsonWriter& json, const Row& row) {
  json.begin_object();
  write_fields(json, row);
  json.end_object();
}

// A row to a line, so that grep and diff are of use.
template <typename Row>
void write_table(JsonWriter& json, const std::vector<Row>& rows) {
  json.begin_array();
  for (const Row& row : rows) {
    json.break_line(4);
    write_row(json, row);
  }
  json.end_array();
}

class ResultWriter {
 public:
  ResultWriter(JsonWriter& json, const Result& result)
      : json_(json), result_(result), context_(result.context) {}

  void write() {
    json_.begin_object();
    write_setting();
    write_times();
    write_ceilings();
    write_memory();
    write_steps();
    write_row(member("device"), result_.device);
    write_table(member("devices"), result_.devices);
    write_table(member("layers"), result_.layers);
    write_table(member("groups"), result_.groups);
    write_table(member("nodes"), result_.nodes);
    write_table(member("ops"), result_.ops);
    write_table(member("ops_by_shape"), result_.ops_by_shape);
    write_layer_ops();
    write_table(member("kernels"), result_.kernels);
    write_table(member("api"), result_.api);
    write_table(member("findings"), result_.findings);
    member("warnings").begin_array();
    for (const profile::Warning& warning : context_.warnings) {
      json_.break_line(4);
      json_.begin_object();
      json_.key("kind").value(name_of(warning.kind));
      json_.key("text").value(warning.text);
      json_.end_object();
    }
    json_.end_array();
    member("lost").value(context_.lost);
    json_.end_object();
  }

 private:
  JsonWriter& member(std::string_view name) {
    json_.break_line(2);
    return json_.key(name);
  }

  void write_layer_ops() {
    member("layer_ops").begin_array();
    for (const analyze::LayerOpRow& row : result_.layer_ops) {
      json_.break_line(4);
      json_.begin_object();
      json_.key("layer").value(result_.layers[row.layer].path);
      json_.key("pass").value(std::string_view(row.is_backward ? "backward" : "forward"));
      write_fields(json_, row.op);
      write_table(json_.key("kernels"), row.kernels);
      json_.end_object();
    }
    json_.end_array();
  }

  void write_steps() {
    member("steps").begin_array();
    for (const analyze::StepRow& step : result_.steps) {
      json_.break_line(4);
      json_.begin_object();
      json_.key("warm").value(step.is_warm);
      write_fields(json_, step);
      json_.end_object();
    }
    json_.end_array();
  }

  void write_memory() {
    const std::optional<analyze::MemoryUse>& memory = result_.memory;
    if (member("memory"); memory) {
      json_.begin_object();
      json_.key("peak_bytes").value(memory->peak_bytes);
      for (size_t kind = 0; kind < memory->kinds.size(); ++kind) {
        json_.key(std::string(profile::memory_kind_names[kind]) + "_bytes")
            .value(memory->kinds[kind]);
      }
      json_.end_object();
    } else {
      json_.null();
    }
    member("peak");
    memory ? write_peak(*memory) : json_.null();
    member("forecast");
    memory && memory->forecast ? write_forecast(*memory->forecast) : json_.null();
    member("tensors").begin_array();
    for (const analyze::TensorRow& tensor :
         memory ? memory->tensors : std::span<const analyze::TensorRow>()) {
      json_.break_line(4);
      json_.begin_object();
      write_fields(json_, tensor);
      json_.key("shape").value(tensor.shape);
      json_.end_object();
    }
    json_.end_array();
  }

  void write_peak(const analyze::MemoryUse& memory) {
    json_.begin_object();
    json_.key("device").value(memory.device);
    json_.key("at_ms").value(memory.at_ms);
    json_.key("layer").value(memory.failure ? memory.failure->layer : memory.stage.layer);
    json_.key("pass").value(std::string_view(memory.stage.is_backward ? "backward" : "forward"));
    json_.key("has_earlier_tensors").value(!memory.lacks_earlier_tensors);
    json_.key("spare_bytes").value(memory.spare_bytes);
    json_.key("out_of_memory").value(memory.failure.has_value());
    json_.key("refused_bytes").value(memory.failure ? memory.failure->bytes : std::nullopt);
    json_.end_object();
  }

  void write_forecast(const analyze::Forecast& forecast) {
    json_.begin_object();
    json_.key("of").value(std::string_view(forecast.is_of_length ? "length" : "batch"));
    json_.key("bytes_each").value(std::round(forecast.bytes_each));
    json_.key("capacity_bytes").value(context_.memory.capacity_bytes);
    json_.key("largest_size").value(forecast.largest_size);
    json_.key("points").begin_array();
    for (const analyze::Forecast::Point& point : forecast.expected) {
      json_.begin_object();
      json_.key("size").value(point.size);
      json_.key("peak_bytes").value(std::round(point.peak_bytes));
      json_.end_object();
    }
    json_.end_array();
    json_.end_object();
  }

  void write_setting() {
    member("label").value(result_.label());
    member("source").value(or_null(context_.source.name));
    member("backend").value(or_null(context_.backend.name));
    member("runtime_version").value(or_null(context_.runtime.version));
    member("threads").value(context_.runtime.threads);
    member("rank").value(context_.rank);
    member("fused").value(context_.runtime.fused);
    member("inputs").begin_object();
    for (const profile::NamedShape& input : context_.run_case.inputs)
      json_.key(input.name).value(input.shape);
    json_.end_object();
    member("assumed").value(context_.run_case.assumed_sizes);
    member("batch").value(context_.run_case.batch);
    member("phase").value(or_null(std::string(name_of(context_.phase))));
    member("tokens").value(context_.generation.tokens);
    member("context").value(context_.generation.context);
    member("error").value(or_null(context_.error));
  }

  void write_times() {
    const std::optional<measure::Summary>& wall = result_.wall_ms;
    member("runs").value(result_.runs);
    member("stopped_by").value(or_null(context_.timing.stop_reason));
    member("dropped_runs").begin_object();
    json_.key("plain").value(wall ? std::optional(wall->dropped) : std::nullopt);
    json_.key("profiled").value(result_.runs ? std::optional(result_.dropped_runs) : std::nullopt);
    json_.end_object();
    if (member("wall_ms"); wall) {
      json_.begin_object();
      json_.key("median").value(wall->median);
      json_.key("mean").value(wall->mean);
      json_.key("stddev").value(wall->stddev);
      json_.end_object();
    } else {
      json_.null();
    }
    member("ms_per_item").value(result_.ms_per_item());
    member("tokens_per_s").value(result_.tokens_per_s());
    member("load_ms").value(in_ms(context_.timing.load_time));
    member("first_run_ms").value(in_ms(context_.timing.first_run_time));
    member("peak_memory_bytes").value(context_.peak_memory_bytes());
    member("output_error").value(context_.output_error());
    member("divergence");
    write_divergence(json_, context_.divergence);
    member("tuning");
    write_tuning(json_, context_.tuning);
    member("clock").value(result_.is_device_clock ? "device" : "host");
    member("profiled_ms").value(result_.profiled_ms);
    member("profiler_ms").value(in_ms(context_.timing.profiler_time));
    member("unattributed_ms").value(result_.unattributed_ms);
    member("overhead").value(result_.remaining_overhead);
  }

  void write_ceilings() {
    if (member("ceilings"); !context_.hardware.ceilings) return json_.null();
    json_.begin_object();
    json_.key("gflops").value(context_.hardware.ceilings->gflops);
    json_.key("gbytes_per_s").value(context_.hardware.ceilings->bandwidths.back().gbytes_per_s);
    json_.key("int8_gops").value(context_.hardware.ceilings->int8_gops);
    if (const auto& peaks = context_.hardware.gpu_peaks) json_.key("gpu").value(peaks->name);
    json_.end_object();
  }

  JsonWriter& json_;
  const Result& result_;
  const profile::Context& context_;
};

}  // namespace

std::string write_json(const analyze::Report& report, const Options&) {
  JsonWriter json;
  json.begin_object();
  json.key("schema").value(schema_version);
  json.key("results").begin_array();
  for (const Result& result : report.results) ResultWriter(json, result).write();
  json.end_array();
  json.break_line(1);
  write_table(json.key("changes"), report.changes);
  std::vector<analyze::Change> group_changes;
  std::vector<analyze::MemoryChange> memory_changes;
  for (const analyze::Comparison& comparison : report.comparisons) {
    std::ranges::copy(comparison.memory_changes, std::back_inserter(memory_changes));
    group_changes.insert(group_changes.end(), comparison.group_changes.begin(),
                         comparison.group_changes.end());
  }
  json.break_line(1);
  write_table(json.key("group_changes"), group_changes);
  json.break_line(1);
  write_table(json.key("memory_changes"), memory_changes);
  json.end_object();
  json.end_line();
  return json.text();
}

}  // namespace layerprof::report
