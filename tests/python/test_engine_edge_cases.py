"""Inputs at the edge of what operators take, against ONNX Runtime with its optimiser on."""

import numpy as np
import onnx
import pytest
from plugin_support import Network, assert_agrees, assignment, plugin_session, runtime_session
from random_operators import RANDOM_OPERATORS


def image_input(net, shape):
    """Its sizes are sometimes symbolic, and it is sometimes channels-last, after a convolution."""
    image = net.input(*net.pick(shape, ["batch", shape[1], "height", "width"]))
    return net.conv(image, shape[1], shape[1]) if net.pick(True, False) else image


def feeds_for(net, shape):
    shapes = [[size.dim_value for size in one.type.tensor_type.shape.dim] for one in net.inputs]
    shapes[0] = shape
    return {one.name: net.floats(*sizes) for one, sizes in zip(net.inputs, shapes, strict=True)}


def describe(seed, model, shape):
    return f"seed {seed}: {onnx.printer.to_text(model.graph.node[-1])} on {shape}"


def awkward_pool(net, image, shape):
    """Its window may overhang the image, or be larger than it by less than a stride.

    No larger one is drawn: the runtime divides by zero in some pools whose output is empty.
    """
    op = net.pick("MaxPool", "AveragePool")
    strides = [net.pick(1, 2, 3, 7) for _ in range(2)]
    kernel = [
        int(net.random.integers(1, size + strides[axis])) for axis, size in enumerate(shape[2:])
    ]
    attributes = {"kernel_shape": kernel, "strides": strides, "ceil_mode": net.pick(0, 1)}
    if net.pick(True, False, False):
        attributes["auto_pad"] = net.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    elif net.pick(True, False):
        attributes["pads"] = [int(net.random.integers(side)) for side in kernel * 2]
    if op == "AveragePool":
        attributes["count_include_pad"] = net.pick(0, 1)
    return net.add(op, image, **attributes)


@pytest.mark.parametrize("opset", [17, 19])
def test_pools_whose_windows_do_not_fit_give_the_runtimes_shapes_and_values(opset):
    taken = 0
    for seed in range(250):
        net = Network(seed, opset)
        shape = [1, net.pick(3, 16), *net.random.integers(1, 7, 2).tolist()]
        model = net.model(awkward_pool(net, image_input(net, shape), shape))
        session = plugin_session(model, claim="everything")
        taken += assignment(session)[1] == []
        try:
            assert_agrees(session, runtime_session(model), feeds_for(net, shape))
        except AssertionError as error:
            error.add_note(describe(seed, model, shape))
            raise
    assert taken > 160


@pytest.mark.parametrize(("side", "is_taken"), [(8, True), (7, False), ("side", False)])
def test_an_average_that_rounds_up_is_taken_only_if_no_window_can_overhang(side, is_taken):
    net = Network(opset=17)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    model = net.model(net.add("AveragePool", net.conv(net.input(1, 8, side, side), 8, 8), **window))
    assert (assignment(plugin_session(model))[1] == []) == is_taken


@pytest.mark.parametrize(
    ("op", "attributes", "shape", "complaint"),
    [
        ("MaxPool", {"kernel_shape": [5, 1]}, (1, 3, 2, 4), "too small for the 5x1 window"),
        ("AveragePool", {"kernel_shape": [1, 1]}, (1, 3, 0, 4), "only the batch may be empty"),
        ("GlobalMaxPool", {}, (1, 3, 4, 0), "only the batch may be empty"),
        ("GlobalAveragePool", {}, (1, 3, 0, 4), "only the batch may be empty"),
    ],
)
def test_a_pool_fails_where_the_runtimes_does(op, attributes, shape, complaint):
    net = Network()
    model = net.model(net.add(op, net.input("batch", 3, "height", "width"), **attributes))
    feeds = {"input0": np.ones(shape, np.float32)}
    with pytest.raises(Exception, match=op):
        runtime_session(model).run(None, feeds)
    session = plugin_session(model, claim="everything")
    with pytest.raises(Exception, match=complaint):
        session.run(None, feeds)
    assert_agrees(session, runtime_session(model), {"input0": np.ones((0, 3, 6, 6), np.float32)})


def test_an_infinity_comes_through_a_convolution_and_a_maximum():
    net = Network()
    model = net.model(net.add("GlobalMaxPool", net.conv(net.input(1, 24, 20, 20), 24, 24)))
    feeds = {"input0": net.floats(1, 24, 20, 20)}
    feeds["input0"][0, 5, 11, 6] = np.inf
    (expected,) = runtime_session(model).run(None, feeds)
    assert np.isposinf(expected).sum() > 20
    np.testing.assert_allclose(plugin_session(model).run(None, feeds)[0], expected, rtol=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_max_pool_never_makes_a_value_finite(value, device):
    net = Network()
    model = net.model(
        net.add("MaxPool", net.input(1, 37, 2, 8), kernel_shape=[2, 2], strides=[2, 2])
    )
    pixels = np.full((1, 37, 2, 8), -np.inf if value < 0 else 1, np.float32)
    pixels[0, :, [0, 0, 1, 1], [0, 3, 4, 7]] = value  # Each place of a window in turn.
    session = plugin_session(model, claim="everything", device=device)
    assert assignment(session)[1] == []
    np.testing.assert_array_equal(session.run(None, {"input0": pixels})[0], value)


@pytest.mark.parametrize("make", RANDOM_OPERATORS)
def test_results_are_finite_exactly_where_the_runtimes_are(make):
    for seed in range(60):
        net = Network(seed)
        shape = [net.pick(1, 2), net.pick(3, 8, 32), *net.random.integers(7, 14, 2).tolist()]
        model = net.model(make(net, image_input(net, shape), shape))
        feeds = feeds_for(net, shape)
        pixels = feeds["input0"]
        pixels.flat[net.random.integers(pixels.size, size=2)] = net.pick(np.nan, np.inf, -np.inf)
        (expected,) = runtime_session(model).run(None, feeds)
        (actual,) = plugin_session(model, claim="everything").run(None, feeds)

        compared = np.isfinite(expected)
        assert not np.isfinite(actual[~compared]).any(), describe(seed, model, shape)
        if model.graph.node[-1].op_type.endswith("MaxPool"):
            # Some of the runtime's kernels drop a NaN, or make -inf finite. Ours never do.
            compared &= np.isfinite(actual)
        np.testing.assert_allclose(
            actual[compared], expected[compared], 1e-3, 1e-3, err_msg=describe(seed, model, shape)
        )
