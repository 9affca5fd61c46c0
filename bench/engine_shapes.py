"""What changing shapes and large graphs cost the plugin, beside ONNX Runtime alone.

    python bench/engine_shapes.py

The first table is for ResNet-18 with a dynamic image size, each side in a process of its own. A new
shape's cost is its first run less the faster of the two that follow. Each shape has the median of
three processes, so that one interruption is not taken for its cost. The second table is for a graph
in which the plugin can take every other node.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import turns
from onnx import helper, numpy_helper

import layerprof

SIDES = ("ONNX Runtime", "Plugin")


def open_session(side: str, path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if side == "Plugin":
        return layerprof.inference_session(path, options)
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def seconds_for(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def resnet_of_any_size(folder: Path) -> Path:
    path = folder / "resnet18_any_size.onnx"
    if not path.exists():
        # Imported here, since the measuring processes must not hold PyTorch.
        sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
        import export

        with tempfile.TemporaryDirectory() as scratch:
            model = onnx.load(export.export("resnet18", Path(scratch)))
        height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
        height.dim_param, width.dim_param = "height", "width"
        del model.graph.value_info[:]
        onnx.save(model, path)
    return path


class Sweep(NamedTuple):
    extra_ms: list[float]  # For each shape.
    warm_ms: float
    first_mb: float
    added_mb: float


def sweep_shapes(side: str, path: Path, count: int, threads: int) -> Sweep:
    random = np.random.default_rng(0)
    sizes = [(height, width) for height in range(64, 321, 8) for width in range(64, 321, 8)]
    sizes.remove((224, 224))
    session = open_session(side, path, threads)
    session.run(None, {"input": random.random((1, 3, 224, 224), "f")})
    first_mb = resident_mb()
    extra_ms, warm_ms = [], []
    for size in random.permutation(sizes)[:count]:
        run = partial(session.run, None, {"input": random.random((1, 3, *size), "f")})
        first, *later = (1000 * seconds_for(run) for _ in range(3))
        extra_ms.append(first - min(later))
        warm_ms.append(min(later))
    return Sweep(extra_ms, statistics.mean(warm_ms), first_mb, resident_mb() - first_mb)


def print_sweep(side: str, path: Path, count: int, threads: int) -> None:
    sweeps = []
    for _ in range(3):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            sweeps.append(process.submit(sweep_shapes, side, path, count, threads).result())
    extra_ms = np.median([sweep.extra_ms for sweep in sweeps], axis=0)
    last = sweeps[-1]
    times = (f"{ms:.1f}" for ms in (last.warm_ms, *np.percentile(extra_ms, [50, 95, 100])))
    turns.print_row(side, *times, f"{last.first_mb:.0f}", f"{last.added_mb:+.0f}")


def alternating_graph(nodes: int, folder: Path) -> Path:
    """A chain of 3x3 convolutions, with an operator that the engine lacks after each."""
    random = np.random.default_rng(0)
    chain, weights = [], []
    for index in range(0, nodes, 2):
        weights.append(numpy_helper.from_array(random.random((4, 4, 3, 3), "f"), f"w{index}"))
        chain += [
            helper.make_node("Conv", [f"x{index}", f"w{index}"], [f"x{index + 1}"], pads=[1] * 4),
            helper.make_node("Softsign", [f"x{index + 1}"], [f"x{index + 2}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{index}", onnx.TensorProto.FLOAT, [1, 4, 8, 8])
        for index in (0, nodes)
    )
    graph = helper.make_graph(chain, "alternating", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    path = folder / f"alternating_{nodes}.onnx"
    onnx.save(model, path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=300)
    parser.add_argument("--nodes", type=int, nargs="*", default=[1500, 6000])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--folder", type=Path, default=Path("build/bench"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    path = resnet_of_any_size(arguments.folder)
    turns.print_heading(
        *("ResNet-18", "Warm run, ms", "New shape, median ms", "95th percentile", "Most"),
        *("After one shape, MB", f"After {arguments.shapes} more"),
    )
    for side in SIDES:
        print_sweep(side, path, arguments.shapes, arguments.threads)

    print()
    turns.print_heading("Nodes", *(f"{side} loads, s" for side in SIDES), "Ratio")
    for nodes in arguments.nodes:
        path = alternating_graph(nodes, arguments.folder)
        theirs, ours = (
            seconds_for(partial(open_session, side, path, arguments.threads)) for side in SIDES
        )
        turns.print_row(str(nodes), f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
