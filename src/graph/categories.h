// What kind of work an operator or a GPU kernel does. The FLOP counts, the findings and the HTML
// report all ask here, so that none of them guesses from a piece of a name.
#pragma once

#include <cstdint>
#include <string_view>

namespace layerprof::graph {

// A name that stands for several operators has the category that comes last here.
enum class Category : uint8_t {
  unknown,
  control,     // It only runs the nodes of a body.
  view,        // It gives a tensor another shape or name, and moves nothing.
  copy,        // It moves, fills or selects elements, and does no arithmetic.
  conversion,  // It changes the type of the elements.
  layout,      // It puts the same elements in another order.
  lookup,      // It reads some rows of a table.
  elementwise,
  resampling,
  pooling,
  reduction,
  normalisation,  // Softmax too.
  recurrence,
  matrix_product,
  convolution,
  attention,
  communication,
};

// For people: "matrix products". The unknown category's name is empty.
std::string_view name_of(Category category);

// Of one of ONNX's or ONNX Runtime's operators, spelt exactly as they spell it.
Category category_of_onnx_operator(std::string_view op);

// Of any tool's operator or type of layer: "FusedConv", "aten::add_", "Conv2d", "Conv + Relu".
Category category_of_operator(std::string_view name);

// Of a layer that has a name but no type, if the name ends in an operator's: "block1.relu_2".
Category category_of_layer_name(std::string_view name);

// Of a GPU kernel, by the name of its function.
Category category_of_kernel(std::string_view name);

// Whether a compiler made the kernel by fusing operators, as PyTorch's Inductor does.
bool is_fused_by_compiler(std::string_view kernel);

}  // namespace layerprof::graph
