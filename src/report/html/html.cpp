// The report as one web page: page/index.html, with its styles, its scripts and its data put in.
#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "analyze/ranks.h"
#include "platform/text.h"
#include "profile/gzip.h"
#include "report/formats.h"
#include "report/html/contrasts.h"
#include "report/html/generation_data.h"
#include "report/html/page_files.h"
#include "report/html/result_data.h"

namespace layerprof::report {
namespace {

using analyze::Report;
using analyze::Result;

// For each result, what sets it apart from the others.
std::vector<std::string> name_results(const Report& report) {
  if (report.comparisons.size() == 1) return {"before", "after"};
  std::vector<std::string> names;
  for (const analyze::Comparison& comparison : report.comparisons) {
    names.push_back("before: " + comparison.before);
    names.push_back("after: " + comparison.after);
  }
  if (!names.empty()) return names;

  const bool is_job = analyze::find_straggler(report.results) != nullptr;
  using Part = std::string_view (*)(const profile::Context&);
  std::vector<Part> differing = {
      [](const profile::Context& one) -> std::string_view { return one.subject; },
      [](const profile::Context& one) -> std::string_view { return one.run_case.title; },
      [](const profile::Context& one) { return name_of(one.phase); },
      [](const profile::Context& one) -> std::string_view { return one.backend.name; }};
  std::erase_if(differing, [&](Part part) {
    return std::ranges::all_of(report.results, [&](const Result& result) {
      return part(result.context) == part(report.results.front().context);
    });
  });
  std::map<std::string, int> uses;
  for (const Result& result : report.results) {
    std::vector<std::string> parts;
    parts.reserve(differing.size());
    for (const Part part : differing) parts.emplace_back(part(result.context));
    if (is_job && result.context.rank) parts = {fmt::format("rank {}", *result.context.rank)};
    std::erase(parts, "");
    if (parts.empty()) parts = {result.label()};
    const std::string name = fmt::format("{}", fmt::join(parts, ", "));
    names.push_back(++uses[name] == 1 ? name : fmt::format("{} ({})", name, uses[name]));
  }
  return names;
}

// The one that the reader came for: the straggler, the later of a pair, or the first that ran.
ptrdiff_t choose_first_result(const Report& report) {
  if (!report.changes.empty()) return *report.changes.front().after_result;
  if (const Result* straggler = analyze::find_straggler(report.results)) {
    return straggler - report.results.data();
  }
  const auto measured =
      std::ranges::find(report.results, "", [](const Result& one) { return one.context.error; });
  return measured == report.results.end() ? 0 : measured - report.results.begin();
}

// Packed, the data is a tenth of the size, and no name in it can be taken for markup.
std::string pack_data(const Report& report) {
  const std::vector<std::string> names = name_results(report);
  DataWriter json;
  json.begin_object();
  json.key("first").value(choose_first_result(report));
  json.add_each("results", report.results, [&](const Result& result) {
    json.add("name", names[&result - report.results.data()]);
    add_result(json, result);
  });
  add_contrasts(json, report);
  add_generations(json, report);
  json.end_object();
  return absl::Base64Escape(profile::gzip(json.text()));
}

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (character == '&') {
      escaped += "&amp;";
    } else if (character == '<') {
      escaped += "&lt;";
    } else {
      escaped += character;
    }
  }
  return escaped;
}

// Replaces each mark by its text, in one pass, so that no text is searched for marks.
std::string fill_in(std::string_view page, const std::map<std::string, std::string>& texts) {
  std::map<size_t, std::pair<size_t, std::string_view>> places;
  for (const auto& [mark, text] : texts) {
    const size_t place = page.find(mark);
    if (place != std::string_view::npos) places[place] = {mark.size(), text};
  }
  std::string filled;
  size_t done = 0;
  for (const auto& [place, replacement] : places) {
    filled += page.substr(done, place - done);
    filled += replacement.second;
    done = place + replacement.first;
  }
  return filled += page.substr(done);
}

}  // namespace

std::string write_html(const Report& report, const Options&) {
  const std::string subject = report.results.empty() ? "" : report.results.front().context.subject;
  std::map<std::string, std::string> texts = {
      {"{{title}}", escape(printable(subject))},
      {"{{text}}", escape(write_text(report, {}))},  // For a reader that runs no scripts.
      {"{{data}}", pack_data(report)}};
  std::string_view page;
  for (const auto& [name, content] : page_files()) {
    if (name == "index.html") page = content;
    if (name.ends_with(".css")) {
      texts[fmt::format(R"(<link rel="stylesheet" href="{}">)", name)] =
          fmt::format("<style>\n{}</style>", content);
    }
    if (name.ends_with(".js")) {
      texts[fmt::format(R"(<script src="{}"></script>)", name)] =
          fmt::format("<script>\n{}</script>", content);
    }
  }
  return fill_in(page, texts);
}

}  // namespace layerprof::report
