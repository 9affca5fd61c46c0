#include "cli/syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::cli {
namespace {

// Takes any of the usual separators, with or without brackets. Zero is allowed, for a decoder's
// empty cache.
std::optional<std::vector<int64_t>> parse_sizes(std::string_view text) {
  text = trim(text);
  if (text.starts_with("torch.Size")) text.remove_prefix(text.find('('));
  bool has_brackets = false;
  while ((text.starts_with('(') && text.ends_with(')')) ||
         (text.starts_with('[') && text.ends_with(']'))) {
    text = trim(text.substr(1, text.size() - 2));
    has_brackets = true;
  }
  if (has_brackets && text.empty()) return std::vector<int64_t>();
  if (has_brackets && text.ends_with(',')) text.remove_suffix(1);

  std::string with_commas;
  while (!text.empty()) {
    const char32_t character = take_character(text);
    const bool separates =
        character == 'x' || character == 'X' || character == U'×' || character == '*';
    with_commas += separates ? ',' : static_cast<char>(std::min<char32_t>(character, 0x7F));
  }
  std::vector<int64_t> sizes;
  for (const std::string_view word : split(with_commas, contains(with_commas, ",") ? ',' : ' ')) {
    const std::optional<int64_t> size = parse_number<int64_t>(trim(word));
    if (!size || *size < 0) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

}  // namespace

collect::ShapeRequest parse_shapes(std::string_view text) {
  collect::ShapeRequest request;
  const auto add = [&](std::string_view name, std::string_view sizes) {
    const std::optional<graph::Shape> shape = parse_sizes(sizes);
    if (!shape) {
      throw UsageError(
          fmt::format("--shape {}: '{}' is not a shape; write whole numbers, as in "
                      "1x3x224x224 or ids=1x128,mask=1x128",
                      text, trim(sizes)));
    }
    if (!request.emplace(trim(name), *shape).second) {
      throw UsageError(fmt::format("--shape {}: it names '{}' twice; for a sweep, repeat --shape",
                                   text, trim(name)));
    }
  };
  // Between two equals signs lie one input's sizes, a comma, and the next input's name.
  const std::vector<std::string_view> pieces = split(text, '=');
  std::string_view name = pieces.size() > 1 ? pieces.front() : "";
  for (size_t index = 1; index + 1 < pieces.size(); ++index) {
    const size_t comma = pieces[index].rfind(',');
    add(name, comma == std::string_view::npos ? "" : pieces[index].substr(0, comma));
    name = pieces[index].substr(comma + 1);
  }
  add(name, pieces.back());
  return request;
}

collect::DimensionSweep parse_dimension(std::string_view text) {
  const size_t equals = text.rfind('=');
  const std::string_view name = trim(text.substr(0, equals));
  const auto sizes =
      equals == std::string_view::npos ? std::nullopt : parse_sizes(text.substr(equals + 1));
  if (name.empty() || contains(name, "=") || !sizes || sizes->empty()) {
    throw UsageError(fmt::format(
        "--dim {}: write one name and whole numbers, as in batch=1,4,8; repeat --dim for another",
        text));
  }
  return {std::string(name), *sizes};
}

std::vector<int64_t> parse_lengths(std::string_view text, std::string_view flag, int64_t most) {
  std::vector<int64_t> lengths;
  for (const std::string_view piece : split(text, ',')) {
    const std::optional<int64_t> length = parse_number<int64_t>(trim(piece));
    if (!length || *length < 1 || *length > most) {
      throw UsageError(fmt::format(
          "{} {}: give a number of tokens from 1 to {}, or several as 128,1024", flag, text, most));
    }
    if (std::ranges::count(lengths, *length) == 0) lengths.push_back(*length);
  }
  return lengths;
}

collect::InputFile parse_input_file(const std::string& text) {
  const size_t equals = text.find('=');
  std::error_code ignored;
  if (equals == std::string::npos || std::filesystem::exists(text, ignored)) return {"", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

double parse_amount(std::string_view text, std::string_view flag, std::string_view unit) {
  constexpr double largest = 1e7;
  const double amount = parse_number<double>(text).value_or(0);
  if (amount > 0 && amount <= largest) return amount;
  throw UsageError(fmt::format("{} {}: give a number of {} above 0", flag, text, unit));
}

std::map<std::string, std::string> parse_settings(const std::vector<std::string>& texts,
                                                  std::string_view flag) {
  std::map<std::string, std::string> settings;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw UsageError(fmt::format("{} {}: write it as KEY=VALUE", flag, text));
    }
    settings[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return settings;
}

}  // namespace layerprof::cli
