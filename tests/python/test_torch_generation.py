"""Generation in PyTorch: transformers' `generate`, and loops written by hand."""

import subprocess
import sys
import textwrap
import time

import pytest
import torch
import transformers
from program import assert_adds_up, layers_of, refusal, results_of, warnings_of
from torch import nn
from torch_support import is_unpatched

import layerprof

WIDTH, HIDDEN, BLOCKS, WORDS = 64, 96, 3, 300


def llama(**settings):
    config = transformers.LlamaConfig(
        vocab_size=WORDS,
        hidden_size=WIDTH,
        intermediate_size=HIDDEN,
        num_hidden_layers=BLOCKS,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=64,
        pad_token_id=0,
        **settings,
    )
    return transformers.LlamaForCausalLM(config).eval()


def phases_of(report):
    results = report.to_dict()["results"]
    for result in results:
        assert_adds_up(result)
    return results


def facts_of(results):
    return [(one["phase"], one["tokens"], one["context"], one["runs"]) for one in results]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.keys = nn.Linear(WIDTH, WIDTH)

    def forward(self, hidden, past):
        keys = self.keys(hidden)
        keys = keys if past is None else torch.cat([past, keys], 1)
        return hidden + (hidden @ keys.mT).softmax(-1) @ keys, keys


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens, cache=None):
        hidden, present = self.embed(tokens), []
        for block, past in zip(self.blocks, cache or [None] * BLOCKS):
            hidden, keys = block(hidden, past)
            present.append(keys)
        return self.head(hidden), present


@torch.no_grad()
def loop(call, prompt, steps, *, keeps_cache=True, between=lambda: None):
    tokens, cache = torch.ones(1, prompt, dtype=torch.long), None
    for _ in range(steps + 1):
        logits, present = call(tokens, cache)
        token = logits[:, -1].argmax(-1, keepdim=True)
        tokens, cache = (token, present) if keeps_cache else (torch.cat([tokens, token], 1), None)
        between()


def test_profile_generation():
    report = layerprof.profile_generation(llama(), prompt=12, generate=5, runs=2, warmup=1)
    prefill, decode = results = phases_of(report)
    assert facts_of(results) == [("prefill", 12, 0, 2), ("decode", 1, 14, 10)]
    assert decode["tokens_per_s"] == pytest.approx(1000 / decode["wall_ms"]["mean"])
    layers = layers_of(decode)
    assert layers["(sampling)"]["calls"] == 1
    assert min(layers[path]["total_ms"] for path in ("(cache)", "(generation loop)")) > 0
    groups = {group["path"]: group for group in decode["groups"]}
    assert groups["model.layers.*.mlp.up_proj"]["flops"] == BLOCKS * 2 * WIDTH * HIDDEN
    attention = groups["model.layers.*.self_attn"]["flops"] / BLOCKS
    assert attention == pytest.approx(2 * 3 * WIDTH**2 + 4 * 15 * WIDTH, rel=0.02)
    assert layers_of(prefill)["model.layers.0.mlp.up_proj"]["flops"] == 12 * 2 * WIDTH * HIDDEN
    assert str(report).splitlines()[1].startswith("First token after")
    assert is_unpatched()


@pytest.mark.parametrize(
    "prompt", [[5, 6, 7], torch.tensor([[5, 6, 7]]), {"input_ids": torch.tensor([[5, 6, 7]])}]
)
def test_a_prompt_may_be_given(prompt):
    report = layerprof.profile_generation(llama(), prompt, 2, runs=1, warmup=0, do_sample=True)
    assert facts_of(phases_of(report)) == [("prefill", 3, 0, 1), ("decode", 1, 3.5, 2)]


def test_an_encoder_decoder_has_three_phases():
    config = transformers.T5Config(
        vocab_size=WORDS,
        d_model=WIDTH,
        d_kv=16,
        d_ff=HIDDEN,
        num_layers=3,
        num_heads=4,
        decoder_start_token_id=0,
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    results = phases_of(layerprof.profile_generation(model, 9, 4, runs=1, warmup=0))
    assert [row[:3] for row in facts_of(results)] == [
        ("encode", 9, None),
        ("prefill", 1, 0),
        ("decode", 1, 2.5),
    ]
    assert all(result["wall_ms"] for result in results)


def test_the_advice_on_sampling_names_top_p_only_where_it_is_used():
    def advice(**options):
        class Dawdler(transformers.LogitsProcessor):
            def __call__(self, tokens, scores):
                torch.rand(1_000_000).sort()
                return scores

        report = layerprof.profile_generation(
            llama(), 4, 2, runs=1, warmup=1, logits_processor=[Dawdler()], **options
        )
        findings = {one["kind"]: one["text"] for one in phases_of(report)[1]["findings"]}
        return findings["outside-model"]

    assert "top_p" in advice(do_sample=True, top_p=0.9)
    assert "top_p" not in advice()


def test_wrong_arguments_are_named():
    with pytest.raises(layerprof.Error, match="limit of 64 positions; give a smaller prompt="):
        layerprof.profile_generation(llama())
    with pytest.raises(TypeError, match="phases=True"):
        layerprof.profile_generation(Decoder())
    with pytest.raises(TypeError, match="tokenizer"):
        layerprof.profile_generation(llama(), "Hello")


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_a_block_around_generate(cache):
    model, tokens = llama(), torch.ones(2, 7, dtype=torch.long)
    with layerprof.Profile(model) as prof:
        for _ in range(2):
            model.generate(tokens, max_new_tokens=4, min_new_tokens=4, cache_implementation=cache)
    results = phases_of(prof.report(phases=True))
    assert facts_of(results) == [("prefill", 14, 0, 2), ("decode", 2, 8, 6)]
    assert layers_of(results[1])["(cache)"]["total_ms"] > 0
    assert facts_of(phases_of(prof.report())) == [(None, None, None, 1)]


@pytest.mark.parametrize("keeps_cache", [True, False])
@pytest.mark.parametrize("calls_forward", [True, False])
def test_a_loop_written_by_hand(calls_forward, keeps_cache):
    model = Decoder()
    with layerprof.Profile(model) as prof:
        loop(model.forward if calls_forward else model, 6, 4, keeps_cache=keeps_cache)
    results = phases_of(prof.report(phases=True))
    assert facts_of(results) == [("prefill", 6, 0, 1), ("decode", 1, 7.5, 4)]
    assert layers_of(results[1])["blocks.1"]["calls"] == 1


def test_time_outside_the_model_goes_to_rows_in_brackets():
    def between():
        with torch.profiler.record_function("print text"):
            time.sleep(0.02)
        time.sleep(0.01)

    model = Decoder()
    with layerprof.Profile(model) as prof:
        time.sleep(1)
        with torch.profiler.record_function("all of it"):
            loop(model, 6, 4, between=between)
    prefill, decode = phases_of(prof.report(phases=True))
    layers = layers_of(decode)
    assert layers["(print text)"]["self_ms"] >= 19
    assert layers["(generation loop)"]["self_ms"] >= 7
    assert "(all of it)" not in layers
    assert "in no phase" in warnings_of(prefill)["unmapped"]
    (finding,) = (one for one in decode["findings"] if one["kind"] == "outside-model")
    assert "(print text)" in finding["rows"]


@pytest.mark.parametrize("with_stack", [True, False])
def test_a_trace_of_pytorchs_own_profiler(with_stack, tmp_path):
    model = Decoder()
    with torch.profiler.profile(record_shapes=True, with_stack=with_stack) as recorded:
        loop(model, 6, 4)
        loop(model, 9, 2)
    recorded.export_chrome_trace(str(tmp_path / "trace.json"))
    results = results_of("show", tmp_path / "trace.json", "--phases")
    assert facts_of(results)[:2] == [("prefill", 6, 0, 1), ("prefill", 9, 0, 1)]
    assert facts_of(results)[2] == ("decode", 1, pytest.approx((6 + 7 + 8 + 9 + 9 + 10) / 6), 6)


def test_what_holds_no_generation_is_refused(tmp_path):
    model = Decoder()
    for ops, cause in ((True, "holds no generation"), (False, "only totals")):
        with layerprof.Profile(model, ops=ops) as prof:
            for _ in range(3):
                model(torch.ones(1, 5, dtype=torch.long))
        prof.report().save(tmp_path / "passes.lprof")
        assert cause in refusal("show", tmp_path / "passes.lprof", "--phases")


@pytest.mark.parametrize("length", [1, 5])
def test_a_script_is_split_and_transformers_is_not_imported(length, tmp_path):
    script = f"""
        import atexit, sys, torch
        atexit.register(lambda: print("transformers" in sys.modules, file=sys.stderr))
        model = torch.nn.Sequential(torch.nn.Embedding(9, 8), torch.nn.Linear(8, 9))
        for length in (5, {length}, {length}):
            model(torch.ones(1, length, dtype=torch.long))[:, -1].argmax()
    """
    (tmp_path / "chat.py").write_text(textwrap.dedent(script))
    command = [sys.executable, "-m", "layerprof", "--phases", "-o", "chat.lprof", "chat.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stderr.endswith("False\n")
    phases = [result["phase"] for result in results_of("show", tmp_path / "chat.lprof")]
    # A script that does not generate is an error, and its profile is kept all the same.
    assert (done.returncode, phases) == ((0, ["prefill", "decode"]) if length == 1 else (1, [None]))
