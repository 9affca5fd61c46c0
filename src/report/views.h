// The tables that --view chooses among.
#pragma once

#include <span>
#include <string>

#include "analyze/report.h"
#include "report/options.h"
#include "report/table.h"

namespace layerprof::report {

// The one asked for, or else the richest that the result has.
View choose_view(const analyze::Result& result, const Options& options);

// Calls `use` with the member of Result that holds the view's rows. Groups are drawn as layers:
// see group_view.h.
void with_table(View view, const auto& use) {
  using analyze::Result;
  if (view == View::layers) use(&Result::layers);
  if (view == View::nodes) use(&Result::nodes);
  if (view == View::ops) use(&Result::ops);
  if (view == View::ops_by_shape) use(&Result::ops_by_shape);
  if (view == View::kernels) use(&Result::kernels);
  if (view == View::api) use(&Result::api);
}

// What the root layer is called: the model's name without its ending.
std::string root_name(const analyze::Result& result);

inline constexpr std::string_view folded_note =
    "Small and repeated layers are folded: --all, --depth N or --filter GLOB unfolds them.";

Table layer_view(const analyze::Result& result, const Options& options);
Table node_view(const analyze::Result& result, const Options& options);
// Grouped by shapes too, if that is the view that is asked for.
Table op_view(const analyze::Result& result, const Options& options);
Table call_view(const std::vector<analyze::CallRow>& rows, const Options& options);

// One model at several shapes: the rows of `view` down, and the shapes across.
Table sweep_view(std::span<const analyze::Result> results, View view, const Options& options);

}  // namespace layerprof::report
