// The traces that `--format trace` writes. The events are the profile's spans. Its other tables
// come first, as an .lprof in base64.
#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <map>

#include "import/layerprof/own_files.h"
#include "import/reader.h"
#include "platform/error.h"
#include "platform/text.h"
#include "profile/lprof.h"
#include "profile/validate.h"

namespace layerprof::import {
namespace {

using profile::Profile;

constexpr int newest_version = 1;

Profiles read_tables(const std::string& file, std::string_view header) {
  if (const int64_t version = number_after(header, trace_version_key).value_or(0);
      version > newest_version) {
    throw Error(
        fmt::format("{} is a trace of format version {}, and this layerprof reads up to version "
                    "{}; upgrade layerprof to open it",
                    file, version, newest_version));
  }
  const size_t key = header.find(trace_tables_key);
  const std::vector<std::string_view> pieces =
      split(key == std::string_view::npos ? "" : header.substr(key + trace_tables_key.size()), '"');
  std::string text(pieces.size() < 3 ? "" : pieces[1]);
  std::erase(text, '\\');  // JSON lets a writer put one before each slash.
  std::string tables;
  if (text.empty() || !absl::Base64Unescape(text, &tables)) {
    throw Error(
        fmt::format("{} is cut off or damaged before its first event; export it again", file));
  }
  profile::ByteStream stream =
      profile::ByteStream::from_memory("the head of " + file, std::move(tables));
  return profile::read_lprof(stream);
}

class SpanCollector {
 public:
  explicit SpanCollector(Profiles profiles) : profiles_(std::move(profiles)) {
    for (Profile& profile : profiles_) {
      for (profile::TrackId id = 0; id < std::ssize(profile.tracks); ++id) {
        tracks_.push_back({&profile, id});
      }
    }
  }

  // An event that names no site or track is only there for the viewer: a run, or a bar over a
  // layer's work.
  void add(const JsonEvent& event) {
    if (!event.row) return;
    if (event.phase == "M" && *event.row >= 0 && *event.row < std::ssize(tracks_)) {
      threads_[event.thread] = tracks_[*event.row];
    } else if (event.phase == "X" && !add_span(event)) {
      ++profiles_.front().context.lost["damaged_events"];
    }
  }

  Profiles finish() && { return std::move(profiles_); }

 private:
  struct Place {
    Profile* profile = nullptr;
    profile::TrackId track = 0;
  };

  bool add_span(const JsonEvent& event) {
    const auto thread = threads_.find(event.thread);
    if (thread == threads_.end()) return false;
    const auto [profile, track] = thread->second;
    const profile::Nanoseconds duration = event.recorded_duration.value_or(*event.duration);
    const bool has_site = *event.row >= 0 && *event.row < std::ssize(profile->sites);
    if (!has_site || !profile::is_valid_interval(*event.start, duration)) return false;
    profile->spans.push_back({*event.start, duration, static_cast<profile::SiteId>(*event.row),
                              track, event.link.value_or(profile::no_link)});
    return true;
  }

  Profiles profiles_;
  std::vector<Place> tracks_;  // Numbered through the whole file.
  std::map<int64_t, Place> threads_;
};

Profiles read_exported_trace(Input& input) {
  JsonEventReader& events = input.events();
  std::optional<SpanCollector> collector;  // The tables can be read once the first event has been.
  events.read([&](const JsonEvent& event) {
    if (!collector) collector.emplace(read_tables(input.name(), events.surroundings()));
    collector->add(event);
  });
  Profiles profiles =
      collector ? std::move(*collector).finish() : read_tables(input.name(), events.surroundings());
  for (Profile& profile : profiles) events.report_damage(profile.context);
  return profiles;
}

Confidence recognize_exported_trace(Input& input) {
  return certain_if(is_exported_trace(input.head()));
}

}  // namespace

Reader exported_trace_reader() {
  return {Form::json, recognize_exported_trace, read_exported_trace};
}

}  // namespace layerprof::import
