#include "analyze/memory/graph_tensors.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "analyze/memory/graph_weights.h"
#include "analyze/memory/lifetimes.h"
#include "graph/categories.h"
#include "graph/decoder.h"
#include "graph/op_set.h"
#include "platform/text.h"

namespace layerprof::analyze {
namespace {

using graph::no_tensor;
using graph::NodeId;
using graph::TensorId;
using profile::MemoryKind;
using profile::Moment;
using profile::Profile;
using profile::SiteId;

// The input that ONNX Runtime's kernel may overwrite with its result, if nothing else reads it.
TensorId overwritable_input(const graph::Node& node) {
  static const graph::OpSet activations(
      "Celu Clip Elu Gelu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh");
  constexpr size_t residual_of_convolution = 3;
  if (node.op == "Conv" || node.op == "FusedConv") return node.input(residual_of_convolution);
  return activations.contains(node.op) ? node.input(0) : no_tensor;
}

// From a site's first call in the run to the end of its last.
struct Turn {
  SiteId site = 0;
  Moment start;
  Moment end;
};

std::vector<Turn> list_turns(const Profile& profile) {
  const profile::Run run = profile.runs.empty() ? profile::Run{0, INT64_MAX} : profile.runs.back();
  std::map<SiteId, Turn> by_site;
  for (int64_t index = 0; index < std::ssize(profile.spans); ++index) {
    const profile::Span& span = profile.spans[index];
    if (span.start < run.start || span.start > run.end() || profile.tracks[span.track].device)
      continue;
    Turn& turn = by_site.try_emplace(span.site, Turn{span.site, {span.start, index}}).first->second;
    turn.start = std::min(turn.start, Moment{span.start, index});
    turn.end.time = std::max(turn.end.time, span.end());
  }
  std::vector<Turn> turns;
  turns.reserve(by_site.size());
  for (const auto& [site, turn] : by_site) turns.push_back(turn);
  std::ranges::sort(turns, {}, &Turn::start);
  // On a clock of whole microseconds, a node may seem to end as it starts, or after the next does.
  for (int64_t index = 0; index < std::ssize(turns); ++index) {
    turns[index].start.order = 2 * index;
    turns[index].end.order = 2 * index + 1;
    const profile::Nanoseconds next =
        index + 1 < std::ssize(turns) ? turns[index + 1].start.time : INT64_MAX;
    if (turns[index].end.time - 1000 <= next)
      turns[index].end.time = std::min(turns[index].end.time, next);
  }
  return turns;
}

class TensorLister {
 public:
  TensorLister(const GraphRun& run, Profile& profile)
      : run_(run),
        graph_(run.graph),
        profile_(profile),
        turns_(list_turns(profile)),
        consumers_(graph::find_consumers(run.graph)),
        turn_of_node_(graph_.nodes.size(), nullptr),
        rows_(graph_.tensors.size(), no_row),
        results_(graph_.outputs.begin(), graph_.outputs.end()) {
    for (const Turn& turn : turns_) {
      for (const NodeId node : run.nodes[turn.site]) turn_of_node_[node] = &turn;
    }
    for (const graph::Tensor& tensor : run.model.tensors) of_model_.emplace(tensor.name, &tensor);
    for (const graph::DecoderInput& input : graph::describe_decoder(run.model).inputs) {
      // Once its sizes are fixed, a cache no longer has its role. But it still has its source.
      if (!input.source.empty()) past_of_[input.source] = run.model.tensors[input.tensor].name;
    }
  }

  void list() && {
    if (turns_.empty()) return;
    add_inputs();
    for (NodeId node = 0; node < graph_.node_count(); ++node) add_outputs(node);
    keep_results();
    add_engine_buffers();
    for (const auto& [row, name] : better_names_) profile_.tensors[row].name = name;
    std::erase_if(profile_.tensors,
                  [](const profile::Tensor& tensor) { return tensor.bytes == 0; });
    add_allocator_facts();
    add_graph_weights(run_, profile_);
    if (!profile_.context.backend.uses_cuda) return;
    for (profile::Tensor& tensor : profile_.tensors) tensor.device = 0;
  }

 private:
  static constexpr size_t no_row = SIZE_MAX;

  const graph::Tensor* in_model(TensorId id) const {
    const auto found = of_model_.find(graph_.tensors[id].name);
    return found == of_model_.end() ? nullptr : found->second;
  }

  // As the runtime saw it, unless that changed from run to run.
  graph::Tensor sized(TensorId id, const profile::TensorInfo* seen) const {
    graph::Tensor tensor{.name = graph_.tensors[id].name};
    if (seen != nullptr && graph::is_concrete(seen->shape)) {
      tensor.type = graph::type_from_name(profile_.strings[seen->type]);
      tensor.shape = seen->shape;
    }
    if (!tensor.size_bytes() && in_model(id) != nullptr) {
      tensor.type = in_model(id)->type;
      tensor.shape = in_model(id)->shape;
    }
    return tensor;
  }

  // The runtime's event lists a node's tensors in order, without those that are absent.
  const profile::TensorInfo* seen_as(NodeId node, TensorId id, bool is_output) const {
    const Turn* const turn = turn_of_node_[node];
    if (turn == nullptr || run_.nodes[turn->site].size() != 1) return nullptr;
    const profile::Site& site = profile_.sites[turn->site];
    const std::vector<profile::TensorInfo>& seen = is_output ? site.outputs : site.inputs;
    std::vector<TensorId> ids = is_output ? graph_.nodes[node].outputs : graph_.nodes[node].inputs;
    std::erase(ids, no_tensor);
    return ids.size() == seen.size() ? &seen[std::ranges::find(ids, id) - ids.begin()] : nullptr;
  }

  size_t add_row(const graph::Tensor& tensor, profile::LayerId layer) {
    constexpr double most_bytes = 1e18;
    profile::Tensor& row = profile_.tensors.emplace_back(profile::Tensor{
        .name = profile_.strings.intern(to_valid_utf8(tensor.name)),
        .kind = MemoryKind::activations,
        .layer = layer,
        .bytes = std::llround(std::min(tensor.size_bytes().value_or(0), most_bytes))});
    if (tensor.shape) row.info = {profile_.strings.intern(type_name(tensor.type)), *tensor.shape};
    return profile_.tensors.size() - 1;
  }

  // The caller holds them through the whole run.
  void add_inputs() {
    std::set<std::string_view> caches;
    for (const auto& [present, past] : past_of_) caches.insert(past);
    for (const TensorId id : graph_.inputs) {
      const auto reader = std::ranges::find_if(
          consumers_[id], [this](NodeId node) { return turn_of_node_[node] != nullptr; });
      const bool is_read = reader != consumers_[id].end();
      const bool is_cache = caches.contains(graph_.tensors[id].name);
      rows_[id] = add_row(sized(id, is_read ? seen_as(*reader, id, false) : nullptr),
                          is_cache && is_read ? profile_.sites[turn_of_node_[*reader]->site].layer
                                              : profile::root_layer);
      if (is_cache) profile_.tensors.back().kind = MemoryKind::cache;
      input_rows_[graph_.tensors[id].name] = rows_[id];
    }
  }

  void extend(TensorId id, Moment until) {
    if (id == no_tensor || rows_[id] == no_row) return;
    std::optional<Moment>& end = profile_.tensors[rows_[id]].end;
    if (end) end = std::max(*end, until);
  }

  bool is_result(TensorId id) const {
    return graph_.tensors[id].becomes != no_tensor || results_.contains(id);
  }

  bool is_read_elsewhere(TensorId id, const Turn* turn) const {
    return consumers_[id].empty() || is_result(id) ||
           std::ranges::any_of(consumers_[id], [&](NodeId node) {
             // The engine and the optimiser work shapes out before a run.
             const bool is_dropped =
                 turn_of_node_[node] == nullptr && graph_.nodes[node].op == "Shape";
             return turn_of_node_[node] != turn && !is_dropped;
           });
  }

  // The tensor whose memory a node's first output takes over, or no_tensor.
  TensorId reused_input(NodeId id, int64_t bytes) const {
    const graph::Node& node = graph_.nodes[id];
    const TensorId input = overwritable_input(node);
    if (input == no_tensor || rows_[input] == no_row || consumers_[input].back() != id)
      return no_tensor;
    const profile::Tensor& row = profile_.tensors[rows_[input]];
    const bool is_own = row.end && profile_.strings[row.name] == graph_.tensors[input].name;
    return is_own && row.bytes == bytes && !is_result(input) ? input : no_tensor;
  }

  // With a buffer that the caller shares between them, the new keys are the old ones.
  std::optional<size_t> shared_cache_row(TensorId output) const {
    const auto past = past_of_.find(graph_.tensors[output].name);
    if (profile_.context.generation.cache != profile::CacheUse::in_place ||
        past == past_of_.end() || !input_rows_.contains(past->second)) {
      return std::nullopt;
    }
    return input_rows_.at(past->second);
  }

  void add_outputs(NodeId id) {
    const graph::Node& node = graph_.nodes[id];
    const Turn* const turn = turn_of_node_[id];
    if (turn != nullptr) {
      for (const TensorId input : node.inputs) extend(input, turn->end);
    }
    if (node.op == "If") return;  // Its outputs are those of the branch that ran.
    const bool is_view = graph::category_of_onnx_operator(node.op) == graph::Category::view &&
                         node.op != "Shape" && node.op != "Size";
    for (const TensorId output : node.outputs) {
      if (output == no_tensor) continue;
      const bool is_first = output == node.outputs.front();
      // A node that the runtime dropped passes its input on.
      if (turn == nullptr || (is_view && is_first)) {
        const bool passes_on = is_first && (turn != nullptr || node.parent == graph::no_node);
        if (passes_on && node.input(0) != no_tensor) rows_[output] = rows_[node.input(0)];
      } else if (const std::optional<size_t> shared = shared_cache_row(output)) {
        rows_[output] = *shared;
      } else if (is_read_elsewhere(output, turn)) {
        add_output(id, output, *turn);
      }
      const TensorId outer = graph_.tensors[output].becomes;
      if (turn != nullptr && outer != no_tensor) rows_[outer] = rows_[output];
    }
  }

  void add_output(NodeId id, TensorId output, const Turn& turn) {
    const graph::Node& node = graph_.nodes[id];
    rows_[output] =
        add_row(sized(output, seen_as(id, output, true)), profile_.sites[turn.site].layer);
    profile::Tensor& row = profile_.tensors.back();
    // A loop writes its outputs when it ends.
    row.start = node.has_body ? Moment{turn.end.time, INT32_MAX} : turn.start;
    row.end = std::max(turn.end, *row.start);
    if (output != node.outputs.front()) return;
    // The runtime gives its own tensors names such as "reorder_token_21".
    if (in_model(output) == nullptr && !profile_.sites[turn.site].sources.empty()) {
      better_names_[rows_[output]] =
          profile_.model_nodes[profile_.sites[turn.site].sources.back()].name;
    }
    if (const TensorId reused = reused_input(id, row.bytes); reused != no_tensor) {
      profile_.tensors[rows_[reused]].end = turn.start;
    }
  }

  void keep_results() {
    for (const TensorId id : graph_.outputs) {
      if (rows_[id] == no_row) continue;
      profile::Tensor& row = profile_.tensors[rows_[id]];
      row.end.reset();
      const std::string& name = graph_.tensors[id].name;
      if (past_of_.contains(name) || name.starts_with("present")) row.kind = MemoryKind::cache;
    }
  }

  void add_engine_buffers() {
    std::map<SiteId, const Turn*> turn_of_site;
    for (const Turn& turn : turns_) turn_of_site[turn.site] = &turn;
    for (const auto& [site, memory] : run_.engine) {
      if (!turn_of_site.contains(site) || !turn_of_site.contains(memory.last_reader)) continue;
      const profile::Site& step = profile_.sites[site];
      const Moment start = turn_of_site[site]->start;
      profile_.tensors.push_back({.name = step.name,
                                  .kind = MemoryKind::activations,
                                  .layer = step.layer,
                                  .bytes = memory.output_bytes,
                                  .start = start,
                                  .end = std::max(start, turn_of_site[memory.last_reader]->end)});
      // A step that is cut into bands holds only some rows of its output.
      const graph::Tensor whole{
          .type = graph::type_from_name(profile_.strings[step.outputs[0].type]),
          .shape = step.outputs[0].shape};
      if (whole.size_bytes() == static_cast<double>(memory.output_bytes)) {
        profile_.tensors.back().info = step.outputs[0];
      }
    }
  }

  // What the allocators handed out beyond the listed tensors is scratch space, or gaps between
  // them.
  void add_allocator_facts() {
    if (!run_.arena) return;
    const bool is_cache_in_arena = profile_.context.phase == profile::Phase::decode &&
                                   profile_.context.generation.cache == profile::CacheUse::copied;
    std::vector<Lifetime> in_arena;
    for (const profile::Tensor& tensor : profile_.tensors) {
      if (!tensor.start && !(is_cache_in_arena && tensor.kind == MemoryKind::cache)) continue;
      in_arena.push_back(
          {tensor.bytes, tensor.start.value_or(before_all), tensor.end.value_or(after_all)});
    }
    int64_t workspace = 0;
    for (const auto& [site, memory] : run_.engine)
      workspace = std::max(workspace, memory.workspace_bytes);
    const int64_t handed_out = run_.arena->most - run_.arena->after_load + workspace;
    profile::MemoryFacts& facts = profile_.context.memory;
    facts.unlisted_bytes =
        std::max<int64_t>(handed_out - std::llround(find_peak(in_arena).bytes), 0);
    facts.spare_bytes = std::max<int64_t>(run_.arena->held - run_.arena->most, 0);
  }

  const GraphRun& run_;
  const graph::Graph& graph_;
  Profile& profile_;
  std::vector<Turn> turns_;
  std::vector<std::vector<NodeId>> consumers_;
  std::vector<const Turn*> turn_of_node_;  // Null for a node that did not run.
  std::vector<size_t> rows_;               // For each tensor of the graph. A view shares its row.
  std::set<TensorId> results_;
  std::unordered_map<std::string_view, const graph::Tensor*> of_model_;
  std::map<std::string, std::string> past_of_;  // A cache's input, by the name of its output.
  std::map<std::string, size_t> input_rows_;
  std::map<size_t, profile::StringId> better_names_;  // By row.
};

}  // namespace

void add_graph_tensors(const GraphRun& run, Profile& profile) { TensorLister(run, profile).list(); }

}  // namespace layerprof::analyze
