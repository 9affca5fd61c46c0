// Turns the command line into a description of the job.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "app/info.h"
#include "app/load.h"
#include "app/run.h"
#include "app/torch.h"
#include "app/tune.h"
#include "cli/help.h"
#include "report/options.h"

namespace layerprof::cli {

// The flags of every command that prints a report.
struct Presentation {
  report::Options options;
  std::string format = "text";
  std::vector<std::filesystem::path> files;
  // Files and folders that the Python package read earlier, which must not be overwritten.
  std::vector<std::string> files_read;
};

// Adds those flags. After `command` is parsed, the function that this returns gives their values.
std::function<Presentation()> add_presentation_flags(CLI::App& command);

struct RunCommand {
  app::RunRequest request;
  Presentation presentation;
  std::optional<double> fail_above;  // In percent.
  std::optional<double> max_error;
};

struct TuneCommand {
  app::TuneRequest request;
  Presentation presentation;
};

struct ShowCommand {
  std::vector<std::string> paths;
  app::LoadOptions options;
  Presentation presentation;
};

struct CompareCommand {
  std::string before;
  std::string after;
  std::optional<double> fail_above;  // In percent, as is the next.
  std::optional<double> fail_memory_above;
  app::LoadOptions options;
  Presentation presentation;
};

// Finds what is wrong with a report's flags before anything is measured.
struct CheckCommand {
  Presentation presentation;
};

// Lists the files that a side of a comparison stands for, each with a null character after it.
struct RepeatsCommand {
  std::string path;
};

using Command = std::variant<PrintCommand, RunCommand, TuneCommand, ShowCommand, CompareCommand,
                             app::InfoRequest, app::TorchRequest, CheckCommand, RepeatsCommand>;

// `words` does not include the program's name. Throws UsageError.
Command parse_arguments(std::vector<std::string> words);

}  // namespace layerprof::cli
