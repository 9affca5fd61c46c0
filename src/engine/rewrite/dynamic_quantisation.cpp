// Dynamic quantisation. The engine never stores the bytes or the integer sums: each product
// quantises its rows as it reads them, and gives its sums as floats. So DynamicQuantizeLinear, the
// products and the casts after them are taken together or not at all.
#include <algorithm>

#include "engine/operators/matrices.h"
#include "engine/rewrite/editor.h"

namespace layerprof::engine {
namespace {

using graph::ElementType;
using graph::Node;
using graph::TensorId;

// The nodes that pass on 32-bit integers, and the casts at their ends.
struct IntegerPath {
  std::vector<Node*> carriers;
  std::vector<Node*> casts;
};

// The quantiser writes a convolution's bias as Reshape(Cast(Floor(bias / scale))). Floats hold
// those whole numbers just as well.
bool add_bias_path(const Editor& editor, TensorId bias, IntegerPath& path) {
  Node* const reshape = editor.producer(bias, "Reshape");
  Node* const cast = editor.producer(reshape != nullptr ? reshape->input(0) : bias, "Cast");
  if (cast == nullptr || editor.producer(cast->input(0), "Floor") == nullptr) return false;
  if (reshape != nullptr && editor.only_reader(*cast, "Reshape") == nullptr) return false;
  if (editor.readers(bias).size() != 1 || editor.is_output(bias)) return false;
  if (reshape != nullptr) path.carriers.push_back(reshape);
  path.casts.push_back(cast);
  return true;
}

bool add_path_after(const Editor& editor, Node& product, IntegerPath& path) {
  Node* last = &product;
  if (Node* const add = editor.only_reader(product, "Add")) {
    if (!add_bias_path(editor, other_input(*add, product.outputs[0]), path)) return false;
    path.carriers.push_back(last = add);
  }
  Node* const cast = editor.only_reader(*last, "Cast");
  path.casts.push_back(cast);
  return cast != nullptr && editor.graph.tensors[cast->outputs[0]].type == ElementType::float32;
}

}  // namespace

void adopt_dynamic_quantisation(Editor& editor, Node& node) {
  if (!is_standard(node, "DynamicQuantizeLinear") || node.outputs.size() != 3 ||
      std::ranges::count(node.outputs, graph::no_tensor) > 0) {
    return;
  }
  const TensorId bytes = node.outputs[0];
  const TensorId zero = node.outputs[2];
  if (editor.is_output(bytes) || editor.is_output(zero) ||
      editor.readers(bytes) != editor.readers(zero)) {
    return;
  }
  std::vector<Node*> products;
  IntegerPath path;
  for (const graph::NodeId id : editor.readers(bytes)) {
    Node& product = editor.graph.nodes[id];
    if (product.input(0) != bytes || product.input(2) != zero ||
        !suits_integer_kernel(editor.graph, product) || !add_path_after(editor, product, path)) {
      return;
    }
    products.push_back(&product);
  }

  products.push_back(&node);
  for (Node* const own : products) own->domain = own_domain;
  for (Node* const cast : path.casts) {
    cast->op = "Identity";
    cast->attributes.clear();
  }
  for (const std::vector<Node*>* const list : {&products, &path.carriers, &path.casts}) {
    for (const Node* const changed : *list) {
      for (const TensorId id : changed->outputs)
        editor.graph.tensors[id].type = ElementType::float32;
    }
  }
}

}  // namespace layerprof::engine
