"""Is the headline right? `wall_ms` beside a bare loop over the same model on the same runtime.

The two alternate, each in a fresh session, and the ratio is the median over the pairs.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

import layerprof

ROOT = Path(__file__).resolve().parent.parent
MODELS = ("resnet18", "mobilenet_v2", "resnet50_int8", "espcn")
SECONDS = 1.0


def model_path(name: str) -> Path:
    path = ROOT / "models" / f"{name}.onnx"
    if not path.exists():
        sys.path.append(str(ROOT / "examples"))
        import export

        export.export(name, path.parent)
    return path


def bare_loop_ms(path: Path, shape: list[int], threads: int) -> float:
    """What a user would write: default options, and nothing between the runs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feeds = {"input": np.random.default_rng(0).random(shape, np.float32)}
    for _ in range(5):
        session.run(None, feeds)
    times = []
    end = time.perf_counter() + SECONDS / 2
    while (start := time.perf_counter()) < end:
        session.run(None, feeds)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def compare(name: str, threads: int, pairs: int) -> str:
    path = model_path(name)
    ours, bare, unattributed, overhead = [], [], [], []
    for _ in range(pairs):
        (result,) = layerprof.run(path, threads=threads, time=SECONDS).to_dict()["results"]
        ours.append(result["wall_ms"]["median"])
        bare.append(bare_loop_ms(path, result["inputs"]["input"], threads))
        unattributed.append(result["unattributed_ms"] / result["profiled_ms"])
        overhead.append(result["overhead"] + result["profiler_ms"] / result["wall_ms"]["mean"])
    ratios = [first / second for first, second in zip(ours, bare)]
    low, ratio, high = statistics.quantiles(ratios, n=4)
    median = statistics.median
    return (
        f"| {name} | {threads} | {median(ours):.2f} | {median(bare):.2f} "
        f"| {ratio:.3f} ({low:.3f} to {high:.3f}) "
        f"| {median(overhead):.1%} | {median(unattributed):.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--pairs", type=int, default=9)
    arguments = parser.parse_args()
    print(f"ONNX Runtime {onnxruntime.__version__}\n")
    print(
        "| Model | Threads | `wall_ms` | Bare loop, ms | Ratio (quartiles) | Profiling adds "
        "| Unattributed |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for name in arguments.models:
        for threads in (1, 2):
            print(compare(name, threads, arguments.pairs), flush=True)


if __name__ == "__main__":
    main()
