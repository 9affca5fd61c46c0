"""Each operator that the engine claims, on random graphs and on unusual values."""

import math

import numpy as np
import onnx
import pytest
from plugin_support import (
    IS_ARM,
    VARIANTS,
    Network,
    assert_agrees,
    assignment,
    check_seeds,
    engine_session,
    plugin_session,
    runtime_session,
)
from random_operators import (
    NEWEST_OPSET,
    PROCESSOR_OPERATORS,
    RANDOM_OPERATORS,
    random_step_on_a_cube,
)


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
        tolerance = (1e-4 if IS_ARM else 2e-5) if device == "cpu" else 1e-2
        try:
            declined += assignment(session)[1]
            assert_agrees(session, runtime_session(model, optimise=False), feeds, tolerance)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {onnx.printer.to_text(model.graph.node[-1])} on {shape}")
            raise
    # Only where the runtime and the standard disagree.
    assert set(declined) <= {"AveragePool", "Resize"}
    assert len(declined) < len(seeds) / 4


@pytest.mark.parametrize("make", PROCESSOR_OPERATORS)
def test_random_operators_of_the_processor_alone_agree_with_the_runtime(make):
    def build(net):
        shape = [net.pick(1, 2), net.pick(1, 3, 8, 18), net.between(7, 13), net.between(7, 19)]
        image = net.fed(net.floats(*shape))
        if net.pick(True, False):
            image = net.conv(image, shape[1], shape[1])
        return make(net, image, shape)

    check_seeds(build, 60, tolerance=5e-5, opset=NEWEST_OPSET)


def test_random_graphs_on_cubes_agree_with_the_runtime():
    """Where all axes have one size, a shape does not show that two views differ."""

    def build(net):
        side = net.pick(3, 8, 17)
        values = [net.fed(net.floats(side, side, side))]
        for _ in range(net.between(3, 10)):
            values.append(random_step_on_a_cube(net, values, side))
        return list(dict.fromkeys([values[-1], net.pick(values[-1], net.pick(*values[1:]))]))

    check_seeds(build, 150, tolerance=2e-4)


UNUSUAL_VALUES = np.array(
    [
        *(np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 1e-30, 20, -20),
        *(88, -87, 89, -110, 1e4, -1e4, 123456.7, 8388609, 1e9, -1e20, 3e38, -3e38),
    ],
    np.float32,
)
FUNCTIONS = {
    "Exp": np.exp,
    "Log": np.log,
    "Sin": np.sin,
    "Cos": np.cos,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.round,
    "Erf": np.vectorize(math.erf),
    "Softplus": lambda values: np.logaddexp(values, 0),
    "Elu": lambda values: np.where(values > 0, values, np.expm1(values)),
    "Pow": np.power,
    "Min": np.minimum,
    "Max": np.maximum,
    "Equal": np.equal,
    "Less": np.less,
    "GreaterOrEqual": np.greater_equal,
}


@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_are_right_for_huge_infinite_and_invalid_arguments(op):
    net, function = Network(), FUNCTIONS[op]
    operands = [UNUSUAL_VALUES, UNUSUAL_VALUES[:, None]][: getattr(function, "nin", 1)]
    model = net.model(net.add(op, *map(net.fed, operands)))
    with np.errstate(all="ignore"):
        expected = function(*(one.astype(np.float64) for one in operands)).astype(np.float32)
    for options in VARIANTS:
        (actual,) = engine_session(model, **options).run(None, net.feeds)
        wrong = ~np.isclose(actual, expected, rtol=2e-5, atol=1e-6, equal_nan=True)
        arguments = [np.broadcast_to(one, wrong.shape)[wrong] for one in operands]
        assert not wrong.any(), f"{options}: {arguments} give {actual[wrong]}"


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 1.5])
def test_powers_with_a_constant_exponent_are_right_for_any_finite_base(exponent):
    net = Network()
    bases = UNUSUAL_VALUES[np.isfinite(UNUSUAL_VALUES) & (UNUSUAL_VALUES != 0)]
    model = net.model(net.add("Pow", net.fed(bases), np.float32(exponent)))
    with np.errstate(all="ignore"):
        expected = (bases.astype(np.float64) ** exponent).astype(np.float32)
    (actual,) = engine_session(model).run(None, net.feeds)
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-37)


def test_booleans_can_be_rearranged_and_given_as_outputs():
    def build(net):
        x = net.fed(net.floats(2, 5, 19).round())
        values = [net.fed(net.floats(2, 5, 19) > 0), net.add("Cast", x, to=onnx.TensorProto.BOOL)]
        for _ in range(net.between(1, 4)):
            op, last = net.pick("And", "Or", "Equal", "Not", "Concat", "Expand"), net.pick(*values)
            if op == "Concat":
                twice = net.add(op, last, net.floats(2, 5, 19) > 0, axis=1)
                values.append(net.add("Slice", twice, [3], [8], [1]))
            elif op == "Expand":
                values.append(net.add(op, net.add("Slice", last, [1], [2], [2]), [2, 5, 19]))
            else:
                other = net.pick(*values, net.floats(19) > 0)
                values.append(net.add(op, last, *([] if op == "Not" else [other])))
        chosen = net.add("Where", net.pick(*values), x, np.float32(7))
        return values[-1], net.add("Transpose", net.pick(*values)), chosen

    check_seeds(build, 40, tolerance=0)


def test_softmax_of_older_operator_sets_covers_all_the_later_axes():
    def build(net):
        axis = net.pick({}, {"axis": net.between(-4, 3)})
        return net.add("Softmax", net.conv(net.fed(net.floats(2, 3, 4, 5)), 3, 9), **axis)

    check_seeds(build, 10, opset=11)


@pytest.mark.parametrize("shape", [(6, 6), (3, 20, 20), (2, 3, 5), (4, 4, 4)])
def test_a_transpose_in_the_middle_of_a_chain_is_kept(shape):
    def build(net):
        value = net.add("Mul", net.fed(net.floats(*shape)), np.float32(0.7))
        order = net.random.permutation(len(shape))
        value = net.add("Mul", net.add("Transpose", value, perm=order.tolist()), np.float32(0.6))
        if net.pick(True, False):
            return value
        return net.add("MatMul", value, net.fed(net.floats(shape[order[-1]], 3)))

    check_seeds(build, 10)


def test_a_triangle_agrees_with_the_runtime():
    def build(net):
        shape = [net.between(1, 20) for _ in range(net.between(2, 4))]
        shift = net.pick([], [np.array(net.between(-25, 25))])
        return net.add("Trilu", net.fed(net.floats(*shape)), *shift, upper=net.pick(0, 1))

    check_seeds(build, 30, tolerance=0)
