// Draws a table in plain text, within a width.
#pragma once

#include <string>

#include "report/table.h"

namespace layerprof::report {

// Closes the gaps, then shortens names. If the figures still do not fit, the table is drawn in
// several parts, each with the first column.
std::string draw_table(Table table, int width, bool has_color);

}  // namespace layerprof::report
