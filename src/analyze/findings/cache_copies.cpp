// A decoder that copies the keys and values of all earlier tokens at each step.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "analyze/tables/roofline.h"

namespace layerprof::analyze {
namespace {

// GroupQueryAttention makes its copy inside its own time, so that is estimated from the bytes: they
// are read once and written once.
void add_copies_inside_attention(const Result& result, Evidence& copies) {
  const profile::Hardware& hardware = result.context.hardware;
  if (!hardware.ceilings) return;
  const double gbytes_per_s =
      gbytes_per_s_for(*hardware.ceilings, hardware.streamed_bytes.value_or(0));
  for (const NodeRow& node : result.nodes) {
    if (node.op != "GroupQueryAttention") continue;
    const double ms =
        2 * node.executed.streamed_bytes.value_or(0) / gbytes_per_s / nanoseconds_per_ms;
    copies.add(name_of(node), std::min(ms, node.self_ms.value_or(0)));
  }
}

}  // namespace

std::optional<Finding> find_cache_copies(const Result& result, std::span<const Result>) {
  constexpr double least_share = 0.05;
  if (result.context.phase != profile::Phase::decode ||
      result.context.generation.cache != profile::CacheUse::copied)
    return std::nullopt;
  Evidence copies = find_purpose(result, profile::Purpose::cache_copy);
  const bool is_inside_attention = copies.rows.empty();
  if (is_inside_attention) add_copies_inside_attention(result, copies);
  if (copies.ms <= least_share * leading_ms(result)) return std::nullopt;
  std::string_view advice =
      "Export with onnxruntime-genai's builder, whose attention grows the cache in place.";
  if (is_inside_attention)
    advice =
        "Bind each past and its present to one buffer: set past_present_share_buffer in "
        "genai_config.json.";
  if (result.executor() == Executor::other)
    advice =
        "Write into a cache that is allocated once: in transformers, "
        "cache_implementation=\"static\".";
  return copies.finding(fmt::format(
      "{}{} goes to copying the whole cache at each step, and that grows with the context. {}",
      is_inside_attention ? "About " : "", time_and_share(copies.ms, leading_ms(result)), advice));
}

}  // namespace layerprof::analyze
