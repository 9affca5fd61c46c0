// The plan file: what the tuner chose, by processor, number of threads and problem.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "engine/choice.h"
#include "engine/problem.h"
#include "platform/error.h"

namespace layerprof::engine {

struct PlanTarget {
  std::string processor;  // A processor with its instruction set, or a GPU with its precision.
  int threads = 1;        // 0 for a GPU.

  auto operator<=>(const PlanTarget&) const = default;
};

struct PlanEntry {
  Choice choice;
  int trials = 0;  // How many candidates were tried, from the front of the list.

  bool operator==(const PlanEntry&) const = default;
};

// The lower precision of some layers, by the keys that LayerMatrices gives them.
using Precisions = std::map<std::string, Arithmetic, std::less<>>;

struct PlanSection {
  std::map<Problem, PlanEntry> entries;
  std::set<std::string, std::less<>> vetoes;  // Keys of groups that the runtime runs faster.
  // The size of a band in bytes, or 0 for no bands. By a group's key and its inputs' shapes.
  std::map<std::string, int64_t, std::less<>> bands;
  Precisions precisions;

  bool operator==(const PlanSection&) const = default;
};

using Plan = std::map<PlanTarget, PlanSection>;

// The file starts like a plan of a version that we know, so it is safe to replace.
class DamagedPlan : public Error {
 public:
  using Error::Error;
};

// Uses the oldest version of the format that can hold the plan.
std::string format_plan(const Plan& plan);

// Throws DamagedPlan, or Error if this is no plan or one of a newer version. The messages follow
// the file's name: "is damaged: ...".
Plan parse_plan(std::string_view text);

struct UsablePlan {
  PlanSection section;
  std::string warning;  // Why the section is empty, if the plan cannot be used.
};

// The part of a plan file that is meant for `target`. Throws Error only if it cannot be read.
UsablePlan load_plan(const std::string& path, const PlanTarget& target);

// 64-bit FNV-1a.
uint64_t fingerprint(std::string_view text);

}  // namespace layerprof::engine
