"""`tune --max-error`, the search of the runtime's settings, and `run` with several models."""

import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import program
import pytest
from onnxruntime import quantization
from plugin_support import Network, plugin_session, runtime_session

import layerprof

WIDTH = 256
QUICK = {"threads": 1, "runs": 6, "warmup": 0, "trials": 1}


def perceptron(seed=0, layers=3):
    net = Network(seed)
    x = net.input("rows", WIDTH)
    for _ in range(layers):
        product = net.add("MatMul", x, net.floats(WIDTH, WIDTH, scale=WIDTH**-0.5))
        x = net.add("Tanh", net.add("Add", product, net.floats(WIDTH, scale=0.1)))
    return net.model(x)


def rows(seed, count=96):
    return np.random.default_rng(seed).standard_normal((count, WIDTH), dtype=np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(perceptron(), "net.onnx")
    Path("samples").mkdir()
    for seed in range(8):
        np.savez(f"samples/{seed}.npz", input0=rows(seed, 90 + seed))


def tune(limit, **options):
    return layerprof.tune("net.onnx", max_error=limit, inputs="samples", **QUICK, **options)


def error_with_plan(model, feeds):
    (actual,) = plugin_session(model, 1, plan="net.plan").run(None, feeds)
    (expected,) = runtime_session(model).run(None, feeds)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def write_plan(key_source, arithmetic):
    """The plan, with each of its layers in one arithmetic. It does not depend on any timing."""
    lines = [
        line
        for line in key_source.splitlines()[:-1]
        if not line.startswith(("matmul", "conv", "veto"))
    ]
    lines = [
        f"{line.rpartition('|')[0]}| {arithmetic}" if line.startswith("precision") else line
        for line in lines
    ]
    body = "".join(f"{line}\n" for line in lines)
    checksum = 0xCBF29CE484222325
    for byte in body.encode():
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    Path("net.plan").write_text(f"{body}checksum {checksum:016x}\n")


def test_the_error_stays_within_the_limit_on_inputs_that_the_tuner_never_saw():
    before = Path("net.onnx").read_bytes()
    report = tune(2e-3)
    tuned = report.to_dict()["results"][-1]
    lowered = [node for node in tuned["nodes"] if node["error_share"] is not None]
    assert lowered
    assert {node["precision"] for node in lowered} == {"int16"}
    assert sum(node["error_share"] for node in lowered) == pytest.approx(1)
    assert 1e-5 < tuned["tuning"]["error"] <= tuned["tuning"]["max_error"] == 2e-3
    assert sum(mix["chosen"] for mix in tuned["tuning"]["trade_offs"]) == 1
    assert "within the limit of 2.0e-03, on 2 samples kept out of the search" in str(report)
    assert Path("net.plan").read_text().startswith("layerprof plan 3")
    assert Path("net.onnx").read_bytes() == before
    for seed in range(100, 104):
        assert 1e-5 < error_with_plan("net.onnx", {"input0": rows(seed, seed)}) < 3e-3

    # The report's own lines open that session.
    names = {"onnxruntime": onnxruntime, "layerprof": layerprof}
    exec(tuned["tuning"]["python"], names)
    assert names["session"].run(None, {"input0": rows(1)})[0].shape == (96, WIDTH)
    assert str(report).rstrip().endswith(tuned["tuning"]["python"])

    # Other weights under the same names keep their precision, and the user is told.
    onnx.save(perceptron(seed=1), "other.onnx")
    assert error_with_plan("other.onnx", {"input0": rows(1)}) < 1e-5
    other = layerprof.run("other.onnx", backends="native", plan="net.plan", threads=1, runs=1)
    assert "found for other weights" in str(other)

    # Without the flag, nothing loses precision.
    assert "They were taken out" in str(layerprof.tune("net.onnx", **QUICK))
    assert error_with_plan("net.onnx", {"input0": rows(1)}) < 1e-5


@pytest.mark.parametrize("kind", ["rows", "images"])
def test_every_lower_precision_shows_outliers_infinities_and_nans(kind):
    shape = (96, WIDTH)
    if kind == "images":
        net = Network()
        shape = (1, 64, 20, 20)
        stem = net.add("PRelu", net.conv(net.input(*shape), 64, 256, 1), net.floats(256, 1, 1))
        block = net.add("Add", net.conv(stem, 256, 256, 1), stem)
        onnx.save(net.model(net.conv(block, 256, 128, strides=[2, 2])), "net.onnx")
        for seed in range(8):
            np.savez(f"samples/{seed}.npz", input0=Network(seed).floats(*shape))
    tune(0.5)
    plan = Path("net.plan").read_text()
    assert "precision |" in plan
    ordinary = Network(9).floats(*shape)
    for arithmetic, limit in (("s16", 2e-3), ("s8w8", 4e-2), ("s8w4", 0.3)):
        write_plan(plan, arithmetic)
        assert limit / 100 < error_with_plan("net.onnx", {"input0": ordinary}) < limit
        assert error_with_plan("net.onnx", {"input0": ordinary * 0}) < limit
        if kind == "images":  # It has no Tanh, which would hide a wrapped sum.
            assert (
                error_with_plan(
                    "net.onnx", {"input0": np.where(ordinary > 3, 1e6, ordinary).astype("f")}
                )
                < limit
            )
        session = plugin_session("net.onnx", 1, plan="net.plan")
        for special in (np.nan, np.inf) if kind == "images" else (np.nan,):
            feeds = {"input0": ordinary.copy()}
            feeds["input0"].flat[50] = special
            (expected,) = runtime_session("net.onnx").run(None, feeds)
            assert not np.isfinite(expected).all()
            assert np.array_equal(np.isfinite(session.run(None, feeds)[0]), np.isfinite(expected))


def test_a_limit_that_no_lower_precision_meets_leaves_every_layer_alone():
    assert "every layer keeps its own" in str(tune(5e-6))
    assert not Path("net.plan").exists() or "precision" not in Path("net.plan").read_text()


def test_where_nothing_helps_no_plan_is_written():
    net = Network()
    onnx.save(net.model(net.add("Softsign", net.input("rows", WIDTH))), "net.onnx")
    report = tune(1e-2)
    assert "Nothing to tune" in str(report)
    assert "onnxruntime.InferenceSession" in str(report)
    assert not Path("net.plan").exists()


def test_repeated_blocks_show_their_precisions_in_one_row():
    model = perceptron(layers=12)
    for index, node in enumerate(model.graph.node):
        node.name = f"/blocks.{index // 3}/dense/{node.op_type}"
    onnx.save(model, "net.onnx")
    report = tune(4e-3)
    (row,) = (line for line in str(report).splitlines() if line.startswith("blocks.*.dense"))
    assert "int16" in row
    assert row.endswith("100.0%")


def spoil(name, **arrays):
    return lambda: np.savez(f"samples/{name}.npz", **arrays)


@pytest.mark.parametrize(
    ("prepare", "flags", "status", "message"),
    [
        (None, ["--max-error=1e-12", "--input=samples"], 1, "nothing meets --max-error 1e-12"),
        (None, ["--max-error=5e-3"], 2, "needs one --input FOLDER"),
        (None, ["--max-error=tiny", "--input=samples"], 2, "between 0 and 1"),
        (None, ["--max-error=1%", "--input=samples/0.npz"], 1, "is not a folder"),
        (
            None,
            ["--max-error=1%", "--input=."],
            1,
            "has 0 samples, and --max-error needs at least 4",
        ),
        (None, ["--max-error=1%", "--input=samples", "--dim=rows=3"], 2, "samples give the shapes"),
        (None, ["--max-error=1%", "--input=samples", "--plan=samples/1.npz"], 2, "the sample"),
        (
            spoil(3, input0=rows(0)[:, :9]),
            ["--max-error=1%", "--input=samples"],
            1,
            "3.npz does not fit the model: its 'input0' is 96x9",
        ),
        (spoil(5, other=rows(0)), ["--max-error=1%", "--input=samples"], 1, "5.npz does not fit"),
    ],
)
def test_bad_limits_and_samples_get_a_clear_message(prepare, flags, status, message):
    if prepare:
        prepare()
    result = program.call("tune", "net.onnx", *flags)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr
    assert not Path("net.plan").exists()


def test_an_interrupted_search_keeps_the_errors_that_it_measured(tmp_path, monkeypatch):
    onnx.save(perceptron(layers=24), "net.onnx")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    command = [
        "layerprof",
        "tune",
        "net.onnx",
        "--max-error=1%",
        "--input=samples",
        "--threads=1",
        "--trials=1",
        "--runs=2",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.rglob("layer-errors-*.txt")):
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
    (saved,) = tmp_path.rglob("layer-errors-*.txt")
    # A figure that nothing would measure shows that the saved ones are kept, and not taken again.
    planted = saved.read_text().splitlines()[0].rpartition("|")[0] + "|0.125"
    saved.write_text(planted + "\n")
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    assert planted in saved.read_text().splitlines()
    assert len(saved.read_text().splitlines()) > 1


def test_two_models_are_lined_up_with_the_layer_in_which_they_part():
    quantization.quantize_dynamic(
        "net.onnx", "int8.onnx", nodes_to_quantize=["MatMul3"], reduce_range=True
    )
    np.save("x.npy", rows(0))
    report = layerprof.run(["net.onnx", "int8.onnx"], inputs="x.npy", threads=1, runs=3)
    first, second = report.to_dict()["results"]
    outputs = [
        runtime_session(name).run(None, {"input0": rows(0)})[0]
        for name in ("net.onnx", "int8.onnx")
    ]
    error = np.linalg.norm(outputs[1] - outputs[0]) / np.linalg.norm(outputs[0])
    assert first["divergence"] is None
    assert second["divergence"]["error"] == pytest.approx(error, rel=0.2)
    assert second["divergence"]["layer"] == "MatMul3"
    assert "The error first grows in MatMul3" in str(report)
    assert "as fast as net.onnx" in str(report)
    assert "MatMul6" in {change["path"] for change in report.to_dict()["changes"]}


def test_the_gate_trips_on_a_model_that_is_surely_slower():
    Path("deep").mkdir()
    onnx.save(perceptron(layers=30), "deep/net.onnx")

    def run(*models):
        flags = ["--dim=rows=64", "--threads=1", "--runs=12", "--fail-above=100", "--format=json"]
        return program.call("run", *models, *flags)

    slower = run("net.onnx", "deep/net.onnx")
    assert slower.returncode == 3
    assert "deep/net.onnx is surely more than 100% slower" in slower.stderr
    assert len(json.loads(slower.stdout)["results"]) == 2
    assert run("deep/net.onnx", "net.onnx").returncode == 0
    assert "needs two models" in run("net.onnx").stderr


def test_models_that_take_other_inputs_are_refused():
    net = Network()
    onnx.save(net.model(net.add("Add", net.input("rows", WIDTH), net.input(WIDTH))), "two.onnx")
    with pytest.raises(layerprof.Error, match=r"two\.onnx has an input 'input1'"):
        layerprof.run(["net.onnx", "two.onnx"], runs=1)


def gate(*words):
    return program.call("run", *words, "--threads", "1", "--runs", "2", "--format", "json")


def errors_in(finished):
    return [result["divergence"]["error"] for result in json.loads(finished.stdout)["results"][1:]]


def test_the_gate_holds_a_plans_error_on_every_sample_against_the_limit():
    tune(2e-3)
    write_plan(Path("net.plan").read_text(), "s16")
    # It is neither the first sample nor the one that is timed, and it has the worst error.
    np.savez("samples/5b.npz", input0=rows(1, 3) * np.float32([[1] * 255 + [1e4]]))
    model = onnx.load("net.onnx")
    errors = [error_with_plan(model, dict(np.load(file))) for file in Path("samples").iterdir()]
    assert max(errors) > 2 * np.median(errors)
    words = ["net.onnx", "--backend=ort", "--backend=native", "--plan=net.plan", "--input=samples"]
    passed = gate(*words, "--max-error", str(1.1 * max(errors)))
    assert (passed.returncode, errors_in(passed)) == (0, [pytest.approx(max(errors), rel=0.01)])
    assert "outputs-differ" not in passed.stdout
    failed = gate(*words, "--max-error", str(0.9 * max(errors)))
    assert failed.returncode == 3
    assert "the error of native is" in failed.stderr


def test_the_gate_compares_models_at_each_shape():
    onnx.save(perceptron(seed=1), "other.onnx")
    same = gate("net.onnx", "net.onnx", "--dim", "rows=2,4", "--max-error", "1e-6")
    assert same.returncode == 0
    other = gate("net.onnx", "other.onnx", "--dim", "rows=2,4", "--max-error", "50%")
    assert (other.returncode, other.stderr.count("over the limit of 5.0e-01")) == (3, 2)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--max-error 1e-3", 2, "needs two models or two back ends"),
        ("net.onnx --input samples --dim rows=4", 2, "give it alone"),
        ("net.onnx --input empty", 1, "has no samples"),
        ("net.onnx --input samples -o samples/0.npz", 2, "samples/0.npz"),
        ("net.onnx --input unfit", 1, "unfit/0.npz does not fit the model"),
    ],
)
def test_the_gate_refuses_what_it_cannot_check(words, status, message):
    Path("empty").mkdir()
    Path("unfit").mkdir()
    for index, width in enumerate((8, WIDTH, WIDTH)):
        np.savez(f"unfit/{index}.npz", input0=np.ones((4, width), np.float32))
    finished = gate("net.onnx", *words.split())
    assert finished.returncode == status
    assert message in finished.stderr
