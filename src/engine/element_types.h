// The element types that the engine stores, and what it needs to know about each.
#pragma once

#include <cassert>
#include <cstdint>
#include <string_view>

#include "graph/graph.h"

namespace layerprof::engine {

enum class ElementUse {
  floating,   // Activations and weights, as ordinary numbers.
  quantised,  // Activations and weights, as integers with a scale and a zero point.
  sum,        // Sums of quantised products, and the biases that are added to them.
  size,       // Shapes, axes and indices.
  logical,    // Masks. Kernels hold them as the floats 0 and 1.
};

struct ElementTraits {
  graph::ElementType type;
  std::string_view name;  // As in the names of kernels.
  int64_t bytes;
  ElementUse use;
  // The type in which kernels hold it. Signed bytes are shifted up to be unsigned ones.
  graph::ElementType held_as;
  // The range of a quantised type.
  int32_t lowest = 0;
  int32_t highest = 0;

  constexpr bool is_quantised() const { return use == ElementUse::quantised; }
  // What is added to a value of this type to get the one that kernels hold.
  constexpr int32_t shift() const { return -lowest; }
};

inline constexpr ElementTraits element_types[] = {
    {graph::ElementType::float32, "f32", 4, ElementUse::floating, graph::ElementType::float32},
    {graph::ElementType::uint8, "u8", 1, ElementUse::quantised, graph::ElementType::uint8, 0, 255},
    {graph::ElementType::int8, "s8", 1, ElementUse::quantised, graph::ElementType::uint8, -128,
     127},
    {graph::ElementType::float16, "f16", 2, ElementUse::floating,
     graph::ElementType::float16},  // Only between steps on a GPU.
    {graph::ElementType::int32, "s32", 4, ElementUse::sum, graph::ElementType::int32},
    {graph::ElementType::int64, "s64", 8, ElementUse::size, graph::ElementType::int64},
    {graph::ElementType::boolean, "bool", 1, ElementUse::logical, graph::ElementType::float32},
};

// Null for a type that the engine does not store.
constexpr const ElementTraits* find_traits(graph::ElementType type) {
  for (const ElementTraits& traits : element_types) {
    if (traits.type == type) return &traits;
  }
  return nullptr;
}

// The type must be in the table.
constexpr const ElementTraits& traits_of(graph::ElementType type) {
  const ElementTraits* const traits = find_traits(type);
  assert(traits != nullptr);
  return *traits;
}

constexpr bool is_used_as(graph::ElementType type, ElementUse use) {
  const ElementTraits* const traits = find_traits(type);
  return traits != nullptr && traits->use == use;
}

// Whether a program is made for the tensor's values, and not only for its shape. A list or a column
// of 32-bit integers gives the lengths of sequences.
inline bool holds_sizes(const graph::Tensor& tensor) {
  return is_used_as(tensor.type, ElementUse::size) ||
         (tensor.type == graph::ElementType::int32 && tensor.shape &&
          (tensor.shape->size() <= 1 || (tensor.shape->size() == 2 && tensor.shape->back() == 1)));
}

// One element of such a tensor's data.
inline int64_t size_at(const void* data, graph::ElementType type, size_t index) {
  return type == graph::ElementType::int32 ? static_cast<const int32_t*>(data)[index]
                                           : static_cast<const int64_t*>(data)[index];
}

}  // namespace layerprof::engine
