#include "profile/json_writer.h"

#include <fmt/format.h>

#include <cmath>

#include "platform/text.h"

namespace layerprof::profile {

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

void JsonWriter::null() { literal("null"); }

void JsonWriter::value(std::string_view text) {
  literal("\"");
  for (const char character : to_valid_utf8(text)) {
    if (character == '"' || character == '\\') text_ += '\\';
    if (static_cast<unsigned char>(character) < ' ') {
      text_ += fmt::format("\\u{:04x}", static_cast<int>(character));
    } else {
      text_ += character;
    }
  }
  text_ += '"';
}

void JsonWriter::value(double number) {
  std::isfinite(number) ? literal(fmt::format("{}", number)) : null();
}

void JsonWriter::break_line(int indent) {
  literal("\n");
  text_.append(indent, ' ');
  needs_comma_ = false;
}

void JsonWriter::end_line() {
  text_ += '\n';
  needs_comma_ = false;
}

void JsonWriter::literal(std::string_view token) {
  if (needs_comma_) text_ += ',';
  text_ += token;
  needs_comma_ = true;
}

void JsonWriter::open(char bracket) {
  literal({&bracket, 1});
  needs_comma_ = false;
}

void JsonWriter::close(char bracket) {
  text_ += bracket;
  needs_comma_ = true;
}

}  // namespace layerprof::profile
