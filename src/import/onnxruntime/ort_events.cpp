#include "import/onnxruntime/ort_events.h"

#include <fmt/format.h>

#include <algorithm>

#include "import/nvidia/gpu_names.h"
#include "platform/text.h"
#include "profile/json_writer.h"

namespace layerprof::import {
namespace {

using profile::ReadLimits;

constexpr std::string_view node_suffix = "_kernel_time";

// The names that have a quote, a backslash or a control character. The runtime writes each event in
// one fixed form on a line of its own, so the end of a name can be found whatever is in it.
std::vector<std::string_view> find_odd_names(std::string_view text) {
  constexpr std::string_view before_name = R"("ph" : "X","name" :")";
  const auto is_odd = [](unsigned char byte) { return byte < ' ' || byte == '"' || byte == '\\'; };
  std::vector<std::string_view> names;
  for (size_t found = text.find(before_name); found != std::string_view::npos;) {
    const size_t start = found + before_name.size();
    const size_t next_event = text.find("\n{\"cat\"", start);
    found = text.find(before_name, next_event);
    const std::string_view rest = text.substr(start, next_event - start);
    if (next_event == std::string_view::npos && contains(rest, R"(}},{"cat" :)"))
      break;  // The lines have been joined.
    const std::string_view name = rest.substr(0, rest.rfind(R"(","args" :)"));
    if (name.size() < rest.size() && std::ranges::any_of(name, is_odd)) names.push_back(name);
  }
  return names;
}

// Whether escaping some likely name would give this text. "\b" is valid JSON, but far more likely
// to be part of a Windows path than a backspace.
bool may_be_escaped(std::string_view name) {
  for (size_t place = 0; place < name.size(); ++place) {
    if (name[place] == '"' || static_cast<unsigned char>(name[place]) < ' ') return false;
    if (name[place] != '\\') continue;
    const std::string_view escape = name.substr(++place, 5);
    const bool is_code =
        escape.size() == 5 && escape.starts_with('u') &&
        escape.find_first_not_of("0123456789abcdefABCDEF", 1) == std::string_view::npos;
    if (!is_code && escape.find_first_of("\"\\nrt") != 0) return false;
  }
  return true;
}

void escape(const std::vector<std::string_view>& names, std::string& text) {
  if (names.empty()) return;
  std::string escaped;
  size_t copied = 0;
  for (const std::string_view name : names) {
    const auto start = static_cast<size_t>(name.data() - text.data());
    profile::JsonWriter quoted;
    quoted.value(name);
    escaped.append(text, copied, start - 1 - copied).append(quoted.text());
    copied = start + name.size() + 1;
  }
  text = escaped.append(text, copied);
}

void escape_raw_names(std::string& text) { escape(find_odd_names(text), text); }

// One name that cannot have been escaped shows that none was.
void escape_names_if_raw(std::string& text) {
  const std::vector<std::string_view> names = find_odd_names(text);
  if (!std::ranges::all_of(names, may_be_escaped)) escape(names, text);
}

// A fence is a wait that old versions record around each node. Like the events of the session, it
// is part of the time outside the nodes.
bool is_bookkeeping(const JsonEvent& event) {
  return event.category == "Session" || event.name.ends_with("_fence_before") ||
         event.name.ends_with("_fence_after");
}

}  // namespace

void keep_common_sizes(std::vector<profile::TensorInfo>& known,
                       const std::vector<profile::TensorInfo>& seen) {
  for (size_t index = 0; index < std::min(known.size(), seen.size()); ++index) {
    profile::Shape& shape = known[index].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool agrees =
          shape.size() == seen[index].shape.size() && shape[axis] == seen[index].shape[axis];
      if (!agrees) shape[axis] = -1;
    }
  }
}

int32_t OrtEventReader::list_of(std::string_view json, ReadLimits& limits) {
  const auto [entry, is_new] = list_numbers_.try_emplace(std::string(json), lists_.size());
  if (is_new) lists_.push_back(parse_tensors(json, profile_.strings, &limits));
  return entry->second;
}

profile::TrackId OrtEventReader::track_of(int64_t thread, bool is_on_gpu, ReadLimits& limits) {
  const auto [entry, is_new] = tracks_.try_emplace({thread, is_on_gpu}, profile_.tracks.size());
  if (is_new) {
    limits.count(ReadLimits::rows);
    profile_.tracks.push_back({.thread = thread});
    if (is_on_gpu) profile_.tracks.back().device = 0;  // The file does not say which.
  }
  return entry->second;
}

// The runtime writes a node's kernels straight after it, and gives them the name of its operator.
void OrtEventReader::add_kernel(const JsonEvent& event, bool follows_node, ReadLimits& limits,
                                OrtEvents& found) {
  const profile::StringId name = profile_.strings.intern(event.name);
  const auto [entry, is_new] = kernel_sites_.try_emplace(name);
  if (is_new) {
    limits.count(ReadLimits::rows);
    limits.count(ReadLimits::name_bytes, event.name.size());
    entry->second =
        profile_.add_site({.kind = kind_of_activity(event.name), .name = name, .op = name});
  }
  OrtKernel kernel{{*event.start, *event.duration, entry->second,
                    track_of(event.stream.value_or(0), true, limits)}};
  if (follows_node && profile_.strings[profile_.sites[found.spans.back().site].op] == event.op) {
    kernel.call = found.spans.size() - 1;
    kernel.span.link = found.spans.back().link = static_cast<int64_t>(*kernel.call);
  }
  found.kernels.push_back(kernel);
}

void OrtEventReader::add_node(const JsonEvent& event, ReadLimits& limits, OrtEvents& found) {
  const std::string_view name = event.name.substr(0, event.name.size() - node_suffix.size());
  const CallTensors call{list_of(event.input_shapes, limits), list_of(event.output_shapes, limits)};
  // The index means nothing outside the runtime, but it tells apart nodes of one name in the
  // bodies of different loops or branches.
  const auto [entry, is_new] =
      sites_.try_emplace(fmt::format("{} {} {}", event.op, event.node_index, name));
  KnownSite& site = entry->second;
  if (is_new) {
    limits.count(ReadLimits::rows, 2);  // A node and its operator.
    limits.count(ReadLimits::name_bytes, entry->first.size() + event.provider.size());
    limits.count(ReadLimits::cells, event.input_shapes.size() + event.output_shapes.size());
    site.id = profile_.add_site({.name = profile_.strings.intern(name),
                                 .op = profile_.strings.intern(event.op),
                                 .provider = profile_.strings.intern(event.provider),
                                 .inputs = lists_[call.inputs],
                                 .outputs = lists_[call.outputs]});
  } else if (call != site.last_call) {
    keep_common_sizes(profile_.sites[site.id].inputs, lists_[call.inputs]);
    keep_common_sizes(profile_.sites[site.id].outputs, lists_[call.outputs]);
  }
  site.last_call = call;
  found.spans.push_back(
      {*event.start, *event.duration, site.id, track_of(event.thread, false, limits)});
  found.tensors.push_back(call);
}

OrtEvents OrtEventReader::read(JsonEventReader& events) {
  OrtEvents found;
  bool follows_node = false;
  const auto handle = [&](const JsonEvent& event) {
    ++found.event_count;
    if (event.phase != "X") return;
    if (keeps_kernels_ && event.category == "Kernel") {
      return add_kernel(event, follows_node, events.limits(), found);
    }
    const bool is_node = event.category == "Node" && event.name.ends_with(node_suffix);
    if (event.category != "Api") follows_node = is_node;  // ROCm's calls are among its kernels.
    if (is_node) {
      add_node(event, events.limits(), found);
    } else if (event.name == "model_run") {
      found.runs.push_back({*event.start, *event.duration});
      found.run_threads.push_back(event.thread);
    } else if (event.name == "profile_truncated") {
      found.is_truncated = true;
      found.dropped_events = std::max<int64_t>(event.dropped_events.value_or(0), 0);
    } else if (!is_bookkeeping(event)) {
      found.unread.add(event.category);
    }
  };
  if (names_ == OrtNames::escaped) {
    events.read(handle);
  } else {
    events.read(handle, names_ == OrtNames::raw ? escape_raw_names : escape_names_if_raw);
  }
  // Before 1.31 no event says so.
  if (found.event_count >= ort_event_cap) found.is_truncated = true;
  return found;
}

OrtEvents OrtEventReader::read(profile::ByteStream& stream) {
  JsonEventReader events(stream);
  return read(events);
}

}  // namespace layerprof::import
