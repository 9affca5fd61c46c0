"""The native back end in the program: its profile, the comparison with the runtime, and tuning."""

import json
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import program
import pytest
from plugin_support import (
    PROVIDER,
    Network,
    assert_agrees,
    assignment,
    plugin_session,
    runtime_session,
)

import layerprof

FOREIGN_PLAN = Path(__file__).parents[1] / "engine" / "version1.plan"
QUICK = {"threads": 2, "runs": 3, "warmup": 0}


@pytest.fixture
def model(tmp_path):
    """Four convolutions, of which two are alike."""
    net = Network()
    stem = net.add("Relu", net.conv(net.input("batch", 3, 40, 40), 3, 32))
    block = net.conv(net.add("Relu", net.conv(stem, 32, 32)), 32, 32)
    onnx.save(net.model(net.conv(net.add("Add", stem, block), 32, 8, 1)), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def steps_of(result):
    return [node for node in result["nodes"] if node["kernel"]]


def plan_lines(path, kind="conv"):
    return [line for line in path.read_text().splitlines() if line.startswith(kind)]


def assert_adds_up(result):
    program.assert_adds_up(result)
    assert not any(result["lost"].values())


def test_each_step_lies_under_its_layer_with_its_kernel(model):
    (result,) = layerprof.run(model, backends="native", **QUICK).to_dict()["results"]
    assert [(step["layer"], step["sources"]) for step in steps_of(result)] == [
        ("(inserted)", []),
        ("Conv0", ["Conv0", "Relu1"]),
        ("Conv2", ["Conv2", "Relu3"]),
        ("Conv4", ["Conv4", "Add5"]),
        ("Conv6", ["Conv6"]),
        ("(inserted)", []),
    ]
    assert re.fullmatch(r"f32_[a-z]+\d?_\w+_\d+x\d+", steps_of(result)[2]["kernel"])
    (group,) = [node for node in result["nodes"] if node["op"] == "Group"]
    assert 0 < sum(step["total_ms"] for step in steps_of(result)) <= group["total_ms"]
    assert_adds_up(result)


def test_unfused_activations_and_adds_are_steps_of_their_own(model):
    (result,) = layerprof.run(model, backends="native", fuse=False, **QUICK).to_dict()["results"]
    ops = [step["op"] for step in steps_of(result) if step["sources"]]
    assert ops == ["Conv", "Relu", "Conv", "Relu", "Conv", "Add", "Conv"]


def test_a_half_claimed_model_runs_right_and_both_halves_are_mapped(exported, tmp_path):
    network, path = onnx.load(exported("shufflenet_v2_x1_0")), tmp_path / "half.onnx"
    for node in [node for node in network.graph.node if node.op_type == "Relu"][1::4]:
        node.op_type = "Softsign"  # Which the engine lacks.
    onnx.save(network, path)
    report = layerprof.run(path, backends=["ort", "native"], **QUICK).to_dict()
    result = report["results"][1]
    assert result["output_error"] < 1e-4
    assert {node["provider"] for node in result["nodes"]} == {PROVIDER, "CPUExecutionProvider"}
    mapped = [name for node in result["nodes"] for name in node["sources"]]
    for node in onnx.load(path).graph.node:
        if node.op_type in ("Conv", "Relu", "Slice", "Transpose", "Gemm"):
            assert mapped.count(node.name) == 1, node.name
    assert_adds_up(result)


def test_two_back_ends_make_one_table_and_its_changes(model, tmp_path):
    arguments = ["--backend=ort", "--backend=native", "--dim=batch=1,2", "--runs=8"]
    text = program.output_of("run", model, *arguments, "-o", tmp_path / "a.lprof")
    assert text.count("as fast as ort") == text.count("Speed-up") == 2
    assert program.output_of("show", tmp_path / "a.lprof") == text

    report = layerprof.load(tmp_path / "a.lprof").to_dict()
    assert [result["backend"] for result in report["results"]] == ["ort", "native"] * 2
    changes = {row["path"]: row for row in report["changes"] if row["after_result"] == 3}
    assert changes[""]["before_ms"] == report["results"][2]["wall_ms"]["mean"]
    conv = changes["Conv2"]
    assert conv["ratio"] == pytest.approx(conv["after_ms"] / conv["before_ms"])
    assert conv["ratio_low"] <= conv["ratio"] <= conv["ratio_high"]


def test_outputs_that_differ_are_reported(tmp_path):
    net = Network()
    features = net.conv(net.input(1, 8, 8, 8), 8, 4)
    # So large an angle that its last bit decides the sine.
    onnx.save(
        net.model(net.add("Sin", net.add("Exp", net.add("Add", features, net.floats() * 0 + 16)))),
        tmp_path / "a.onnx",
    )
    result = layerprof.run(tmp_path / "a.onnx", None, ["ort", "native"], **QUICK).to_dict()[
        "results"
    ][1]
    assert "outputs-differ" in [warning["kind"] for warning in result["warnings"]]


def test_tuning_shares_problems_and_its_plan_is_what_then_runs(model):
    report = layerprof.tune(model, trials=9, **QUICK)
    result = report.to_dict()["results"][1]
    plan = model.with_suffix(".plan")
    assert len(plan_lines(plan)) == result["tuning"]["problems"] == 3
    spent = [step["tuning_s"] for step in steps_of(result) if step["op"] == "Conv"]
    assert [seconds > 0 for seconds in spent] == [True, True, False, True]
    assert sum(spent) == pytest.approx(result["tuning"]["time_s"])
    assert all(word in str(report) for word in ("ort ", "Kernel", "Tuning s", "shared", "Total"))

    (line,) = [line for line in plan_lines(plan) if "to 32" in line and "1x32x" in line]
    assert f"_{line.split('|')[2].split()[0]}_" in steps_of(result)[2]["kernel"]
    feeds = {"input0": np.ones((1, 3, 40, 40), np.float32)}
    assert_agrees(plugin_session(model, plan=plan), runtime_session(model), feeds)


def largest_cache_bytes():
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().strip(" K\n")) << 10 for size in sizes), default=0)


def test_large_maps_run_in_bands_that_the_tuner_sizes_and_the_profile_keeps_apart(tmp_path):
    net = Network()
    wide = net.add("Relu", net.conv(net.input(1, 1, "height", 512), 1, 32, 1))
    onnx.save(net.model(net.conv(wide, 32, 1, 1)), tmp_path / "net.onnx")
    # A row of the inner map has 64 KiB. The map must be large beside the cache, whatever that is.
    rows = max(1024, largest_cache_bytes() // 2 >> 16)
    model, plan, shapes = tmp_path / "net.onnx", tmp_path / "net.plan", [(1, 1, rows, 512)]
    alone = QUICK | {"threads": 1}
    (result,) = layerprof.run(model, shapes, "native", **alone).to_dict()["results"]
    first, second = [step for step in steps_of(result) if step["op"] == "Conv"]
    assert (first["layer"], second["layer"]) == ("Conv0", "Conv2")
    assert second["input_shapes"] == [[1, 32, rows, 512]]
    assert second["kernel"].endswith("_banded")
    assert_adds_up(result)

    tuned = layerprof.tune(model, shapes=shapes, trials=2, **alone).to_dict()["results"][1]
    assert tuned["output_error"] < 1e-4
    (line,) = plan_lines(plan, "bands")
    assert f"1x1x{rows}x512" in line
    is_banded = int(line.split("|")[-1]) > 0
    assert any(step["kernel"].endswith("_banded") for step in steps_of(tuned)) == is_banded
    assert all((f"x{rows}x" not in entry) == is_banded for entry in plan_lines(plan))


def test_a_rerun_resumes_and_keeps_other_machines_sections(model, tmp_path):
    plan = tmp_path / "shared.plan"
    plan.write_bytes(FOREIGN_PLAN.read_bytes())
    trials = [
        layerprof.tune(model, plan, trials=count, **QUICK).to_dict()["results"][1]["tuning"][
            "trials"
        ]
        for count in (3, 3, 5)
    ]
    assert trials == [6, 0, 6]
    assert set(FOREIGN_PLAN.read_text().splitlines()[:-1]) <= set(plan.read_text().splitlines())


def test_an_interruption_keeps_what_was_found(tmp_path):
    plan = tmp_path / "espcn.plan"
    arguments = ["tune", "--demo", "--threads=1", f"--plan={plan}"]
    with subprocess.Popen(
        ["layerprof", *arguments],
        stdout=subprocess.DEVNULL,
        # Tests that were started in the background would pass on that Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not plan.exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode != 0
    assert max(int(line.split("|")[-1]) for line in plan_lines(plan)) > 1
    assert [path.name for path in tmp_path.iterdir()] == ["espcn.plan"]
    report = layerprof.run(demo=True, backends="native", plan=plan, threads=1, runs=1, warmup=0)
    assert "plan-unused" not in json.dumps(report.to_dict())


def test_a_veto_leaves_the_group_to_the_runtime(model):
    def fingerprint(text):
        value = 0xCBF29CE484222325
        for byte in text.encode():
            value = (value ^ byte) * 0x100000001B3 % 2**64
        return value

    layerprof.tune(model, trials=1, **QUICK)
    plan, graph = model.with_suffix(".plan"), onnx.load(model).graph
    shapes = {tensor.name: "x".join(map(str, tensor.dims)) for tensor in graph.initializer}
    key = sum(
        fingerprint(f"{node.op_type} {node.output[0]} {shapes.get([*node.input, ''][1], '')}")
        for node in graph.node
    )
    body = plan.read_text().split("checksum")[0] + f"veto | {key % 2**64:016x}\n"
    assert len(assignment(plugin_session(model, plan=plan))[0]) == 1
    plan.write_text(f"{body}checksum {fingerprint(body):016x}\n")
    assert assignment(plugin_session(model, plan=plan))[0] == []

    layerprof.tune(model, trials=1, **QUICK)  # Too few runs to show that it is slower.
    assert plan_lines(plan, "veto") == []


def test_an_unusable_plan_is_a_warning_in_the_report(model):
    report = layerprof.run(model, None, ["ort", "native"], plan=FOREIGN_PLAN, **QUICK).to_dict()
    (warning,) = [one for one in report["results"][1]["warnings"] if one["kind"] == "plan-unused"]
    assert "Example processor" in warning["text"]
    assert report["results"][1]["output_error"] < 1e-4


def test_tuning_sets_a_damaged_plan_aside_and_touches_no_other_file(model, tmp_path):
    cut = FOREIGN_PLAN.read_bytes()[:100]
    (tmp_path / "net.plan").write_bytes(cut)
    assert "started afresh" in " ".join(str(layerprof.tune(model, trials=1, **QUICK)).split())
    assert (tmp_path / "net.plan.damaged").read_bytes() == cut

    notes = tmp_path / "notes.txt"
    notes.write_text("Not a plan.")
    for other, complaint in ((notes, "not a layerprof plan, and was left"), (model, "overwrite")):
        before = other.read_bytes()
        with pytest.raises(layerprof.Error, match=complaint):
            layerprof.tune(model, plan=other)
        assert other.read_bytes() == before


def test_a_model_with_nothing_for_the_engine_is_said_to_have_none(tmp_path):
    net = Network()
    onnx.save(net.model(net.add("Softmax", net.input(4, 100))), tmp_path / "a.onnx")
    text = str(layerprof.tune(tmp_path / "a.onnx", **QUICK))
    assert text.splitlines()[1].startswith("Nothing to tune")
    assert "Speed-up" not in text


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["run", "--plan=a.plan"], 2, "add --backend native"),
        (["run", "--backend=native", "--plan=/absent/a.plan"], 1, "/absent/a.plan"),
        (["run", "--backend=native", "--precision=fp16"], 2, "--precision fp16"),
        (["tune", "--trials=0"], 2, "--trials 0"),
        (["tune", "--plan=/absent/a.plan"], 1, "/absent/a.plan"),
        (["tune", "--shape=1x5x40x40"], 1, "cannot run"),
    ],
)
def test_bad_requests_are_explained_and_leave_nothing(model, arguments, status, complaint):
    assert complaint in program.refusal(*arguments, model, status=status)
    assert list(model.parent.iterdir()) == [model]
