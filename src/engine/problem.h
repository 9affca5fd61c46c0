// A problem is a computation with all its sizes known, for which there is a choice of kernels.
// Plans, the tuner and the choice of kernels serve every kind of problem in the list below.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "engine/problems/convolutions.h"
#include "engine/problems/kind.h"
#include "engine/problems/matrix_product.h"

namespace layerprof::engine {

template <ProblemKind... Kinds>
using OneOf = std::variant<Kinds...>;

using Problem = OneOf<  // One line for each kind.
    FloatConv,          //
    IntegerConv,        //
    MatrixProduct,      //
    DeformableConv>;

// Its name in plans and profiles.
std::string key_of(const Problem& problem);

// The first field of its line in a plan, and the oldest version of the format that has such lines.
std::string_view plan_tag_of(const Problem& problem);
int plan_version_of(const Problem& problem);
// The highest such version among all kinds.
int newest_plan_version();

// Reads the first two fields of a plan's line. Nothing unless they name a valid problem.
std::optional<Problem> parse_problem(std::string_view tag, std::string_view key);

}  // namespace layerprof::engine
