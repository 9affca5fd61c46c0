"""Does `compare --fail-above 5` tell a slower model from a slower machine, and do ceilings repeat?

Each side is one profile of eight convolutions. The slower model gives all of them 45% more images.
The slower machine has a busy process on each core.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from turns import print_heading, print_row

from layerprof import _program

LAYERS = 8


def save_model(path: Path, images: int) -> Path:
    nodes = " ".join(
        f't{index + 1} = Conv <pads = [1, 1, 1, 1]> (t{index}, "conv{index}.weight")'
        for index in range(LAYERS)
    )
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 18]>
        g (float[1, 32, 20, 20] x) => (float[?, 32, 20, 20] t{LAYERS})
        <int64[4] copies = {{{images}, 1, 1, 1}}> {{ t0 = Tile(x, copies) {nodes} }}"""
    )
    random = np.random.default_rng(0)
    for index in range(LAYERS):
        weight = random.normal(0, 0.06, (32, 32, 3, 3)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"conv{index}.weight"))
    onnx.save(model, path)
    return path


@contextlib.contextmanager
def busy_machine() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.enter_context(process)
            stack.callback(process.kill)
            os.sched_setaffinity(process.pid, {core})
        yield


def record(model: Path, name: str, threads: int) -> Path:
    saved = model.with_name(f"{name}.lprof")
    _program.output_of(["run", model, "--time=0.8", f"--threads={threads}", "-o", saved])
    return saved


def judge(before: Path, after: Path) -> tuple[bool, bool]:
    """Whether the gate trips, and whether any layer is called slower."""
    finished = _program.call(["compare", before, after, "--fail-above=5", "--format=json"])
    changes = json.loads(finished.stdout)["changes"]
    return finished.returncode == 3, any(row["verdict"] == "slower" for row in changes[1:])


def print_gates(folder: Path, threads: int, tries: int) -> None:
    model, heavier = save_model(folder / "a.onnx", 20), save_model(folder / "b.onnx", 29)
    trips: Counter[str] = Counter()
    named: Counter[str] = Counter()
    for _ in range(tries):
        before = record(model, "before", threads)
        afters = {
            "Nothing": record(model, "same", threads),
            "Model 45% slower": record(heavier, "heavier", threads),
        }
        with busy_machine():
            afters["Machine busy"] = record(model, "busy", threads)
        for change, after in afters.items():
            has_tripped, has_named = judge(before, after)
            trips[change] += has_tripped
            named[change] += has_named
    for change, count in trips.items():
        print_row(change, str(threads), f"{count} of {tries}", f"{named[change]} of {tries}")


def print_ceilings(tries: int) -> None:
    command = ["info", "--remeasure", "--format=json"]
    found = [json.loads(_program.output_of(command))["ceilings"] for _ in range(tries)]
    print_heading("Ceiling", "Lowest", "Highest", "Ratio")
    for name in ("gflops", "int8_gops", "gbytes_per_s"):
        low, high = (pick(one[name] for one in found) for pick in (min, max))
        print_row(name, f"{low:.1f}", f"{high:.1f}", f"{high / low:.2f}")
    print(f"\nReported as disturbed: {sum(one['disturbed'] for one in found)} of {tries}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=8)
    tries = parser.parse_args().tries
    print_ceilings(tries)
    print_heading("What changed", "Threads", "The gate trips", "A layer is called slower")
    with tempfile.TemporaryDirectory() as folder:
        for threads in (1, 2):
            print_gates(Path(folder), threads, tries)


if __name__ == "__main__":
    main()
