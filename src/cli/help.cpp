#include "cli/help.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::cli {
namespace {

constexpr size_t width = 100;
constexpr size_t indent = 26;

// The text is wrapped in a column of its own. A name that is too long for its column is on a line
// above the text.
std::string format_entry(const std::string& name, std::string_view text) {
  std::string lines;
  std::string line = "  " + name;
  const auto end_line = [&] { lines += std::exchange(line, "") + '\n'; };
  if (line.size() + 1 >= indent) end_line();
  for (const std::string_view word : split(text, ' ')) {
    if (line.size() + 1 + word.size() > width) end_line();
    line.resize(std::max(line.size() + 1, indent), ' ');
    line += word;
  }
  end_line();
  return lines;
}

std::string describe(const CLI::Option& option) {
  if (option.get_positional()) return format_entry(option.get_name(), option.get_description());
  const std::string flags = option.get_snames().empty()
                                ? option.get_name()
                                : "-" + option.get_snames().front() + ", " + option.get_name();
  // For a flag with choices, CLI11 has them after the value's name, as in "VIEW:{layers,nodes}".
  const std::string type = option.get_items_expected_max() > 0 ? option.get_type_name() : "";
  const size_t choices = type.find(":{");
  const std::string value = type.substr(0, choices);
  return format_entry(value.empty() ? flags : flags + " " + value,
                      choices == std::string::npos
                          ? option.get_description()
                          : option.get_description() + " " + type.substr(choices + 1));
}

std::vector<const CLI::Option*> options_in(const CLI::App& command, const std::string& group) {
  return command.get_options([&](const CLI::Option* option) {
    return !group.empty() && option->get_group() == group && option != command.get_help_ptr() &&
           option != command.get_help_all_ptr();
  });
}

bool is_first_group(const CLI::App& command, const std::string& group) {
  return group == command.get_help_ptr()->get_group();
}

std::string describe_all_flags(const CLI::App& command) {
  std::string text;
  for (const std::string& group : command.get_groups()) {
    const std::vector<const CLI::Option*> options = options_in(command, group);
    if (options.empty()) continue;
    text += is_first_group(command, group) ? "\n" : fmt::format("\n{}:\n", group);
    for (const CLI::Option* const option : options) text += describe(*option);
  }
  return text;
}

std::string describe_main_flags(const CLI::App& command, const std::vector<std::string>& flags) {
  std::string explained = "\n";
  std::string named = "\nMore flags, which --help-all explains:\n";
  for (const std::string& group : command.get_groups()) {
    std::vector<std::string> others;
    for (const CLI::Option* const option : options_in(command, group)) {
      if (option->get_positional() || std::ranges::count(flags, option->get_name()) > 0) {
        explained += describe(*option);
      } else {
        others.push_back(option->get_name());
      }
    }
    if (others.empty()) continue;
    named += format_entry(is_first_group(command, group) ? "General" : group,
                          fmt::format("{}", fmt::join(others, " ")));
  }
  return explained + named;
}

std::string format_help(const CLI::App& command, const Help& help, bool explains_all) {
  std::string text =
      fmt::format("{}\nUsage: layerprof {}\n", command.get_description(), help.usage);
  std::string commands;
  for (const CLI::App* const inner : command.get_subcommands({})) {
    if (inner->get_group().empty()) continue;
    commands += format_entry(inner->get_name(), inner->get_description());
  }
  if (!commands.empty()) text += "\n" + commands;
  text += explains_all || help.main_flags.empty() ? describe_all_flags(command)
                                                  : describe_main_flags(command, help.main_flags);
  if (!help.note.empty()) text += fmt::format("\n{}\n", help.note);
  return text + fmt::format("\nExamples:\n  {}\n", fmt::join(help.examples, "\n  "));
}

}  // namespace

void set_help(CLI::App& command, Help help) {
  if (!help.main_flags.empty()) command.set_help_all_flag("--help-all");
  command.formatter_fn(
      [help = std::move(help)](const CLI::App* shown, const std::string&, CLI::AppFormatMode mode) {
        return format_help(*shown, help, mode == CLI::AppFormatMode::All);
      });
}

std::optional<PrintCommand> parse_words(CLI::App& program, std::vector<std::string> words) {
  std::ranges::reverse(words);
  try {
    program.parse(words);
    return std::nullopt;
  } catch (const CLI::CallForHelp&) {
    return PrintCommand{program.help()};
  } catch (const CLI::CallForAllHelp&) {
    return PrintCommand{program.help("", CLI::AppFormatMode::All)};
  } catch (const CLI::CallForVersion& version) {
    return PrintCommand{fmt::format("{}\n", version.what())};
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> used = program.get_subcommands();
    throw UsageError(fmt::format("{}; see `{} {}--help`", error.what(), program.get_name(),
                                 used.empty() ? "" : used.front()->get_name() + " "));
  }
}

}  // namespace layerprof::cli
