"""Pretrained language and speech models, against arithmetic from their configurations."""

import json

import pretrained
import pytest
from program import output_of, results_of

pytestmark = pytest.mark.slow
ONCE = ("--runs=1", "--warmup=0", "--generate=5")


def llama_step(config, keys):
    width = config["hidden_size"]
    key_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
    block = width * (2 * width + 2 * key_width + 3 * config["intermediate_size"] + 2 * keys)
    return config["num_hidden_layers"] * block + width * config["vocab_size"]


def gpt2_step(config, keys):
    width = config["n_embd"]
    return config["n_layer"] * width * (12 * width + 2 * keys) + width * config["vocab_size"]


def crossing_step(config, keys, blocks, hidden):
    """The keys are the decoder's and the encoder's. The encoder's were projected in prefill."""
    width = config["d_model"]
    return blocks * width * (6 * width + 2 * hidden + 2 * keys) + width * config["vocab_size"]


def t5_step(config, keys):
    return crossing_step(config, keys + 256, config["num_decoder_layers"], config["d_ff"])


def whisper_step(config, keys):
    keys += config["max_source_positions"]
    return crossing_step(config, keys, config["decoder_layers"], config["decoder_ffn_dim"])


# For each export: the multiply-adds of a step, and one of its groups.
MODELS = {
    "smollm2": (llama_step, "model.layers.*.mlp"),
    "smollm2-int4": (llama_step, "model.layers.*.mlp"),
    "distilgpt2": (gpt2_step, "transformer.h.*.mlp"),
    "t5-small": (t5_step, "decoder.block.*"),
    "whisper-tiny": (whisper_step, "model.decoder.layers.*.encoder_attn"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_step_does_the_arithmetic_of_the_configuration(name, tmp_path):
    multiply_adds, group = MODELS[name]
    folder, saved = pretrained.export(name), tmp_path / "saved.lprof"
    results = results_of("run", folder, *ONCE, "-o", saved)
    assert not any(count for result in results for count in result["lost"].values())
    decode = results[-1]
    described = pretrained.export(name.removesuffix("-int4")) / "config.json"
    expected = 2 * multiply_adds(json.loads(described.read_text()), decode["context"] + 1)
    assert decode["layers"][0]["executed_flops"] == pytest.approx(expected, rel=0.02)
    assert group in {one["path"] for one in decode["groups"]}
    assert output_of("show", saved).splitlines()[1].startswith("First token after")
