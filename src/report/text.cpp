#include "report/formats.h"
#include "report/sections.h"
#include "report/terminal_text.h"
#include "report/text_table.h"

namespace layerprof::report {
namespace {

class TextWriter {
 public:
  explicit TextWriter(const Options& options) : options_(options) {}

  void write(const Section& section) {
    if (!text_.empty()) text_ += "\n";
    if (!section.title.empty()) title(section.title);
    paragraph(section.headline, Ink::bold);
    for (const std::string& answer : section.answers) paragraph(answer, Ink::plain);
    for (const std::string& detail : section.details) paragraph(detail, Ink::faint);
    if (!section.table.rows.empty()) {
      if (!text_.ends_with("\n\n")) text_ += "\n";
      text_ += draw_table(section.table, options_.width, options_.color);
    }
    if (!section.table.notes.empty()) text_ += "\n";
    for (const std::string& note : section.table.notes) paragraph(note, Ink::faint);
    list("Findings", section.findings, Ink::plain);
    list("Warnings", section.warnings, Ink::yellow);
    if (!section.python.empty())
      text_ += "\n" + paint("To use it", Ink::bold, options_.color) + "\n";
    for (const std::string& line : section.python) text_ += printable(line) + "\n";
  }

  std::string take() { return std::move(text_); }

 private:
  void title(const std::vector<std::string>& parts) {
    constexpr std::string_view gap = "   ";
    int used = 0;
    for (const std::string& part : parts) {
      const std::string shown = keep_both_ends(printable(part), options_.width);
      if (used > 0) {
        const bool fits = used + std::ssize(gap) + display_width(shown) <= options_.width;
        text_ += fits ? gap : "\n";
        used = fits ? used + static_cast<int>(gap.size()) : 0;
      }
      text_ += shown;
      used += display_width(shown);
    }
    text_ += "\n";
  }

  void paragraph(const std::string& content, Ink ink) {
    if (content.empty()) return;
    for (const std::string& line : wrap(printable(content), options_.width)) {
      text_ += paint(line, ink, options_.color) + "\n";
    }
  }

  void list(const std::string& heading, const std::vector<std::string>& items, Ink ink) {
    if (items.empty()) return;
    text_ += "\n" + paint(heading, Ink::bold, options_.color) + "\n";
    for (const std::string& item : items) {
      std::string_view indent = "  ";
      for (const std::string& line : wrap(printable(item), options_.width - 4)) {
        (text_ += indent) += paint(line, ink, options_.color) + "\n";
        indent = "    ";
      }
    }
  }

  const Options& options_;
  std::string text_;
};

}  // namespace

std::string write_text(const analyze::Report& report, const Options& options) {
  TextWriter writer(options);
  for (const Section& section : lay_out(report, options)) writer.write(section);
  return writer.take();
}

}  // namespace layerprof::report
