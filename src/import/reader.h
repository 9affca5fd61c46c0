// What a reader of one format provides. readers.cpp lists the readers.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "import/input.h"
#include "profile/profile.h"

namespace layerprof::import {

using Profiles = std::vector<profile::Profile>;

// How sure a reader is that a file is in its format. The surest readers go first.
enum class Confidence : uint8_t {
  none,
  weak,       // Any log might have such lines.
  plausible,  // The layout fits, but nothing in it says which tool wrote it.
  certain,    // It has the tool's own headings or keys. No less certain reader gets the file.
};

inline Confidence certain_if(bool has_marks) {
  return has_marks ? Confidence::certain : Confidence::none;
}

// The profile as a list of one, or an empty list if it has neither spans nor rows.
inline Profiles if_any_times(profile::Profile profile) {
  Profiles profiles;
  if (!profile.spans.empty() || !profile.summary_rows.empty())
    profiles.push_back(std::move(profile));
  return profiles;
}

struct Reader {
  Form form = Form::text;  // The reader is shown only files of this form.
  // Other readers look after it, so it must not read from stream() or events().
  Confidence (*recognize)(Input& input) = nullptr;
  // Returns nothing if the file has no times. Throws an Error if it is ambiguous or past a limit.
  Profiles (*read)(Input& input) = nullptr;
  std::string_view name;  // The list fills it in.
};

std::span<const Reader> all_readers();

}  // namespace layerprof::import
