#include "analyze/memory/savings.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analyze/memory/tensor_kinds.h"
#include "analyze/tables/groups.h"
#include "graph/graph.h"
#include "platform/text.h"

namespace layerprof::analyze {
namespace {

using profile::LayerId;
using profile::MemoryKind;
using profile::Profile;
using profile::Shape;

// A softmax over the scores of each token for each other, and not over classes or words.
const Shape* scores_of(const Profile& profile, const profile::Site& site) {
  constexpr int64_t fewest_tokens = 64;
  const std::string op = to_lower(profile.strings[site.op]);
  if (!contains(op, "softmax") || contains(op, "log") || site.inputs.empty()) return nullptr;
  const Shape& shape = site.inputs.front().shape;
  if (shape.size() < 3 || !graph::is_concrete(shape)) return nullptr;
  const int64_t queries = shape[shape.size() - 2];
  const bool is_of_tokens = std::min(queries, shape.back()) >= fewest_tokens &&
                            (shape.size() == 4 || queries == shape.back());
  return is_of_tokens ? &shape : nullptr;
}

class Simulator {
 public:
  Simulator(const Profile& profile, const Timeline& timeline, std::span<const Lifetime> lifetimes,
            const Result& result)
      : profile_(profile),
        timeline_(timeline),
        lifetimes_(lifetimes),
        result_(result),
        kinds_(profile, timeline),
        peak_(find_peak(lifetimes)) {}

  // A fused kernel never stores the scores, their softmax or their dropout mask.
  Saving without_attention_scores() const {
    std::map<LayerId, std::set<Shape>> of_layer;
    std::set<Shape> of_any;
    std::vector<const Shape*> of_site;
    of_site.reserve(profile_.sites.size());
    for (const profile::Site& site : profile_.sites) of_site.push_back(scores_of(profile_, site));
    for (size_t index = 0; index < timeline_.spans.size(); ++index) {
      const Shape* const shape = of_site[timeline_.spans[index].site];
      if (shape == nullptr) continue;
      of_layer[timeline_.owners[index].layer].insert(*shape);
      of_any.insert(*shape);
    }
    if (of_any.empty()) return {};
    return shrink([&](const Lifetime& lifetime) -> Shrunk {
      const profile::TensorInfo* const info = kinds_.info_of(lifetime);
      if (info != nullptr && of_any.contains(info->shape)) return {&info->shape, 0};
      const auto own = of_layer.find(lifetime.layer);
      if (own == of_layer.end() || lifetime.tensor != profile::no_tensor) return {};
      for (const Shape& shape : own->second) {
        const double width = static_cast<double>(lifetime.bytes) / graph::element_count(shape);
        const bool has_other_shape = info != nullptr && info->shape.back() != shape.back();
        if ((width == 1 || width == 2 || width == 4) && !has_other_shape) return {&shape, 0};
      }
      return {};
    });
  }

  // Generation needs only the last token's scores. A loss can be computed a few tokens at a time.
  Saving with_few_logits() const {
    constexpr double chunks = 8;
    const int64_t words = count_words();
    if (words == 0) return {};
    return shrink([&](const Lifetime& lifetime) -> Shrunk {
      const profile::TensorInfo* const info = kinds_.info_of(lifetime);
      if (info == nullptr || info->shape.size() < 2 || info->shape.back() != words) return {};
      const auto batch = static_cast<double>(profile_.context.run_case.batch.value_or(1));
      const double tokens = graph::element_count(info->shape) / static_cast<double>(words) / batch;
      if (tokens < chunks) return {};
      return {&info->shape, 1 / (timeline_.has_backward ? chunks : tokens)};
    });
  }

 private:
  struct Shrunk {
    const Shape* shape = nullptr;  // Null for a tensor that stays as it is.
    double share_left = 1;
  };

  // The rows of the largest table in which tokens are looked up, or 0.
  int64_t count_words() const {
    constexpr int64_t fewest_words = 1000;
    int64_t words = 0;
    for (const profile::Site& site : profile_.sites) {
      const std::string& op = profile_.strings[site.op];
      const bool looks_up = op == "aten::embedding" || op.starts_with("Gather");
      if (!looks_up || site.inputs.empty() || site.inputs[0].shape.size() != 2) continue;
      words = std::max(words, site.inputs[0].shape[0]);
    }
    return words < fewest_words ? 0 : words;
  }

  Saving shrink(const auto& choose) const {
    constexpr double least_share = 1e-4;
    std::vector<Lifetime> changed(lifetimes_.begin(), lifetimes_.end());
    Saving saving;
    int64_t largest = 0;
    std::set<LayerId> layers;
    for (Lifetime& lifetime : changed) {
      const auto bytes = static_cast<double>(lifetime.bytes);
      const bool is_temporary =
          lifetime.kind == MemoryKind::activations || lifetime.kind == MemoryKind::other;
      if (!is_temporary || bytes < least_share * peak_.bytes) continue;
      const Shrunk shrunk = choose(lifetime);
      if (shrunk.shape == nullptr) continue;
      if (lifetime.is_alive_at(peak_.moment)) {
        saving.held_bytes += bytes;
        if (lifetime.layer != profile::no_layer) layers.insert(lifetime.layer);
        if (lifetime.bytes > largest) saving.shape = *shrunk.shape;
        largest = std::max(largest, lifetime.bytes);
      }
      lifetime.bytes = std::llround(bytes * shrunk.share_left);
    }
    if (saving.held_bytes == 0) return {};
    saving.bytes = peak_.bytes - find_peak(changed).bytes;
    const GroupTree tree = group_layers(result_);
    std::set<int> groups;
    for (const LayerId layer : layers) groups.insert(tree.row_of_layer[layer]);
    for (const int group : groups) saving.layers.push_back(tree.rows[group].path);
    return saving;
  }

  const Profile& profile_;
  const Timeline& timeline_;
  std::span<const Lifetime> lifetimes_;
  const Result& result_;
  TensorKinds kinds_;
  Level peak_;
};

}  // namespace

void add_savings(const Profile& profile, const Timeline& timeline,
                 std::span<const Lifetime> lifetimes, const Result& result, MemoryUse& use) {
  const Simulator simulator(profile, timeline, lifetimes, result);
  use.without_attention_scores = simulator.without_attention_scores();
  use.with_few_logits = simulator.with_few_logits();
  use.checkpointing = simulate_checkpointing(timeline, lifetimes, result);
}

void add_savings_at_failure(const Profile& profile, const Timeline& timeline,
                            std::vector<Lifetime> alive, const Result& result, MemoryUse& use) {
  if (alive.empty()) return;
  for (Lifetime& lifetime : alive) lifetime.end = after_all;
  const Simulator simulator(profile, timeline, alive, result);
  use.without_attention_scores = simulator.without_attention_scores();
  use.with_few_logits = simulator.with_few_logits();
  use.checkpointing = estimate_checkpointing(alive, result);
}

}  // namespace layerprof::analyze
