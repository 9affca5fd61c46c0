// Recognises the inputs of a language model's decoder, by the names that exporters give them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace layerprof::graph {

enum class InputRole : uint8_t {
  unknown,
  tokens,
  embeddings,  // Given instead of tokens.
  mask,        // Covers the earlier tokens and the new ones.
  positions,
  token_types,
  past_length,
  total_length,
  last_position,
  uses_cache,  // Chooses the branch of a merged decoder.
  encoder_states,
  encoder_mask,
  cache,            // Keys or values of the earlier tokens. It grows at each step.
  cross_cache,      // Keys or values of the encoder's output. Prefill computes them once.
  recurrent_state,  // It keeps its size, and is replaced at each step.
};

inline bool is_carried(InputRole role) {
  return role == InputRole::cache || role == InputRole::cross_cache ||
         role == InputRole::recurrent_state;
}

struct DecoderInput {
  TensorId tensor = no_tensor;
  InputRole role = InputRole::unknown;
  // These are for the roles that are carried from one run to the next.
  std::string source;  // The output that has its next value.
  size_t batch_axis = 0;
  std::optional<size_t> length_axis;
  bool can_grow_in_place = false;  // It and its source may be one buffer.
};

struct Decoder {
  std::vector<DecoderInput> inputs;  // One for each of the graph's.

  const DecoderInput* find(InputRole role) const;
  // The input of tokens, or else of embeddings. Null if there is neither.
  const DecoderInput* prompt() const;
  bool has_cache() const { return find(InputRole::cache) != nullptr; }
  bool can_grow_in_place() const;
};

// The usual name of each input or output that a model calls something else.
using Aliases = std::map<std::string, std::string>;

// Any graph may be given. In one that is no decoder, most roles are unknown.
Decoder describe_decoder(const Graph& graph, const Aliases& aliases = {});

// The output with a score for each word of the vocabulary, or no_tensor.
TensorId find_logits(const Graph& graph, const Aliases& aliases = {});

}  // namespace layerprof::graph
