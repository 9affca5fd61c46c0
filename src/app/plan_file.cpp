#include "app/plan_file.h"

#include <fmt/format.h>

#include <utility>

#include "platform/files.h"

namespace layerprof::app {
namespace {

using engine::PlanSection;

bool has(const auto& table, const auto& key, const auto& value) {
  const auto found = table.find(key);
  return found != table.end() && found->second == value;
}

// A three-way merge: `ours` and `theirs` are both changed copies of `base`.
PlanSection merge(const PlanSection& base, const PlanSection& ours, const PlanSection& theirs) {
  PlanSection merged = ours;
  for (const auto& [problem, entry] : theirs.entries) {
    engine::PlanEntry& kept = merged.entries.try_emplace(problem, entry).first->second;
    if (has(base.entries, problem, entry)) continue;
    if (has(base.entries, problem, kept) || entry.trials > kept.trials) kept = entry;
  }
  for (const auto& [group, bytes] : theirs.bands) {
    int64_t& kept = merged.bands.try_emplace(group, bytes).first->second;
    if (has(base.bands, group, kept)) kept = bytes;
  }
  for (const auto& [layer, arithmetic] : theirs.precisions) {
    if (!base.precisions.contains(layer)) merged.precisions.try_emplace(layer, arithmetic);
  }
  for (const auto& [layer, arithmetic] : base.precisions) {
    if (!has(ours.precisions, layer, arithmetic)) continue;
    merged.precisions.erase(layer);
    if (theirs.precisions.contains(layer)) merged.precisions[layer] = theirs.precisions.at(layer);
  }
  for (const std::string& group : theirs.vetoes) {
    if (!base.vetoes.contains(group)) merged.vetoes.insert(group);
  }
  for (const std::string& group : base.vetoes) {
    if (!theirs.vetoes.contains(group)) merged.vetoes.erase(group);
  }
  return merged;
}

}  // namespace

PlanFile::PlanFile(std::filesystem::path path, engine::PlanTarget target)
    : path_(std::move(path)), target_(std::move(target)) {
  try {
    check_writable(path_);
  } catch (const Error& error) {
    throw Error(fmt::format("{}; --plan names another file", error.what()));
  }
  section = saved_ = read()[target_];
}

void PlanFile::save() {
  update_file(path_, [this] {
    engine::Plan plan = read();
    const auto [stored, is_new] = plan.try_emplace(target_, section);
    if (!is_new) stored->second = merge(saved_, section, stored->second);
    return engine::format_plan(plan);
  });
  saved_ = section;
}

engine::Plan PlanFile::read() {
  if (!std::filesystem::exists(path_)) return {};
  const std::string text = read_file(path_);
  try {
    return engine::parse_plan(text);
  } catch (const engine::DamagedPlan& error) {
    const std::filesystem::path copy = path_.string() + ".damaged";
    if (!text.empty() && warnings.empty()) {
      write_file(copy, text);
      warnings.push_back(
          {profile::WarningKind::damaged_input,
           fmt::format("The plan {} {}, so tuning started afresh. What it held is in {}.",
                       path_.filename().string(), error.what(), copy.filename().string())});
    }
    return {};
  } catch (const Error& error) {
    throw Error(fmt::format("{} {}, and was left as it is; name another file with --plan",
                            path_.string(), error.what()));
  }
}

}  // namespace layerprof::app
