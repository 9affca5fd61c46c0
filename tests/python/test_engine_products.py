"""Matrix products, in floats and quantised, with what is fused before and after them."""

import math

import numpy as np
import onnx
import onnx.reference
import pytest
from onnxruntime import quantization
from plugin_support import (
    IS_ARM,
    MICROSOFT,
    VARIANTS,
    Network,
    assert_agrees,
    assignment,
    check_seeds,
    engine_session,
    engine_steps,
    plugin_session,
    relative_error,
    runtime_session,
    variant,
)

HALF, ONE = np.float32(0.5), np.float32(1)


def gelu_of_erf(net, x):
    curve = net.add("Add", net.add("Erf", net.add("Div", x, np.float32(2**0.5))), ONE)
    return net.add("Mul", net.add("Mul", x, curve), HALF)


def gelu_halved_first(net, x):
    curve = net.add("Add", ONE, net.add("Erf", net.add("Mul", x, np.float32(0.5**0.5))))
    return net.add("Mul", net.add("Mul", HALF, x), curve)


def gelu_of_tanh(net, x, cubic=0.044715):
    cube = net.add("Mul", net.add("Pow", x, np.float32(3)), np.float32(cubic))
    inner = net.add("Mul", net.add("Add", x, cube), np.float32(math.sqrt(2 / math.pi)))
    return net.add("Mul", net.add("Mul", x, HALF), net.add("Add", net.add("Tanh", inner), ONE))


ACTIVATIONS = {
    "erf": gelu_of_erf,
    "erf, halved first": gelu_halved_first,
    "tanh": gelu_of_tanh,
    "Gelu": lambda net, x: net.add("Gelu", x),
    "SiLU": lambda net, x: net.add("Mul", x, net.add("Sigmoid", x)),
    "Relu": lambda net, x: net.add("Relu", x),
    "QuickGelu": lambda net, x: net.add("QuickGelu", x, alpha=1.702, domain=MICROSOFT),
}


def test_products_with_any_epilogue_agree_with_the_runtime():
    def build(net):
        rows = net.pick([1], [2], [5], [1, 13], [3, 23], [130])
        depth, columns = net.pick(1, 7, 64, 300), net.pick(1, 15, 64, 97, 200)
        x = net.fed(net.floats(*rows, depth))
        if len(rows) == 1 and net.pick(True, False):
            weights = net.floats(columns, depth, scale=depth**-0.5)
            addend = net.floats(*net.pick([columns], [*rows, columns], [1]))
            values = [net.add("Gemm", x, weights, addend, transB=1, alpha=net.pick(1.0, 0.5))]
        else:
            values = [net.linear(x, depth, columns)]
        for _ in range(net.between(0, 4)):
            kind = net.pick("activation", "gate", "residual", "scale")
            if kind == "activation":
                values.append(net.pick(*ACTIVATIONS.values())(net, values[-1]))
                continue
            if kind == "gate":
                other = net.linear(x, depth, columns)
            elif kind == "residual":
                other = net.fed(net.floats(*net.pick([*rows, columns], [*rows, 1], [columns])))
            else:
                other = net.floats(*net.pick([], [columns]))
            op = "Mul" if kind == "gate" else net.pick("Add", "Sub", "Mul")
            values.append(net.add(op, *[values[-1], other][:: net.pick(1, -1)]))
        ends = dict.fromkeys([values[-1], net.pick(values[-1], *values)])
        return [net.add("Add", end, net.fed(np.float32(4))) for end in ends]

    check_seeds(build, 80, opset=20)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_feed_forward_block_is_two_steps(name):
    net = Network(opset=20)
    x = net.fed(net.floats(2, 9, 24))
    hidden = ACTIVATIONS[name](net, net.linear(x, 24, 40))
    model = net.model(net.add("Add", net.linear(hidden, 40, 24), x))
    assert_agrees(engine_session(model), runtime_session(model), net.feeds, 1e-5)
    assert [op in ("MatMul", "Gemm") for op, _ in engine_steps(model, net.feeds)] == [True] * 2


def test_a_function_that_is_nearly_gelu_is_not_replaced_by_it():
    check_seeds(lambda net: gelu_of_tanh(net, net.fed(net.floats(500, scale=2)), 0.046), 1, 2e-6)


@pytest.mark.parametrize("op", ["BiasGelu", "FastGelu"])
def test_the_runtimes_gelus_with_a_bias_agree_with_it(op):
    def build(net):
        width = net.pick(1, 17, 64)
        x = net.fed(net.floats(2, 5, width, scale=3))
        x = net.linear(x, width, width) if net.pick(True, False) else x
        bias = [net.floats(width)] if op == "BiasGelu" or net.pick(True, False) else []
        return net.add(op, x, *bias, domain=MICROSOFT)

    check_seeds(build, 10)


def spelled_norm(net, x, axis, terms, *, centres):
    """Returns the result, and a value from the middle."""
    if centres:
        x = net.add("Sub", x, net.add("ReduceMean", x, [axis]))
    square = net.add("Pow", x, np.float32(2)) if net.pick(True, False) else net.add("Mul", x, x)
    root = net.add("Sqrt", net.add("Add", net.add("ReduceMean", square, [axis]), np.float32(1e-3)))
    way = net.pick("Div", "Reciprocal", "one over")
    if way == "Div":
        result = net.add("Div", x, root)
    else:
        inverse = net.add(way, root) if way == "Reciprocal" else net.add("Div", ONE, root)
        result = net.add("Mul", x, inverse)
    for op, term in zip(("Mul", "Add"), terms, strict=False):
        result = net.add(op, *[result, term][:: net.pick(1, -1)])
    return result, net.pick(root, square)


def test_spelled_out_normalisations_agree_with_the_runtime():
    def build(net):
        shape, axis = [net.pick(1, 3), net.pick(4, 16, 33), net.pick(4, 16, 70)], net.pick(-1, 1, 2)
        x = net.fed(net.floats(*shape) + ONE)
        if net.pick(True, False):  # Then its channels are last.
            x = net.add("Conv", x, net.floats(shape[1], shape[1], 1))
        sizes = [], shape[2:], [shape[1], 1], shape, [2, 1, 1, 1]
        terms = [net.floats(*net.pick(*sizes)) for _ in range(net.between(0, 2))]
        result, middle = spelled_norm(net, x, axis, terms, centres=net.pick(True, False))
        return net.pick([result], [result], [result, middle])

    check_seeds(build, 70)


@pytest.mark.parametrize(("centres", "op"), [(1, "LayerNormalization"), (0, "RMSNormalization")])
def test_a_spelled_out_normalisation_is_one_step(centres, op):
    net = Network()
    x = net.fed(net.floats(2, 5, 24))
    result, _ = spelled_norm(net, x, -1, net.floats(1 + centres, 24), centres=centres)
    assert [name for name, _ in engine_steps(net.model(result), net.feeds)] == [op]


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_normalisations_with_a_residual_agree_with_the_runtime(op):
    def build(net):
        batch, rows, width = net.pick(1, 3), net.pick(1, 7), net.pick(4, 33, 128)
        x = net.fed(net.floats(batch, rows, width))
        x = net.linear(x, width, width) if net.pick(True, False) else x
        skip = net.fed(net.floats(*net.pick([batch], [batch], [1], []), rows, width))
        terms = net.floats(net.between(1, 2 if "Simplified" in op else 3), width)
        result = net.add(op, x, skip, *terms, epsilon=1e-5, domain=MICROSOFT)
        if net.pick(True, False):
            return result
        net.nodes[-1].output.extend(["", "", "sum"])
        return result, "sum"

    check_seeds(build, 25)


def test_layer_normalisation_is_exact_far_from_zero():
    net = Network()
    x = net.floats(3, 770) + np.float32(1000)
    model = net.model(net.add("LayerNormalization", net.fed(x), np.ones(770, np.float32)))
    exact = x.astype(np.float64)
    expected = (exact - exact.mean(-1, keepdims=True)) / exact.std(-1, keepdims=True)
    for options in VARIANTS:
        (actual,) = engine_session(model, **options).run(None, net.feeds)
        assert relative_error(actual, expected.astype(np.float32)) < 2e-4, options


def packed(codes, bits):
    if bits == 8:
        return codes.astype(np.uint8)
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, codes.shape[-1] % 2)])
    return (codes[..., ::2] | codes[..., 1::2] << 4).astype(np.uint8)


def block_product(net, x, depth, columns, bits, level, *, has_zeros=False, block=32):
    """Returns the result, and the weights and the bias in double precision."""
    blocks = -(-depth // block)
    codes = net.random.integers(0, 2**bits, (columns, blocks, block))
    zeros = net.random.integers(0, 2**bits, (columns, blocks))
    scales = net.floats(columns, blocks, scale=2.0**-bits)
    bias = net.pick(None, net.floats(columns))
    inputs = [packed(codes, bits), scales.ravel(), packed(zeros, bits).ravel() if has_zeros else ""]
    inputs += [] if bias is None else ["", bias]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    result = net.add("MatMulNBits", x, *inputs, **sizes, accuracy_level=level, domain=MICROSOFT)
    weights = (codes - (zeros[..., None] if has_zeros else 2 ** (bits - 1))) * scales[..., None]
    return result, weights.reshape(columns, -1)[:, :depth].T, 0 if bias is None else bias


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("bits", [4, 8])
def test_block_quantised_products_are_as_exact_as_their_level_asks(bits, level, has_zeros):
    for seed in range(25):
        net = Network(seed)
        depth, columns = net.pick(5, 32, 75, 96, 288, 515), net.pick(1, 15, 64, 83)
        block, x = (
            net.pick(32, 32, 64, 128),
            net.floats(*net.pick([1], [2], [1, 5], [2, 19]), depth),
        )
        x[..., : net.pick(0, 32)] = 0
        result, weights, bias = block_product(
            net, net.fed(x), depth, columns, bits, level, has_zeros=has_zeros, block=block
        )
        (actual,) = engine_session(net.model(result), **variant(seed)).run(None, net.feeds)
        allowed = 1e-5 * (np.abs(x) @ np.abs(weights) + np.abs(bias))
        if level == 4:  # Each input may be off by half a step of its block's 8-bit scale.
            sizes = np.pad(np.abs(x), [(0, 0)] * (x.ndim - 1) + [(0, -depth % block)])
            steps = sizes.reshape(*x.shape[:-1], -1, block).max(-1) / 127
            allowed += np.repeat(steps / 2, block, -1)[..., :depth] @ np.abs(weights)
        expected = x @ weights + bias
        assert actual.shape == expected.shape
        assert (np.abs(actual - expected) <= allowed).all(), seed


@pytest.mark.parametrize("level", [0, 4])
def test_a_gated_block_of_quantised_products_agrees_with_the_runtime(level):
    def build(net):
        x = net.fed(net.floats(1, net.pick(1, 3, 40), 64))
        gate, up = (block_product(net, x, 64, 96, 4, level)[0] for _ in range(2))
        hidden = net.add("Mul", ACTIVATIONS["SiLU"](net, gate), up)
        return net.add("Add", block_product(net, hidden, 96, 64, 4, level)[0], x)

    # At level 4 both sides round their activations to 8 bits. On x86 they mostly round alike.
    check_seeds(build, 10, tolerance=2e-5 if level == 0 else 3e-2 if IS_ARM else 1e-2)


def dynamically_quantised(model, folder, **options):
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, folder / "float.onnx")
    quantization.quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", **options)
    return onnx.load(folder / "int8.onnx")


@pytest.mark.parametrize("kind", ["signed", "per channel", "unsigned", "convolution"])
def test_dynamically_quantised_models_agree_with_the_runtime(kind, tmp_path):
    net = Network()
    if kind == "convolution":
        x = net.input("batch", 37, "length")
        windows = {"pads": [4, 4], "dilations": [2]}, {"pads": [2, 2]}
        parts = [net.add("Conv", x, net.floats(21, 37, 5), net.floats(21), **w) for w in windows]
    else:
        x = net.input("batch", "length", 37)
        parts = [net.linear(x, 37, 70), gelu_of_erf(net, net.linear(x, 37, 70))]
    is_signed = kind in ("signed", "per channel")
    model = dynamically_quantised(
        net.model(net.add("Add", *parts)),
        tmp_path,
        per_channel=kind == "per channel",
        weight_type=quantization.QuantType.QInt8 if is_signed else quantization.QuantType.QUInt8,
    )
    assert {"MatMulInteger", "ConvInteger"} & {node.op_type for node in model.graph.node}
    # The standard's own evaluator has exact sums on any processor.
    reference = onnx.reference.ReferenceEvaluator(model)
    if kind == "convolution":
        reference = runtime_session(model, optimise=False)
    sessions = [engine_session(model, **options) for options in VARIANTS]
    sessions.append(plugin_session(model, claim="everything"))
    assert assignment(sessions[-1])[1] == []
    for batch, length, scale, shift in [(1, 1, 1, 0), (2, 29, 1, 9), (1, 70, 3, -1), (1, 4, 0, 0)]:
        values = net.floats(batch, length, 37, scale=scale) + np.float32(shift)
        values = values.transpose(0, 2, 1).copy() if kind == "convolution" else values
        for session in sessions:
            assert_agrees(session, reference, {x: values})


def test_products_between_quantisers_agree_with_the_runtime():
    def build(net):
        def rounded(value, scale):
            terms = np.float32(scale), net.pick(np.uint8(120), np.int8(-3))
            return net.add("DequantizeLinear", net.add("QuantizeLinear", value, *terms), *terms)

        depth, columns = net.pick(3, 32, 75), net.pick(1, 16, 50)
        x = rounded(net.fed(net.floats(*net.pick([1], [2, 11]), depth)), 0.03)
        codes = net.random.integers(-127, 128, (depth, columns)).astype(np.int8)
        scales = np.abs(net.floats(*net.pick([], [columns]), scale=0.002)) + np.float32(1e-3)
        weights = net.add("DequantizeLinear", codes, scales, np.zeros_like(scales, np.int8), axis=1)
        return net.add("Add", net.add("MatMul", x, weights), net.floats(columns))

    check_seeds(build, 25)


def one_operator(net, x, kind):
    if kind == "MatMul":
        return net.linear(x, 64, 20)
    if kind == "Gelu":
        return gelu_of_erf(net, net.linear(x, 64, 20))
    if kind == "square":
        return net.add("MatMul", x, net.add("Transpose", x, perm=[0, 2, 1]))
    if kind == "Softmax":
        return net.add(kind, x)
    if kind == "LayerNormalization":
        return net.add(kind, x, net.floats(64))
    return block_product(net, x, 64, 20, 4, 4 if kind == "4 bits by 8" else 0)[0]


KINDS = ["MatMul", "Gelu", "square", "Softmax", "LayerNormalization", "4 bits", "4 bits by 8"]


@pytest.mark.parametrize("kind", KINDS)
def test_inputs_without_rows_give_empty_results(kind):
    net = Network()
    session = engine_session(net.model(one_operator(net, net.input("a", "b", 64), kind)))
    width = session.run(None, {"input0": net.floats(1, 1, 64)})[0].shape[-1]
    for batch, rows in [(0, 3), (2, 0)]:
        (actual,) = session.run(None, {"input0": net.floats(batch, rows, 64)})
        assert actual.shape == (batch, rows, rows if kind == "square" else width)


def test_a_product_of_no_depth_is_zero():
    net = Network()
    model = net.model(net.add("MatMul", net.fed(net.floats(2, 3, 0)), net.fed(net.floats(2, 0, 5))))
    (actual,) = engine_session(model).run(None, net.feeds)
    np.testing.assert_array_equal(actual, np.zeros((2, 3, 5), np.float32), strict=True)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "square"])
def test_an_invalid_number_shows_in_its_own_row_alone(kind, value):
    net = Network()
    model = net.model(one_operator(net, net.input(1, "rows", 64), kind))
    for options in VARIANTS:
        session = engine_session(model, **options)
        for rows in (1, 19):
            x = net.floats(1, rows, 64)
            x[0, -1, 37] = value
            (actual,) = session.run(None, {"input0": x})
            assert np.isfinite(actual[0, :-1]).all(), options
            assert not np.isfinite(actual[0, -1]).all(), options


@pytest.mark.parametrize("kind", ["MatMul", "LayerNormalization", "4 bits"])
def test_rows_of_the_wrong_width_give_an_error(kind):
    net = Network()
    session = engine_session(net.model(one_operator(net, net.input("a", "b", "c"), kind)))
    for width in (0, 32, 65):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            session.run(None, {"input0": net.floats(2, 4, width)})


@pytest.mark.parametrize("op", ["MatMul", "Gemm", "Conv", "ConvTranspose", "MatMulNBits"])
def test_products_that_share_weights_keep_their_own_settings(op):
    def build(net):
        is_signal, rows = op.startswith("Conv"), net.pick(1, 40)
        x = net.fed(net.floats(*([1, 32, 40] if is_signal else [rows, 32])))
        weights = net.constant(net.floats(32, 32, *[3] * is_signal))
        codes = net.constant(net.random.integers(0, 256, (32, 1, 16), np.uint8))
        results = []
        for _ in range(4):
            bias = net.floats(32)
            if op == "MatMul":
                results.append(net.add("Add", net.add(op, x, weights), bias))
            elif op == "Gemm":
                settings = {"transB": net.pick(0, 1), "alpha": net.pick(1.0, 2.0, 2.000_2)}
                results.append(net.add(op, x, weights, bias, **settings))
            elif op == "MatMulNBits":
                sizes = {"K": 32, "N": 32, "block_size": 32, "domain": MICROSOFT}
                results.append(net.add(op, x, codes, net.floats(32), "", "", bias, **sizes))
            else:
                setting = net.pick("strides", "dilations") if op == "Conv" else "strides"
                results.append(net.add(op, x, weights, bias, **{setting: [net.between(1, 3)]}))
        return [*results, net.add("Mul", weights, net.fed(np.float32(2)))]

    check_seeds(build, 10)


def test_weights_that_the_runtime_reads_too_or_that_a_caller_replaces_stay_right():
    net = Network()
    table, replaced = net.constant(net.floats(50, 32)), net.constant(net.floats(50, 50))
    net.inputs.append(onnx.helper.make_tensor_value_info(replaced, 1, [50, 50]))
    embedded = net.add("Gather", table, net.fed([3, 49, 0]))
    model = net.model(net.add("MatMul", net.add("Gemm", embedded, table, transB=1), replaced))
    session, reference = engine_session(model, may_leave=["Gather"]), runtime_session(model)
    for feeds in ({}, {replaced: net.floats(50, 50)}, {}):
        assert_agrees(session, reference, net.feeds | feeds)


def dynamic_product(net, x, depth, columns):
    codes, scale, zero = net.add_with_outputs(3, "DynamicQuantizeLinear", x)
    weights = net.random.integers(0, 256, (depth, columns), np.uint8)
    sums = net.add("MatMulInteger", codes, weights, zero, np.uint8(net.pick(0, 128, 255)))
    scales = net.add("Mul", scale, np.float32(0.01))
    return net.add("Mul", net.add("Cast", sums, to=onnx.TensorProto.FLOAT), scales), scale


def test_dynamic_quantisation_takes_its_range_from_just_the_view_that_it_reads():
    def build(net):
        depth, rows = net.pick(1, 30, 1100), net.pick(1, 3, 50)
        values = net.floats(2, rows, depth) + np.float32(net.pick(0, 5, -5))
        values[0] *= 100
        x = net.add("Slice", net.fed(values), [1], [2], [0])
        if net.pick(True, False):
            x, depth = net.add("Transpose", x, perm=[0, 2, 1]), rows
        return dynamic_product(net, x, depth, net.pick(1, 33))[: net.pick(1, 2)]

    check_seeds(build, 30)


def test_a_dynamically_quantised_product_takes_inputs_without_rows():
    net = Network()
    model = net.model(dynamic_product(net, net.fed(net.floats(2, 0, 8)), 8, 5)[0])
    assert engine_session(model).run(None, net.feeds)[0].shape == (2, 0, 5)
