// The parts of nvprof's output.
#pragma once

#include <string>
#include <string_view>

#include "report/nvprof/nvprof.h"

namespace layerprof::report::nvprof {

void write_summary(const profile::Profile& profile, const Layout& layout, std::string_view prefix,
                   std::string& out);

void write_trace(const profile::Profile& profile, const Layout& layout, std::string& out);

// Our additions below nvprof's tables. Each line has the prefix, so scripts know it is not a row.
void write_remarks(const analyze::Result& result, std::string_view prefix, std::string& out);

inline constexpr std::string_view no_kernels = "No kernels were profiled";
inline constexpr std::string_view no_calls = "No API activities were profiled";
inline constexpr std::string_view unnamed = "<unnamed>";

// "NVIDIA H100 (0)"
std::string describe_gpu(const profile::Context& context, int64_t id);

// Of a range or a mark.
std::string_view domain_of(const profile::Profile& profile, const profile::Site& site);

}  // namespace layerprof::report::nvprof
