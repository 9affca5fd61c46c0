"""ONNX models that are large in one way: very many nodes, or a very deep tree of modules."""

import numpy as np
import onnx
from onnx import helper

CHANNELS = 8


def save(path, nodes, weights):
    """The first node reads the input, and the last writes the output."""
    shape = ["batch", CHANNELS, 4, 4]
    graph = helper.make_graph(
        nodes,
        "large",
        [helper.make_tensor_value_info(nodes[0].input[0], onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, shape)],
        weights,
    )
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), path
    )
    return path


def add_node(nodes, scope, op, *inputs, **attributes):
    """Named as torch.onnx.export would name it. Returns its output."""
    nodes.append(helper.make_node(op, inputs, [f"t{len(nodes)}"], f"{scope}/{op}", **attributes))
    return nodes[-1].output[0]


def add_convolution(nodes, weights, module, value):
    """With weights of its own, or the runtime would merge it with its likes."""
    values = np.random.default_rng(len(nodes)).normal(0, 0.02, (CHANNELS, CHANNELS, 3, 3))
    weights.append(onnx.numpy_helper.from_array(np.float32(values), f"{module}.conv.weight"))
    return add_node(nodes, f"/{module}/conv", "Conv", value, weights[-1].name, pads=[1] * 4)


def residual_blocks(path, node_count):
    """Blocks of four nodes each."""
    nodes, weights, value = [], [], "input"
    for index in range(node_count // 4):
        scope = f"/blocks.{index}"
        branch = add_convolution(nodes, weights, f"blocks.{index}", value)
        branch = add_node(nodes, f"{scope}/relu", "Relu", branch)
        value = add_node(
            nodes, f"{scope}/last", "Tanh", add_node(nodes, scope, "Add", value, branch)
        )
    return save(path, nodes, weights)


def parallel_branches(path, node_count):
    """Convolutions, each with its activation, that all read the input and are then added up."""
    nodes, weights, results = [], [], []
    for index in range(node_count // 2):
        branch = add_convolution(nodes, weights, f"branches.{index}", "input")
        results.append(add_node(nodes, f"/branches.{index}/relu", "Relu", branch))
    add_node(nodes, "", "Sum", *results)
    return save(path, nodes, weights)


def chain(path, node_count, *, has_names=True):
    """Nodes that the runtime can neither fuse nor fold."""
    nodes, value = [], "input"
    for index in range(node_count):
        value = add_node(nodes, f"/blocks.{index}", "Sin", value)
        if not has_names:
            nodes[-1].name = ""
    return save(path, nodes, [])


def nameless_chain(path, node_count):
    return chain(path, node_count, has_names=False)


def weighted_chain(path, node_count):
    """Each node has an initializer of its own."""
    nodes, weights, value = [], [], "input"
    for index in range(node_count):
        weights.append(onnx.numpy_helper.from_array(np.full((4, 4), index, "f"), f"bias{index}"))
        value = add_node(nodes, f"/blocks.{index}", "Add", value, weights[-1].name)
    return save(path, nodes, weights)


def nested_modules(path, depth):
    """Each module computes a sine, and then calls the module `inner` that it holds."""
    nodes, value = [], "input"
    for level in range(1, depth + 1):
        value = add_node(nodes, "/inner" * level, "Sin", value)
    return save(path, nodes, [])
