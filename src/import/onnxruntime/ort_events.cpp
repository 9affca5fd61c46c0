#include "import/onnxruntime/ort_events.h"

#include <fmt/format.h>

#include <algorithm>

#include "profile/json_writer.h"

namespace layerprof::import {
namespace {

using profile::TensorInfo;

constexpr std::string_view node_suffix = "_kernel_time";

// The runtime does not escape names. But it writes each event in one fixed form, on a line of its
// own, so where a name ends can be told whatever is in it.
void escape_names(std::string& text) {
  constexpr std::string_view before_name = R"("ph" : "X","name" :")";
  constexpr size_t npos = std::string::npos;
  std::string escaped;
  size_t copied = 0;
  for (size_t found = text.find(before_name); found != npos;) {
    const size_t start = found + before_name.size();
    found = text.find(before_name, start);
    const std::string_view rest = std::string_view(text).substr(start, found - start);
    const std::string_view name = rest.substr(0, rest.rfind(R"(","args" :)"));
    const auto is_plain = [](char byte) { return byte >= ' ' && byte != '"' && byte != '\\'; };
    if (name.size() == rest.size() || std::ranges::all_of(name, is_plain)) continue;
    profile::JsonWriter quoted;
    quoted.value(name);
    escaped.append(text, copied, start - 1 - copied).append(quoted.text());
    copied = start + name.size() + 1;
  }
  if (copied > 0) text = escaped.append(text, copied);
}

// Sizes that differ between the calls of a node, as in a Loop, become unknown.
void keep_common(std::vector<TensorInfo>& known, const std::vector<TensorInfo>& seen) {
  for (size_t index = 0; index < std::min(known.size(), seen.size()); ++index) {
    profile::Shape& shape = known[index].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool agrees =
          shape.size() == seen[index].shape.size() && shape[axis] == seen[index].shape[axis];
      if (!agrees) shape[axis] = -1;
    }
  }
}

}  // namespace

profile::SiteId OrtEventReader::site_of(std::string_view name, const JsonEvent& event) {
  std::vector<TensorInfo> inputs = parse_tensors(event.input_shapes, profile_.strings);
  std::vector<TensorInfo> outputs = parse_tensors(event.output_shapes, profile_.strings);
  // The index means nothing outside the runtime, but tells apart namesakes in different bodies.
  const auto [entry, is_new] =
      sites_.try_emplace(fmt::format("{} {} {}", event.op, event.node_index, name));
  if (is_new) {
    entry->second = profile_.add_site({.name = profile_.strings.intern(name),
                                       .op = profile_.strings.intern(event.op),
                                       .provider = profile_.strings.intern(event.provider),
                                       .inputs = std::move(inputs),
                                       .outputs = std::move(outputs)});
  } else {
    keep_common(profile_.sites[entry->second].inputs, inputs);
    keep_common(profile_.sites[entry->second].outputs, outputs);
  }
  return entry->second;
}

profile::TrackId OrtEventReader::track_of(int64_t thread) {
  auto found = std::ranges::find(profile_.tracks, thread, &profile::Track::thread);
  if (found == profile_.tracks.end()) found = profile_.tracks.insert(found, {.thread = thread});
  return static_cast<profile::TrackId>(found - profile_.tracks.begin());
}

OrtEvents OrtEventReader::read(JsonEventReader& events) {
  OrtEvents found;
  const auto handle = [&](const JsonEvent& event) {
    ++found.event_count;
    if (event.phase != "X") return;
    if (event.name == "model_run") {
      found.runs.push_back({*event.start, *event.duration});
    } else if (event.category == "Node" && event.name.ends_with(node_suffix)) {
      const std::string_view node = event.name.substr(0, event.name.size() - node_suffix.size());
      found.spans.push_back(
          {*event.start, *event.duration, site_of(node, event), track_of(event.thread)});
    }
  };
  events.read(handle, escape_names);
  return found;
}

OrtEvents OrtEventReader::read(profile::ByteStream& stream) {
  JsonEventReader events(stream);
  return read(events);
}

}  // namespace layerprof::import
