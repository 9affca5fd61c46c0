// The names of a GPU's activities, as NVIDIA's tools number and spell them.
#pragma once

#include <string>
#include <string_view>

#include "profile/profile.h"

namespace layerprof::import {

inline constexpr std::string_view memset_name = "[CUDA memset]";

// From CUPTI's number for the direction: "[CUDA memcpy HtoD]".
std::string memcpy_name(int64_t copy_kind);

// A migration of managed memory, as nvprof names it: "[Unified Memory Memcpy HtoD]".
std::string migration_name(std::string_view direction);

// A kernel, unless the name is that of a copy or a fill.
profile::SiteKind kind_of_activity(std::string_view name);

// "cudaMalloc", "cuLaunchKernel", "hipMemcpy".
bool is_api_function(std::string_view name);

// Without the version and the marks of a per-thread stream that CUPTI appends: "cudaMemcpy" of
// "cudaMemcpy_ptds_v7000".
std::string_view api_name(std::string_view versioned);

// From CUPTI's callback ids. Only the common calls are known by name.
std::string runtime_call_name(int64_t id);
std::string driver_call_name(int64_t id);

std::string demangle(const std::string& name);

}  // namespace layerprof::import
