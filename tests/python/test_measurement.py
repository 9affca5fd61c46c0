"""The rules of measurement and sweeps, on the real runtime. No test here asserts a speed."""

import gzip
import json
import os
import subprocess
import sys

import made_profiles
import numpy as np
import onnx_text
import pytest
from program import QUICK, call, layers_of, output_of, profile, results_of, warnings_of

SMALL = ("--demo", "--shape", "1x1x32x32")
UNREACHABLE_GFLOPS = 10**7
COUNTING_LOOP = """g (float[4] x, int64 trips) => (float[4] y) {
  y = Loop (trips, "", x) <body = body (int64 i, bool go, float[4] a) => (bool go, float[4] b) {
    b = Sin(a)
  }>
}"""


def test_the_report_says_how_it_measured():
    import onnxruntime

    (result,) = results_of("run", *SMALL, "--runs", "7", "--threads", "1")
    assert (result["runs"], result["stopped_by"], result["threads"]) == (7, "runs", 1)
    assert (result["source"], result["backend"], result["clock"]) == ("ort", "ort", "host")
    assert result["runtime_version"] == onnxruntime.__version__
    assert min(result["load_ms"], result["first_run_ms"], result["peak_memory_bytes"]) > 0
    assert result["overhead"] == pytest.approx(
        result["profiled_ms"] / result["wall_ms"]["mean"] - 1
    )


def test_what_is_not_known_is_null():
    (result,) = results_of("run", *SMALL, "--runs", "1")
    assert result["wall_ms"]["stddev"] is None
    assert result["device"]["busy_ms"] is None
    assert {row["device_ms"] for row in result["layers"] + result["nodes"]} == {None}
    assert result["kernels"] == result["api"] == []


def test_a_costly_profiler_gets_an_overhead_warning(tmp_path):
    lines = made_profiles.network({"first": 1.0, "second": 1.0})
    lines[-1] = {"plain_run_times": [made_profiles.MS] * 5}
    (result,) = results_of("show", made_profiles.save(tmp_path / "a.lprof", lines))
    assert "3.00 times as long" in warnings_of(result)["overhead"]
    assert "1000.0 µs a node" in warnings_of(result)["overhead"]


def test_the_reference_loop_is_timed_in_each_round_and_saved(tmp_path):
    output_of("run", *SMALL, "--runs", "4", "-o", tmp_path / "a.lprof")
    lines = gzip.decompress((tmp_path / "a.lprof").read_bytes()).splitlines()
    speeds = json.loads(lines[1])["profile"]["reference_gflops"]
    assert len(speeds) == 4
    assert min(speeds) > 0
    assert "same speed" in output_of("compare", tmp_path / "a.lprof", tmp_path / "a.lprof")


def test_a_busy_neighbour_is_noticed():
    core = min(os.sched_getaffinity(0))

    def pin():
        os.sched_setaffinity(0, {core})

    with subprocess.Popen([sys.executable, "-c", "while True: pass"], preexec_fn=pin) as neighbour:
        try:
            report = output_of("run", *SMALL, "--time", "0.5", "--format", "json", preexec_fn=pin)
        finally:
            neighbour.kill()
    (result,) = json.loads(report)["results"]
    assert result["threads"] == 1
    assert any("waited for a core" in warning["text"] for warning in result["warnings"])


def test_a_long_measurement_never_meets_the_event_cap(tmp_path):
    model = onnx_text.chain(tmp_path / "tiny.onnx", 1000)
    (result,) = results_of("run", model, "--runs", "1050", "--threads", "1")
    assert result["runs"] == 1050
    assert {node["calls"] for node in result["nodes"]} == {1}
    assert not any(result["lost"].values())


@pytest.mark.slow
def test_one_run_over_the_event_cap_is_reported(tmp_path):
    np.save(tmp_path / "trips.npy", np.array(600_000))
    model = onnx_text.save(tmp_path / "loop.onnx", COUNTING_LOOP)
    flags = ("--runs", "1", "--warmup", "0", "--input", f"trips={tmp_path / 'trips.npy'}")
    (result,) = results_of("run", model, *flags)
    assert "events-lost" in warnings_of(result)
    assert result["lost"] == {"runs_over_event_cap": 1}


def ceilings_of_info(*flags):
    return json.loads(output_of("info", "--threads", "1", "--format", "json", *flags))["ceilings"]


@pytest.fixture
def plant_ceilings(tmp_path, monkeypatch):
    """A function that puts a rate of arithmetic into the cache for one thread."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    ceilings_of_info()
    (cache,) = (tmp_path / "layerprof").iterdir()
    key, _, *bandwidths = cache.read_text().splitlines()

    def plant(gflops, *, was_disturbed=False):
        cache.write_text("\n".join([key, f"{gflops} {gflops} {was_disturbed:d}", *bandwidths, ""]))
        return cache

    return plant


def test_ceilings_are_measured_once(plant_ceilings):
    cache = plant_ceilings(UNREACHABLE_GFLOPS)
    planted = cache.read_text()
    assert ceilings_of_info()["gflops"] == UNREACHABLE_GFLOPS
    assert profile(*SMALL, "--threads", "1")["ceilings"]["gflops"] == UNREACHABLE_GFLOPS
    assert cache.read_text() == planted
    assert 0 < ceilings_of_info("--remeasure")["gflops"] < UNREACHABLE_GFLOPS


def test_ceilings_that_are_damaged_disturbed_or_beaten_are_measured_again(plant_ceilings):
    cache = plant_ceilings(UNREACHABLE_GFLOPS)
    cache.write_text(cache.read_text()[:40])
    assert 0 < ceilings_of_info()["gflops"] < UNREACHABLE_GFLOPS

    plant_ceilings(1e-6, was_disturbed=True)
    assert ceilings_of_info()["gflops"] > 1e-6

    plant_ceilings(1e-6)
    raised = profile("--demo", "--shape", "1x1x128x128", "--threads", "1")["ceilings"]["gflops"]
    assert float(cache.read_text().splitlines()[1].split()[0]) == raised > 1e-6


def test_a_cache_that_cannot_be_written_is_no_error(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/nowhere")
    assert "GFLOP/s" in output_of("info")


def test_a_sweep_has_a_result_for_each_size_in_order():
    results = results_of("run", *SMALL, "--dim", "batch=4,1,2", *QUICK)
    assert [result["inputs"]["input"][0] for result in results] == [4, 1, 2]
    flops = [layers_of(result)["conv2"]["flops"] for result in results]
    assert flops == [batch * 2 * 64 * 64 * 9 * 32 * 32 for batch in (4, 1, 2)]
    assert results[0]["ms_per_item"] == pytest.approx(results[0]["wall_ms"]["mean"] / 4)


def test_a_sweep_is_one_table_and_keeps_the_shapes_that_ran(tmp_path):
    shapes = ["1x1x16x16", "1x2x16x16", "900000x1x9000x9000", "2x1x16x16"]
    flags = [word for shape in shapes for word in ("--shape", shape)]
    finished = call("run", "--demo", *flags, *QUICK, "-o", tmp_path / "sweep.json")
    assert finished.returncode == 1
    rows = [line for line in finished.stdout.splitlines() if line]
    assert next(row for row in rows if row.startswith("Time")).split()[2:] == shapes
    assert next(row for row in rows if "conv2" in row).count("±") == 2
    assert next(row for row in rows if row.startswith("Runs")).split()[1:] == [
        "3",
        "failed",
        "failed",
        "3",
    ]
    assert {"Per item", "First run"} <= {" ".join(row.split()[:2]) for row in rows}

    results = json.loads((tmp_path / "sweep.json").read_text())["results"]
    assert [result["wall_ms"] is None for result in results] == [False, True, True, False]
    assert "cannot be 1x2x16x16" in results[1]["error"]
    assert "memory" in results[2]["error"]
