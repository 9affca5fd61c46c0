"""Attention, however it is spelled, against ONNX Runtime and against double precision."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from plugin_support import (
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

LOWEST = np.finfo(np.float32).min


def fused_attentions(model, feeds):
    return sum("_attention_" in kernel for _, kernel in engine_steps(model, feeds))


def exact_attention(queries, keys, values, added):
    repeats = queries.shape[1] // keys.shape[1]
    keys, values = (np.repeat(one, repeats, 1).astype(np.float64) for one in (keys, values))
    scores = queries @ keys.swapaxes(2, 3) / np.sqrt(queries.shape[3]) + added
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ values).astype(np.float32)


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


def plain_attention(net, queries, keys, values, mask=None, *, zeroes_nans=False):
    scores = net.add("MatMul", queries, net.add("Transpose", keys, perm=[0, 1, 3, 2]))
    scores = net.add("Mul", scores, np.float32(0.25))
    weights = net.add("Softmax", scores if mask is None else net.add("Add", scores, mask))
    if zeroes_nans:
        weights = net.add("Where", net.add("IsNaN", weights), np.float32(0), weights)
    return net.add("MatMul", weights, values)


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


def test_the_standards_attention_agrees_with_double_precision():
    for seed in range(60):
        net = Network(seed, opset=23)
        batch, shared, size = net.pick(1, 2), net.pick(1, 2), net.pick(4, 24, 64)
        heads, rows, past = shared * net.pick(1, 3), net.pick(1, 3, 37), net.pick(0, 0, 5, 140)
        queries = net.floats(batch, heads, rows, size)
        keys, values = net.floats(2, batch, shared, past + rows, size)
        is_causal, kind = net.pick(0, 1), net.pick("none", "float", "boolean")
        added = net.floats(*net.pick([], [batch, 1], [1, heads]), rows, past + rows)
        mask = added if kind == "float" else (added > 0) | (np.arange(past + rows) == 0)
        added = {"none": 0, "float": added, "boolean": np.where(mask, 0, -np.inf)}[kind]
        if is_causal:
            added = added + np.where(np.tri(rows, past + rows, past), 0, -np.inf)
        inputs = [*map(net.fed, (queries, keys[:, :, past:].copy(), values[:, :, past:].copy()))]
        inputs.append("" if kind == "none" else net.fed(mask))
        inputs += [net.fed(one[:, :, :past].copy()) for one in (keys, values) if past]
        outputs = net.add_with_outputs(3 if past else 1, "Attention", *inputs, is_causal=is_causal)
        actual, *cache = engine_session(net.model(*outputs), **variant(seed)).run(None, net.feeds)
        assert relative_error(actual, exact_attention(queries, keys, values, added)) < 2e-5, seed
        if past:
            np.testing.assert_array_equal(cache, [keys, values])


@pytest.mark.parametrize("mask", [np.zeros((3, 5), bool), np.full((3, 5), -np.inf, np.float32)])
def test_the_standards_attention_treats_wholly_masked_rows_as_the_runtime_does(mask):
    net = Network(opset=23)
    inputs = net.floats(1, 2, 3, 8), *net.floats(2, 1, 2, 5, 8), mask
    model = net.model(net.add("Attention", *map(net.fed, inputs)))
    (actual,) = engine_session(model).run(None, net.feeds)
    np.testing.assert_allclose(actual, runtime_session(model).run(None, net.feeds)[0], atol=1e-5)


def padding_of(net, batch, keys):
    lengths = net.random.integers(1, keys + 1, batch).astype(np.int32)
    kind = net.pick("none", "lengths", "matrix")
    matrix = (np.arange(keys) < lengths[:, None]).astype(np.int32)
    return "" if kind == "none" else net.fed(lengths if kind == "lengths" else matrix, True)


def test_multi_head_attention_agrees_with_the_runtime():
    def build(net):
        batch, heads, size = net.pick(1, 2), net.pick(1, 3), net.pick(4, 32)
        rows, past, is_causal = net.pick(1, 4, 35), net.pick(0, 0, 9), net.pick(0, 1)
        keys = rows if past or is_causal else net.pick(rows, 50)
        inputs = [net.fed(net.floats(batch, count, heads * size)) for count in (rows, keys, keys)]
        inputs += [net.pick("", net.floats(3 * heads * size)), padding_of(net, batch, past + keys)]
        bias = net.floats(net.pick(1, batch), net.pick(1, heads), rows, past + keys)
        inputs.append(net.fed(bias) if net.pick(True, False) else "")
        inputs += [net.fed(net.floats(batch, heads, past, size)) for _ in range(2) if past]
        settings = {"num_heads": heads, "unidirectional": is_causal, "domain": MICROSOFT}
        settings |= net.pick({}, {"scale": 0.3})
        return net.add_with_outputs(3 if past else 1, "MultiHeadAttention", *inputs, **settings)

    check_seeds(build, 60)


def test_attention_with_packed_weights_agrees_with_the_runtime():
    def build(net):
        batch, rows, heads = net.pick(1, 2), net.pick(1, 6, 40), net.pick(1, 4)
        widths = [heads * 8, heads * 8, heads * net.pick(8, 12)]
        inputs = [net.fed(net.floats(batch, rows, 20)), net.floats(20, sum(widths), scale=0.2)]
        inputs += [net.floats(sum(widths)), padding_of(net, batch, rows), ""]
        inputs.append(net.fed(net.floats(1, heads, rows, rows)) if net.pick(True, False) else "")
        settings = {"num_heads": heads, "unidirectional": net.pick(0, 1), "domain": MICROSOFT}
        return net.add("Attention", *inputs, qkv_hidden_sizes=widths, **settings)

    check_seeds(build, 40)


def rotary_tables(net, positions, pairs):
    angles = net.floats(positions, pairs, scale=3)
    return np.cos(angles), np.sin(angles)


@pytest.mark.parametrize("domain", ["", MICROSOFT])
def test_rotary_embeddings_agree_with_the_runtime(domain):
    def build(net):
        batch, heads, rows, size = net.pick(1, 2), net.pick(1, 3), net.pick(1, 9), net.pick(8, 44)
        x = net.fed(net.floats(*net.pick([batch, heads, rows, size], [batch, rows, heads * size])))
        turned = net.pick(size, 4)
        positions = net.random.integers(0, 30, (batch, rows))
        positions = net.fed(net.pick(positions, np.array([7])) if domain else positions)
        tables = rotary_tables(net, 30, turned // 2)
        settings = {"num_heads": heads, "interleaved": net.pick(0, 1), "domain": domain}
        inputs = [positions, *tables] if domain else [*tables, positions]
        return net.add("RotaryEmbedding", x, *inputs, rotary_embedding_dim=turned, **settings)

    check_seeds(build, 25, opset=23)


class GroupedDecoder:
    """GroupQueryAttention between two products, with 4 heads that share 2."""

    CAPACITY = 96

    def __init__(self, seed=0, *, is_packed=False, **settings):
        net = Network(seed)
        x = net.input("batch", "rows", 24)
        cache = [net.input("batch", 2, "past", 16) for _ in range(2)]
        lengths = net.input("batch", dtype=np.int32), net.input(dtype=np.int32)
        parts = [net.linear(x, 24, width) for width in ([128] if is_packed else [64, 32, 32])]
        tables = rotary_tables(net, self.CAPACITY, 8) if settings.get("do_rotary") else ()
        inputs = *[*parts, "", ""][:3], *cache, *lengths, *tables
        settings |= {"num_heads": 4, "kv_num_heads": 2, "domain": MICROSOFT}
        result, *cache = net.add_with_outputs(3, "GroupQueryAttention", *inputs, **settings)
        self.model = net.model(net.linear(result, 64, 24), *cache)

    def generate(self, session, lengths, *, in_place, steps=(1, 1, 1)):
        """The results of a padded prompt and of some steps, and then the caches."""
        net, lengths = Network(1), np.array(lengths, np.int32)
        shape = (len(lengths), 2, self.CAPACITY if in_place else 0, 16)
        arrays = [np.zeros(shape, np.float32) for _ in range(2)]
        cache = [onnxruntime.OrtValue.ortvalue_from_numpy(one) for one in arrays]
        names, results = [one.name for one in session.get_outputs()], []
        for step, rows in enumerate((lengths.max(), *steps)):
            lengths = lengths + rows if step else lengths
            binding = session.io_binding()
            feeds = {
                "input0": net.floats(len(lengths), rows, 24),
                "input3": (lengths - 1).astype(np.int32),
                "input4": np.array(lengths.max(), np.int32),
            }
            for name, value in feeds.items():
                binding.bind_cpu_input(name, value)
            binding.bind_output(names[0])
            for index, value in enumerate(cache, 1):
                binding.bind_ortvalue_input(f"input{index}", value)
                if in_place:
                    binding.bind_ortvalue_output(names[index], value)
                else:
                    binding.bind_output(names[index])
            session.run_with_iobinding(binding)
            result, *presents = binding.copy_outputs_to_cpu()
            if not in_place:
                arrays = presents
                cache = [onnxruntime.OrtValue.ortvalue_from_numpy(one) for one in arrays]
            results += [row[:length] for row, length in zip(result, lengths, strict=True)]
        kept = [one[row, :, :length] for one in arrays for row, length in enumerate(lengths)]
        return results + kept


def assert_all_agree(results, expected, note=""):
    for index, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
        assert relative_error(actual, wanted) < 2e-5, f"result {index} of {note}"


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "is_packed": True},
        {"local_window_size": 4, "scale": 0.4},
    ],
    ids=["plain", "rotary", "packed", "window"],
)
def test_grouped_attention_generates_as_the_runtime_does(settings, in_place):
    decoder = GroupedDecoder(**settings)
    reference = runtime_session(decoder.model)
    sessions = [engine_session(decoder.model, **options) for options in VARIANTS]
    for lengths, steps in [([1], (1, 1)), ([47], (1, 5, 1, 30)), ([9, 3, 20], (1, 1, 1))]:
        expected = decoder.generate(reference, lengths, in_place=in_place, steps=steps)
        for session, options in zip(sessions, VARIANTS, strict=True):
            actual = decoder.generate(session, lengths, in_place=in_place, steps=steps)
            assert_all_agree(actual, expected, f"{lengths} with {options}")


def cached_attention(net, x, cache, *, is_first=False):
    """Returns the result and the longer cache."""

    def heads():
        parts = net.add("Reshape", net.linear(x, 32, 32), [0, 0, 2, 16])
        return net.add("Transpose", parts, perm=[0, 2, 1, 3])

    queries, *new = heads(), heads(), heads()
    if not is_first:
        new = [net.add("Concat", *pair, axis=2) for pair in zip(cache, new, strict=True)]
    joined = net.add("Transpose", plain_attention(net, queries, *new), perm=[0, 2, 1, 3])
    return [net.linear(net.add("Reshape", joined, [0, 0, 32]), 32, 32), *new]


def cached_decoder(*, is_merged=False):
    net = Network()
    x, cache = net.input("batch", "rows", 32), [net.input("batch", 2, "past", 16) for _ in range(2)]
    if not is_merged:
        return net.model(*cached_attention(net, x, cache))
    branches = {}
    for name in ("then_branch", "else_branch"):
        first = len(net.nodes)
        results = cached_attention(net, x, cache, is_first=name == "else_branch")
        outputs = [helper.make_tensor_value_info(one, 1, None) for one in results]
        branches[name] = helper.make_graph(net.nodes[first:], name, [], outputs)
    net.nodes.clear()
    return net.model(*net.add_with_outputs(3, "If", net.input(1, dtype=bool), **branches))


def decode(session, batch, prompt, steps=4):
    net, results = Network(prompt), []
    cache = [np.zeros((batch, 2, 0, 16), np.float32)] * 2
    for step in range(steps + 1):
        values = net.floats(batch, 1 if step else prompt, 32), *cache, np.array([step > 0])
        feeds = {one.name: value for one, value in zip(session.get_inputs(), values, strict=False)}
        result, *cache = session.run(None, feeds)
        results += [result, *cache]
    return results


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_concatenated_cache_grows_as_in_the_runtime(is_merged):
    model = cached_decoder(is_merged=is_merged)
    reference = runtime_session(model)
    for options in VARIANTS:
        session = plugin_session(model, **options)
        for batch, prompt in [(1, 1), (2, 14), (1, 62)]:
            assert_all_agree(decode(session, batch, prompt), decode(reference, batch, prompt))
    feeds = {"input0": np.ones((1, 1, 32), np.float32)}
    feeds |= dict.fromkeys(("input1", "input2"), np.ones((1, 2, 5, 16), np.float32))
    feeds |= {"input3": np.array([True])} if is_merged else {}
    assert fused_attentions(model, feeds) == 1


@pytest.mark.parametrize("kind", ["concatenated", "in place"])
def test_threads_can_share_a_session_at_different_lengths(kind):
    decoder = GroupedDecoder(do_rotary=1)
    model = decoder.model if kind == "in place" else cached_decoder()

    def generate(session, prompt):
        if kind == "in place":
            return decoder.generate(session, [prompt], in_place=True)
        return decode(session, 1 + prompt % 2, prompt)

    session, reference = engine_session(model), runtime_session(model)
    prompts = [*range(1, 80, 3), 7, 7, 7, 7] * 2
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda prompt: generate(session, prompt), prompts))
    for prompt, actual in zip(prompts, results, strict=True):
        assert_all_agree(actual, generate(reference, prompt), prompt)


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


@pytest.mark.parametrize(
    ("last", "total", "past"),
    [(-5, 6, 5), (6, 6, 5), (2**31 - 1, 6, 5), (5, -1, 5), (8, 9, 5), (200, 201, 200)],
    ids=["negative", "past the total", "huge", "no total", "past the cache", "past the tables"],
)
def test_grouped_attention_refuses_impossible_lengths(last, total, past):
    net, session = Network(), engine_session(GroupedDecoder(do_rotary=1).model)
    values = net.floats(1, 1, 24), *net.floats(2, 1, 2, past, 16)
    values += np.array([last], np.int32), np.array(total, np.int32)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        session.run(None, {f"input{index}": value for index, value in enumerate(values)})


@pytest.mark.parametrize("position", [-1, 30, 2**40])
def test_a_position_outside_the_rotary_tables_gives_an_error(position):
    net = Network(opset=23)
    x, positions = net.fed(net.floats(1, 2, 2, 8)), net.fed([[0, position]])
    model = net.model(net.add("RotaryEmbedding", x, *rotary_tables(net, 30, 4), positions))
    session = engine_session(model)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        session.run(None, net.feeds)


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


@pytest.mark.parametrize("op", ["Attention", "MultiHeadAttention"])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_prompts_that_are_padded_at_the_start_or_empty_agree_with_the_runtime(op, is_causal):
    """A causal row that sees no key has no meaning, and the runtime lets it see later ones."""

    def build(net):
        rows = net.pick(5, 40)
        keeps = (np.arange(rows) >= np.array([[0], [3], [rows]])).astype(np.int32)
        x = net.fed(net.floats(3, rows, 16))
        terms = [net.floats(16, 48, scale=0.2)] if op == "Attention" else [x, x]
        settings = {"num_heads": 2, "unidirectional": is_causal, "domain": MICROSOFT}
        settings |= net.pick({}, {"mask_filter_value": float(LOWEST)})
        result = net.add(op, x, *terms, net.floats(48), net.fed(keeps), **settings)
        return net.add("Mul", result, keeps[..., None].astype(np.float32)) if is_causal else result

    check_seeds(build, 10, tolerance=2e-3)  # Beside 10,000, a score keeps three decimals.


def test_multi_head_attention_over_other_keys_agrees_with_the_runtime():
    def build(net):
        rows, keys = net.pick(1, 4, 35), net.pick(2, 50)
        shape = net.pick([2, keys, 24], [2, 3, keys, 8])
        inputs = map(net.fed, (net.floats(2, rows, 24), *net.floats(2, *shape)))
        return net.add("MultiHeadAttention", *inputs, num_heads=3, domain=MICROSOFT)

    check_seeds(build, 15)


@pytest.mark.parametrize("form", ["ends and starts", "one column", "one row"])
def test_attention_with_packed_weights_takes_the_runtimes_other_forms_of_padding(form):
    masks = {"ends and starts": [6, 4, 1, 2], "one column": [[1], [1]], "one row": [[1]]}

    def build(net):
        inputs = net.fed(net.floats(2, 6, 16)), net.floats(16, 48, scale=0.2), net.floats(48)
        mask = net.fed(np.array(masks[form], np.int32), is_dynamic=True)
        return net.add("Attention", *inputs, mask, num_heads=2, domain=MICROSOFT)

    check_seeds(build, 1)


def test_the_standards_causal_attention_agrees_with_the_runtime_on_padded_and_uneven_inputs():
    """The runtime departs from the standard for a lone query: it ignores `is_causal`."""

    def build(net):
        rows, keys, past = net.pick(2, 4, 35), net.pick(1, 4, 35), net.pick(0, 6)
        inputs = [net.fed(net.floats(2, count, 16)) for count in (rows, keys, keys)]
        keeps = np.tile(np.arange(past + keys) % 3 != 1, (rows, 1))
        inputs.append(net.pick("", net.fed(keeps)))
        inputs += [net.fed(net.floats(2, 2, past, 8)) for _ in range(2) if past]
        settings = {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": 1}
        return net.add_with_outputs(3 if past else 1, "Attention", *inputs, **settings)

    check_seeds(build, 40, opset=23)


def test_grouped_attention_needs_no_cache():
    def build(net):
        rows = net.pick(1, 9)
        inputs = [net.fed(net.floats(2, rows, width)) for width in (32, 16, 16)]
        lengths = np.full(net.pick([2], [2, 1]), rows - 1, np.int32), np.array([rows], np.int32)
        inputs += ["", "", *map(net.pick(net.fed, net.constant), lengths)]
        settings = {"num_heads": 4, "kv_num_heads": 2, "domain": MICROSOFT}
        return net.add_with_outputs(3, "GroupQueryAttention", *inputs, **settings)

    check_seeds(build, 8)


@pytest.mark.parametrize("axis", ["batch", "rows", "keys"])
def test_attention_over_nothing_gives_an_empty_result_or_zeros(axis):
    net = Network()
    batch, rows, keys = (0 if name == axis else 3 for name in ("batch", "rows", "keys"))
    inputs = [net.fed(net.floats(batch, 2, count, 8)) for count in (rows, keys, keys)]
    (actual,) = engine_session(net.model(plain_attention(net, *inputs))).run(None, net.feeds)
    np.testing.assert_array_equal(actual, np.zeros((batch, 2, rows, 8), np.float32), strict=True)
