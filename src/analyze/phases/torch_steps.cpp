#include "analyze/phases/torch_steps.h"

#include <algorithm>
#include <map>

#include "graph/categories.h"
#include "measure/statistics.h"
#include "platform/text.h"

namespace layerprof::analyze {
namespace {

using profile::CacheUse;
using profile::LayerId;
using profile::Nanoseconds;
using profile::Phase;
using profile::Profile;
using profile::Shape;
using profile::Site;
using profile::SiteKind;
using profile::Span;

bool is_named(const Profile& profile, const Site& site, std::string_view name) {
  return site.kind == SiteKind::op && profile.strings[site.name] == name;
}

// The length of the first of two tensors that differ on one axis of tokens, and no other.
std::optional<int64_t> length_before_joining(const Site& site) {
  if (site.inputs.size() < 2 || site.inputs[1].shape.size() < 3) return std::nullopt;
  if (site.inputs.size() > 2 && !site.inputs[2].shape.empty()) return std::nullopt;
  const Shape& past = site.inputs[0].shape;
  const Shape& added = site.inputs[1].shape;
  if (past == Shape{0}) return 0;
  if (past.size() != added.size() || past.back() != added.back() || past.front() != added.front()) {
    return std::nullopt;
  }
  const auto differs = std::ranges::mismatch(past, added).in1;
  return differs == past.end() ? std::nullopt : std::optional(*differs);
}

class StepFinder {
 public:
  StepFinder(const Profile& profile, const Timeline& timeline, bool fills_runs)
      : profile_(profile), timeline_(timeline), fills_runs_(fills_runs) {}

  GenerationSteps find() && {
    open_steps_at_modules();
    if (found_.steps.empty()) open_steps_at_tokens();
    for (GenerationStep& step : found_.steps) read_sizes(step);
    name_phases();
    if (std::ranges::count(found_.steps, Phase::decode, &GenerationStep::phase) == 0) return {};
    set_starts();
    set_ends();
    return std::move(found_);
  }

 private:
  const Site& site_of(const Span& span) const { return profile_.sites[span.site]; }

  bool is_module_call(int32_t index) const {
    const Owner& owner = timeline_.owners[index];
    return owner.is_call && timeline_.layers[owner.layer].role == profile::LayerRole::model &&
           !is_range(profile_, site_of(timeline_.spans[index]));
  }

  // Those on the thread that has the most time in them.
  std::vector<int32_t> list_outermost_calls() {
    std::vector<bool> is_inside(timeline_.spans.size(), false);
    std::map<profile::TrackId, std::pair<Nanoseconds, std::vector<int32_t>>> by_track;
    for (int32_t index = 0; index < std::ssize(timeline_.spans); ++index) {
      const Span& span = timeline_.spans[index];
      if (profile_.tracks[span.track].device) continue;
      const int32_t parent = timeline_.nesting.parents[index];
      is_inside[index] = parent != no_span && (is_inside[parent] || is_module_call(parent));
      if (is_inside[index] || !is_module_call(index)) continue;
      by_track[span.track].first += span.duration;
      by_track[span.track].second.push_back(index);
    }
    if (by_track.empty()) return {};
    const auto busiest =
        std::ranges::max_element(by_track, {}, [](const auto& one) { return one.second.first; });
    found_.track = busiest->first;
    return std::move(busiest->second.second);
  }

  // A loop may call the model's parts one by one. The steps are counted by the weighty module that
  // is called most often, and each opens with the first module that is called as often.
  void open_steps_at_modules() {
    constexpr double least_share = 0.02;
    struct Use {
      int64_t calls = 0;
      double time = 0;
    };
    const std::vector<int32_t> calls = list_outermost_calls();
    std::map<LayerId, Use> uses;
    double whole = 0;
    for (const int32_t call : calls) {
      Use& use = uses[timeline_.owners[call].layer];
      ++use.calls;
      use.time += static_cast<double>(timeline_.spans[call].duration);
      whole += static_cast<double>(timeline_.spans[call].duration);
    }
    int64_t steps = 0;
    for (const auto& [layer, use] : uses) {
      if (use.time >= least_share * whole) steps = std::max(steps, use.calls);
    }
    std::optional<LayerId> opener;
    for (const int32_t call : calls) {
      const LayerId layer = timeline_.owners[call].layer;
      const Span& span = timeline_.spans[call];
      if (!opener && uses[layer].calls == steps) opener = layer;
      const bool is_encoder =
          uses[layer].calls < steps && contains(to_lower(timeline_.layers[layer].path), "encoder");
      const bool is_encoding = !found_.steps.empty() && found_.steps.back().phase == Phase::encode;
      if (layer == opener || (is_encoder && !is_encoding)) {
        open_step(span.start, is_encoder ? Phase::encode : Phase::decode);
      }
      // A module that is called between generations is no part of a step.
      if (is_encoder || (!found_.steps.empty() && uses[layer].calls >= steps))
        found_.steps.back().model_end = span.end();
    }
  }

  // From the first look-up of an embedding to the last product before a token is chosen.
  void open_steps_at_tokens() {
    found_.has_modules = false;
    const auto choice = std::ranges::find_if(timeline_.spans, [this](const Span& span) {
      return chooses_token(profile_, site_of(span));
    });
    if (choice == timeline_.spans.end()) return;
    found_.track = choice->track;
    bool is_open = false;
    for (const Span& span :
         std::ranges::equal_range(timeline_.spans, found_.track, {}, &Span::track)) {
      if (!is_open && is_named(profile_, site_of(span), "aten::embedding")) {
        open_step(span.start, Phase::decode);
        is_open = true;
      }
      if (is_open && is_product(profile_, site_of(span))) {
        found_.steps.back().model_end = std::max(found_.steps.back().model_end, span.end());
      }
      is_open = is_open && !chooses_token(profile_, site_of(span));
    }
  }

  void open_step(Nanoseconds time, Phase phase) {
    const auto next = std::ranges::upper_bound(profile_.runs, time, {}, &profile::Run::start);
    const auto run = static_cast<size_t>(std::max<ptrdiff_t>(next - profile_.runs.begin() - 1, 0));
    found_.steps.push_back({phase, run, time, time, time, time});
  }

  std::span<const Span> spans_between(Nanoseconds start, Nanoseconds end) const {
    const auto place_of = [](const Span& span) { return std::pair(span.track, span.start); };
    const auto from = [&](Nanoseconds time) {
      return std::ranges::lower_bound(timeline_.spans, std::pair(found_.track, time), {}, place_of);
    };
    return {from(start), from(end)};
  }

  // The tokens are the indices of the first embedding, or else the rows of the first projection.
  void read_sizes(GenerationStep& step) const {
    for (const Span& span : spans_between(step.model_start, step.model_end)) {
      const Site& site = site_of(span);
      const bool is_embedding =
          is_named(profile_, site, "aten::embedding") && site.inputs.size() > 1;
      const bool is_projection = step.phase != Phase::encode &&
                                 is_named(profile_, site, "aten::linear") && !site.inputs.empty();
      if (!step.tokens && (is_embedding || is_projection)) {
        const Shape& shape = site.inputs[is_embedding ? 1 : 0].shape;
        if (shape.size() == (is_embedding ? 2 : 3) && shape[0] > 0 && shape[1] > 0) {
          step.batch = shape[0];
          step.tokens = shape[1];
        }
      }
      if (step.cache != CacheUse::unknown || !updates_cache(profile_, site)) continue;
      step.past =
          is_named(profile_, site, "aten::cat") ? length_before_joining(site) : std::nullopt;
      step.cache = step.past ? CacheUse::copied : CacheUse::in_place;
    }
  }

  void name_phases() {
    const GenerationStep* last = nullptr;
    int64_t length = 0;  // Of the sequence, after the last step.
    int64_t last_taken = 0;
    for (GenerationStep& step : found_.steps) {
      const bool goes_on = last != nullptr && last->phase != Phase::encode &&
                           last->run == step.run && last->batch == step.batch;
      last = &step;
      if (step.phase == Phase::encode) continue;
      const int64_t taken = step.tokens.value_or(1);
      const bool starts_anew = step.past == 0 || step.cache == CacheUse::unknown;
      if (goes_on && starts_anew && taken == last_taken + 1 && taken == length + 1) {
        step.cache = CacheUse::none;
        step.tokens = 1;
        step.past = length;
      } else if (taken > 1 || step.past == 0 || (!goes_on && !step.past)) {
        step.phase = Phase::prefill;
        if (step.tokens && !step.past) step.past = 0;
      } else if (step.tokens && !step.past) {
        step.past = length;
      }
      length = step.past.value_or(0) + step.tokens.value_or(1);
      last_taken = taken;
    }
  }

  // A range that the user put around one step belongs to it.
  void set_starts() {
    std::vector<GenerationStep>& steps = found_.steps;
    for (size_t index = 0; index < steps.size(); ++index) {
      GenerationStep& step = steps[index];
      const bool is_first = index == 0 || steps[index - 1].run != step.run;
      const Nanoseconds earliest = index == 0 ? INT64_MIN : steps[index - 1].model_end;
      const Nanoseconds latest =
          index + 1 == steps.size() ? INT64_MAX : steps[index + 1].model_start;
      const std::span<const Span> inside = spans_between(step.model_start, step.model_start + 1);
      for (auto around = static_cast<int32_t>(&inside.back() - timeline_.spans.data());
           around != no_span; around = timeline_.nesting.parents[around]) {
        const Span& span = timeline_.spans[around];
        if (span.start >= earliest && span.end() <= latest)
          step.start = std::min(step.start, span.start);
      }
      if (fills_runs_ && is_first) step.start = profile_.runs[step.run].start;
    }
  }

  // What follows a generation may be anything, so its last step gets only the usual time for
  // sampling.
  void set_ends() {
    std::vector<GenerationStep>& steps = found_.steps;
    const auto goes_on = [&steps](size_t index) {
      return index + 1 < steps.size() && steps[index + 1].run == steps[index].run &&
             (steps[index].phase == Phase::encode || steps[index + 1].phase == Phase::decode);
    };
    std::vector<double> tails;
    for (size_t index = 0; index < steps.size(); ++index) {
      if (!goes_on(index)) continue;
      steps[index].end = steps[index + 1].start;
      tails.push_back(static_cast<double>(steps[index].end - steps[index].model_end));
    }
    const auto usual_tail = static_cast<Nanoseconds>(tails.empty() ? 0 : measure::median(tails));
    for (size_t index = 0; index < steps.size(); ++index) {
      GenerationStep& step = steps[index];
      if (goes_on(index)) continue;
      Nanoseconds latest = profile_.runs.empty() ? INT64_MAX : profile_.runs[step.run].end();
      if (index + 1 < steps.size()) latest = std::min(latest, steps[index + 1].start);
      step.end = fills_runs_ ? latest : std::min(latest, step.model_end + usual_tail);
    }
  }

  const Profile& profile_;
  const Timeline& timeline_;
  bool fills_runs_;
  GenerationSteps found_;
};

}  // namespace

bool is_range(const Profile& profile, const Site& site) {
  const std::string& name = profile.strings[site.name];
  if (site.layer != profile::no_layer || name.starts_with(profile::module_prefix)) return false;
  return site.kind == SiteKind::layer || site.is_range;
}

bool chooses_token(const Profile& profile, const Site& site) {
  return is_named(profile, site, "aten::argmax") || is_named(profile, site, "aten::multinomial");
}

bool updates_cache(const Profile& profile, const Site& site) {
  if (is_named(profile, site, "aten::cat")) return length_before_joining(site).has_value();
  return is_named(profile, site, "aten::index_copy_") && !site.inputs.empty() &&
         site.inputs[0].shape.size() == 4;
}

bool is_product(const Profile& profile, const Site& site) {
  return site.kind == SiteKind::op &&
         graph::category_of_operator(profile.strings[site.name]) == graph::Category::matrix_product;
}

GenerationSteps find_generation_steps(const Profile& profile, const Timeline& timeline,
                                      bool fills_runs) {
  return StepFinder(profile, timeline, fills_runs).find();
}

}  // namespace layerprof::analyze
