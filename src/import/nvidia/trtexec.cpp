// The JSON of `trtexec --exportProfile`.
#include "import/nvidia/tensorrt_nodes.h"
#include "import/reader.h"

namespace layerprof::import {
namespace {

Profiles read_trtexec(Input& input) {
  JsonEventReader& events = input.events();
  SummaryBuilder builder = start_tensorrt_profile(input);
  events.read([&builder](const JsonEvent& event) {
    // The first element only counts the runs.
    if (event.average) add_tensorrt_node(event.name, *event.average, builder);
  });
  events.report_damage(builder.context());
  return if_any_times(std::move(builder).finish());
}

Confidence recognize_trtexec(Input& input) {
  return certain_if(
      input.has_early_event([](const JsonEvent& event) { return event.average.has_value(); }));
}

}  // namespace

Reader trtexec_reader() { return {Form::json, recognize_trtexec, read_trtexec}; }

}  // namespace layerprof::import
