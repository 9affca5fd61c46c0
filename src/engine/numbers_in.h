// Reads the numbers out of one field of a plan file.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "platform/text.h"

namespace layerprof::engine {

// The first `Count` runs of digits. Each must fit 32 bits, so that a product of two cannot
// overflow. The text between them is not checked: format the result, and compare it with `text`.
template <size_t Count>
std::optional<std::array<int64_t, Count>> numbers_in(std::string_view text) {
  constexpr std::string_view digits = "0123456789";
  std::array<int64_t, Count> numbers{};
  for (int64_t& number : numbers) {
    text.remove_prefix(std::min(text.find_first_of(digits), text.size()));
    const std::string_view run = text.substr(0, text.find_first_not_of(digits));
    const std::optional<int32_t> parsed = parse_number<int32_t>(run);
    if (!parsed) return std::nullopt;
    number = *parsed;
    text.remove_prefix(run.size());
  }
  return numbers;
}

}  // namespace layerprof::engine
