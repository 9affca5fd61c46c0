#include "import/layerprof/own_files.h"

#include <algorithm>

#include "import/import.h"
#include "import/text/pasted_text.h"
#include "platform/text.h"
#include "profile/lprof.h"

namespace layerprof::import {
namespace {

using Words = std::vector<std::string_view>;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, word) > 0;
}

bool is_csv_report(std::string_view head) {
  constexpr std::string_view first_columns[] = {
      "label,path,type,calls,self_ms,", "label,name,op,layer,", "label,name,input_shapes,calls,",
      "label,name,kind,calls,", "label,path,before_ms,"};
  return std::ranges::any_of(first_columns,
                             [head](std::string_view start) { return head.starts_with(start); });
}

// The line that follows a report's title and summary: the headings of its first table or list.
bool opens_report_body(std::string_view line, bool has_run_time) {
  Words words = words_of(line);
  std::erase(words, "|");
  if (words.size() == 1) {
    return is_one_of(words[0], {"Findings", "Warnings", "**Findings**", "**Warnings**"});
  }
  if (words.empty()) return false;
  const auto has = [&words](std::string_view word) { return std::ranges::count(words, word) > 0; };
  const auto has_time = [&words](std::initializer_list<std::string_view> titles) {
    const auto is_heading = [titles](std::string_view title, std::string_view unit) {
      return is_one_of(title, titles) && is_one_of(unit, {"s", "ms", "µs", "us", "ns"});
    };
    return std::ranges::adjacent_find(words, is_heading) != words.end();
  };
  if (words[0] == "Time,") return has_time({"Time,"});
  // One view has the headings of torch.profiler's own table.
  if (words[0] == "Name" && words[1] == "Self") return has_run_time;
  if (!is_one_of(words[0], {"Layer", "Node", "Operator", "Name", "Kernel", "File"})) return false;
  return (has("Share") && has_time({"Total", "Own", "Forward", "Host", "GPU"})) ||
         (has("Verdict") && has_time({"Before"})) ||
         (has("Speed-up") && (contains(line, " ort") || contains(line, " native"))) ||
         (has("Rank") && has_time({"span"}));
}

}  // namespace

bool is_exported_trace(std::string_view head) {
  const std::string_view header = head.substr(0, head.find(R"("traceEvents")"));
  return contains(header, trace_version_key) || contains(header, trace_tables_key);
}

bool is_html_report(std::string_view head) {
  return contains(head, R"(<meta name="generator" content="layerprof">)");
}

bool is_json_report(std::string_view head) {
  return trim(head).starts_with('{') && !contains(head, R"("traceEvents")") &&
         contains(head, R"("schema":)") && contains(head, R"("results":)");
}

// These formats have nowhere to hide a signature, so they are known by their layout.
bool is_printed_report(std::string_view head) {
  const size_t body = head.starts_with("### ") ? std::min(head.find("\n\n|"), head.find("\n\n**"))
                                               : head.find("\n\n");
  if (body == 0 || body == std::string_view::npos) return false;
  const std::string_view summary = head.substr(0, body + 1);
  const bool has_run_time = contains(summary, " in all\n") || contains(summary, " a run (");
  const std::string_view rest = head.substr(body + 2);
  return opens_report_body(rest.substr(0, rest.find('\n')), has_run_time);
}

OwnFile own_file_kind(profile::ByteStream& stream) {
  if (profile::is_lprof(stream)) return OwnFile::lprof;
  const std::string_view head = stream.peek(16 << 10);
  if (head.starts_with('{') && is_exported_trace(head)) return OwnFile::trace;
  const bool is_report = is_html_report(head) || is_json_report(head) || is_csv_report(head) ||
                         is_printed_report(head);
  return is_report ? OwnFile::report : OwnFile::none;
}

}  // namespace layerprof::import
