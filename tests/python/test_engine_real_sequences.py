"""Pretrained transformers and speech models in the engine, against ONNX Runtime."""

import json
import os
from pathlib import Path

import numpy as np
import pretrained
import pytest
import speech_inputs
from plugin_support import (
    assert_agrees,
    assignment,
    plugin_session,
    relative_error,
    runtime_session,
)

pytestmark = pytest.mark.slow
PRODUCTS = {"MatMul", "Gemm", "MatMulNBits", "MatMulInteger", "Conv"}
TEXT = "The weather in the mountains changes quickly, so the first thing that a walker should do is"


def sessions_of(name, file="model.onnx"):
    """With the plugin, which must take most of the products, and without it."""
    path = pretrained.export(name) / file
    session = plugin_session(path)
    groups, left = assignment(session)
    taken = sum(op in PRODUCTS for group in groups for op in group)
    assert taken > sum(op in PRODUCTS for op in left)
    return session, runtime_session(path)


def padded_tokens(batch, length):
    random = np.random.default_rng(length)
    lengths = np.array([length, *random.integers(1, length + 1, batch - 1)])
    return {
        "input_ids": random.integers(1000, 20_000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": np.zeros((batch, length), np.int64),
    }


@pytest.mark.parametrize("name", ["minilm", "bert"])
def test_text_encoders_agree_with_the_runtime(name):
    session, reference = sessions_of(name)
    for batch, length in [(1, 128), (3, 37), (1, 1)]:
        assert_agrees(session, reference, padded_tokens(batch, length))


def test_an_int8_encoder_is_no_further_from_its_float_model_than_in_the_runtime():
    feeds = padded_tokens(4, 64)
    (exact,) = runtime_session(pretrained.export("minilm") / "model.onnx").run(None, feeds)
    results = [session.run(None, feeds)[0] for session in sessions_of("minilm-int8")]
    ours, theirs = (np.linalg.norm(result - exact) for result in results)
    assert ours <= 1.05 * theirs


@pytest.mark.parametrize(
    ("name", "file", "shape"),
    [
        ("vit", "model.onnx", (1, 3, 224, 224)),
        ("whisper-tiny", "encoder_model.onnx", (1, 80, 3000)),
        ("wav2vec2", "model.onnx", (1, 40_000)),
    ],
)
def test_encoders_of_images_and_sound_agree_with_the_runtime(name, file, shape):
    session, reference = sessions_of(name, file)
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_agrees(session, reference, {session.get_inputs()[0].name: values})


def tokens_of(name, text=TEXT):
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(pretrained.export(name) / "tokenizer.json"))
    return np.array([tokenizer.encode(text).ids])


def generate(session, tokens, steps, *, given=None, forced=None):
    """The logits of each step's last token. It is greedy, unless the next tokens are `forced`."""
    shapes = {one.name: one.shape for one in session.get_inputs()}
    feeds = dict(given or {})
    for name, shape in shapes.items():
        if name.startswith("past_key_values"):
            size = shape[3] if isinstance(shape[3], int) else smollm2_head_size()
            feeds[name] = np.zeros((1, shape[1], 0, size), np.float32)
    past, results = 0, []
    for step in range(steps):
        length = past + tokens.shape[1]
        feeds |= {
            "input_ids": tokens,
            "attention_mask": np.ones((1, length), np.int64),
            "cache_position": np.arange(past, length),
            "position_ids": np.arange(past, length)[None],
            "use_cache_branch": np.array([past > 0]),
        }
        logits, *cache = session.run(None, {name: feeds[name] for name in shapes})
        for output, value in zip(session.get_outputs()[1:], cache, strict=True):
            if past == 0 or ".encoder." not in output.name:
                feeds[output.name.replace("present", "past_key_values")] = value
        results.append(logits[0, -1])
        past = length
        tokens = np.array([[results[-1].argmax() if forced is None else forced[step]]])
    return np.array(results)


def smollm2_head_size():
    config = json.loads((pretrained.export("smollm2-int4") / "genai_config.json").read_text())
    return config["model"]["decoder"]["head_size"]


def assert_same_generation(actual, expected):
    assert len(set(expected.argmax(-1))) > 5
    np.testing.assert_array_equal(actual.argmax(-1), expected.argmax(-1))
    assert relative_error(actual, expected) < 1e-4


@pytest.mark.parametrize("name", ["smollm2", "distilgpt2"])
def test_decoders_generate_the_same_tokens(name):
    assert_same_generation(*(generate(one, tokens_of(name), 24) for one in sessions_of(name)))


def test_t5_translates_to_the_same_tokens():
    tokens = tokens_of("t5-small", f"translate English to German: {TEXT}")
    mask, results = np.ones_like(tokens), []
    encoders = sessions_of("t5-small", "encoder_model.onnx")
    decoders = sessions_of("t5-small", "decoder_model_merged.onnx")
    for encoder, decoder in zip(encoders, decoders, strict=True):
        (states,) = encoder.run(None, {"input_ids": tokens, "attention_mask": mask})
        given = {"encoder_hidden_states": states, "encoder_attention_mask": mask}
        results.append(generate(decoder, np.array([[0]]), 16, given=given))
    assert_same_generation(*results)


def test_a_4_bit_decoder_is_no_further_from_its_float_model_than_in_the_runtime():
    tokens, steps = tokens_of("smollm2"), 32
    exact = generate(runtime_session(pretrained.export("smollm2") / "model.onnx"), tokens, steps)
    ours, theirs = (
        np.linalg.norm(generate(session, tokens, steps, forced=exact.argmax(-1)) - exact)
        for session in sessions_of("smollm2-int4")
    )
    assert ours <= 1.05 * theirs


@pytest.mark.parametrize("name", ["piper", "piper-high"])
def test_piper_without_noise_agrees_with_the_runtime(name):
    session, reference = sessions_of(name)
    for phonemes in (3, 40):
        assert_agrees(session, reference, speech_inputs.feeds_for(name, phonemes), 1e-3)


def test_kokoros_spectrum_is_as_near_the_runtimes_as_its_own_without_the_optimiser():
    feeds = speech_inputs.feeds_for("kokoro", 30)
    actual, expected = (session.run(None, feeds)[0] for session in sessions_of("kokoro"))
    plain = runtime_session(pretrained.export("kokoro") / "model.onnx", optimise=False)
    own_distance = speech_inputs.spectral_distance(plain.run(None, feeds)[0], expected)
    assert actual.shape == expected.shape
    assert speech_inputs.spectral_distance(actual, expected) <= 1.5 * own_distance


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_memory_does_not_grow_over_a_hundred_sentences():
    session, _ = sessions_of("piper")
    for phonemes in (110, 30, 109, 70, 110):  # The longest sets the size of the buffers.
        session.run(None, speech_inputs.feeds_for("piper", phonemes))
    before = resident_bytes()
    for phonemes in np.random.default_rng(0).permutation(100) + 5:
        session.run(None, speech_inputs.feeds_for("piper", phonemes))
    assert resident_bytes() - before < 32 * 2**20
