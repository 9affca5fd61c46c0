// Writes reports to standard output, and progress and errors to standard error.
#pragma once

#include <string>
#include <string_view>

#include "report/options.h"

namespace layerprof::cli {

// Sets the width and colour that suit standard output.
void fit_to_terminal(report::Options& options);

// Throws Error if standard output cannot take it. A closed pipe is not an error.
void print(std::string_view text);

// One line on standard error, under the program's name.
void print_problem(std::string_view text);

// A line on standard error that is rewritten in place, and wiped at the end. On anything but a
// terminal it stays silent.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(std::string_view text);

 private:
  bool is_visible_;
  std::string shown_;
};

}  // namespace layerprof::cli
