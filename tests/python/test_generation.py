"""Generation in ONNX Runtime, on small models whose work follows from their sizes."""

import dataclasses
import json

import numpy as np
import onnx
import pytest
import tiny_decoders
from program import call, layers_of, output_of, profile, refusal, results_of
from tiny_decoders import DECODERS, ENCODER_DECODERS, SMALL, export, record_generations

import layerprof

FEW = ("--runs", "2", "--warmup", "1", "--threads", "1")


def generate(folder, *flags):
    return results_of("run", folder, *FEW, *flags)


def facts_of(results):
    return [(result["phase"], result["tokens"], result["context"]) for result in results]


def product_flops(result):
    heavy = ("MatMul", "FusedMatMul", "GroupQueryAttention")
    return sum(node["flops"] for node in result["nodes"] if node["op"] in heavy)


def findings_of(result):
    return {finding["kind"]: finding for finding in result["findings"]}


@pytest.mark.parametrize("layout", DECODERS)
def test_a_decoder_prefills_and_then_decodes(layout, tmp_path):
    prefill, decode = results = generate(export(layout, tmp_path), "--prompt=12", "--generate=5")
    assert facts_of(results) == [("prefill", 12, 0), ("decode", 1, 14)]
    assert (prefill["runs"], decode["runs"]) == (2, 10)
    assert product_flops(prefill) == SMALL.flops(tokens=12, keys=12)
    assert product_flops(decode) == SMALL.flops(tokens=1, keys=15)
    for result in results:
        assert not any(result["lost"].values())
        assert result["tokens_per_s"] == pytest.approx(
            1000 * result["tokens"] / result["wall_ms"]["mean"]
        )
        groups = {group["path"]: group for group in result["groups"]}
        mlps = [layers_of(result)[f"model.layers.{block}.mlp"] for block in range(SMALL.blocks)]
        assert groups["model.layers.*.mlp"]["count"] == SMALL.blocks
        assert groups["model.layers.*.mlp"]["total_ms"] == pytest.approx(
            sum(mlp["total_ms"] for mlp in mlps)
        )


@pytest.mark.parametrize("layout", ENCODER_DECODERS)
def test_the_prompt_of_an_encoder_decoder_goes_to_its_encoder(layout, tmp_path):
    results = generate(export(layout, tmp_path), "--prompt=12", "--generate=3")
    assert facts_of(results) == [("encode", 12, None), ("prefill", 1, 0), ("decode", 1, 2)]
    # Only prefill projects the encoder's output. Each step attends to all 12 of its tokens.
    cross = SMALL.blocks * 2 * (2 * SMALL.width**2 + 2 * 12 * SMALL.width)
    projections = SMALL.blocks * 2 * 12 * 2 * SMALL.width**2
    assert product_flops(results[1]) == SMALL.flops(1, keys=1) + cross + projections
    assert product_flops(results[2]) == SMALL.flops(1, keys=3) + cross


def test_a_decoder_with_no_cache_computes_the_whole_sequence_at_each_step(tmp_path):
    flags = ("--prompt=6", "--generate=3", *FEW)
    _, decode = results = results_of("run", export("plain", tmp_path), *flags)
    assert facts_of(results) == [("prefill", 6, 0), ("decode", 1, 7)]
    assert product_flops(decode) == SMALL.flops(tokens=8, keys=8)
    assert "keeps no cache" in output_of("run", tmp_path, *flags)


@pytest.mark.parametrize(("layout", "length"), [("genai", 11), ("genai-copying", -1)])
def test_the_cache_is_shared_in_place_where_the_export_allows_it(layout, length, tmp_path):
    _, decode = generate(export(layout, tmp_path), "--prompt=8", "--generate=3")
    attention = next(node for node in decode["nodes"] if node["op"] == "GroupQueryAttention")
    assert [1, SMALL.heads, length, SMALL.head_size] in attention["input_shapes"]


def test_each_step_takes_the_likeliest_token(tmp_path):
    """Each token's successor is the next number, and looking up token 7 fails."""
    net = tiny_decoders.Builder(SMALL)
    tokens = net.take("input_ids", [1, "sequence_length"], onnx.TensorProto.INT64)
    checked = net.add("check", "Gather", net.constant("check", [0, 1, 2, 3, 4, 5, 6, 99]), tokens)
    scores = net.add("next", "Gather", net.constant("next", np.eye(8, k=1, dtype="f")), checked)
    past = net.take("past_0", [1, "past_length", 8])
    net.give("present_0", net.add("cache", "Concat", past, scores, axis=1), None)
    net.give("logits", scores, None)
    model = net.save(tmp_path / "counter.onnx")
    np.save(tmp_path / "prompt.npy", [[0, 1, 2]])
    flags = (f"--input=input_ids={tmp_path}/prompt.npy", *FEW)
    assert facts_of(results_of("run", model, "--generate=4", *flags))[0] == ("prefill", 3, 0)
    failed = call("run", model, "--generate=5", *flags)
    assert failed.returncode == 1
    assert "idx=99" in failed.stdout


def test_prompts_and_batches_are_swept(tmp_path):
    results = generate(
        export("with-past", tmp_path), "--prompt=4,9", "--dim=batch=1,2", "--generate=1"
    )
    assert facts_of(results) == [
        row
        for prompt in (4, 9)
        for batch in (1, 2)
        for row in [("prefill", batch * prompt, 0), ("decode", batch, prompt)]
    ]


def test_back_ends_come_after_phases(tmp_path):
    flags = ("--prompt=4", "--generate=2", "--backend=ort", "--backend=native", *FEW)
    results = results_of("run", export("genai", tmp_path), *flags, "-o", tmp_path / "a.txt")
    order = [(result["phase"], result["backend"]) for result in results]
    assert order == [(phase, name) for phase in ("prefill", "decode") for name in ("ort", "native")]
    assert "New tokens/s" in (tmp_path / "a.txt").read_text()


@pytest.mark.parametrize(("positions", "prompt"), [(512, 256), (100, 68)])
def test_a_folder_implies_a_prompt_that_fits(positions, prompt, tmp_path):
    export("with-past", tmp_path, dataclasses.replace(SMALL, positions=positions))
    report = layerprof.run(tmp_path, runs=1, warmup=0)
    assert facts_of(report.to_dict()["results"]) == [
        ("prefill", prompt, 0),
        ("decode", 1, prompt + 15.5),
    ]


def test_the_first_screen_answers(tmp_path):
    saved = tmp_path / "saved.lprof"
    text = output_of("run", export("genai", tmp_path / "chat"), "--prompt=32", *FEW, "-o", saved)
    _, decode = results_of("show", saved)
    headline = text.splitlines()[1]
    assert headline.startswith("First token after ")
    assert float(headline.split(", then ")[1].split()[0]) == pytest.approx(
        decode["tokens_per_s"], rel=0.01
    )
    assert text.count("model.layers.*.self_attn") >= 2
    assert text.count("\nBound by ") == 2
    assert max(map(len, text.splitlines())) <= 100
    assert output_of("show", saved) == text
    assert "layers.*" in output_of("show", saved, "--view=groups", "--format=csv")


def test_a_folder_with_an_encoder_alone_is_one_pass(tmp_path):
    tiny_decoders.encoder().save(tmp_path / "onnx" / "model.onnx")
    assert facts_of(generate(tmp_path)) == [(None, None, None)]
    assert "--prompt" in refusal("run", tmp_path, "--prompt=4")


@pytest.mark.parametrize(
    ("flags", "tokens", "past"),
    [
        ((), 128, 128),
        (("--dim=sequence_length=1", "--dim=past_sequence_length=40"), 1, 40),
        (("--shape=input_ids=1x20",), 20, 128),
        (("--shape=input_ids=2x3,attention_mask=2x10",), 3, 7),
    ],
)
@pytest.mark.parametrize("make", [tiny_decoders.joining_decoder, tiny_decoders.genai_decoder])
def test_a_bare_decoder_is_one_pass_at_sizes_that_agree(make, flags, tokens, past, tmp_path):
    if make is tiny_decoders.genai_decoder:  # Its attention takes a prompt with a past only alone.
        flags = [flag.replace("2x", "1x") for flag in flags]
    result = profile(make().save(tmp_path / "bare.onnx"), *flags)
    shapes = result["inputs"]
    assert result["phase"] is None
    assert (shapes["input_ids"][1], shapes["attention_mask"][1]) == (tokens, past + tokens)
    assert shapes["past_key_values.0.key"][1:] == [SMALL.heads, past, SMALL.head_size]


class TestRefusals:
    def test_a_folder_with_no_model(self, tmp_path):
        (tmp_path / "model.safetensors").touch()
        assert "no .onnx file, only PyTorch's weights" in refusal("run", tmp_path)

    def test_a_folder_with_several(self, tmp_path):
        for name in ("model_q4", "model_int8"):
            tiny_decoders.joining_decoder().save(tmp_path / f"{name}.onnx")
        assert "model_int8.onnx, model_q4.onnx. Give one of them, with --prompt" in refusal(
            "run", tmp_path
        )

    @pytest.mark.parametrize(
        ("name", "shape"), [("ssm_state", ["batch_size", 4, 8]), ("past_0", [1, 4, 64, 16])]
    )
    def test_an_unknown_cache(self, name, shape, tmp_path):
        net = tiny_decoders.Builder(SMALL)
        net.score(net.embed())
        net.give("present_0", net.take(name, shape), shape)
        model = net.save(tmp_path / "model.onnx")
        message = refusal("run", tmp_path)
        assert f"'{name}' is an unknown kind of cache" in message
        assert "--shape" in message
        assert profile(model)["error"] is None

    @pytest.mark.parametrize("layout", ["with-past", "genai"])
    def test_a_prompt_past_the_limit(self, layout, tmp_path):
        message = refusal("run", export(layout, tmp_path), "--prompt=500")
        assert (
            "limit of 512 positions; give --prompt 480 or less, or a smaller --generate" in message
        )
        assert facts_of(generate(tmp_path, "--prompt=510", "--generate=2"))[1] == (
            "decode",
            1,
            510.5,
        )

    def test_a_sweep_keeps_the_prompts_that_fit(self, tmp_path):
        done = call("run", export("genai", tmp_path), "--prompt=4,600", *FEW, "--format=json")
        errors = [result["error"] is not None for result in json.loads(done.stdout)["results"]]
        assert (done.returncode, errors) == (1, [False, False, True, True])

    def test_a_missing_encoder(self, tmp_path):
        (export("seq2seq-split", tmp_path) / "encoder_model.onnx").unlink()
        assert "no encoder_model.onnx" in refusal("run", tmp_path)

    def test_a_damaged_configuration(self, tmp_path):
        (export("genai", tmp_path) / "genai_config.json").write_text("{")
        assert "genai_config.json is not valid JSON" in refusal("run", tmp_path)
        assert profile(tmp_path / "decoder.onnx")["error"] is None

    @pytest.mark.parametrize(
        "flag",
        [
            "--prompt=0",
            "--prompt=a",
            "--prompt=",
            "--generate=0",
            "--shape=1x4",
            "--dim=sequence_length=4",
        ],
    )
    def test_wrong_flags(self, flag, tmp_path):
        assert flag.partition("=")[0] in refusal("run", export("genai", tmp_path), flag, status=2)

    def test_the_report_does_not_replace_the_configuration(self, tmp_path):
        config = export("genai", tmp_path) / "genai_config.json"
        before = config.read_bytes()
        refusal("run", tmp_path, "-o", config, status=2)
        assert config.read_bytes() == before


class TestTheRuntimesOwnProfile:
    @pytest.mark.parametrize(
        ("make", "shares_cache"),
        [
            (tiny_decoders.joining_decoder, False),
            (tiny_decoders.merged_decoder, False),
            (tiny_decoders.genai_decoder, False),
            (tiny_decoders.genai_decoder, True),
        ],
    )
    def test_it_is_split_into_phases(self, make, shares_cache, tmp_path):
        model = make().save(tmp_path / "decoder.onnx")
        recorded = record_generations(model, [10, 10], 5, shares_cache=shares_cache)
        for flags in ((), ("--model", model)):
            results = results_of("show", recorded, *flags)
            assert facts_of(results) == [("prefill", 10, 0), ("decode", 1, 12)]
            assert [result["runs"] for result in results] == [1, 10]
        assert product_flops(results[1]) == SMALL.flops(tokens=1, keys=13)

    def test_each_length_of_prompt_has_its_own_result(self, tmp_path):
        model = tiny_decoders.joining_decoder().save(tmp_path / "decoder.onnx")
        recorded = record_generations(model, [20, 6], 3)
        assert facts_of(results_of("show", recorded)) == [
            ("prefill", 6, 0),
            ("prefill", 20, 0),
            ("decode", 1, 14),
        ]
        assert "First token after" in output_of("show", recorded)

    def test_prompts_alone_are_no_generation(self, tmp_path):
        model = tiny_decoders.joining_decoder().save(tmp_path / "decoder.onnx")
        results = results_of("show", record_generations(model, [3, 4, 5], 0))
        assert [result["phase"] for result in results] == [None] * 3


def test_the_parts_that_findings_name_are_found_in_a_real_run(tmp_path):
    sizes = dataclasses.replace(SMALL, blocks=2, words=60_000, positions=4096)
    prefill, _ = generate(
        export("with-past", tmp_path / "wordy", sizes), "--prompt=64", "--generate=2"
    )
    assert findings_of(prefill)["unused-logits"]["rows"] == ["lm_head"]

    sizes = dataclasses.replace(SMALL, blocks=2, positions=4096)
    prefill, decode = generate(
        export("with-past", tmp_path / "long", sizes), "--prompt=2000", "--generate=2"
    )
    attention = {"model.layers.0.self_attn", "model.layers.1.self_attn"}
    assert set(findings_of(prefill)["unfused-attention"]["rows"]) == attention
    assert set(findings_of(decode)["cache-copies"]["rows"]) == attention


def test_padding_is_found_in_the_users_mask(tmp_path):
    model = tiny_decoders.encoder().save(tmp_path / "encoder.onnx")
    np.save(tmp_path / "mask.npy", np.arange(16) < np.array([[2], [6]]))
    result = profile(model, f"--input=attention_mask={tmp_path}/mask.npy")
    assert findings_of(result)["padding"]["ms"] == pytest.approx(0.75 * result["profiled_ms"])
    assert "padding" not in findings_of(profile(model))


def test_a_finding_that_two_back_ends_share_is_given_once(tmp_path):
    model = tiny_decoders.encoder().save(tmp_path / "encoder.onnx")
    mask = tmp_path / "mask.npy"
    np.save(mask, np.arange(16) < np.array([[2], [6]]))
    report = layerprof.run(model, None, ["ort", "native"], inputs={"attention_mask": mask}, runs=3)
    text = " ".join(str(report).split())
    assert text.count("goes to padding") == 1
    assert "ort (and native): Up to" in text
