#include "app/foreign_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analyze/mapping/attach_model.h"
#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/runtime/session.h"
#include "platform/cleanup.h"

namespace layerprof::app {
namespace {

using profile::Profile;

// The profile does not name its tensors, so each input gets the shape of the first one that fits.
std::map<std::string, graph::Shape> observed_inputs(const Profile& profile,
                                                    const graph::Graph& model) {
  std::map<std::string, graph::Shape> shapes;
  for (const graph::TensorId id : model.inputs) {
    const graph::Tensor& input = model.tensors[id];
    for (const profile::Site& site : profile.sites) {
      for (const profile::TensorInfo& seen : site.inputs) {
        const bool has_type = graph::type_from_name(profile.strings[seen.type]) == input.type;
        if (has_type && graph::is_concrete(seen.shape) && collect::fits(input, seen.shape))
          shapes.emplace(input.name, seen.shape);
      }
    }
  }
  return shapes;
}

bool was_executed(const Profile& profile, const graph::Graph& executed) {
  std::set<std::pair<std::string_view, std::string_view>> nodes;
  for (const graph::Node& node : executed.nodes) nodes.emplace(node.name, node.op);
  return profile.sites.size() <= executed.nodes.size() &&
         std::ranges::all_of(profile.sites, [&](const profile::Site& site) {
           const std::string& op = profile.strings[site.op];
           return nodes.contains({profile.strings[site.name], op}) || nodes.contains({"", op});
         });
}

// Our runtime makes the same graph as the profiled one did, if versions and processors are alike.
std::optional<graph::Graph> reproduce_executed_graph(const Profile& profile,
                                                     const collect::Model& model) {
  try {
    const collect::Runtime runtime = collect::Runtime::load();
    for (const bool fuse : {true, false}) {
      const TemporaryPath folder = TemporaryPath::folder();
      const collect::SessionConfig config{.fuse = fuse,
                                          .optimized_model_path = folder.path() / "executed.onnx"};
      const collect::Session session(runtime, model.original(), config);
      graph::Graph executed = collect::read_saved_graph(config.optimized_model_path);
      if (was_executed(profile, executed)) return executed;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): nodes are matched by name.
  }
  return std::nullopt;
}

}  // namespace

void attach_foreign_model(Profile& profile, const collect::Model& model) {
  const std::map<std::string, graph::Shape> shapes = observed_inputs(profile, model.graph());
  analyze::attach_model(profile, model.infer_shapes(shapes),
                        reproduce_executed_graph(profile, model));
  if (std::ranges::all_of(profile.sites,
                          [](const profile::Site& site) { return site.sources.empty(); })) {
    throw Error(fmt::format("no node of {} is in {}; give --model the model that was profiled",
                            profile.context.subject, model.name()));
  }
  if (!shapes.empty()) profile.context.run_case.inputs.clear();
  for (const auto& [name, shape] : shapes) profile.context.run_case.inputs.push_back({name, shape});
}

}  // namespace layerprof::app
