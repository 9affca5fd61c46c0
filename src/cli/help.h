// Lays out the commands' help, and parses words so that --help and mistakes get our own answers.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace layerprof::cli {

// The answer to --help or --version.
struct PrintCommand {
  std::string text;
};

struct Help {
  std::string usage;  // What follows "layerprof".
  // If there are any, --help explains only these and names the others, so that it fits a screen.
  // --help-all then explains them all.
  std::vector<std::string> main_flags;
  std::string note;
  std::vector<std::string> examples;
};

void set_help(CLI::App& command, Help help);

// Returns the text to print if the words ask for help or the version. Throws UsageError.
std::optional<PrintCommand> parse_words(CLI::App& program, std::vector<std::string> words);

}  // namespace layerprof::cli
