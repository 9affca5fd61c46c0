// Recognises the files that layerprof writes, from their first bytes.
#pragma once

#include <string_view>

namespace layerprof::import {

inline constexpr std::string_view trace_version_key = R"("layerprof_trace_version":)";
inline constexpr std::string_view trace_tables_key = R"("layerprof_tables":)";

bool is_exported_trace(std::string_view head);
bool is_html_report(std::string_view head);
bool is_json_report(std::string_view head);
// As text or as Markdown.
bool is_printed_report(std::string_view head);

}  // namespace layerprof::import
