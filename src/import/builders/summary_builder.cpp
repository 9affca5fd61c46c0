#include "import/builders/summary_builder.h"

#include <fmt/format.h>

#include "graph/module_scopes.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::import {

using profile::LayerId;
using profile::root_layer;

SummaryBuilder::SummaryBuilder(std::string_view source, std::string runtime) {
  profile_.context.source = profile::source_named(source);
  profile_.context.runtime.name = std::move(runtime);
}

LayerId SummaryBuilder::make_layer(const std::string& path, std::string_view type, LayerId parent) {
  if (layers_.empty()) layers_[""] = profile_.add_layer("", "", profile::no_layer);
  const auto [entry, is_new] = layers_.try_emplace(path);
  if (is_new) entry->second = profile_.add_layer(path, type, parent);
  if (!type.empty()) profile_.layers[entry->second].type = profile_.strings.intern(type);
  return entry->second;
}

LayerId SummaryBuilder::child(LayerId parent, std::string_view name, std::string_view type) {
  constexpr size_t longest_path = 4096;
  const std::string prefix =
      parent == root_layer ? "" : profile_.strings[profile_.layers[parent].path] + ".";
  if (prefix.size() > longest_path) {
    throw Error(fmt::format("a layer's path is over {} bytes long, as none in a real model is",
                            longest_path));
  }
  return make_layer(prefix + std::string(name), type, parent);
}

LayerId SummaryBuilder::layer(std::string_view path, std::string_view type) {
  LayerId layer = root_layer;
  const std::vector<std::string_view> names = split(path, '.');
  for (const std::string_view& name : names)
    layer = child(layer, name, &name == &names.back() ? type : "");
  return layer;
}

LayerId SummaryBuilder::layer_of_node(std::string_view name, std::string_view type) {
  const std::string module = graph::module_path_in(name).value_or("");
  return module.empty() ? child(root_layer, name, type) : layer(module);
}

void SummaryBuilder::add(profile::SiteKind kind, std::string_view name, profile::SummaryRow row) {
  const profile::StringId id = profile_.strings.intern(name);
  row.site = profile_.add_site({.kind = kind, .name = id, .op = id});
  profile_.summary_rows.push_back(row);
}

void SummaryBuilder::add_layer_time(LayerId layer, profile::SummaryRow row) {
  row.site = profile_.add_site({.kind = profile::SiteKind::layer, .layer = layer});
  profile_.summary_rows.push_back(row);
}

void SummaryBuilder::add_node(std::string_view name, std::string_view op, std::string_view kernel,
                              const std::vector<std::string_view>& sources,
                              profile::Nanoseconds time) {
  profile::Site site{.name = profile_.strings.intern(name),
                     .op = profile_.strings.intern(op),
                     .kernel = profile_.strings.intern(kernel)};
  for (const std::string_view source : sources) {
    site.sources.push_back(static_cast<profile::ModelNodeId>(profile_.model_nodes.size()));
    profile_.model_nodes.push_back(
        {.name = profile_.strings.intern(source),
         .op = profile_.strings.intern(source.substr(source.rfind('/') + 1)),
         .layer = layer_of_node(source, sources.size() == 1 ? op : "")});
  }
  site.layer = sources.empty() ? child(root_layer, path_of(profile::LayerRole::inserted))
                               : profile_.model_nodes[site.sources.front()].layer;
  profile_.summary_rows.push_back(
      {.site = profile_.add_site(std::move(site)), .calls = 1, .self = time, .total = time});
}

void SummaryBuilder::skip(size_t line) { skipped_lines_.push_back(line); }

profile::Profile SummaryBuilder::finish() && {
  if (!skipped_lines_.empty()) {
    profile_.context.lost["damaged_rows"] = std::ssize(skipped_lines_);
    profile_.context.warnings.push_back(
        {profile::WarningKind::damaged_input,
         fmt::format("{} could not be read, the first on line {}. The other rows are counted.",
                     counted(std::ssize(skipped_lines_), "row"), skipped_lines_.front() + 1)});
  }
  return std::move(profile_);
}

}  // namespace layerprof::import
