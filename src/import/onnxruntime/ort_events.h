// Reads the JSON that ONNX Runtime's profiler writes.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "import/json/json_events.h"
#include "profile/byte_stream.h"
#include "profile/profile.h"

namespace layerprof::import {

// ONNX Runtime stops recording at this many events, in the middle of a run.
inline constexpr int64_t ort_event_cap = 1'000'000;

struct OrtEvents {
  std::vector<profile::Run> runs;
  std::vector<profile::Span> spans;  // In the order in which they ended.
  int64_t event_count = 0;           // Of every kind.
};

// Sites and tracks go into the profile, and are shared by all the files that one reader reads.
class OrtEventReader {
 public:
  explicit OrtEventReader(profile::Profile& profile) : profile_(profile) {}

  OrtEvents read(JsonEventReader& events);
  OrtEvents read(profile::ByteStream& stream);

 private:
  profile::SiteId site_of(std::string_view name, const JsonEvent& event);
  profile::TrackId track_of(int64_t thread);

  profile::Profile& profile_;
  std::unordered_map<std::string, profile::SiteId> sites_;
};

}  // namespace layerprof::import
