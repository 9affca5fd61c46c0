#include "import/nvidia/nvprof_log.h"

#include <algorithm>

#include "import/text/pasted_text.h"
#include "platform/text.h"

namespace layerprof::import {

bool is_nvprof_summary_heading(std::string_view line) {
  constexpr std::string_view headings[] = {"Time(%)", "Time", "Calls", "Avg", "Min", "Max", "Name"};
  line = trim(line);
  if (line.starts_with("Type")) line = trim(line.substr(4));
  return line.starts_with(headings[0]) && std::ranges::equal(words_of(line), headings);
}

}  // namespace layerprof::import
