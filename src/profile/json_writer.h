// Builds JSON text, and takes care of commas and escapes.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layerprof::profile {

class JsonWriter {
 public:
  void begin_object() { open('{'); }
  void end_object() { close('}'); }
  void begin_array() { open('['); }
  void end_array() { close(']'); }
  JsonWriter& key(std::string_view name);

  void null();
  void value(std::string_view text);
  void value(double number);  // NaN and infinities, which JSON lacks, become null.

  template <std::integral Integer>
  void value(Integer number) {
    if constexpr (std::same_as<Integer, bool>) {
      literal(number ? "true" : "false");
    } else {
      literal(std::to_string(number));
    }
  }

  template <typename Value>
  void value(const std::optional<Value>& maybe) {
    maybe ? value(*maybe) : null();
  }

  template <typename Value>
  void value(const std::vector<Value>& items) {
    begin_array();
    for (const Value& item : items) value(item);
    end_array();
  }

  template <typename Value>
  void value(const std::map<std::string, Value>& members) {
    begin_object();
    for (const auto& [name, member] : members) key(name).value(member);
    end_object();
  }

  // Starts the next key or value on a new line.
  void break_line(int indent);
  // Ends a document, so that another may follow.
  void end_line();

  const std::string& text() const { return text_; }

 private:
  void literal(std::string_view token);
  void open(char bracket);
  void close(char bracket);

  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace layerprof::profile
