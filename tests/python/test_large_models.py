"""Models of very many nodes, and of very deep trees, through every command and format."""

import csv
import json
import os
import subprocess
import sys

import large_models
import onnx
import pytest
from plugin_support import Network
from program import assert_adds_up, layers_of, output_of, results_of

import layerprof

ONCE = ("--runs", "2", "--warmup", "0", "--threads", "1")
ENDINGS = ("txt", "md", "csv", "json", "html", "trace.json")
DEPTH = 200


def peak_memory_of(*arguments):
    """Of one run of the command, in bytes."""
    # A child starts with its parent's peak, so a small Python stands between.
    script = """if True:
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """
    command = [sys.executable, "-c", script, "layerprof", *map(os.fspath, arguments)]
    return 1024 * int(subprocess.check_output(command))


def assert_fits_a_screen(text):
    assert len(text.split("\n\n")[1].splitlines()) < 50
    assert max(map(len, text.splitlines())) <= 100


def check_every_output(saved):
    """Returns the last result."""
    outputs = {ending: saved.with_suffix(f".{ending}") for ending in ENDINGS}
    output_of("show", saved, *(f"--output={path}" for path in outputs.values()))
    results = json.loads(outputs["json"].read_text())["results"]
    for result in results:
        assert_adds_up(result)
        assert not any(result["lost"].values())
    assert_fits_a_screen(outputs["txt"].read_text())
    assert len(outputs["md"].read_text().splitlines()) < 100
    assert outputs["html"].read_text().endswith("</html>\n")
    with outputs["csv"].open() as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    assert sorted(paths) == sorted(row["path"] for result in results for row in result["layers"])
    reread = results_of("show", outputs["trace.json"])
    assert [one["layers"] for one in reread] == [one["layers"] for one in results]

    compared = outputs["json"].with_name("compared.json")
    assert_fits_a_screen(output_of("compare", saved, saved, "-o", compared))
    assert {row["verdict"] for row in json.loads(compared.read_text())["changes"]} == {"same"}
    return results[-1]


def flops_of_convolutions(result):
    rows = [layer["flops"] for layer in result["layers"] if layer["path"].endswith(".conv")]
    return len(rows), set(rows)


CONVOLUTION_FLOPS = 2 * large_models.CHANNELS**2 * 3 * 3 * 4 * 4


@pytest.mark.parametrize("command", [["run"], ["run", "--backend=native"], ["tune", "--trials=2"]])
def test_a_long_graph(command, tmp_path):
    model = large_models.residual_blocks(tmp_path / "long.onnx", 600)
    output_of(*command, model, *ONCE, "-o", tmp_path / "a.lprof")
    result = check_every_output(tmp_path / "a.lprof")
    assert flops_of_convolutions(result) == (150, {CONVOLUTION_FLOPS})


@pytest.mark.parametrize("backend", ["ort", "native"])
def test_each_of_many_like_branches_is_mapped_to_its_own_nodes(backend, tmp_path):
    model = large_models.parallel_branches(tmp_path / "wide.onnx", 300)
    (result,) = results_of("run", model, *ONCE, "--backend", backend)
    assert {tuple(node["sources"]) for node in result["nodes"] if node["op"] == "Conv"} == {
        (f"/branches.{index}/conv/Conv", f"/branches.{index}/relu/Relu") for index in range(150)
    }


def test_a_graph_that_is_optimised_only_once_runs_the_same_nodes(tmp_path):
    def first_blocks(node_count):
        model = large_models.residual_blocks(tmp_path / "long.onnx", node_count)
        (result,) = results_of("run", model, *ONCE)
        assert not any(result["lost"].values())
        assert flops_of_convolutions(result) == (node_count // 4, {CONVOLUTION_FLOPS})
        is_said = any("include saving" in warning["text"] for warning in result["warnings"])
        return is_said, [(node["op"], node["sources"]) for node in result["nodes"][:40]]

    is_said, nodes = first_blocks(200)
    assert not is_said
    assert first_blocks(4000) == (True, nodes)


@pytest.mark.slow
@pytest.mark.parametrize("command", [["run"], ["run", "--backend=native"]])
def test_fifty_thousand_nodes_take_memory_in_proportion(command, tmp_path):
    saved, peaks = tmp_path / "a.lprof", []
    for count in (5000, 50_000):
        model = large_models.residual_blocks(tmp_path / "long.onnx", count)
        peaks.append(peak_memory_of(*command, model, *ONCE, "-o", saved))
    assert peaks[1] < 11 * peaks[0]
    assert flops_of_convolutions(check_every_output(saved)) == (12_500, {CONVOLUTION_FLOPS})


@pytest.mark.slow
def test_fifty_thousand_nodes_are_tuned(tmp_path):
    model = large_models.residual_blocks(tmp_path / "long.onnx", 50_000)
    assert_fits_a_screen(output_of("tune", model, *ONCE, "--trials=2", "-o", tmp_path / "a.json"))
    result = json.loads((tmp_path / "a.json").read_text())["results"][1]
    assert result["tuning"]["problems"] == 1
    assert result["output_error"] < 1e-4


def test_an_onnx_tree_two_hundred_deep(tmp_path):
    model = large_models.nested_modules(tmp_path / "deep.onnx", DEPTH)
    saved = tmp_path / "a.lprof"
    output_of("run", model, *ONCE, "-o", saved)
    check_deep_tree(saved)


def test_a_pytorch_tree_two_hundred_deep(tmp_path):
    import torch

    class Nested(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, x):
            return x.sin() if self.inner is None else self.inner(x.sin())

    model = None
    for _ in range(DEPTH + 1):
        model = Nested(model)
    x = torch.ones(4, requires_grad=True)
    layerprof.profile(model, x, backward=True, runs=2, warmup=0).save(tmp_path / "a.lprof")
    assert check_deep_tree(tmp_path / "a.lprof")[-1]["backward_ms"] > 0
    for ops in (True, False):
        with layerprof.Profile(model, ops=ops) as block:
            model(x)
        assert block.display().count("inner") == DEPTH


def check_deep_tree(saved):
    """Returns its layers, the outermost first."""
    output_of("show", saved, *(f"--output={saved.with_suffix(f'.{one}')}" for one in ENDINGS))
    (result,) = results_of("show", saved.with_suffix(".trace.json"))
    layers = layers_of(result)
    chain = [layers[".".join(["inner"] * depth)] for depth in range(1, DEPTH + 1)]
    for outer, inner in zip(chain, chain[1:]):
        assert outer["calls"] == 1
        assert outer["total_ms"] == pytest.approx(outer["self_ms"] + inner["total_ms"])
    whole = output_of("show", saved, "--all")
    assert f"[{DEPTH}] inner" in whole
    assert max(map(len, whole.splitlines())) <= 100
    assert "No sure change" in output_of("compare", saved, saved)
    return chain


def test_a_session_with_the_plugin_holds_one_copy_of_the_weights(tmp_path):
    net = Network()
    rows = net.input("rows", 512)
    for _ in range(100):
        rows = net.linear(rows, 512, 512)
    onnx.save(net.model(rows), tmp_path / "a.onnx")
    script = """
import os, sys, onnxruntime, layerprof
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
before = resident()
session = layerprof.inference_session(sys.argv[1])
print(resident() - before)"""
    growth = int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.onnx"]))
    assert 1 < growth / (100 * 512 * 512 * 4) < 1.4
