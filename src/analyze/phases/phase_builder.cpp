#include "analyze/phases/phase_builder.h"

#include <fmt/format.h>

#include <algorithm>

namespace layerprof::analyze {

using profile::LayerId;
using profile::LayerRole;
using profile::Nanoseconds;
using profile::no_layer;
using profile::Purpose;
using profile::Site;
using profile::SiteId;
using profile::SiteKind;
using profile::Span;

PhaseBuilder::PhaseBuilder(const profile::Profile& whole, const Timeline& timeline,
                           const GenerationSteps& found)
    : whole_(whole),
      timeline_(timeline),
      found_(found),
      profile_{.context = whole.context, .tracks = whole.tracks} {
  for (const TimelineLayer& layer : timeline.layers) {
    const LayerId id = profile_.add_layer(layer.path, layer.type, layer.parent);
    if (layer.role != LayerRole::model) bracketed_[layer.path] = id;
  }
  if (profile_.layers.empty()) profile_.add_layer("", "", no_layer);
  for (profile::ModelNode node : whole.model_nodes) {
    node.name = profile_.strings.intern(whole.strings[node.name]);
    node.op = profile_.strings.intern(whole.strings[node.op]);
    profile_.model_nodes.push_back(std::move(node));
  }
  for (const Site& site : whole.sites) is_product_.push_back(is_product(whole, site));
}

const Site& PhaseBuilder::site_of(int32_t span) const {
  return whole_.sites[timeline_.spans[span].site];
}

LayerId PhaseBuilder::bracketed(std::string_view path, LayerId parent) {
  const std::string& above = profile_.strings[profile_.layers[parent].path];
  const std::string whole_path =
      above.empty() ? std::string(path) : fmt::format("{}.{}", above, path);
  const auto [known, is_new] = bracketed_.try_emplace(whole_path);
  if (is_new) known->second = profile_.add_layer(whole_path, "", parent);
  return known->second;
}

SiteId PhaseBuilder::copy_site(int32_t span, LayerId layer, Purpose purpose) {
  const SiteId original = timeline_.spans[span].site;
  const auto [known, is_new] = sites_.try_emplace({original, layer, purpose});
  if (!is_new) return known->second;
  known->second = profile_.add_site_of(whole_, original);
  Site& site = profile_.sites.back();
  site.purpose = purpose;
  if (layer != no_layer) site.layer = layer;
  if (site.is_range) site.kind = SiteKind::layer;
  // The cache is read once in a step, as the weights are. The rest of the bytes are the copy.
  if (purpose == Purpose::cache_copy) site.work.streamed_bytes = site.work.bytes.value_or(0) / 2;
  return known->second;
}

SiteId PhaseBuilder::choose_site(int32_t span, const GenerationStep& step, int32_t logits) {
  const Site& site = site_of(span);
  const Owner& owner = timeline_.owners[span];
  const Nanoseconds start = timeline_.spans[span].start;
  const bool is_in_model = start >= step.model_start && start < step.model_end;
  if (site.is_range) {
    const LayerId parent =
        is_in_model && owner.layer != no_layer ? owner.layer : profile::root_layer;
    return copy_site(span, bracketed(fmt::format("({})", whole_.strings[site.name]), parent),
                     Purpose::other);
  }
  if (owner.is_call) return copy_site(span, owner.layer, Purpose::other);
  if (is_in_model && step.phase != profile::Phase::encode && updates_cache(whole_, site)) {
    const bool copies = step.cache != profile::CacheUse::in_place;
    return copy_site(span, bracketed(path_of(LayerRole::cache)),
                     copies ? Purpose::cache_copy : Purpose::other);
  }
  return copy_site(span, no_layer, span == logits ? Purpose::logits : Purpose::other);
}

void PhaseBuilder::add_layer_span(LayerId layer, Nanoseconds start, Nanoseconds end) {
  const auto [site, is_new] = layer_sites_.try_emplace(layer);
  if (is_new) {
    site->second = profile_.add_site(
        {.kind = SiteKind::layer, .name = profile_.layers[layer].path, .layer = layer});
  }
  profile_.spans.push_back({start, end - start, site->second, found_.track});
}

// It lasts from the first operator on the scores to the choice of a token. Where the user has put a
// range around either end, that range tells the time instead.
void PhaseBuilder::add_sampling(const GenerationStep& step, std::span<const int32_t> spans) {
  std::vector<int32_t> outermost;
  for (const int32_t span : spans) {
    const Span& call = timeline_.spans[span];
    const int32_t parent = timeline_.nesting.parents[span];
    const bool is_inside = parent != no_span && timeline_.spans[parent].start >= step.model_end;
    if (call.track == found_.track && call.start >= step.model_end && !is_inside)
      outermost.push_back(span);
  }
  const auto words_of = [this](int32_t span) {
    const Site& site = site_of(span);
    return site.inputs.empty() || site.inputs[0].shape.empty() ? 0 : site.inputs[0].shape.back();
  };
  const auto choice = std::find_if(outermost.rbegin(), outermost.rend(), [this](int32_t span) {
    return chooses_token(whole_, site_of(span));
  });
  if (choice == outermost.rend()) return;
  const int32_t first = *std::ranges::find(outermost, words_of(*choice), words_of);
  const Nanoseconds end = std::min(timeline_.spans[*choice].end(), step.end);
  add_layer_span(bracketed(path_of(LayerRole::sampling)), timeline_.spans[first].start, end);
}

void PhaseBuilder::add(const GenerationStep& step, std::span<const int32_t> spans) {
  profile_.runs.push_back({step.start, step.end - step.start});
  add_layer_span(bracketed(path_of(LayerRole::generation_loop)), step.start, step.end);
  if (!found_.has_modules) add_layer_span(profile::root_layer, step.model_start, step.model_end);
  int32_t logits = no_span;
  if (step.phase != profile::Phase::encode) {
    add_sampling(step, spans);
    for (const int32_t span : spans) {
      const bool has_work =
          is_product_[timeline_.spans[span].site] && site_of(span).work.flops > 0.0;
      if (has_work && timeline_.spans[span].start < step.model_end) logits = span;
    }
  }
  for (const int32_t span : spans) {
    Span copy = timeline_.spans[span];
    copy.site = choose_site(span, step, logits);
    if (!whole_.tracks[copy.track].device)
      copy.duration = std::min(copy.end(), step.end) - copy.start;
    profile_.spans.push_back(copy);
  }
}

}  // namespace layerprof::analyze
