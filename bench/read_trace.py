"""The whole report on a large Kineto trace, beside Python's `json.load` only loading it.

The trace is real: ResNet-18 in training, recorded here with stacks and shapes. The one ten times
larger is that trace ten times over, each copy shifted in time.
"""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = ROOT / "build" / "release" / "bin" / "layerprof"
LOAD = "import json, sys; json.load(open(sys.argv[1]))"


def record(path: Path, megabytes: int) -> None:
    import torch
    import torchvision

    model = torchvision.models.resnet18()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def train(steps: int) -> None:
        with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
            for _ in range(steps):
                optimizer.zero_grad()
                model(torch.rand(2, 3, 32, 32)).sum().backward()
                optimizer.step()
        profiler.export_chrome_trace(str(path))

    train(2)
    train(5)
    train(round(5 * megabytes * 1e6 / path.stat().st_size))


def repeat(source: Path, target: Path, copies: int) -> None:
    text = source.read_bytes()
    start = text.index(b"[", text.index(b'"traceEvents"')) + 1
    end = text.rindex(b"]")
    # A leading digit moves a copy far past the one before it.
    pieces = re.split(rb'(?<="ts": )', text[start:end])
    with target.open("wb") as file:
        file.write(text[:start])
        for copy in range(copies):
            file.write((b"," if copy else b"") + str(10 + copy).encode().join(pieces))
        file.write(text[end:])


def measure(*command: str | Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def row(reader: str, path: Path, readings: list[tuple[float, float]], ratio: str = "") -> str:
    size = path.stat().st_size / 1e6
    seconds, memory = (statistics.median(column) for column in zip(*readings))
    peak = f"{memory:.0f} MB ({memory / size:.0%})"
    return f"| {reader} | {size:.0f} MB | {seconds:.2f} s | {peak} | {ratio} |"


def in_own_process(call: str) -> None:
    """A child's peak memory starts at its parent's, so the parent must stay small."""
    script = f"from pathlib import PosixPath; import read_trace; read_trace.{call}"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    trace = ROOT / "models" / "training_trace.json"
    if not trace.exists():
        trace.parent.mkdir(exist_ok=True)
        # Recording begins with small trial traces, and an interrupted run must not leave one here.
        with tempfile.TemporaryDirectory(dir=trace.parent) as folder:
            recorded = Path(folder, trace.name)
            in_own_process(f"record({recorded!r}, 500)")
            recorded.rename(trace)

    ours, theirs = [], []
    for _ in range(arguments.pairs):
        ours.append(measure(PROGRAM, "show", trace))
        theirs.append(measure(sys.executable, "-c", LOAD, trace))
    ratio = statistics.median(peer[0] / own[0] for own, peer in zip(ours, theirs))
    print("| Reader | File | Time | Peak memory | Speed-up |\n|---|--:|--:|--:|--:|")
    print(row("`json.load`", trace, theirs))
    print(row("`layerprof show`", trace, ours, f"{ratio:.1f}x"), flush=True)
    with tempfile.TemporaryDirectory(dir=trace.parent) as folder:
        large = Path(folder, "large.json")
        in_own_process(f"repeat({trace!r}, {large!r}, 10)")
        os.sync()
        print(row("`layerprof show`", large, [measure(PROGRAM, "show", large) for _ in range(3)]))


if __name__ == "__main__":
    main()
