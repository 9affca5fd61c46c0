#include "import/ort_events.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>

#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::TensorInfo;
using Element = simdjson::dom::element;

constexpr int64_t microsecond = 1000;
constexpr std::string_view node_suffix = "_kernel_time";

std::string_view text_of(simdjson::simdjson_result<Element> member) {
  std::string_view text;
  return member.get(text) == simdjson::SUCCESS ? text : std::string_view();
}

// The runtime does not escape names, so the name is cut out before the rest is parsed.
std::string take_name(std::string& event) {
  constexpr std::string_view before = R"("name" :")";
  const size_t found = event.find(before);
  const size_t end = event.rfind(R"(","args" :)");
  if (found == std::string::npos || end == std::string::npos) return {};
  const size_t start = found + before.size();
  if (end < start) return {};
  std::string name = event.substr(start, end - start);
  event.erase(start, end - start);
  return name;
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

class OrtEventReader::Parser {
 public:
  explicit Parser(OrtEventReader& reader) : profile_(reader.profile_), sites_(reader.sites_) {}

  void parse(std::string& text, OrtEvents& events) {
    ++events.event_count;
    const std::string name = take_name(text);
    text.resize(text.rfind('}') + 1);
    try {
      const Element event = json_.parse(text);
      const profile::Nanoseconds start = event["ts"].get_int64() * microsecond;
      const profile::Nanoseconds duration = event["dur"].get_int64() * microsecond;
      if (name == "model_run") {
        events.runs.push_back({start, duration});
      } else if (name.ends_with(node_suffix) && text_of(event["cat"]) == "Node") {
        const std::string_view node(name.data(), name.size() - node_suffix.size());
        events.spans.push_back({.start = start,
                                .duration = duration,
                                .site = site_of(node, event["args"]),
                                .track = track_of(event["tid"].get_int64())});
      }
    } catch (const simdjson::simdjson_error&) {
      ++profile_.context.lost["damaged_events"];
    }
  }

 private:
  // [{"float": [1, 3, 224, 224]}, ...]
  std::vector<TensorInfo> tensors_in(simdjson::simdjson_result<Element> member) {
    std::vector<TensorInfo> tensors;
    simdjson::dom::array list;
    if (member.get(list) != simdjson::SUCCESS) return tensors;
    for (const Element entry : list) {
      const simdjson::dom::object typed = entry.get_object();
      for (const auto [type, value] : typed) {
        TensorInfo& tensor = tensors.emplace_back(TensorInfo{profile_.strings.intern(type)});
        const simdjson::dom::array sizes = value.get_array();
        for (const Element size : sizes) tensor.shape.push_back(size.get_int64());
      }
    }
    return tensors;
  }

  profile::SiteId site_of(std::string_view name, Element arguments) {
    const std::string_view op = text_of(arguments["op_name"]);
    std::vector<TensorInfo> inputs = tensors_in(arguments["input_type_shape"]);
    std::vector<TensorInfo> outputs = tensors_in(arguments["output_type_shape"]);
    // The index means nothing outside the runtime, but tells apart namesakes in different bodies.
    const std::string key = fmt::format("{} {} {}", op, text_of(arguments["node_index"]), name);
    const auto [entry, is_new] = sites_.try_emplace(key);
    if (is_new) {
      entry->second =
          profile_.add_site({.name = profile_.strings.intern(name),
                             .op = profile_.strings.intern(op),
                             .provider = profile_.strings.intern(text_of(arguments["provider"])),
                             .inputs = std::move(inputs),
                             .outputs = std::move(outputs)});
    } else {
      keep_common(profile_.sites[entry->second].inputs, inputs);
      keep_common(profile_.sites[entry->second].outputs, outputs);
    }
    return entry->second;
  }

  profile::TrackId track_of(int64_t thread) {
    auto found = std::ranges::find(profile_.tracks, thread, &profile::Track::thread);
    if (found == profile_.tracks.end()) found = profile_.tracks.insert(found, {.thread = thread});
    return static_cast<profile::TrackId>(found - profile_.tracks.begin());
  }

  profile::Profile& profile_;
  std::unordered_map<std::string, profile::SiteId>& sites_;
  simdjson::dom::parser json_;
};

OrtEvents OrtEventReader::read(profile::ByteStream& stream) {
  OrtEvents events;
  Parser parser(*this);
  std::string event;  // One line, unless a name has line breaks in it.
  while (const auto line = stream.read_line()) {
    if (line->starts_with(R"({"cat" :)")) {
      if (!event.empty()) parser.parse(event, events);
      event = *line;
    } else if (!event.empty()) {
      (event += '\n') += *line;
    }
  }
  if (!event.empty()) parser.parse(event, events);
  return events;
}

}  // namespace layerprof::import
