"""Attention spelled out in plain operators, against ONNX Runtime and against double precision."""

import io
import warnings

import numpy as np
import onnx
import pytest
from attention_support import (
    LOWEST,
    exact_attention,
    fused_attentions,
    plain_attention,
)
from plugin_support import (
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


def masked_scores(net, scores, shape, kind):
    batch, heads, rows, keys = shape
    lengths = net.random.integers(1, keys + 1, (batch, 1, 1, 1))
    keeps = np.arange(keys)[:: net.pick(1, -1)] < lengths
    causal = np.tri(rows, keys, max(keys - rows, 0), dtype=bool)
    if kind == "padding":
        value = np.float32(net.pick(-10000, LOWEST, -np.inf))
        return net.add("Add", scores, net.fed(np.where(keeps, np.float32(0), value)))
    if kind == "masked rows":  # Such a row gives the mean of the values.
        keeps = keeps & causal & (net.floats(batch, 1, rows, 1) > -0.5)
        return net.add("Add", net.fed(np.where(keeps, np.float32(0), LOWEST)), scores)
    if kind == "causal":
        return net.add("Where", causal, scores, np.float32(net.pick(LOWEST, -np.inf)))
    if kind == "filled":
        return net.add("Where", net.fed(~(keeps & causal)), LOWEST, scores)
    if kind == "bias":
        return net.add("Add", scores, net.floats(1, heads, rows, keys, scale=3))
    if kind == "bias and padding":
        return masked_scores(net, masked_scores(net, scores, shape, "bias"), shape, "padding")
    if kind == "bias and then a scale":
        return net.add("Mul", masked_scores(net, scores, shape, "bias"), np.float32(0.5))
    if kind == "causal and padding":  # As in GPT-2.
        scores = net.add("Where", causal, scores, LOWEST)
        keeps[..., 0] = True
        return net.add("Add", scores, net.fed(np.where(keeps, np.float32(0), LOWEST)))
    return scores


MASKS = [
    *("none", "padding", "masked rows", "causal", "filled", "bias", "bias and padding"),
    *("bias and then a scale", "causal and padding"),
]


def spelled_attention(net, mask):
    batch, shared, repeats = net.pick(1, 2), net.pick(1, 2, 3), net.pick(1, 1, 3)
    rows, keys = net.pick(1, 2, 7, 33, 70), net.pick(2, 5, 33, 70, 300)
    heads, size, value_size = shared * repeats, net.pick(3, 16, 40, 64), net.pick(5, 16, 64)

    def split(length, count, width):
        flat = net.fed(net.floats(batch, length, count * width))
        parts = net.add("Reshape", flat, [0, 0, count, width])
        result = net.add("Transpose", parts, perm=[0, 2, 1, 3])
        if count == heads:
            return result
        wide = net.add("Unsqueeze", result, [2])
        wide = net.add("Expand", wide, [batch, count, repeats, length, width])
        return net.add("Reshape", wide, [batch, heads, length, width])

    def product(left, right, height, depth, width):
        if not is_folded:
            return net.add("MatMul", left, right)
        left = net.add("Reshape", left, [-1, height, depth])
        right = net.add("Reshape", right, [-1, depth, width])
        return net.add("Reshape", net.add("MatMul", left, right), [batch, heads, height, width])

    is_folded, scaling = net.pick(True, False, False), net.pick("Div", "queries", "both")
    queries = split(rows, heads, size)
    transposed = net.add("Transpose", split(keys, shared, size), perm=[0, 1, 3, 2])
    if scaling == "queries":
        queries = net.add("Mul", queries, np.float32(size**-0.5))
    elif scaling == "both":
        root = np.float32(size**-0.25)
        queries, transposed = net.add("Mul", queries, root), net.add("Mul", transposed, root)
    scores = product(queries, transposed, rows, size, keys)
    if scaling == "Div":
        scores = net.add("Div", scores, np.float32(size**0.5))
    weights = net.add("Softmax", masked_scores(net, scores, (batch, heads, rows, keys), mask))
    result = product(weights, split(keys, shared, value_size), rows, keys, value_size)
    return net.add("Reshape", net.add("Transpose", result, perm=[0, 2, 1, 3]), [0, 0, -1])


@pytest.mark.parametrize("mask", MASKS)
def test_spelled_out_attention_agrees_with_the_runtime(mask):
    check_seeds(lambda net: spelled_attention(net, mask), 15)


def test_spelled_out_attention_is_one_step_under_any_mask():
    net = Network()
    model = net.model(*(spelled_attention(net, mask) for mask in MASKS * 3))
    steps = engine_steps(model, net.feeds)
    assert [op for op, _ in steps if op in ("MatMul", "Softmax")] == []
    assert sum("_attention_" in kernel for _, kernel in steps) == 3 * len(MASKS)


@pytest.mark.parametrize("rows", [2, 40])
@pytest.mark.parametrize("case", ["masked", "masked and zeroed", "query", "key", "value", "mask"])
def test_attention_has_nans_just_where_the_runtime_has_them(case, rows):
    net = Network()
    names = "query", "key", "value"
    arrays = {name: net.floats(1, 2, rows if name == "query" else 50, 16) for name in names}
    arrays["mask"] = np.zeros((1, 1, rows, 50), np.float32)
    if case in arrays:
        arrays[case][0, 0, 1, 3] = np.nan
    else:
        arrays["mask"][..., 1, :] = -np.inf
    inputs = map(net.fed, arrays.values())
    model = net.model(plain_attention(net, *inputs, zeroes_nans=case == "masked and zeroed"))
    (expected,) = runtime_session(model, optimise=False).run(None, net.feeds)
    assert np.isnan(expected).any() == (case != "masked and zeroed")
    for options in VARIANTS:
        (actual,) = engine_session(model, **options).run(None, net.feeds)
        np.testing.assert_allclose(actual, expected, atol=1e-5, err_msg=str(options))


def test_large_scores_and_a_finite_mask_are_weighed_against_each_other():
    """A key that a mask lowers by 10,000 still wins if its score is higher by more."""
    for seed in range(10):
        net = Network(seed)
        queries = np.abs(net.floats(1, 1, net.pick(1, 40), 16)) + np.float32(1)
        keys, values = net.floats(2, 1, 1, 300, 16)
        keys[0, 0, 290] = 10_000
        mask = np.where(np.arange(300) < 20, 0, -10_000).astype(np.float32)
        model = net.model(plain_attention(net, *map(net.fed, (queries, keys, values, mask))))
        (actual,) = engine_session(model, **variant(seed)).run(None, net.feeds)
        assert relative_error(actual, exact_attention(queries, keys, values, mask)) < 1e-5


def test_attention_weights_that_are_also_an_output_are_kept():
    def build(net):
        result = plain_attention(net, *map(net.fed, net.floats(3, 1, 2, 9, 16)))
        return result, net.pick(*net.nodes[1:-1]).output[0]

    check_seeds(build, 6)


def exported_attention(dynamo):
    """Four attentions, as PyTorch's users write them."""
    import torch
    from torch import nn
    from torch.nn import functional

    class Attentions(nn.Module):
        def __init__(self):
            super().__init__()
            self.project, self.norm = nn.Linear(16, 48), nn.LayerNorm(16)
            self.cross = nn.MultiheadAttention(16, 2, batch_first=True)

        def forward(self, x, memory, keeps):
            batch, rows, _ = x.shape
            q, k, v = self.project(self.norm(x)).view(batch, rows, 3, 4, 4).permute(2, 0, 3, 1, 4)
            causal = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            mask = keeps[:, None, None, :]
            k, v = (
                one[:, :2, None].expand(batch, 2, 2, rows, 4).reshape(batch, 4, rows, 4)
                for one in (k, v)
            )
            grouped = functional.scaled_dot_product_attention(causal, k, v, attn_mask=mask)
            scores = (grouped @ k.transpose(-1, -2) / 2).masked_fill(~mask, float("-inf"))
            x = x + (scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, rows, 16)
            return self.cross(x, memory, memory, need_weights=False)[0]

    torch.manual_seed(0)
    module, names = Attentions().eval(), ["x", "memory", "keeps"]
    example = torch.randn(2, 5, 16), torch.randn(2, 7, 16), torch.ones(2, 5, dtype=torch.bool)
    axes = {name: {0: "batch", 1: "keys" if name == "memory" else "rows"} for name in names}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if dynamo:
            shapes = [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)] * 3
            return torch.onnx.export(
                module, example, input_names=names, dynamic_shapes=shapes, verbose=False
            ).model_proto
        file = io.BytesIO()
        torch.onnx.export(module, example, file, input_names=names, dynamic_axes=axes, dynamo=False)
    return onnx.load_from_string(file.getvalue())


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_attention_from_pytorchs_exporters_is_fused(dynamo):
    model, net = exported_attention(dynamo), Network()
    session, reference = plugin_session(model), runtime_session(model)
    assert "Softmax" not in assignment(session)[1]
    for batch, rows, keys in [(2, 5, 7), (1, 1, 3), (3, 41, 70)]:
        feeds = {
            "x": net.floats(batch, rows, 16),
            # TorchScript fixes the length of the keys of nn.MultiheadAttention.
            "memory": net.floats(batch, keys if dynamo else 7, 16),
            "keeps": np.arange(rows) < net.random.integers(1, rows + 1, (batch, 1)),
        }
        assert_agrees(session, reference, feeds, 2e-5)
    assert fused_attentions(model, feeds) == 4


@pytest.mark.parametrize("op", ["spelled out", "Attention"])
def test_attention_on_mismatched_shapes_gives_an_error_and_the_session_goes_on(op):
    net = Network(opset=23)
    names = [net.input(*[None] * 4) for _ in range(4)]
    model = net.model(net.add(op, *names) if op == "Attention" else plain_attention(net, *names))
    session = engine_session(model)
    good = [(2, 4, 5, 8), (2, 4, 6, 8), (2, 4, 6, 8), (2, 1, 5, 6)]
    feeds = {name: net.floats(*shape) for name, shape in zip(names, good, strict=True)}
    for index, axis in [
        (0, 0),
        (0, 1),
        (0, 3),
        (1, 1),
        (1, 2),
        (1, 3),
        (2, 0),
        (2, 2),
        (3, 2),
        (3, 3),
    ]:
        shape = list(good[index])
        shape[axis] += 1
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            session.run(None, feeds | {names[index]: net.floats(*shape)})
    assert_agrees(session, runtime_session(model), feeds)


def test_softmaxes_between_products_of_any_rank_and_layout_agree_with_the_runtime():
    """Some of these are attentions, and others only look like one."""

    def build(net):
        batch = [net.pick(1, 2, 3) for _ in range(net.between(0, 3))]
        rows, keys, size = net.pick(1, 6, 20), net.pick(1, 6, 20), net.pick(1, 6, 20)

        def operand(*sides):
            shape = [*(net.pick(count, count, 1) for count in batch), *sides]
            order = net.pick(np.arange(len(shape)), net.random.permutation(len(shape)))
            value = net.fed(net.floats(*np.take(shape, order)))
            if net.pick(True, False, False):
                value = net.add("Mul", value, np.float32(0.7))
            value = net.add("Transpose", value, perm=np.argsort(order).tolist())
            way = net.pick("", "", "Mul", "Concat")
            if way == "Concat":
                return net.add(
                    "Slice", net.add(way, value, value, axis=-1), [1], [1 + sides[1]], [-1]
                )
            return net.add(way, value, np.float32(0.6)) if way else value

        scores = net.add("MatMul", operand(rows, size), operand(size, keys))
        for _ in range(net.between(0, 4)):
            op = net.pick("Add", "Add", "Sub", "Mul", "Div", "Where", "Tanh")
            if op == "Where":
                keeps = net.fed(net.floats(net.pick(1, rows), net.pick(1, keys)) > -0.5)
                other = np.float32(net.pick(-1e32, -1e31, -3, 0))
                scores = net.add(op, keeps, *[scores, other][:: net.pick(1, -1)])
            elif op in ("Add", "Sub"):
                other = operand(net.pick(1, rows), net.pick(1, keys))
                scores = net.add(op, *[scores, other][:: net.pick(1, -1)])
            else:
                factor = [] if op == "Tanh" else [np.float32(net.pick(0.5, 2, -1))]
                scores = net.add(op, scores, *factor)
        weights = net.add("Softmax", scores, axis=net.pick(-1, -1, -1, -2))
        if rows == keys and net.pick(True, False, False):
            order = [*range(len(batch)), len(batch) + 1, len(batch)]
            weights = net.add("Transpose", weights, perm=order)
        result = net.add("MatMul", weights, operand(keys, net.pick(1, 6, 20)))
        return net.add(net.pick("Add", "Mul"), result, np.float32(3))

    check_seeds(build, 120, tolerance=1e-4)


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("stale", [np.nan, np.inf, 1e38])
def test_a_key_that_where_masks_has_no_effect_whatever_it_holds(stale, rows):
    """Such are the unused places in a cache of a fixed size."""
    net = Network()
    queries, (keys, values) = net.floats(1, 2, rows, 16), net.floats(2, 1, 2, 50, 16)
    keeps = np.arange(50) % 25 < 20
    expected = exact_attention(queries, keys[:, :, keeps], values[:, :, keeps], 0)
    keys[:, :, ~keeps] = stale
    scores = net.add("MatMul", net.fed(queries / 4), net.fed(keys.swapaxes(2, 3).copy()))
    scores = net.add("Where", net.fed(keeps), scores, LOWEST)
    model = net.model(net.add("MatMul", net.add("Softmax", scores), net.fed(values)))
    assert relative_error(runtime_session(model).run(None, net.feeds)[0], expected) < 1e-5
    assert relative_error(engine_session(model).run(None, net.feeds)[0], expected) < 1e-5


@pytest.mark.parametrize("axis", ["batch", "rows", "keys"])
def test_attention_over_nothing_gives_an_empty_result_or_zeros(axis):
    net = Network()
    batch, rows, keys = (0 if name == axis else 3 for name in ("batch", "rows", "keys"))
    inputs = [net.fed(net.floats(batch, 2, count, 8)) for count in (rows, keys, keys)]
    (actual,) = engine_session(net.model(plain_attention(net, *inputs))).run(None, net.feeds)
    np.testing.assert_array_equal(actual, np.zeros((batch, 2, rows, 8), np.float32), strict=True)
