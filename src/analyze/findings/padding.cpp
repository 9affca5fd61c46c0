// Tokens that the attention mask hides, and that every layer computes all the same.
#include <fmt/format.h>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"

namespace layerprof::analyze {

std::optional<Finding> find_padding(const Result& result, std::span<const Result>) {
  constexpr double least_share = 0.2;
  const double share = result.context.run_case.padding_share.value_or(0);
  if (share < least_share || leading_ms(result) <= 0) return std::nullopt;
  const double saved_ms = share * leading_ms(result);
  return Finding{
      .ms = saved_ms,
      .text = fmt::format(
          "Up to {} goes to padding: the attention mask hides that share of the tokens, and every "
          "layer computes them all the same. Pad only to the batch's longest sequence, and batch "
          "sequences of like length.",
          time_and_share(saved_ms, leading_ms(result)))};
}

}  // namespace layerprof::analyze
