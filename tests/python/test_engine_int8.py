"""Quantised models in the engine: against integer arithmetic in NumPy, and against ONNX Runtime."""

import itertools
import types
from functools import partial

import numpy as np
import onnx
import program
import pytest
from onnxruntime import quantization
from plugin_support import Network, assignment, plugin_session, quiet_options, runtime_session

import layerprof

QUICK = {"threads": 2, "runs": 1, "warmup": 0}
U8, S8 = quantization.QuantType.QUInt8, quantization.QuantType.QInt8


def integers(net, dtype, *shape):
    """Random values, of which half are the type's extremes."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = net.random.integers(low, high + 1, shape)
    extremes = net.random.choice([low, low + 1, high], shape)
    return np.where(net.random.random(shape) < 0.5, values, extremes).astype(dtype)


def levels(net, dtype, scale=0.05):
    return np.float32(scale * net.random.uniform(0.7, 1.4)), integers(net, dtype)


def rounded(net, value, scale_and_zero):
    return net.add(
        "DequantizeLinear", net.add("QuantizeLinear", value, *scale_and_zero), *scale_and_zero
    )


def test_convolution_and_gemm_equal_integer_arithmetic_bit_for_bit():
    import torch

    for seed in range(200):
        net = Network(seed)
        kind, weight_kind = net.pick(np.uint8, np.int8), net.pick(np.int8, np.int8, np.uint8)
        is_gemm, inputs = seed % 5 == 0, net.pick(3, 12, 40)
        groups = 1 if is_gemm else net.pick(1, 1, inputs, inputs // 3 if inputs < 40 else 2)
        outputs, side = groups * net.pick(1, 1, 2, 17), 1 if is_gemm else net.pick(1, 3, 3, 5)
        image = integers(net, kind, 2, inputs, *([1, 1] if is_gemm else [11, 9]))
        weights = integers(net, weight_kind, outputs, inputs // groups, side, side)
        bias = net.random.integers(-20000, 20000, outputs).astype(np.int32)
        count = net.pick(outputs, 1)  # Per channel, or per tensor.
        weight_scales = net.random.uniform(0.5, 1.5, count).astype(np.float32) / weights[0].size
        weight_zeros = integers(net, weight_kind, count) * weight_kind(net.pick(0, 1))
        (scale, zero), (output_scale, output_zero) = levels(net, kind), levels(net, kind, 3)
        stride, pad, dilation = net.pick(1, 1, 2), net.pick(0, side // 2), net.pick(1, 1, 2)

        sums = torch.nn.functional.conv2d(  # Doubles hold these integers exactly.
            torch.tensor(image - np.float64(zero)),
            torch.tensor(weights - np.float64(weight_zeros).reshape(-1, 1, 1, 1)),
            *(torch.tensor(np.float64(bias)), stride, pad, dilation, groups),
        ).numpy()
        factors = (scale * weight_scales / output_scale).reshape(-1, 1, 1)
        expected = np.rint(np.float32(sums) * factors) + output_zero
        expected = np.clip(expected, np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)

        axis, window = 0, {"strides": [stride] * 2, "pads": [pad] * 4, "dilations": [dilation] * 2}
        if is_gemm:
            image, weights, expected = image[..., 0, 0], weights[..., 0, 0], expected[..., 0, 0]
            weights, axis = net.pick((weights, 0), (weights.T, 1))
        operands = (
            net.add("DequantizeLinear", net.input(*image.shape, dtype=kind), scale, zero),
            net.add("DequantizeLinear", weights, weight_scales, weight_zeros, axis=axis),
            net.add("DequantizeLinear", bias, scale * weight_scales, axis=0),
        )
        if is_gemm:
            product = net.add("Gemm", *operands, transB=1 - axis)
        else:
            product = net.add("Conv", *operands, group=groups, **window)
        model = net.model(net.add("QuantizeLinear", product, output_scale, output_zero))
        session = plugin_session(model, optimise=False, claim="everything", band_bytes=seed % 2)
        assert assignment(session)[1] == []
        actual = session.run(None, {"input0": image})[0]
        np.testing.assert_array_equal(actual, expected, f"seed {seed}", strict=True)


def quantised_conv(net, source, inputs, outputs, side=3, axis=0):
    weights = integers(net, np.int8, outputs, inputs, side, side)
    scales = net.random.uniform(0.003, 0.01, weights.shape[axis]) / weights[0].size ** 0.5
    decoded = net.add("DequantizeLinear", weights, np.float32(scales), axis=axis)
    return net.add("Conv", source, decoded, net.floats(outputs, scale=0.2), pads=[side // 2] * 4)


def random_operator(net, image, channels, kind):
    def other():
        shape = net.pick([2, channels, 7, 10], [channels, 1, 1], [7, 1], [])
        return net.add("DequantizeLinear", integers(net, kind, *shape), *levels(net, kind, 0.01))

    def branch():
        return rounded(net, quantised_conv(net, image, channels, channels, 1), levels(net, kind))

    def gated():
        gate = net.add(net.pick("Sigmoid", "HardSigmoid"), image)
        gate = net.pick(gate, rounded(net, gate, (np.float32(1 / 255), kind(np.iinfo(kind).min))))
        return net.add("Mul", *[image, gate][:: net.pick(1, -1)])

    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 1, 1, 1]}
    choices = [
        gated,
        lambda: net.add(net.pick("Add", "Sub", "Mul", "PRelu"), image, other()),
        lambda: net.add(net.pick("Add", "Mul"), *[image, branch()][:: net.pick(1, -1)]),
        lambda: net.add("Relu", net.add("Add", branch(), image)),
        lambda: net.add("Add", quantised_conv(net, image, channels, channels), image),
        lambda: net.add(net.pick("Relu", "Sigmoid", "HardSwish", "LeakyRelu", "Tanh"), branch()),
        lambda: net.add("Clip", quantised_conv(net, image, channels, 5), *np.float32([-1, 0.7])),
        lambda: net.add(net.pick("Tanh", "Relu"), quantised_conv(net, image, channels, 9)),
        lambda: quantised_conv(net, image, channels, 4, axis=1),
        lambda: net.conv(image, channels, 4),
        lambda: net.add("MaxPool", image, **window),
        lambda: net.add("AveragePool", image, count_include_pad=net.pick(0, 1), **window),
        lambda: net.add(net.pick("GlobalAveragePool", "GlobalMaxPool", "Flatten"), branch()),
        lambda: net.add("Concat", image, branch(), axis=net.pick(1, 2)),
        lambda: net.add("Transpose", net.add("Slice", branch(), [1], [9], [3], [2])),
        lambda: net.add("Resize", image, "", np.float32([1, 1, 2, 2]), mode="linear"),
        lambda: net.add("ReduceSum", image, [1]),
    ]
    return net.pick(*choices)()


def test_operators_on_quantised_values_give_what_the_standard_defines():
    """Unoptimised, the runtime computes in floats, so a result near a tie may round either way."""
    wrong = total = 0
    for seed in range(400):
        net = Network(seed)
        kind, channels = net.pick(np.uint8, np.int8), net.pick(1, 6, 37)
        image = rounded(net, net.input(2, channels, 7, 10), levels(net, kind))
        result, (scale, zero) = random_operator(net, image, channels, kind), levels(net, kind, 0.2)
        model = net.model(rounded(net, result, (scale, zero)) if seed % 4 else result)
        feeds = {"input0": net.floats(2, channels, 7, 10, scale=2)}
        session = plugin_session(model, optimise=False, claim="everything", fuse=int(seed % 7 > 0))
        assert assignment(session)[1] == [], seed
        (expected,) = runtime_session(model, optimise=False).run(None, feeds)
        errors = np.abs(session.run(None, feeds)[0] - expected)
        assert errors.max() <= max(1.01 * scale, 0.07 * np.abs(expected).max()), seed
        assert np.count_nonzero(errors > 1e-3) <= 2 + errors.size // 200, seed
        wrong, total = wrong + np.count_nonzero(errors > 1e-3), total + errors.size
    assert wrong < total / 5000


def quantise(model, folder, shape, **settings):
    onnx.save(model, folder / "float.onnx")
    feeds = {"input0": np.random.default_rng(1).standard_normal(shape, np.float32)}
    calibration = types.SimpleNamespace(get_next=partial(next, iter([feeds]), None))
    quantization.quantize_static(
        folder / "float.onnx", folder / "int8.onnx", calibration, **settings
    )
    return folder / "int8.onnx", feeds


def small_network():
    net = Network()
    stem = net.add("Relu", net.conv(net.input(2, 3, 34, 30), 3, 24, strides=[2, 2]))
    stem = net.add("MaxPool", stem, kernel_shape=[2, 2])
    block = net.conv(net.add("Relu", net.conv(stem, 24, 24)), 24, 24, 1)
    joined = net.add("Relu", net.add("Add", block, stem))
    filters = net.floats(24, 1, 3, 3, scale=0.3)
    depthwise = net.add("Conv", joined, filters, net.floats(24), group=24, pads=[1] * 4)
    features = net.conv(net.add("Clip", depthwise, *np.float32([0, 6])), 24, 40, 1)
    flat = net.add("Flatten", net.add("GlobalAveragePool", features))
    model = net.model(net.add("Gemm", flat, net.floats(50, 40), net.floats(50), transB=1))
    return onnx.shape_inference.infer_shapes(model)


@pytest.mark.parametrize(
    ("types", "per_channel"),
    list(itertools.product([(U8, S8), (S8, S8), (U8, U8)], [False, True])),
)
def test_what_the_runtimes_quantiser_writes_runs_in_integers_throughout(
    types, per_channel, tmp_path
):
    settings = {"activation_type": types[0], "weight_type": types[1], "per_channel": per_channel}
    path, feeds = quantise(small_network(), tmp_path, (2, 3, 34, 30), **settings)
    (expected,) = runtime_session(path).run(None, feeds)
    for options in ({}, {"fuse": 0}, {"band_bytes": 1}):
        np.testing.assert_array_equal(plugin_session(path, **options).run(None, feeds)[0], expected)

    (result,) = layerprof.run(path, backends="native", **QUICK).to_dict()["results"]
    steps = [node for node in result["nodes"] if node["op"] != "Group"]
    assert all(step["kernel"].startswith("u8") for step in steps)
    assert [step["op"] for step in steps if "Linear" not in step["op"]] == [
        *("Conv", "MaxPool", "Conv", "Conv", "Conv", "Conv", "GlobalAveragePool", "Gemm")
    ]
    program.assert_adds_up(result)
    assert not any(result["lost"].values())


@pytest.mark.parametrize(
    ("types", "per_channel"), [((U8, S8), True), ((U8, U8), False), ((S8, S8), True)]
)
def test_a_model_of_qlinear_operators_is_one_group_with_the_runtimes_bits(
    types, per_channel, tmp_path
):
    settings = {"activation_type": types[0], "weight_type": types[1], "per_channel": per_channel}
    settings |= {"quant_format": quantization.QuantFormat.QOperator, "reduce_range": True}
    path, feeds = quantise(small_network(), tmp_path, (2, 3, 34, 30), **settings)
    (expected,) = runtime_session(path).run(None, feeds)
    session = plugin_session(path)
    (group,), left = assignment(session)
    assert {"QLinearConv", "QLinearAdd", "QLinearGlobalAveragePool", "QGemm"} <= set(group)
    assert left == []
    np.testing.assert_array_equal(session.run(None, feeds)[0], expected)

    theirs, ours = layerprof.run(path, backends=["ort", "native"], **QUICK).to_dict()["results"]
    assert ours["layers"][0]["flops"] == theirs["layers"][0]["flops"]
    kernels = [node["kernel"] for node in ours["nodes"] if node["op"] in ("Conv", "Gemm")]
    assert [kernel[:2] for kernel in kernels] == ["u8"] * 6
    program.assert_adds_up(ours)
    assert not any(ours["lost"].values())


def test_random_qlinear_graphs_agree_with_the_runtime_whatever_is_left_to_it(tmp_path):
    for seed in range(25):
        net = Network(seed)
        values = [net.input(1, 8, 9, 9)]
        for _ in range(5):
            first, second = net.conv(values[-1], 8, 8, net.pick(1, 3)), net.pick(*values)
            op = net.pick("Add", "Mul", "Sigmoid", "LeakyRelu", "AveragePool", "MatMul", "Conv")
            if op == "Conv":  # The engine has none in three dimensions.
                volume = net.add("Unsqueeze", first, [2])
                volume = net.add(op, volume, net.floats(8, 8, 1, 1, 1, scale=0.3))
                values.append(net.add("Squeeze", volume, [2]))
            elif op == "AveragePool":
                values.append(net.add(op, first, kernel_shape=[3, 3], pads=[1] * 4))
            else:
                others = {"Add": [second], "Mul": [second], "MatMul": [net.floats(9, 9, scale=0.3)]}
                values.append(net.add(op, first, *others.get(op, [])))
        model = onnx.shape_inference.infer_shapes(net.model(values[-1]))
        form = quantization.QuantFormat.QOperator
        path, feeds = quantise(
            model, tmp_path, (1, 8, 9, 9), quant_format=form, activation_type=U8, reduce_range=True
        )
        session = plugin_session(path, claim="everything")
        assert any("QLinearConv" in group for group in assignment(session)[0])
        actual, expected = (one.run(None, feeds)[0] for one in (session, runtime_session(path)))
        # A tie that rounds the other way moves a few values by a step or two of 255.
        assert np.abs(actual - expected).max() <= 0.03 * np.ptp(expected), seed


def test_a_quantised_operator_that_we_lack_is_left_whole_and_bytes_cross_over(tmp_path):
    net = Network()
    features = net.conv(net.input(1, 8, 12, 12), 8, 8)
    mixed = net.add("MatMul", net.floats(12, 12, scale=0.3), features)
    model = onnx.shape_inference.infer_shapes(net.model(net.conv(mixed, 8, 8)))
    path, feeds = quantise(model, tmp_path, (1, 8, 12, 12), activation_type=U8)
    session = plugin_session(path)
    groups, left = assignment(session)
    assert len(groups) == 2
    assert sorted(left) == ["DequantizeLinear", "DequantizeLinear", "MatMul", "QuantizeLinear"]
    expected = runtime_session(path).run(None, feeds)
    np.testing.assert_array_equal(session.run(None, feeds), expected)


@pytest.mark.parametrize("between", ["Relu", "Softsign"])
def test_weights_may_be_shared_within_a_group_or_across_a_node_that_we_lack(between):
    net = Network()
    weights = net.add("DequantizeLinear", integers(net, np.int8, 8, 8, 3, 3), np.float32(0.001))
    last = net.input(1, 8, 9, 9)
    for _ in range(2):
        # The runtime copies a shared DequantizeLinear, but before it removes an Identity.
        last = net.add(
            "Conv", rounded(net, last, levels(net, np.uint8)), net.add("Identity", weights)
        )
        last = net.add(between, last)
    model, feeds = net.model(last), {"input0": net.floats(1, 8, 9, 9)}
    session = plugin_session(model)
    assert (assignment(session)[1] == []) == (between == "Relu")
    (expected,) = runtime_session(model, optimise=False).run(None, feeds)
    np.testing.assert_allclose(session.run(None, feeds)[0], expected, atol=0.02)


def test_tuning_covers_the_integer_kernels_and_changes_no_bit(tmp_path):
    path, _ = quantise(small_network(), tmp_path, (2, 3, 34, 30), activation_type=U8)
    exact = {"session.x64quantprecision": "1"}
    report = layerprof.tune(path, trials=8, session_options=exact, **QUICK)
    result = report.to_dict()["results"][1]
    assert result["tuning"]["problems"] == path.with_suffix(".plan").read_text().count("u8s8") == 6
    assert result["tuning"]["trials"] > 6
    assert not any(result["lost"].values())
    assert result["output_error"] == 0


def test_no_plan_trades_exact_sums_for_a_faster_runtimes_saturating_ones(tmp_path):
    net = Network()
    image = rounded(net, net.input(1, 256, 40, 40), (np.float32(1e-3), np.uint8(0)))
    weights = net.add("DequantizeLinear", np.full((256, 256, 1, 1), 127, np.int8), np.float32(1))
    result = rounded(net, net.add("Conv", image, weights), (np.float32(40), np.uint8(0)))
    onnx.save(onnx.shape_inference.infer_shapes(net.model(result)), tmp_path / "a.onnx")
    # With the oldest instructions the engine is likely to lose, and yet the plan must keep it.
    slow = {"instructions": "sse2"}
    layerprof.tune(tmp_path / "a.onnx", trials=1, threads=1, runs=10, provider_options=slow)
    options = quiet_options(1)
    session = layerprof.inference_session(tmp_path / "a.onnx", options, tmp_path / "a.plan", **slow)
    (output,) = session.run(None, {"input0": np.ones((1, 256, 40, 40), np.float32)})
    assert (output == 40 * round(256 * 0.255 * 127 / 40)).all()


def test_resnet50_gives_the_bits_of_the_runtimes_exact_mode(exported):
    path = exported("resnet50_int8")
    session = plugin_session(path)
    groups, left = assignment(session)
    assert (len(groups), left) == (1, [])
    feeds = {"input": np.random.default_rng(0).random((1, 3, 224, 224), np.float32)}
    np.testing.assert_array_equal(session.run(None, feeds), runtime_session(path).run(None, feeds))
