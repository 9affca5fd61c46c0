// Arithmetic that works element by element, for the operators that are built from it.
#pragma once

#include <optional>
#include <vector>

#include "engine/operators/builder.h"

namespace layerprof::engine {

// An operation on a node's first inputs, and a function of its result.
struct ElementwiseOperation {
  Elementwise::Kind kind = Elementwise::Kind::identity;
  Activation activation;
};

// What the node computes, if it is one such operation.
std::optional<ElementwiseOperation> arithmetic_of(const graph::Graph& graph,
                                                  const graph::Node& node);

// Adds the step, unless its result is a constant. The operands are broadcast against each other.
View apply(Builder& builder, Elementwise::Kind kind, std::vector<View> operands,
           Activation activation = {}, const Encoding& encoding = {});

}  // namespace layerprof::engine
