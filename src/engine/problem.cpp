#include "engine/problem.h"

#include <algorithm>
#include <type_traits>

namespace layerprof::engine {
namespace {

// Calls `visit(std::type_identity<Kind>())` for each kind in the list.
template <typename Visit, typename... Kinds>
void for_each_kind(std::type_identity<std::variant<Kinds...>> /*list*/, const Visit& visit) {
  (visit(std::type_identity<Kinds>()), ...);
}

constexpr std::type_identity<Problem> all_kinds;

}  // namespace

std::string key_of(const Problem& problem) {
  return std::visit([](const auto& kind) { return kind.key(); }, problem);
}

std::string_view plan_tag_of(const Problem& problem) {
  return std::visit([]<typename Kind>(const Kind&) { return Kind::plan_tag; }, problem);
}

int plan_version_of(const Problem& problem) {
  return std::visit([]<typename Kind>(const Kind&) { return Kind::plan_version; }, problem);
}

int newest_plan_version() {
  int newest = 1;
  for_each_kind(all_kinds, [&]<typename Kind>(std::type_identity<Kind>) {
    newest = std::max(newest, Kind::plan_version);
  });
  return newest;
}

std::optional<Problem> parse_problem(std::string_view tag, std::string_view key) {
  std::optional<Problem> found;
  for_each_kind(all_kinds, [&]<typename Kind>(std::type_identity<Kind>) {
    if (Kind::plan_tag != tag) return;
    const std::optional<Kind> problem = Kind::from_key(key);
    if (problem && problem->key() == key) found = *problem;
  });
  return found;
}

}  // namespace layerprof::engine
