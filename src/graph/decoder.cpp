#include "graph/decoder.h"

#include <algorithm>

#include "platform/text.h"

namespace layerprof::graph {
namespace {

const std::string& usual_name(const Tensor& tensor, const Aliases& aliases) {
  const auto alias = aliases.find(tensor.name);
  return alias == aliases.end() ? tensor.name : alias->second;
}

InputRole role_by_name(std::string_view name) {
  using enum InputRole;
  static const std::map<std::string_view, InputRole> roles = {
      {"input_ids", tokens},
      {"decoder_input_ids", tokens},
      {"inputs_embeds", embeddings},
      {"attention_mask", mask},
      {"decoder_attention_mask", mask},
      {"position_ids", positions},
      {"cache_position", positions},
      {"token_type_ids", token_types},
      {"past_sequence_length", past_length},
      {"total_sequence_length", total_length},
      {"total_seq_len", total_length},
      {"seqlens_k", last_position},
      {"use_cache_branch", uses_cache},
      {"encoder_hidden_states", encoder_states},
      {"encoder_attention_mask", encoder_mask}};
  const auto found = roles.find(name);
  return found == roles.end() ? unknown : found->second;
}

// "past_key_values.0.key" is followed by "present.0.key", and "past_0" by "present_0".
std::vector<std::string> possible_sources(const std::string& past) {
  constexpr std::string_view long_prefix = "past_key_values";
  constexpr std::string_view short_prefix = "past";
  std::vector<std::string> names;
  if (past.starts_with(long_prefix)) names.push_back("present" + past.substr(long_prefix.size()));
  if (past.starts_with(short_prefix)) names.push_back("present" + past.substr(short_prefix.size()));
  return names;
}

size_t find_batch_axis(const Tensor& cache) {
  for (size_t axis = 0; axis < cache.symbols.size(); ++axis) {
    if (contains(to_lower(cache.symbols[axis]), "batch")) return axis;
  }
  const bool stacks_keys_and_values = cache.shape->size() == 5 && cache.shape->front() == 2;
  return stacks_keys_and_values ? 1 : 0;
}

std::optional<size_t> find_length_axis(const Tensor& cache, size_t batch_axis) {
  const Shape& shape = *cache.shape;
  for (size_t axis = 0; axis < cache.symbols.size(); ++axis) {
    const std::string symbol = to_lower(cache.symbols[axis]);
    const bool is_length = contains(symbol, "past") || contains(symbol, "seq");
    if (axis != batch_axis && shape[axis] < 0 && (is_length || contains(symbol, "len")))
      return axis;
  }
  const size_t usual_axis = shape.size() - 2;
  return usual_axis != batch_axis && shape[usual_axis] < 0 ? std::optional(usual_axis)
                                                           : std::nullopt;
}

class CacheFinder {
 public:
  CacheFinder(const Graph& graph, const Aliases& aliases) : graph_(graph), aliases_(aliases) {
    for (const TensorId id : graph.outputs) outputs_[usual_name(graph.tensors[id], aliases)] = id;
  }

  void describe(DecoderInput& input) {
    const Tensor& tensor = graph_.tensors[input.tensor];
    const std::string& name = usual_name(tensor, aliases_);
    const std::vector<std::string> sources = possible_sources(name);
    if (sources.empty() || !tensor.shape || tensor.shape->size() < 3) return;
    const auto source = std::ranges::find_if(
        sources, [this](const std::string& output) { return outputs_.contains(output); });
    input.batch_axis = find_batch_axis(tensor);
    input.length_axis = find_length_axis(tensor, input.batch_axis);
    // A decoder that takes such a cache need not return it: an earlier phase's model does.
    if (contains(name, "encoder") || contains(name, "cross")) {
      input.role = InputRole::cross_cache;
      input.source = source == sources.end() ? sources.front() : *source;
      return;
    }
    if (source == sources.end()) return;
    const Tensor& output = graph_.tensors[outputs_.at(*source)];
    input.role = input.length_axis ? InputRole::cache : InputRole::recurrent_state;
    input.source = output.name;
    input.can_grow_in_place = is_grown_in_place(input.tensor, output.producer);
  }

 private:
  // The runtime's GroupQueryAttention appends to its cache if both sides of it are one buffer.
  bool is_grown_in_place(TensorId past, NodeId writer) {
    if (writer == no_node || graph_.nodes[writer].op != "GroupQueryAttention") return false;
    if (consumers_.empty()) consumers_ = find_consumers(graph_);
    return consumers_[past] == std::vector{writer};
  }

  const Graph& graph_;
  const Aliases& aliases_;
  std::map<std::string, TensorId> outputs_;
  std::vector<std::vector<NodeId>> consumers_;
};

}  // namespace

const DecoderInput* Decoder::find(InputRole role) const {
  const auto found = std::ranges::find(inputs, role, &DecoderInput::role);
  return found == inputs.end() ? nullptr : &*found;
}

const DecoderInput* Decoder::prompt() const {
  const DecoderInput* const tokens = find(InputRole::tokens);
  return tokens != nullptr ? tokens : find(InputRole::embeddings);
}

bool Decoder::can_grow_in_place() const {
  return has_cache() && std::ranges::all_of(inputs, [](const DecoderInput& input) {
           return input.role != InputRole::cache || input.can_grow_in_place;
         });
}

Decoder describe_decoder(const Graph& graph, const Aliases& aliases) {
  Decoder decoder;
  CacheFinder caches(graph, aliases);
  for (const TensorId id : graph.inputs) {
    DecoderInput input{.tensor = id, .role = role_by_name(usual_name(graph.tensors[id], aliases))};
    if (input.role == InputRole::unknown) caches.describe(input);
    decoder.inputs.push_back(std::move(input));
  }
  // With no cache that grows beside it, a tensor of a fixed size may just as well be a cache that
  // was made large enough in advance. How that is to be filled, its shape does not say.
  if (decoder.has_cache()) return decoder;
  for (DecoderInput& input : decoder.inputs) {
    if (input.role == InputRole::recurrent_state) input.role = InputRole::unknown;
  }
  return decoder;
}

TensorId find_logits(const Graph& graph, const Aliases& aliases) {
  const auto found = std::ranges::find_if(graph.outputs, [&](TensorId id) {
    return usual_name(graph.tensors[id], aliases) == "logits";
  });
  return found == graph.outputs.end() ? no_tensor : *found;
}

}  // namespace layerprof::graph
