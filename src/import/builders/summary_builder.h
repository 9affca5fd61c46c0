// Builds the profile of a table, whose rows are already added up.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace layerprof::import {

class SummaryBuilder {
 public:
  SummaryBuilder(std::string_view source, std::string runtime);

  profile::Context& context() { return profile_.context; }
  bool is_empty() const { return profile_.summary_rows.empty(); }

  // The layer called `name` under `parent`, which is made if need be.
  profile::LayerId child(profile::LayerId parent, std::string_view name,
                         std::string_view type = "");
  // The layer at a dotted path, and all on the way to it.
  profile::LayerId layer(std::string_view path, std::string_view type = "");
  // The layer of a graph's node: its module if its name has one, and else its own.
  profile::LayerId layer_of_node(std::string_view name, std::string_view type = "");

  void add(profile::SiteKind kind, std::string_view name, profile::SummaryRow row);
  // A layer's own time.
  void add_layer_time(profile::LayerId layer, profile::SummaryRow row);
  // A node that ran in place of `sources`, the first of which gets its time. With none, it is one
  // that the runtime inserted.
  void add_node(std::string_view name, std::string_view op, std::string_view kernel,
                const std::vector<std::string_view>& sources, profile::Nanoseconds time);

  // Notes a line that looks like a row and cannot be read. `line` counts from 0.
  void skip(size_t line);

  profile::Profile finish() &&;

 private:
  profile::LayerId make_layer(const std::string& path, std::string_view type,
                              profile::LayerId parent);

  profile::Profile profile_;
  std::map<std::string, profile::LayerId> layers_;
  std::vector<size_t> skipped_lines_;
};

}  // namespace layerprof::import
