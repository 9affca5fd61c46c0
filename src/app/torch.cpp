#include "app/torch.h"

#include <algorithm>
#include <map>

#include "analyze/analyze.h"
#include "analyze/timeline/span_costs.h"
#include "app/ceilings_cache.h"
#include "collect/torch/assemble.h"
#include "profile/json_writer.h"
#include "profile/lprof.h"

namespace layerprof::app {
namespace {

using profile::JsonWriter;
using profile::Profile;

std::string assemble(profile::ByteStream& input) {
  std::string manifest;
  while (input.read(manifest, 1 << 20) > 0) {
  }
  Profile profile = collect::assemble_recording(collect::read_manifest(manifest));
  profile::Context& context = profile.context;
  // The ranks of a job would measure the ceilings all at once, and each find a part of them.
  if (context.hardware.description == "CPU" && context.runtime.threads && !context.rank &&
      !profile.spans.empty()) {
    add_ceilings(machine_ceilings(static_cast<int>(*context.runtime.threads)), context);
    raise_beaten_ceilings({&profile, 1});
  }
  return profile::to_lprof({&profile, 1});
}

// An operator belongs to the innermost call that is selected, so none is listed twice.
class CallLister {
 public:
  CallLister(const Profile& profile, const report::TorchprofOptions& options)
      : profile_(profile),
        timeline_(profile),
        tally_(analyze::tally_runs(profile, timeline_)),
        costs_(profile, timeline_, tally_) {
    std::vector<bool> is_selected;
    is_selected.reserve(timeline_.layers.size());
    for (const auto& layer : timeline_.layers) is_selected.push_back(options.selects(layer.path));
    std::vector<int32_t> call_of(timeline_.spans.size(), analyze::no_span);
    for (int32_t index = 0; index < std::ssize(timeline_.spans); ++index) {
      const analyze::Owner& owner = timeline_.owners[index];
      const profile::SiteKind kind = profile.sites[timeline_.spans[index].site].kind;
      const int32_t parent = timeline_.nesting.parents[index];
      if (profile::is_device_work(kind)) {
        kernels_[costs_.launcher(index)].push_back(index);
      } else if (owner.is_call && is_selected[owner.layer]) {
        operators_[call_of[index] = index] = {};
      } else if (parent != analyze::no_span && call_of[parent] != analyze::no_span) {
        call_of[index] = call_of[parent];
        if (analyze::is_operator(kind)) operators_[call_of[index]].push_back(index);
      }
    }
  }

  std::string write() && {
    json_.begin_array();
    for (const auto& [call, operators] : operators_) {
      json_.begin_object();
      json_.key("path").value(timeline_.layers[timeline_.owners[call].layer].path);
      json_.key("operators").begin_array();
      for (const int32_t index : operators) write_operator(index);
      json_.end_array();
      json_.end_object();
    }
    json_.end_array();
    return json_.text();
  }

 private:
  void write_operator(int32_t index) {
    const profile::Span& span = timeline_.spans[index];
    const profile::Site& site = profile_.sites[span.site];
    json_.begin_object();
    json_.key("name").value(profile_.strings[site.name]);
    json_.key("thread").value(profile_.tracks[span.track].thread);
    json_.key("start_ns").value(span.start - tally_.runs.front().window.start);
    json_.key("duration_ns").value(costs_.total(index));
    json_.key("memory_bytes").value(static_cast<int64_t>(costs_.memory(index).total.host));
    json_.key("device_memory_bytes").value(static_cast<int64_t>(costs_.memory(index).total.device));
    json_.key("input_shapes").begin_array();
    for (const profile::TensorInfo& input : site.inputs) json_.value(input.shape);
    json_.end_array();
    json_.key("kernels").begin_array();
    for (const int32_t launched : kernels_[index]) {
      const profile::Span& kernel = timeline_.spans[launched];
      json_.begin_object();
      json_.key("name").value(profile_.strings[profile_.sites[kernel.site].name]);
      json_.key("device").value(profile_.tracks[kernel.track].device);
      json_.key("duration_ns").value(kernel.duration);
      json_.end_object();
    }
    json_.end_array();
    json_.end_object();
  }

  const Profile& profile_;
  analyze::Timeline timeline_;
  analyze::Tally tally_;
  analyze::SpanCosts costs_;
  std::map<int32_t, std::vector<int32_t>> operators_;  // By the span of the call.
  std::map<int32_t, std::vector<int32_t>> kernels_;    // By that of their launcher.
  JsonWriter json_;
};

}  // namespace

std::string serve_torch(const TorchRequest& request) {
  profile::ByteStream input = profile::ByteStream::open("-");
  if (request.job == "assemble") return assemble(input);
  const Profile profile = std::move(profile::read_lprof(input).front());
  if (request.job == "table") {
    return report::write_torchprof(analyze::analyze_profile(profile), request.table);
  }
  return profile.spans.empty() ? "[]" : CallLister(profile, request.table).write();
}

}  // namespace layerprof::app
