// Seeded random profiles, for property tests.
#pragma once

#include <algorithm>
#include <random>
#include <string>

#include "profile/profile.h"

namespace layerprof::testing {

class RandomProfile {
 public:
  explicit RandomProfile(unsigned seed) : random_(seed) {}

  // A tree of layers, and runs of properly nested spans on up to three threads. Times are small,
  // so that a test can check them one nanosecond at a time.
  profile::Profile make(int most_layers = 12) {
    profile::Profile profile;
    profile.context = {
        .subject = "model.onnx", .source = profile::source_named("ort"), .runtime = {.threads = 2}};
    profile.add_layer("", "Net", profile::no_layer);
    for (int count = between(0, most_layers); count > 0; --count) {
      const int parent = between(0, static_cast<int>(profile.layers.size()) - 1);
      const std::string prefix =
          parent == 0 ? "" : profile.strings[profile.layers[parent].path] + ".";
      profile.add_layer(prefix + name() + std::to_string(count), name(), parent);
    }
    for (profile::LayerId layer = 0; layer < std::ssize(profile.layers); ++layer) {
      const profile::Work work{between(0, 1000), between(0, 1000)};
      profile.model_nodes.push_back({profile.strings.intern(name()), {}, layer, work});
      profile.add_site({.name = profile.strings.intern(name()),
                        .op = profile.strings.intern(between(0, 1) == 0 ? "Loop" : "Conv"),
                        .inputs = {{profile.strings.intern("float"), {1, between(1, 9)}}},
                        .layer = layer,
                        .sources = {layer},
                        .work = work});
    }
    profile.tracks.resize(between(1, 3));
    for (int count = between(1, 4); count > 0; --count) {
      const profile::Nanoseconds start = profile.runs.empty() ? 0 : profile.runs.back().end();
      const profile::Run run = profile.runs.emplace_back(start + between(0, 5), between(200, 400));
      profile.plain_run_times.push_back(between(200, 400));
      for (profile::TrackId track = 0; track < std::ssize(profile.tracks); ++track) {
        fill(profile, track, run.start, run.end());
      }
    }
    std::ranges::shuffle(profile.spans, random_);
    return profile;
  }

 private:
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  std::string name() {
    const char* const pieces[] = {"conv", "\"", "\\", "|",  "\x1b[31m",
                                  "層",   "é",  ",",  "\n", "block_"};
    std::string text;
    for (int count = between(1, 6); count > 0; --count) text += pieces[between(0, 9)];
    return text;
  }

  // A span is always shorter than the one around it, so which is inside is never in doubt.
  void fill(profile::Profile& profile, profile::TrackId track, profile::Nanoseconds start,
            profile::Nanoseconds end) {
    while ((start += between(0, 30)) < end - 1) {
      const int duration = between(1, static_cast<int>(end - start) - 1);
      const int site = between(0, static_cast<int>(profile.sites.size()) - 1);
      profile.spans.push_back({start, duration, site, track, between(-1, 3)});
      fill(profile, track, start, start + duration);
      start += duration;
    }
  }

  std::mt19937 random_;
};

}  // namespace layerprof::testing
