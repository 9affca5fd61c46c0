"""The standard's and ONNX Runtime's own operators for attention and rotary positions."""

import numpy as np
import pytest
from attention_support import LOWEST, exact_attention, rotary_tables
from plugin_support import (
    MICROSOFT,
    Network,
    check_seeds,
    engine_session,
    relative_error,
    runtime_session,
    variant,
)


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


@pytest.mark.parametrize("position", [-1, 30, 2**40])
def test_a_position_outside_the_rotary_tables_gives_an_error(position):
    net = Network(opset=23)
    x, positions = net.fed(net.floats(1, 2, 2, 8)), net.fed([[0, position]])
    model = net.model(net.add("RotaryEmbedding", x, *rotary_tables(net, 30, 4), positions))
    session = engine_session(model)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        session.run(None, net.feeds)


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
