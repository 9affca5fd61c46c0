"""Files that the real PyTorch and ONNX Runtime write, read back and set against their own sums."""

import gzip
import json
import time

import numpy as np
import onnxruntime
import pytest
import torch
from program import layers_of, output_of, profile, refusal, results_of, warnings_of

import layerprof

DELAY_MS = 30


class SlowBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        return values.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(DELAY_MS / 1000)
        return gradient


class Sluggish(torch.nn.Module):
    def forward(self, values):
        return SlowBackward.apply(values)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(64, 64)
        self.sluggish = Sluggish()
        self.last = torch.nn.Linear(64, 4)

    def forward(self, values):
        time.sleep(2 * DELAY_MS / 1000)
        return self.last(self.sluggish(self.first(values)))


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """A profiler that has seen two training steps, and its trace."""
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=2, repeat=1)
    with torch.profiler.profile(
        with_stack=True, record_shapes=True, schedule=schedule, acc_events=True
    ) as profiler:
        for _ in range(3):
            torch.nn.functional.mse_loss(model(torch.rand(8, 64)), torch.rand(8, 4)).backward()
            optimizer.step()
            profiler.step()
    path = tmp_path_factory.mktemp("kineto") / "trace.json"
    profiler.export_chrome_trace(str(path))
    return profiler, path


def test_planted_delays_are_found_in_their_rows(training):
    (result,) = results_of("show", training[1])
    layers = layers_of(result)
    assert max(layers, key=lambda path: layers[path]["self_ms"]) == "Net_0"
    assert max(layers, key=lambda path: layers[path]["backward_self_ms"]) == "Net_0.Sluggish_0"
    assert layers["Net_0"]["self_ms"] >= 2 * 2 * DELAY_MS
    assert layers["Net_0.Sluggish_0"]["backward_ms"] >= 2 * DELAY_MS
    assert {"(loss)", "(optimizer)", "(gradient accumulation)"} <= set(layers)
    step = layerprof.load(training[1], step=2).to_dict()["results"][0]
    assert (layers["Net_0"]["calls"], layers_of(step)["Net_0"]["calls"]) == (2, 1)


def test_the_trace_and_the_printed_table_agree_with_pytorchs_own_sums(training, tmp_path):
    profiler, trace = training
    averages = profiler.key_averages()
    (tmp_path / "table.txt").write_text(averages.table(row_limit=-1))
    for path in (trace, tmp_path / "table.txt"):
        ops = {op["name"]: op for op in results_of("show", path)[0]["ops"]}
        for expected in averages:
            if expected.key in ("aten::addmm", "aten::mm", "aten::linear", "SlowBackwardBackward"):
                op = ops.pop(expected.key)
                assert op["calls"] == expected.count
                assert op["self_ms"] == pytest.approx(expected.self_cpu_time_total / 1000, abs=2e-3)
                assert op["total_ms"] == pytest.approx(expected.cpu_time_total / 1000, abs=2e-3)
        assert "aten::addmm" not in ops


def test_a_trace_reads_the_same_packed_or_rewritten(training, tmp_path):
    text = training[1].read_text()
    (tmp_path / "packed").write_bytes(gzip.compress(text.encode()))
    parsed = json.loads(text)
    (tmp_path / "sorted").write_text(json.dumps(parsed, sort_keys=True, separators=(",", ":")))
    (tmp_path / "bare").write_text(json.dumps(parsed["traceEvents"][::-1], indent=4))

    def calls(path):
        (result,) = results_of("show", path)
        assert result["warnings"] == []
        return {op["name"]: op["calls"] for op in result["ops"]}

    for name in ("packed", "sorted", "bare"):
        assert calls(tmp_path / name) == calls(training[1])


def test_a_cut_off_download_gives_what_it_holds(training, tmp_path):
    packed = gzip.compress(training[1].read_bytes())
    (tmp_path / "cut.gz").write_bytes(packed[: len(packed) // 2])
    (result,) = results_of("show", tmp_path / "cut.gz")
    assert result["ops"]
    assert "cut off" in warnings_of(result)["damaged-input"]


@pytest.mark.parametrize("level", ["ORT_ENABLE_ALL", "ORT_ENABLE_EXTENDED", "ORT_DISABLE_ALL"])
def test_onnx_runtimes_own_profile_gets_its_layers_from_the_model(level, exported, tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "theirs")
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    session = onnxruntime.InferenceSession(exported("resnet18"), options)
    for _ in range(3):
        session.run(None, {"input": np.zeros((2, 3, 224, 224), np.float32)})
    path = session.end_profiling()
    with open(path) as file:  # noqa: PTH123
        runs = [event["dur"] / 1000 for event in json.load(file) if event["name"] == "model_run"]

    (bare,) = results_of("show", path)
    assert (bare["runs"], bare["first_run_ms"]) == (2, pytest.approx(runs[0]))
    assert bare["profiled_ms"] == pytest.approx(np.mean(runs[1:]))
    assert "--model" in warnings_of(bare)["no-layers"]

    (result,) = results_of("show", path, "--model", exported("resnet18"))
    assert layers_of(result)["conv1"]["self_ms"] > 0
    assert result["layers"][0]["flops"] == pytest.approx(2 * 3.63e9, rel=0.01)
    assert (result["lost"], result["ceilings"]) == ({}, None)


def test_a_convolutional_network_is_told_of_its_faster_kernel(exported):
    def kinds(name):
        return {finding["kind"] for finding in profile(exported(name))["findings"]}

    assert "faster-kernel" in kinds("resnet18")
    assert "faster-kernel" not in kinds("mobilenet_v2")


def test_a_model_or_a_report_is_no_profile(exported, training, tmp_path):
    assert "layerprof run" in refusal("show", exported("espcn"))
    output_of("show", training[1], "-o", tmp_path / "report.json")
    assert ".lprof" in refusal("show", tmp_path / "report.json")
