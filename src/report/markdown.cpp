#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "platform/text.h"
#include "report/formats.h"
#include "report/sections.h"
#include "report/terminal_text.h"

namespace layerprof::report {
namespace {

// Names from a profile stay text. An underscore inside a word is no markup, and reads better bare.
std::string escape(std::string_view raw) {
  const std::string text = printable(raw);
  const auto is_word = [&text](size_t place) {
    return place < text.size() && std::isalnum(static_cast<unsigned char>(text[place])) != 0;
  };
  std::string escaped;
  for (size_t place = 0; place < text.size(); ++place) {
    const bool is_markup = contains("\\`*[]<>|~&$", text.substr(place, 1)) ||
                           (text[place] == '_' && !(is_word(place - 1) && is_word(place + 1)));
    if (is_markup) escaped += '\\';
    escaped += text[place];
  }
  return escaped;
}

// At the start of a line, a name could also open a heading or a list.
std::string escape_line(std::string_view raw) {
  const std::string text = escape(trim(raw));
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string_view rest = std::string_view(text).substr(digits);
  const bool opens_block = digits == 0 ? rest.find_first_of("#+-") == 0
                                       : rest.starts_with(". ") || rest.starts_with(") ");
  return opens_block ? fmt::format("{}\\{}", text.substr(0, digits), rest) : text;
}

// Markdown would close up the runs of ordinary spaces that indent a tree.
std::string with_fixed_spaces(std::string_view branches) {
  return fmt::format("{}", fmt::join(split(branches, ' '), "\u00A0"));
}

std::string write_table(const Table& table) {
  std::string text = "|";
  std::string rule = "|";
  for (const Column& column : table.columns) {
    text += fmt::format(" {} |", escape(column.heading));
    rule += column.kind == Column::Kind::number ? "--:|" : ":--|";
  }
  text += "\n" + rule + "\n";
  for (const TableRow& row : table.rows) {
    text += "| " + with_fixed_spaces(row.branches);
    for (const std::string& cell : row.cells) {
      const bool is_strong = row.style == TableRow::Style::strong && !trim(cell).empty();
      text += fmt::format("{0}{1}{0} | ", is_strong ? "**" : "", escape(trim(cell)));
    }
    text.back() = '\n';
  }
  return text;
}

std::string write_list(std::string_view heading, const std::vector<std::string>& items) {
  std::string text = fmt::format("**{}**\n\n", heading);
  for (const std::string& item : items) text += fmt::format("- {}\n", escape_line(item));
  return text;
}

}  // namespace

std::string write_markdown(const analyze::Report& report, const Options& options) {
  std::vector<std::string> blocks;
  const auto paragraph = [&blocks](const std::string& text) {
    if (!text.empty()) blocks.push_back(escape_line(text) + "\n");
  };
  for (const Section& section : lay_out(report, options)) {
    const std::string title = fmt::format("{}", fmt::join(section.title, " · "));
    if (!title.empty()) blocks.push_back(fmt::format("### {}\n", escape(title)));
    paragraph(section.headline);
    for (const std::string& answer : section.answers) paragraph(answer);
    for (const std::string& detail : section.details) paragraph(detail);
    if (!section.table.rows.empty()) blocks.push_back(write_table(section.table));
    for (const std::string& note : section.table.notes) paragraph(note);
    if (!section.findings.empty()) blocks.push_back(write_list("Findings", section.findings));
    if (!section.warnings.empty()) blocks.push_back(write_list("Warnings", section.warnings));
    if (section.python.empty()) continue;
    // An indented block, since no text in it can end it.
    std::string& code = blocks.emplace_back("**To use it**\n\n");
    for (const std::string& line : section.python) code += "    " + printable(line) + "\n";
  }
  return fmt::format("{}", fmt::join(blocks, "\n"));
}

}  // namespace layerprof::report
