#include "engine/choice.h"

#include <fmt/format.h>

#include "engine/numbers_in.h"

namespace layerprof::engine {

std::string to_text(const Choice& choice) {
  return fmt::format("{} tile {}x{} block {}x{} split {}", choice.algorithm, choice.tile_rows,
                     choice.tile_vectors, choice.row_block, choice.panel_block,
                     choice.channel_split);
}

std::optional<Choice> parse_choice(std::string_view text) {
  const std::string_view algorithm = text.substr(0, text.find(' '));
  const auto numbers = numbers_in<5>(text.substr(algorithm.size()));
  if (!numbers) return std::nullopt;
  const auto [rows, vectors, row_block, panel_block, channel_split] = *numbers;
  Choice choice{std::string(algorithm), rows, vectors, row_block, panel_block, channel_split};
  if (to_text(choice) != text) return std::nullopt;
  return choice;
}

}  // namespace layerprof::engine
