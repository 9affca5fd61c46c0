"""Each operator that the engine claims, against the ONNX standard and against ONNX Runtime."""

import collections
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from plugin_support import (
    Network,
    assert_agrees,
    assignment,
    plugin_session,
    runtime_session,
)

CLAIMED = {
    *("Conv", "Gemm", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "ReduceMean"),
    *("Add", "Sub", "Mul", "Div", "PRelu", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid"),
    *("HardSwish", "Tanh", "BatchNormalization", "Identity", "Reshape", "Flatten", "Squeeze"),
    *("Unsqueeze", "Transpose", "DepthToSpace", "Concat", "Resize", "Shape"),
    *("DeformConv", "ReduceSum", "Slice", "Split", "Expand"),
}
# These take data at every input. The others' further inputs are weights and settings.
ALL_DATA = {"Add", "Sub", "Mul", "Div", "PRelu", "Concat"}
# Beyond this the runtime refuses a model; none of our operators has changed its meaning since.
NEWEST_OPSET = 23


def standard_cases():
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases(None)
    for case in cases:
        nodes = case.model.graph.node
        first = case.model.graph.input[0].type.tensor_type if case.model.graph.input else None
        if len(nodes) == 1 and nodes[0].op_type in CLAIMED and first.elem_type == 1:
            yield case


def with_constant_settings(case):
    """The standard feeds weights as inputs; in a real model, and for us, they are constants."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = 10
    model.opset_import[0].version = min(model.opset_import[0].version, NEWEST_OPSET)
    values = dict(
        zip([entry.name for entry in model.graph.input], case.data_sets[0][0], strict=True)
    )
    if model.graph.node[0].op_type not in ALL_DATA:
        for entry in model.graph.input[1:]:
            array = np.asarray(values.pop(entry.name))
            model.graph.initializer.append(numpy_helper.from_array(array, entry.name))
        del model.graph.input[1:]
    return model, {name: np.asarray(value) for name, value in values.items()}


def test_the_standards_node_tests_pass_for_all_that_we_claim(device):
    claimed = CLAIMED if device == "cpu" else CLAIMED - {"DeformConv"}
    passed = collections.Counter()
    for case in standard_cases():
        op = case.model.graph.node[0].op_type
        if op not in claimed:
            continue
        model, feeds = with_constant_settings(case)
        session = plugin_session(model, optimise=False, claim="everything", device=device)
        if assignment(session)[1]:
            continue
        rtol = 2e-3 if device == "cuda" and op in ("Conv", "Gemm") else case.rtol
        for actual, expected in zip(session.run(None, feeds), case.data_sets[0][1], strict=True):
            assert actual.shape == expected.shape, case.name
            np.testing.assert_allclose(actual, expected, rtol, 1e-6, err_msg=case.name)
        passed[op] += 1
    # The standard has no case of a mean over an image's height and width; the next test has.
    assert set(passed) == claimed - {"ReduceMean"}
    assert passed.total() >= 150


def window_attributes(net, kernel, *, is_pool):
    attributes = {"strides": [net.pick(1, 1, 2, 3) for _ in kernel]}
    if net.pick(True, False, False):
        attributes["auto_pad"] = net.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        attributes["strides"] = np.minimum(attributes["strides"], np.add(kernel, 1)).tolist()
    else:
        attributes["pads"] = [int(net.random.integers(side + (not is_pool))) for side in kernel * 2]
        attributes["dilations"] = [net.pick(1, 1, 2) for _ in kernel]
    return attributes


def random_conv(net, image, shape):
    groups = net.pick(1, 1, shape[1], *(size for size in (2, 3) if shape[1] % size == 0))
    kernel = net.pick([1, 1], [3, 3], [3, 3], [5, 5], [1, 3], [2, 4])
    outputs = groups * net.pick(1, 1, 2, 9)
    weights = net.floats(outputs, shape[1] // groups, *kernel, scale=0.3)
    bias = net.pick([], [net.floats(outputs)])
    attributes = window_attributes(net, kernel, is_pool=False)
    return net.add("Conv", image, weights, *bias, group=groups, **attributes)


def random_pool(net, image, shape):
    if net.pick(True, False, False):
        op = net.pick("GlobalAveragePool", "GlobalMaxPool", "ReduceMean")
        if op != "ReduceMean":
            return net.add(op, image)
        return net.add(op, image, np.array(net.pick([2, 3], [-1, -2])), keepdims=net.pick(0, 1))
    kernel = [net.pick(1, 2, 3), net.pick(2, 3)]
    attributes = window_attributes(net, kernel, is_pool=True)
    if net.pick(True, False):
        return net.add(
            "MaxPool", image, kernel_shape=kernel, ceil_mode=net.pick(0, 1), **attributes
        )
    attributes.update(count_include_pad=net.pick(0, 1), ceil_mode=net.pick(0, 1))
    return net.add("AveragePool", image, kernel_shape=kernel, **attributes)


def random_arithmetic(net, image, shape):
    other = [net.pick(size, 1) for size in shape][net.random.integers(5) :]
    op = net.pick("Add", "Sub", "Mul", "Div", "PRelu", "BatchNormalization")
    if op == "BatchNormalization":
        scale, shift, mean, variance = net.floats(4, shape[1])
        return net.add(op, image, scale, shift, mean, np.abs(variance) + 0.1)
    if op == "Div":
        return net.add(op, image, np.abs(net.floats(*other)) + np.float32(0.5))
    operand = net.input(*other) if net.pick(True, False) else net.floats(*other)
    return net.add(
        op, *([image, operand] if op == "PRelu" else [image, operand][:: net.pick(1, -1)])
    )


def random_activation(net, image, shape):
    op = net.pick("Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "")
    if op == "Clip":
        return net.add(op, image, net.pick("", np.float32(-0.3)), net.pick("", np.float32(0.6)))
    if op:
        return net.add(op, image)
    return net.add("Mul", net.add(net.pick("Sigmoid", "HardSigmoid"), image), image)


def random_resize(net, image, shape):
    attributes = {
        "mode": net.pick("nearest", "linear"),
        "nearest_mode": net.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": net.pick(
            "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
    }
    if net.pick(True, False):
        scales = np.array([1, 1, net.pick(0.5, 1, 2, 3), net.pick(0.75, 1.5, 2)], np.float32)
        return net.add("Resize", image, "", scales, **attributes)
    sizes = np.array([*shape[:2], *net.random.integers(1, 20, 2)])
    return net.add("Resize", image, "", "", sizes, **attributes)


def random_movement(net, image, shape):
    kind = net.pick("Transpose", "Concat", "Flatten", "DepthToSpace", "shuffle", "Gemm")
    if kind == "Transpose":
        return net.add("Relu", net.add(kind, image, perm=net.random.permutation(4).tolist()))
    if kind == "Concat":
        axis = int(net.random.integers(-4, 4))
        other = list(shape)
        other[axis] = net.pick(1, 5)
        return net.add(kind, image, net.input(*other), image, net.floats(*other), axis=axis)
    if kind == "Flatten":
        return net.add(kind, image, axis=int(net.random.integers(-4, 5)))
    if kind == "DepthToSpace":
        wide = net.conv(image, shape[1], 4 * net.pick(1, 5), 1)
        return net.add(kind, wide, blocksize=2, mode=net.pick("DCR", "CRD"))
    if kind == "shuffle":
        halves = net.add("Reshape", net.add("Concat", image, image, axis=1), [0, 2, -1, *shape[2:]])
        mixed = net.add("Transpose", halves, perm=[0, 2, 1, 3, 4])
        return net.conv(net.add("Reshape", mixed, [0, -1, *shape[2:]]), 2 * shape[1], 3)
    transposed = net.pick(0, 1)
    weights = net.floats(*[int(np.prod(shape[1:])), 11][:: 1 - 2 * transposed])
    addend = net.pick([], [net.floats(11)], [net.floats(shape[0], 1)], [net.floats()])
    flat = net.add("Flatten", image)
    return net.add(kind, flat, weights, *addend, transB=transposed, alpha=0.5, beta=2.0)


def random_part(net, image, shape):
    """A view of some of the image, which then leaves the engine or is computed on."""
    kind, axis = net.pick("Slice", "Split", "Gather", "stack", "Expand"), net.pick(0, 1, 1, -2, 3)
    if kind == "Slice":
        bounds = [[net.pick(0, 1, -1, -99)], [net.pick(2, -1, 2**62)], [axis], [net.pick(1, 1, 3)]]
        part = net.add(kind, image, *map(np.array, bounds))
    elif kind == "Split":
        part = net.pick(*net.split(image, [shape[axis] - 1, 1], axis))
    elif kind == "Gather":
        part = net.add(kind, image, np.array(net.pick(0, -1)), axis=axis)
    elif kind == "stack":
        frames = [net.add("Unsqueeze", one, [1]) for one in (image, net.add("Tanh", image))]
        folded = net.add("Reshape", net.add("Concat", *frames, axis=1), [-1, *shape[1:]])
        part = net.add("Slice", folded, [1], [shape[0] + 1], [0])
        return net.add("Add", part, net.conv(part, shape[1], shape[1]))
    else:
        column = net.add("Slice", image, [0], [1], [axis])
        part = net.add(kind, column, np.array([net.pick(1, 2), *shape]))
    then = net.pick("Identity", "Sigmoid", "Mul", "Flatten")
    return net.add(then, *[part] * (2 if then == "Mul" else 1))


def random_sum(net, image, shape):
    axes = np.array(net.pick([1], [1], [-1], [0, 2], [2, 3], [3, 1, 0, 2]))
    total = net.add("ReduceSum", image, axes, keepdims=net.pick(1, 1, 0))
    keeps_axes = net.nodes[-1].attribute[0].i
    return net.add("Mul", image, total) if keeps_axes else total


RANDOM_OPERATORS = [
    random_conv,
    random_pool,
    random_arithmetic,
    random_activation,
    random_resize,
    random_movement,
    random_part,
    random_sum,
]


@pytest.mark.parametrize("make", RANDOM_OPERATORS)
def test_random_operators_agree_with_the_runtime_in_either_layout(make, device):
    declined = []
    seeds = range(200 if device == "cpu" else 32)
    for seed in seeds:
        net = Network(seed)
        shape = [
            net.pick(1, 2),
            net.pick(1, 3, 8, 18, 37),
            *net.random.integers(7, 14, 2).tolist(),
        ]
        image = net.input(*shape)
        if seed % 2:  # After a convolution it is channels-last, and may be fused.
            image = net.conv(image, shape[1], shape[1])
        model = net.model(make(net, image, shape))
        feeds = {
            entry.name: net.floats(*[size.dim_value for size in entry.type.tensor_type.shape.dim])
            for entry in net.inputs
        }
        options = {"device": device, "fuse": int(seed % 7 > 0)}
        if device == "cuda":
            options["precision"] = "fp16" if seed % 4 > 1 else "tf32"
        session = plugin_session(model, optimise=False, claim="everything", **options)
        tolerance = 2e-5 if device == "cpu" else 1e-2
        try:
            declined += assignment(session)[1]
            assert_agrees(session, runtime_session(model, optimise=False), feeds, tolerance)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {onnx.printer.to_text(model.graph.node[-1])} on {shape}")
            raise
    # Only where the runtime and the standard disagree.
    assert set(declined) <= {"AveragePool", "Resize"}
    assert len(declined) < len(seeds) / 4
