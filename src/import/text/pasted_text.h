// Text as it arrives from Windows, spreadsheets, logs and web pages, made plain again.
#pragma once

#include <string>
#include <vector>

#include "profile/byte_stream.h"

namespace layerprof::import {

struct PastedText {
  std::string name;  // Of the file, for messages.
  // UTF-8, with no colour codes, log prefixes or the bars that a web page puts around each line.
  std::vector<std::string> lines;

  bool mentions(std::string_view part) const;
};

// Throws Error for what is not text, or is larger than any table.
PastedText read_pasted_text(profile::ByteStream& stream);

// The runs of characters between blanks. They point into `line`.
std::vector<std::string_view> words_of(std::string_view line);

// From the start of one word of a line to the end of a later one.
std::string_view from_word_to_word(std::string_view first, std::string_view last);

}  // namespace layerprof::import
