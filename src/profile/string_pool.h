// Stores each distinct name once, so that rows hold a small id and compare names by it.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

namespace layerprof::profile {

enum class StringId : uint32_t { empty = 0 };

class StringPool {
 public:
  StringPool();
  // The index points into the texts, so a copy would point into the original.
  StringPool(const StringPool&) = delete;
  StringPool& operator=(const StringPool&) = delete;
  StringPool(StringPool&&) = default;             // NOLINT(performance-noexcept-move-constructor)
  StringPool& operator=(StringPool&&) = default;  // NOLINT(performance-noexcept-move-constructor)
  ~StringPool() = default;

  // Bytes that are not UTF-8 are replaced, so whatever comes out can go into any report.
  StringId intern(std::string_view text);

  const std::string& operator[](StringId id) const { return texts_[static_cast<uint32_t>(id)]; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, StringId> ids_;
};

}  // namespace layerprof::profile
