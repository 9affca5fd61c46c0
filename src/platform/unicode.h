// Text encodings, and the width of characters.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace layerprof {

// Nothing if a character is not one of Unicode's.
std::optional<std::string> utf32_to_utf8(std::span<const uint32_t> characters);

// Converts a text file's bytes to UTF-8: from UTF-16 if they start with its byte order mark, and
// otherwise from UTF-8 or Latin-1.
std::string decode_text(std::string_view bytes);

// How many columns a terminal gives the character: 0, 1 or 2.
int columns_of(char32_t character);

}  // namespace layerprof
