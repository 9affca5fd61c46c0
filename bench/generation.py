"""Is a generation's report right? Each phase beside a bare loop on the same runtime.

The two alternate. Each report is compared with the loops on either side of it, and the figures are
medians over the reports. "Layers" is the sum of the layers' times over the plain run.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import onnxruntime
from bare_generation import BareLoop
from turns import print_heading, print_row

import layerprof

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))

import pretrained

MODELS = ("smollm2", "smollm2-int4", "distilgpt2", "t5-small", "whisper-tiny")
STEPS = 32
BARE_SECONDS = 3


def bare_times(folder: Path, threads: int, prompt: int) -> dict[str, float]:
    """Each call opens new sessions, as a report does, so that no one session's luck decides."""
    loop = BareLoop(folder, threads)
    for _ in range(2):
        loop.generate(prompt, 2)
    generations = []
    end = time.perf_counter() + BARE_SECONDS
    while time.perf_counter() < end:
        generations.append(loop.generate(prompt, STEPS))
    return {phase: statistics.median(one[phase] for one in generations) for phase in generations[0]}


def compare(name: str, threads: int, pairs: int) -> None:
    folder = pretrained.export(name)
    prompt = 4 if name.startswith("whisper") else 256
    rows = defaultdict(list)
    after = bare_times(folder, threads, prompt)
    for _ in range(pairs):
        start = time.perf_counter()
        report = layerprof.run(folder, prompt=[prompt], generate=STEPS, threads=threads).to_dict()
        seconds = time.perf_counter() - start
        before, after = after, bare_times(folder, threads, prompt)
        bare = {phase: (before[phase] + after[phase]) / 2 for phase in after}
        for result in report["results"]:
            ms, phase = result["wall_ms"]["mean"], result["phase"]
            layers_ms = result["layers"][0]["total_ms"]
            rows[phase].append(
                (ms, bare[phase] / ms, layers_ms / ms, result["profiler_ms"] / ms, seconds)
            )
    for phase, figures in rows.items():
        ms, rate, layers, profiler, seconds = map(statistics.median, zip(*figures))
        rates = [one[1] for one in figures]
        print_row(
            *(name, phase, f"{ms:.2f}", f"{rate:.2f} ({min(rates):.2f} to {max(rates):.2f})"),
            *(f"{layers:.2f}", f"{profiler:.0%}", f"{seconds:.0f}"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--pairs", type=int, default=9)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    print(f"ONNX Runtime {onnxruntime.__version__}\n")
    print_heading(
        *("Model", "Phase", "Plain run, ms", "Rate over the bare loop's (range)"),
        *("Layers", "Profiler's cost", "Report, s"),
    )
    for name in arguments.models:
        compare(name, arguments.threads, arguments.pairs)


if __name__ == "__main__":
    main()
