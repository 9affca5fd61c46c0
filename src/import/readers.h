// The readers, one for each format. import.cpp lists the order in which they are tried.
#pragma once

#include <vector>

#include "import/json/json_events.h"
#include "import/sqlite/database.h"
#include "import/text/pasted_text.h"
#include "profile/profile.h"

namespace layerprof::import {

using Profiles = std::vector<profile::Profile>;

// JSON is read once, as it streams by, so its format is known before these are called.
profile::Profile read_kineto(JsonEventReader& events);
profile::Profile read_ort_profile(JsonEventReader& events);
profile::Profile read_trtexec(JsonEventReader& events);

// A trace of our own, which holds whole profiles.
bool is_exported_trace(std::string_view head);
Profiles read_exported_trace(profile::ByteStream& stream, const Heartbeat& heartbeat);

// These return nothing for another format, and throw Error for their own if it is ambiguous.
Profiles read_nsight_database(const Database& database);
Profiles read_nvprof_database(const Database& database);

Profiles read_gpu_csv(const PastedText& text);
Profiles read_nvprof_text(const PastedText& text);
Profiles read_openvino(const PastedText& text);
Profiles read_plain_tables(const PastedText& text);
Profiles read_timing_lines(const PastedText& text);
Profiles read_torch_tables(const PastedText& text);
Profiles read_torchprof_trees(const PastedText& text);

}  // namespace layerprof::import
