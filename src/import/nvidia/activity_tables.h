// The tables of CUPTI's records, which the databases of nvprof and of Nsight Systems both have.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "import/sqlite/database.h"
#include "profile/context.h"

namespace layerprof::import {

inline constexpr std::string_view activity_prefix = "CUPTI_ACTIVITY_KIND_";

// Counts the rows of the tables that may hold work, and warns of them. `read_kinds` are the tables
// that the reader has read, without their prefix.
void report_unread_tables(const Database& database,
                          std::initializer_list<std::string_view> read_kinds,
                          profile::Context& context);

// Counts the ranges that were still open when the recording stopped, and warns of them.
void report_open_ranges(int64_t count, profile::Context& context);

}  // namespace layerprof::import
