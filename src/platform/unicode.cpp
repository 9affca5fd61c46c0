// Also has the functions of text.h that need a Unicode library. They are kept out of text.cpp so
// that the guests, which use it, link no such library.
#include "platform/unicode.h"

#include <fmt/format.h>
#include <uniconv.h>
#include <unistr.h>
#include <utf8proc.h>

#include <cassert>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "platform/error.h"
#include "platform/text.h"

namespace layerprof {
namespace {

constexpr char32_t replacement_character = 0xFFFD;

}  // namespace

char32_t take_character(std::string_view& text) {
  assert(!text.empty());
  utf8proc_int32_t character = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character);
  text.remove_prefix(length > 0 ? length : 1);
  return length > 0 ? character : replacement_character;
}

int columns_of(char32_t character) {
  return utf8proc_charwidth(static_cast<utf8proc_int32_t>(character));
}

std::string to_valid_utf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const std::string_view before = text;
    if (take_character(text) == replacement_character) {
      valid += "\uFFFD";
    } else {
      valid += before.substr(0, before.size() - text.size());
    }
  }
  return valid;
}

std::optional<std::string> utf32_to_utf8(std::span<const uint32_t> characters) {
  size_t length = 0;
  const std::unique_ptr<uint8_t, decltype(&std::free)> text(
      u32_to_u8(characters.data(), characters.size(), nullptr, &length), std::free);
  if (!text) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(text.get()), length);
}

std::string decode_text(std::string_view bytes) {
  const bool has_utf16_mark = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  size_t length = 0;
  const std::unique_ptr<uint8_t, decltype(&std::free)> text(
      u8_conv_from_encoding(has_utf16_mark ? "UTF-16" : "autodetect_utf8", iconveh_question_mark,
                            bytes.data(), bytes.size(), nullptr, nullptr, &length),
      std::free);
  if (!text) throw Error(fmt::format("cannot convert text to UTF-8: {}", std::strerror(errno)));
  return {reinterpret_cast<const char*>(text.get()), length};
}

}  // namespace layerprof
