"""Is the profiler's cost taken out rightly, where it is larger than the model's own time?

The first table is for one matrix product before 2,000 tiny nodes. Its true share is its time over
the whole graph's, with no profiler. The tiny nodes run between its timings, as in the graph:
otherwise its data would stay in the caches. The second table is for MiniLM in int8.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
from bare_generation import Feeds, open_session
from turns import LONG_PAUSE_S, print_heading, print_row

import layerprof

TINY_NODES = 2000
WIDTH = 512
TRIES = 3
SHARE_TRIES = 15
SECONDS = 0.5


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


def feeds_for(rows: int) -> Feeds:
    return {"x": np.ones((rows, WIDTH), np.float32), "t0": np.ones(4, np.float32)}


def time_in_sequence(parts: Sequence[Callable[[], object]]) -> list[float]:
    """The median milliseconds of each part, when they run one after another again and again."""
    times: list[list[float]] = [[] for _ in parts]
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        for part, own_times in zip(parts, times):
            start = time.perf_counter()
            part()
            own_times.append(1000 * (time.perf_counter() - start))
    time.sleep(LONG_PAUSE_S)  # The runtime's idle threads go to sleep.
    return [statistics.median(own_times) for own_times in times]


def print_share(folder: Path, rows: int, threads: int) -> None:
    whole = save_model(folder / "whole.onnx", rows, TINY_NODES)
    product = save_model(folder / "product.onnx", rows, 0)
    chain = save_model(folder / "chain.onnx", 0, TINY_NODES)
    figures = []
    for _ in range(SHARE_TRIES):  # Each opens new sessions, as a report does.
        parts = [
            partial(open_session(product, threads).run, None, feeds_for(rows)),
            partial(open_session(chain, 1).run, None, feeds_for(0)),
        ]
        run_whole = partial(open_session(whole, threads).run, None, feeds_for(rows))
        true_ms, _ = time_in_sequence(parts)
        (whole_ms,) = time_in_sequence([run_whole])
        (result,) = layerprof.run(whole, threads=threads, time=SECONDS).to_dict()["results"]
        (ms,) = (node["total_ms"] for node in result["nodes"] if node["op"] == "MatMul")
        run_ms = result["profiled_ms"]
        uncorrected = ms / (run_ms + result["profiler_ms"])
        figures.append((ms / true_ms, true_ms / whole_ms, ms / run_ms, uncorrected))
    time_ratio, *shares = map(statistics.mean, zip(*figures))
    print_row(str(rows), str(threads), *(f"{share:.1%}" for share in shares), f"{time_ratio:.2f}")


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
    print_heading("Rows", "Threads", "True share", "Reported", "Uncorrected", "Time over true time")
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
