"""Attention that decodes on a cache, which is concatenated or grown in place."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from attention_support import fused_attentions, plain_attention, rotary_tables
from onnx import helper
from plugin_support import (
    MICROSOFT,
    VARIANTS,
    Network,
    check_seeds,
    engine_session,
    plugin_session,
    relative_error,
    runtime_session,
)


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


def test_grouped_attention_needs_no_cache():
    def build(net):
        rows = net.pick(1, 9)
        inputs = [net.fed(net.floats(2, rows, width)) for width in (32, 16, 16)]
        lengths = np.full(net.pick([2], [2, 1]), rows - 1, np.int32), np.array([rows], np.int32)
        inputs += ["", "", *map(net.pick(net.fed, net.constant), lengths)]
        settings = {"num_heads": 4, "kv_num_heads": 2, "domain": MICROSOFT}
        return net.add_with_outputs(3, "GroupQueryAttention", *inputs, **settings)

    check_seeds(build, 8)
