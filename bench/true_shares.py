"""Is the profiler's cost taken out rightly, where it is larger than the model's own time?

The first table is for one matrix product before 2,000 tiny nodes. Its true share comes from timing
the graph with and without them, in turns and with no profiler. The second is for MiniLM in int8.
"""

from __future__ import annotations

import statistics
import tempfile
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
from bare_generation import Feeds, open_session
from turns import interleave, print_heading, print_row

import layerprof

TINY_NODES = 2000
WIDTH = 512
TRIES = 3


def save_model(path: Path, rows: int, tiny_nodes: int) -> Path:
    chain = " ".join(f"t{index + 1} = Sin(t{index})" for index in range(tiny_nodes))
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 18]>
        g (float[{rows}, {WIDTH}] x, float[4] t0) => (float[{rows}, {WIDTH}] y, float[4] z)
        {{ y = MatMul(x, weight) {chain} z = Cos(t{tiny_nodes}) }}"""
    )
    weight = np.random.default_rng(0).random((WIDTH, WIDTH), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "weight"))
    onnx.save(model, path)
    return path


def run_often(session: onnxruntime.InferenceSession, feeds: Feeds) -> None:
    """A single run is too short to warm the processor up after the pause between turns."""
    for _ in range(10):
        session.run(None, feeds)


def print_share(folder: Path, rows: int, threads: int) -> None:
    counts = {"alone": 0, "whole": TINY_NODES}
    paths = {name: save_model(folder / f"{name}.onnx", rows, counts[name]) for name in counts}
    feeds = {"x": np.ones((rows, WIDTH), np.float32), "t0": np.ones(4, np.float32)}
    runners = {
        name: partial(run_often, open_session(paths[name], threads), feeds) for name in paths
    }
    true, reported, uncorrected = [], [], []
    for _ in range(TRIES):
        times = interleave(runners, 2)
        true.append(statistics.median(times["alone"]) / statistics.median(times["whole"]))
        (result,) = layerprof.run(paths["whole"], threads=threads, time=2).to_dict()["results"]
        (ms,) = (node["total_ms"] for node in result["nodes"] if node["op"] == "MatMul")
        reported.append(ms / result["profiled_ms"])
        uncorrected.append(ms / (result["profiled_ms"] + result["profiler_ms"]))
    shares = (f"{statistics.median(one):.1%}" for one in (true, reported, uncorrected))
    print_row(str(rows), str(threads), *shares)


def print_minilm(threads: int) -> None:
    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    figures = []
    for _ in range(TRIES):
        (result,) = layerprof.run(path, shapes=[(1, 16)], threads=threads).to_dict()["results"]
        ms = result["wall_ms"]["mean"]
        figures.append((ms, result["layers"][0]["total_ms"] / ms, result["profiler_ms"] / ms))
    ms, layers, profiler = map(statistics.median, zip(*figures))
    print_row(str(threads), f"{ms:.2f}", f"{layers:.2f}", f"{profiler:.0%}")


def main() -> None:
    print_heading("Rows of the product", "Threads", "True share", "Reported", "Uncorrected")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (128, 512):
            for threads in (1, 2):
                print_share(Path(folder), rows, threads)
    print()
    print_heading("Threads", "Plain run at 1x16, ms", "Layers", "Profiler's cost")
    for threads in (1, 2):
        print_minilm(threads)


if __name__ == "__main__":
    main()
