"""Functions that add one of the engine's operators to a network, with random settings."""

import numpy as np
import onnx

COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
NORMALISATIONS = (
    *("LayerNormalization", "RMSNormalization", "InstanceNormalization", "GroupNormalization"),
)
# Beyond this the runtime refuses a model; none of our operators has changed its meaning since.
NEWEST_OPSET = 23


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


def random_function(net, image, shape):
    op = net.pick(*("Gelu", "Elu", "Softplus", "Erf", "Exp", "Sin", "Cos", "Neg", "Abs"), "", "")
    if op == "Gelu":
        return net.add(op, image, approximate=net.pick("none", "tanh"))
    if op:
        return net.add(op, net.add("Clip", image, np.float32(-4), np.float32(4)))
    positive = net.add("Add", net.add("Abs", image), np.float32(0.5))
    op = net.pick("Log", "Sqrt", "Reciprocal", "Pow")
    exponent = [np.float32(net.pick(2, 3, 0.5, -1, -0.5, 1.3, 0))] if op == "Pow" else []
    return net.add(op, positive, *exponent)


def random_operand(net, shape):
    values = net.floats(*[net.pick(size, size, 1) for size in shape][net.between(0, len(shape)) :])
    return net.fed(values) if net.pick(True, False) else values


def random_selection(net, image, shape):
    """The conditions read inputs alone, so that rounding cannot change them."""
    tests = [
        net.add(net.pick(*COMPARISONS), net.fed(net.floats(*shape).round()), np.float32(0)),
        net.fed(net.floats(*shape[net.between(0, 3) :]) > 0),
    ]
    test = net.pick(*tests, None)
    if test is None:
        test = net.add(net.pick("And", "Or"), net.add("Not", tests[0]), tests[1])
    if net.pick(True, False, False):
        return net.add("Mul", image, net.add("Cast", test, to=onnx.TensorProto.FLOAT))
    return net.add("Where", test, *[image, random_operand(net, shape)][:: net.pick(1, -1)])


def random_chain(net, image, shape):
    """Its steps read earlier steps too, and some of those are also outputs."""
    values = [image]
    for _ in range(net.between(2, 14)):
        op = net.pick("Add", "Sub", "Mul", "Min", "Max", "function", "Tanh", "selection")
        if op == "function":
            values.append(net.add("Tanh", random_function(net, values[-1], shape)))
        elif op == "selection":
            values.append(random_selection(net, values[-1], shape))
        elif op == "Tanh":
            values.append(net.add(op, values[-1]))
        else:
            other = net.pick(*values) if net.pick(True, False) else random_operand(net, shape)
            values.append(net.add(op, *[values[-1], other][:: net.pick(1, -1)]))
    # The offset keeps a result that cancels to zero from magnifying the relative error.
    ends = dict.fromkeys([values[-1], net.pick(*values), net.pick(values[-1], *values)])
    return [net.add("Add", end, np.float32(2)) for end in ends]


def random_normalisation(net, image, shape):
    op, axis = net.pick("Softmax", *NORMALISATIONS), net.between(-3, 3)
    if op == "Softmax":
        return net.add(op, image, axis=axis)
    if op == "InstanceNormalization":
        return net.add(op, image, *net.floats(2, shape[1]), epsilon=1e-3)
    if op == "GroupNormalization":
        groups = net.pick(*(size for size in (1, 2, 3, shape[1]) if shape[1] % size == 0))
        return net.add(op, image, *net.floats(2, shape[1]), num_groups=groups)
    terms = net.floats(1 if op == "RMSNormalization" else net.pick(1, 2), *shape[axis:])
    return net.add(op, image, *terms, axis=axis)


def random_mean(net, image, shape):
    axes = net.random.permutation(4)[: net.between(1, 4)] - net.pick(0, 4)
    shifted = net.add("Add", image, np.float32(1))
    return net.add("ReduceMean", shifted, axes, keepdims=net.pick(0, 1))


def random_matmul(net, image, shape):
    batch = [net.pick(size, 1) for size in shape[:2]][net.between(0, 2) :]
    side = net.pick(1, 5, 33)
    is_left = net.pick(True, False)
    other = [shape[3], side] if is_left else [side, shape[2]]
    values = net.floats(*net.pick([*batch, *other], [*batch, *other], [shape[2 + is_left]]))
    operands = [image, net.fed(values) if net.pick(True, False) else values]
    return net.add("MatMul", *operands[:: 1 if is_left else -1])


def random_pad(net, image, shape):
    mode = net.pick("constant", "edge", "reflect")
    axes = net.random.permutation([2, 3] if mode == "reflect" else 4)[: net.between(1, 4)]
    least = [-2 if mode == "constant" and axis > 1 else 0 for axis in axes] * 2
    pads = np.array([net.between(fewest, 4) for fewest in least])
    padded = net.add("Pad", image, pads, net.pick("", np.float32(1.5)), axes - 4, mode=mode)
    return net.add(net.pick("Identity", "Tanh"), padded)


def random_transposed_conv(net, image, shape):
    groups = net.pick(1, 1, shape[1])
    kernel = net.pick([2, 2], [3, 3], [4, 4], [1, 3], [5, 2])
    strides = [net.between(1, min(3, 2 * side)) for side in kernel]
    outputs = net.pick(1, 2, 9)
    return net.add(
        "ConvTranspose",
        image,
        net.floats(shape[1], outputs, *kernel),
        *net.pick([], [net.floats(groups * outputs)]),
        group=groups,
        strides=strides,
        pads=[net.between(0, side - 1) for side in kernel * 2],
        output_padding=[net.between(0, stride - 1) for stride in strides],
    )


def random_signal_conv(net, image, shape):
    signal = net.add("Reshape", image, [0, 0, -1])
    groups = net.pick(1, 1, shape[1])
    kernel, outputs = net.pick(1, 2, 3, 5, 7), groups * net.pick(1, 2, 17)
    attributes = window_attributes(net, [kernel], is_pool=False)
    weights = net.floats(outputs, shape[1] // groups, kernel)
    return net.add("Conv", signal, weights, net.floats(outputs), group=groups, **attributes)


PROCESSOR_OPERATORS = [
    random_function,
    random_selection,
    random_chain,
    random_normalisation,
    random_mean,
    random_matmul,
    random_pad,
    random_transposed_conv,
    random_signal_conv,
]


def random_step_on_a_cube(net, values, side):
    x, other = values[-1], net.pick(*values)
    kind = net.pick("view", "view", "view", "arithmetic", "arithmetic", "product", "rows")
    axis = net.between(0, 2)
    if kind == "view":
        way = net.pick("Transpose", "Transpose", "Expand", "Concat", "Reshape", "Pad")
        if way == "Transpose":
            return net.add(way, x, perm=net.random.permutation(3).tolist())
        if way == "Expand":
            return net.add(way, net.add("Slice", x, [1], [2], [axis]), [side] * 3)
        if way == "Reshape":
            return net.add(way, net.add("Transpose", net.add(way, x, [side, -1])), [side] * 3)
        if way == "Pad":
            return net.add(way, x, [1, -1], "", [axis])
        twice = net.add(way, x, other, axis=axis)
        return net.add("Slice", twice, [net.pick(0, 1)], [2 * side], [axis], [2])
    if kind == "arithmetic":
        op = net.pick("Add", "Sub", "Max", "Mul", "LeakyRelu", "Tanh", "Sin")
        if op in ("LeakyRelu", "Tanh", "Sin"):
            return net.add(op, x)
        other = random_operand(net, [side] * 3) if op == "Mul" or net.pick(True, False) else other
        return net.add(op, *[x, other][:: net.pick(1, -1)])
    if kind == "product":
        way = net.pick("linear", "Conv", "MatMul")
        if way == "Conv":
            return net.add(way, x, net.floats(side, side, 3, scale=0.5 / side**0.5), pads=[1, 1])
        if way == "linear":
            return net.linear(x, side, side)
        return net.add(way, net.add("Softmax", x), other)
    op = net.pick("Softmax", "ReduceMean", "LayerNormalization", "InstanceNormalization")
    if op == "Softmax":
        return net.add(op, x, axis=axis)
    if op == "ReduceMean":
        return net.add("Add", other, net.add(op, x, [axis], keepdims=net.pick(0, 1)))
    return net.add(op, x, *net.floats(2, side), epsilon=0.1)
