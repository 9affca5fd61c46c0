// The line that answers the reader's question.
#pragma once

#include <string>

namespace layerprof::report {

struct Headline {
  std::string answer;   // "36.0 ms a run"
  std::string remarks;  // "16 runs; first run 47.2 ms"

  // On one line, with the remarks in brackets.
  std::string text() const { return remarks.empty() ? answer : answer + " (" + remarks + ")"; }
};

}  // namespace layerprof::report
