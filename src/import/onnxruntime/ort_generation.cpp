#include "import/onnxruntime/ort_generation.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "graph/categories.h"

namespace layerprof::import {
namespace {

using profile::CacheUse;
using profile::Phase;
using profile::Shape;
using Tensors = std::vector<profile::TensorInfo>;

// What one node that may extend a cache did in one run.
struct Growth {
  int64_t batch = 1;
  int64_t tokens = 0;
  std::optional<int64_t> past;
  CacheUse cache = CacheUse::copied;

  bool is_step() const { return tokens == 1 && past != 0; }
};

std::optional<Growth> growth_by_joining(const Tensors& inputs, const Tensors& outputs) {
  if (inputs.size() != 2 || outputs.size() != 1) return std::nullopt;
  const Shape& past = inputs[0].shape;
  const Shape& added = inputs[1].shape;
  const Shape& joined = outputs[0].shape;
  if (joined.size() < 3 || past.size() != joined.size() || added.size() != joined.size())
    return std::nullopt;
  const auto axis = static_cast<size_t>(std::ranges::mismatch(past, joined).in1 - past.begin());
  if (axis == 0 || axis == past.size()) return std::nullopt;
  return Growth{joined.front(), added[axis], past[axis]};
}

// A cache that grows in place has its full size from the start, so only the mask shows its length.
std::optional<Growth> growth_in_attention(const Tensors& inputs, const Tensors& outputs,
                                          int64_t mask_length) {
  if (inputs.empty() || inputs[0].shape.size() != 3 || outputs.size() < 2 ||
      outputs[1].shape.size() < 4)
    return std::nullopt;
  const Shape& present = outputs[1].shape;
  Growth growth{inputs[0].shape[0], inputs[0].shape[1]};
  if (std::ranges::count(inputs, present, &profile::TensorInfo::shape) == 0) {
    growth.past = present.end()[-2] - growth.tokens;
    return growth;
  }
  growth.cache = CacheUse::in_place;
  if (mask_length > 1) growth.past = mask_length - growth.tokens;
  return growth;
}

using Growths = std::map<size_t, Growth>;  // Of one node, by run.

// Only the first few candidates of a run are looked at, since every block has the same.
std::map<profile::SiteId, Growths> list_growths(const std::vector<OrtRun>& runs,
                                                const OrtEvents& events,
                                                const OrtEventReader& reader,
                                                const profile::Profile& profile) {
  constexpr int most_candidates = 16;
  std::map<profile::SiteId, Growths> by_site;
  for (size_t run = 0; run < runs.size(); ++run) {
    int candidates = 0;
    int64_t mask_length = 0;
    for (const size_t call : runs[run].calls) {
      const profile::SiteId site = events.spans[call].site;
      const std::string& op = profile.strings[profile.sites[site].op];
      const Tensors& inputs = reader.tensors(events.tensors[call].inputs);
      const Tensors& outputs = reader.tensors(events.tensors[call].outputs);
      if (!inputs.empty() && inputs[0].shape.size() == 2 &&
          profile.strings[inputs[0].type].starts_with("int")) {
        mask_length = std::max(mask_length, inputs[0].shape[1]);
      }
      std::optional<Growth> growth;
      if (op == "Concat") growth = growth_by_joining(inputs, outputs);
      if (graph::category_of_onnx_operator(op) == graph::Category::attention)
        growth = growth_in_attention(inputs, outputs, mask_length);
      const auto is_size = [](int64_t size) { return size >= 0 && size <= INT32_MAX; };
      if (!growth || !is_size(growth->batch) || !is_size(growth->tokens) ||
          !is_size(growth->past.value_or(0)))
        continue;
      by_site[site].emplace(run, *growth);
      if (++candidates == most_candidates) break;
    }
  }
  return by_site;
}

// The steps that begin with the cache that an earlier run left.
size_t count_continuations(const Growths& growths) {
  std::map<int64_t, int> open_lengths;
  size_t count = 0;
  for (const auto& [run, growth] : growths) {
    if (!growth.past) {
      count += growth.is_step() ? 1 : 0;
      continue;
    }
    if (growth.is_step() && open_lengths[*growth.past] > 0) {
      --open_lengths[*growth.past];
      ++count;
    }
    ++open_lengths[*growth.past + growth.tokens];
  }
  return count;
}

// A merged decoder's first run has other nodes than its steps, so the next step gives its length.
Growth growth_of_run(const Growths& growths, size_t run) {
  if (const auto own = growths.find(run); own != growths.end()) return own->second;
  const auto next = growths.find(run + 1);
  if (next == growths.end()) return {.past = 0};
  return {next->second.batch, next->second.past.value_or(0), 0, next->second.cache};
}

}  // namespace

std::vector<RunGroup> group_by_phases(const std::vector<OrtRun>& runs, const OrtEvents& events,
                                      const OrtEventReader& reader,
                                      const profile::Profile& profile) {
  const std::map<profile::SiteId, Growths> by_site = list_growths(runs, events, reader, profile);
  const auto continuations = [](const auto& entry) { return count_continuations(entry.second); };
  const auto best = std::ranges::max_element(by_site, {}, continuations);
  // Inputs of random lengths follow one another now and then, by chance.
  if (best == by_site.end() || 3 * continuations(*best) < runs.size()) return {};

  std::map<std::tuple<Phase, int64_t, int64_t>, RunGroup> groups;  // By phase, tokens and batch.
  int64_t length = 0;
  for (size_t run = 0; run < runs.size(); ++run) {
    const Growth growth = growth_of_run(best->second, run);
    const Phase phase = growth.is_step() ? Phase::decode : Phase::prefill;
    const int64_t past = growth.past.value_or(growth.is_step() ? length : 0);
    length = past + growth.tokens;
    RunGroup& group = groups[{phase, growth.tokens, growth.batch}];
    group.runs.push_back(&runs[run]);
    group.phase = phase;
    group.batch = growth.batch;
    group.generation.cache = growth.cache;
    group.generation.run_contexts.push_back(past);
    if (growth.tokens > 0) group.generation.tokens = growth.tokens * growth.batch;
    if (growth.tokens > 0 && phase == Phase::prefill) group.generation.prompt = growth.tokens;
  }
  std::vector<RunGroup> listed;
  listed.reserve(groups.size());
  for (auto& [key, group] : groups) listed.push_back(std::move(group));
  return listed;
}

}  // namespace layerprof::import
