#include "import/json/json_events.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <deque>
#include <future>
#include <utility>

#include "import/json/json_repair.h"
#include "import/text/quantities.h"
#include "platform/error.h"
#include "platform/processor.h"
#include "platform/text.h"
#include "profile/validate.h"

namespace layerprof::import {
namespace {

namespace ondemand = simdjson::ondemand;
using profile::ReadLimits;

constexpr size_t piece_bytes = 1 << 20;
constexpr size_t longest_event_bytes = 64 << 20;
// A piece grows until the start of an event is found in it, so it may be far larger than usual.
constexpr size_t usual_piece_bytes = 3 * piece_bytes;
constexpr size_t most_events_in_piece = 250'000;
constexpr int most_parsers = 8;  // The thread that takes the events can keep up with no more.

// A number, or a string that holds one, as it stands in the file.
std::string_view token_of(ondemand::value& value) {
  const std::string_view token = trim(value.raw_json_token());
  return token.size() > 1 && token.starts_with('"') ? token.substr(1, token.size() - 2) : token;
}

std::string_view text_of(ondemand::value& value) {
  return value.type() == ondemand::json_type::string ? value.get_string(true).value()
                                                     : token_of(value);
}

int64_t id_of(ondemand::value& value) {
  const std::string_view token = token_of(value);
  const std::optional<int64_t> number = parse_number<int64_t>(token);
  return number ? *number : static_cast<int64_t>(std::hash<std::string_view>()(token) >> 33);
}

void read_arguments(ondemand::object arguments, JsonEvent& event) {
  for (auto member : arguments) {
    if (member.error() != simdjson::SUCCESS) throw simdjson::simdjson_error(member.error());
    ondemand::field& field = member.value_unsafe();
    const std::string_view key = field.escaped_key();
    // These are most of a trace's arguments, and no reader uses them.
    if (key.starts_with("Python ") || key == "Ev Idx" || key == "External id") continue;
    ondemand::value& value = field.value();
    const auto integer = [&value] { return parse_number<int64_t>(token_of(value)); };
    if (key == "correlation") event.correlation = integer();
    if (key == "device" || key == "Device Id") event.device = integer();
    if (key == "stream") event.stream = integer();
    if (key == "Sequence number") event.sequence = integer();
    if (key == "Fwd thread id") event.forward_thread = integer();
    if (key == "Input Dims" || key == "Input dims" || key == "input_type_shape") {
      event.input_shapes = value.raw_json();
    }
    if (key == "Input type") event.input_types = value.raw_json();
    if (key == "Concrete Inputs") event.input_values = value.raw_json();
    if (key == "Input Strides") event.input_strides = value.raw_json();
    if (key == "Bytes") event.bytes = integer();
    if (key == "Device Type") event.device_type = integer();
    if (key == "graph node id") event.graph_node = integer();
    if (key == "blocks per SM")
      event.blocks_per_multiprocessor = parse_number<double>(token_of(value));
    if (key == "kernel" && value.type() == ondemand::json_type::string)
      event.launched_kernel = text_of(value);
    if (key == "Addr") event.address = integer();
    if (key == "Total Allocated") event.total_bytes = integer();
    if (key == "Total Reserved") event.reserved_bytes = integer();
    if (key == "output_type_shape") event.output_shapes = value.raw_json();
    if (key == "op_name") event.op = text_of(value);
    if (key == "provider") event.provider = text_of(value);
    if (key == "node_index") event.node_index = token_of(value);
    if (key == "dropped_event_count") event.dropped_events = integer();
    if (key == "site" || key == "track") event.row = integer();
    if (key == "link") event.link = integer();
    if (key == "recorded_ns") event.recorded_duration = integer();
  }
}

// Times are parsed as decimals: microseconds since the epoch have more digits than a double.
[[gnu::flatten]] JsonEvent read_event(ondemand::object members) {
  JsonEvent event;
  for (auto member : members) {
    if (member.error() != simdjson::SUCCESS) throw simdjson::simdjson_error(member.error());
    ondemand::field& field =
        member.value_unsafe();  // Copying it would stall each turn of this loop.
    const std::string_view key = field.escaped_key();
    ondemand::value& value = field.value();
    if (key == "ph") {
      event.phase = token_of(value);
      if (event.phase == "s" || event.phase == "f") return {};  // An arrow, which no reader uses.
    }
    if (key == "cat") event.category = text_of(value);
    if (key == "name") event.name = text_of(value);
    if (key == "ts") event.start = scale_decimal(token_of(value), microsecond_digits);
    if (key == "dur") event.duration = scale_decimal(token_of(value), microsecond_digits);
    if (key == "pid") event.process = id_of(value);
    if (key == "tid") event.thread = id_of(value);
    if (key == "id") event.id = id_of(value);
    if (key == "averageMs") {
      event.average = scale_decimal(token_of(value), millisecond_digits).value_or(-1);
    }
    if (key == "args" && value.type() == ondemand::json_type::object) {
      const char* const start = value.raw_json_token().data();
      read_arguments(value, event);
      event.arguments = {start, value.current_location().value()};
    }
  }
  return event;
}

bool has_valid_times(const JsonEvent& event) {
  if (event.average && !profile::is_valid_interval(0, *event.average)) return false;
  if (event.phase.empty() && event.duration) return false;
  return event.phase != "X" || (event.start && event.duration &&
                                profile::is_valid_interval(*event.start, *event.duration));
}

// No reader has a use for anything else, so it is not kept.
bool is_event(const JsonEvent& event) {
  return event.phase == "X" || event.phase == "E" || event.average ||
         (!event.phase.empty() && !event.name.empty());
}

// A part of the file that holds whole events, and the result of parsing it.
class Piece {
 public:
  std::string text;  // One byte of room for a bracket, then the events.
  int64_t first_byte = 0;

  std::vector<JsonEvent> events;
  size_t object_count = 0;  // Events or not.
  bool was_parsed_slowly = false;
  JsonEventReader::Faults skipped;
  JsonEventReader::Faults repaired;
  std::optional<std::string_view> after_array;  // If the array of events ends in this piece.

  void parse(void (*prepare)(std::string&)) {
    if (prepare != nullptr) prepare(text);
    skipped = repaired = {};
    after_array.reset();
    kept_.clear();
    was_parsed_slowly = !parse_as_array();
    if (was_parsed_slowly) parse_one_by_one();
  }

 private:
  bool is_full() const { return object_count > most_events_in_piece; }

  bool parse_as_array() {
    events.clear();
    object_count = 0;
    const size_t comma = text.find_last_not_of(" \t\r\n");
    if (comma == std::string_view::npos || text[comma] != ',') return false;
    text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
    text.front() = '[';
    text[comma] = ']';
    bool is_sound = false;
    try {
      ondemand::document document = parser_.iterate(text.data(), text.size(), text.capacity());
      bool are_valid = true;
      for (ondemand::object members : document.get_array()) {
        const JsonEvent event = read_event(members);
        are_valid = has_valid_times(event);
        ++object_count;
        if (!are_valid || is_full()) break;
        if (is_event(event)) events.push_back(event);
      }
      is_sound = are_valid && (is_full() || document.at_end());
    } catch (const simdjson::simdjson_error&) {  // NOLINT(bugprone-empty-catch): the slow way next.
    }
    text.front() = ' ';
    text[comma] = ',';
    return is_sound;
  }

  void parse_one_by_one() {
    events.clear();
    object_count = 0;
    const std::string_view all = text;
    size_t next = 0;
    for (size_t place = 1;
         (place = all.find_first_not_of(" \t\r\n,", place)) != std::string_view::npos;) {
      ++object_count;
      if (is_full()) return;
      const int64_t byte = first_byte + static_cast<int64_t>(place) - 1;
      if (next <= place) next = find_event(all, place + 1);
      // A bracket ends the array if no event follows it, or if a member of the outer object does.
      const bool has_member_next = trim(all.substr(place + 1, 64)).starts_with(',');
      if (all[place] == ']' && (next == std::string_view::npos || has_member_next)) {
        if (trim(all.substr(0, place)).ends_with(',')) repaired.add(byte);
        after_array = all.substr(place + 1);
        return;
      }
      const RepairedEvent event =
          all[place] == '{' ? repair_event(all.substr(place, next - place)) : RepairedEvent{};
      if (!add_event(event.json)) {
        skipped.add(byte);
      } else if (event.was_changed) {
        repaired.add(byte);
      }
      place = event.json.empty() ? next : place + event.length;
    }
  }

  bool add_event(const std::string& json) {
    if (json.empty()) return false;
    try {
      const simdjson::padded_string padded(json);
      ondemand::document document = parser_.iterate(padded);
      JsonEvent event = read_event(document.get_object());
      if (!has_valid_times(event)) return false;
      if (!is_event(event)) return true;
      for (std::string_view* view :
           {&event.phase, &event.category, &event.name, &event.input_shapes, &event.input_types,
            &event.input_values, &event.input_strides, &event.op, &event.provider,
            &event.node_index, &event.output_shapes, &event.launched_kernel}) {
        if (!view->empty()) *view = kept_.emplace_back(*view);
      }
      if (!event.arguments.empty()) event.arguments = kept_.emplace_back(event.arguments);
      events.push_back(event);
      return true;
    } catch (const simdjson::simdjson_error&) {
      return false;
    }
  }

  ondemand::parser parser_;
  std::deque<std::string> kept_;  // The texts of events that were parsed one by one.
};

}  // namespace

std::vector<profile::TensorInfo> parse_tensors(std::string_view json, profile::StringPool& strings,
                                               ReadLimits* limits) {
  if (limits != nullptr) limits->count(ReadLimits::cells, json.size());
  // [[1, 3], [], [[2], [2]]] or [{"float": [1, 3]}]: each innermost list is a shape.
  std::vector<profile::TensorInfo> tensors;
  for (size_t close = json.find(']'), from = 1; close != std::string_view::npos;
       close = json.find(']', from = close + 1)) {
    const std::string_view before = json.substr(from, close - std::min(from, close));
    const size_t open = before.rfind('[');
    if (open == std::string_view::npos) continue;
    profile::TensorInfo& tensor = tensors.emplace_back();
    if (const auto quoted = split(before, '"'); quoted.size() == 3)
      tensor.type = strings.intern(quoted[1]);
    for (const std::string_view size : split(before.substr(open + 1), ',')) {
      if (!trim(size).empty())
        tensor.shape.push_back(parse_number<int64_t>(trim(size)).value_or(-1));
    }
  }
  return tensors;
}

void JsonEventReader::Faults::add(int64_t byte, int64_t more) {
  if (count == 0) first_byte = byte;
  count += more;
}

JsonEventReader::JsonEventReader(profile::ByteStream& stream, Heartbeat heartbeat)
    : stream_(stream), limits_(stream), heartbeat_(std::move(heartbeat)) {}

// Leaves in `text` what has been read past the array's opening bracket.
bool JsonEventReader::find_events(std::string& text) {
  constexpr std::string_view key = R"("traceEvents")";
  for (size_t searched = 0;
       stream_.read(text, piece_bytes) > 0 && text.size() < longest_event_bytes;) {
    size_t open = text.find_first_of("[{");
    if (open != std::string_view::npos && text[open] == '{') open = text.find(key, searched);
    searched =
        open != std::string_view::npos ? open : text.size() - std::min(text.size(), key.size());
    if (open != std::string_view::npos) open = text.find('[', open);
    if (open == std::string_view::npos) continue;
    surroundings_ = text.substr(0, open);
    bytes_used_ = static_cast<int64_t>(open) + 1;
    text.erase(0, open + 1);
    return true;
  }
  return false;
}

void JsonEventReader::read(const std::function<void(const JsonEvent&)>& handle,
                           void (*prepare)(std::string&)) {
  std::string carried;
  if (!find_events(carried)) return;
  std::vector<Piece> pieces(std::min(detect_processor().cores, most_parsers) + 1);
  // It must be destroyed before the pieces are, since that waits for their parsers to finish.
  std::deque<std::pair<Piece*, std::future<void>>> under_way;
  is_cut_off_ = true;

  const auto hand_over_oldest = [&] {
    const Piece& piece = *under_way.front().first;
    under_way.front().second.get();
    under_way.pop_front();
    if (piece.object_count > most_events_in_piece) {
      throw Error(fmt::format("{} has over {} objects in a row that start as no event does",
                              stream_.name(), most_events_in_piece));
    }
    limits_.count(ReadLimits::events, piece.object_count);
    if (piece.was_parsed_slowly) limits_.count(ReadLimits::text_bytes, piece.text.size());
    const auto is_timed = [](const JsonEvent& event) { return event.phase == "X"; };
    if (!is_cut_off_ && std::ranges::none_of(piece.events, is_timed)) return;  // Past the array.
    for (const JsonEvent& event : piece.events) handle(event);
    skipped_.add(piece.skipped.first_byte, piece.skipped.count);
    repaired_.add(piece.repaired.first_byte, piece.repaired.count);
    is_cut_off_ = !piece.after_array;
    if (piece.after_array && surroundings_.size() < longest_event_bytes) {
      surroundings_ += piece.after_array->substr(0, piece_bytes);
    }
    if (heartbeat_) heartbeat_();
  };

  bool is_last = false;
  for (size_t turn = 0; !is_last; ++turn) {
    if (under_way.size() == pieces.size()) hand_over_oldest();
    Piece& piece = pieces[turn % pieces.size()];
    (piece.text = " ") += carried;
    size_t cut = std::string_view::npos;
    while (cut == std::string_view::npos) {
      const size_t longest =
          std::min<size_t>(longest_event_bytes, limits_.allowed(ReadLimits::name_bytes));
      if (piece.text.size() > longest) {
        throw Error(fmt::format("{} has an event of over {} at byte {}, which no trace does",
                                stream_.name(), format_bytes(static_cast<double>(longest)),
                                bytes_used_));
      }
      const bool has_more = stream_.read(piece.text, std::max(piece_bytes, piece.text.size())) > 0;
      cut = find_last_event(piece.text);
      is_last = !has_more && cut == std::string_view::npos;
      if (is_last) cut = piece.text.size();
    }
    carried = piece.text.substr(cut);
    piece.text.resize(cut);
    piece.first_byte = bytes_used_;
    bytes_used_ += static_cast<int64_t>(cut) - 1;
    under_way.emplace_back(&piece, std::async(std::launch::async, &Piece::parse, &piece, prepare));
    if (cut <= usual_piece_bytes) continue;
    // Only one large piece is in memory at a time.
    while (!under_way.empty()) hand_over_oldest();
    std::exchange(piece, Piece());
  }
  while (!under_way.empty()) hand_over_oldest();
}

bool JsonEventReader::is_damaged() const {
  return is_cut_off_ || skipped_.count + repaired_.count > 0 || !stream_.damage().empty();
}

void JsonEventReader::report_damage(profile::Context& context) const {
  if (!is_damaged()) return;
  std::vector<std::string> parts;
  if (!stream_.damage().empty()) parts.push_back(stream_.damage());
  if (is_cut_off_) parts.push_back(fmt::format("it is cut off at byte {}", bytes_used_));
  if (skipped_.count > 0) {
    context.lost["damaged_events"] += skipped_.count;
    parts.push_back(fmt::format("{} could not be read, the first at byte {}",
                                counted(skipped_.count, "event"), skipped_.first_byte));
  }
  if (repaired_.count > 0) {
    parts.push_back(fmt::format("its JSON had to be mended in {}, the first at byte {}",
                                counted(repaired_.count, "place"), repaired_.first_byte));
  }
  context.warnings.push_back(
      {profile::WarningKind::damaged_input,
       fmt::format("The file is damaged: {}. All that could be read is counted.",
                   fmt::join(parts, "; "))});
}

}  // namespace layerprof::import
