// The tree of layers with repeated blocks summed into one.
#pragma once

#include <string>
#include <vector>

#include "analyze/report.h"
#include "report/options.h"

namespace layerprof::report {

// Whether the reader has asked for no particular rows.
bool is_first_look(const Options& options);

// Whether --view asks for groups, or the result is best shown so at a first look.
bool wants_groups(const analyze::Result& result, const Options& options);

// The result with its groups in place of its layers, for any view of layers to draw.
analyze::Result with_groups_as_layers(const analyze::Result& result);

// A sentence for each of the few blocks that differ most from their siblings.
std::vector<std::string> describe_odd_blocks(const analyze::Result& result);

inline constexpr std::string_view groups_note =
    "A * sums the repeated blocks: --view layers, --all or --filter GLOB shows each of them.";

}  // namespace layerprof::report
