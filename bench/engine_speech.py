"""Time speech models through the plugin, with no plan, beside ONNX Runtime and OpenVINO.

    python bench/engine_speech.py [piper kokoro ...] [--threads 1 2] [--avx2]

Each figure is ONNX Runtime's time over the other's, as the median of pairs of interleaved runs.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import time

import peers
import speech_inputs
import turns

MODELS = ("piper", "piper-high", "kokoro", "kokoro-int8", "wav2vec2")


def open_both(model: str, threads: int) -> dict[str, peers.Runner]:
    path = peers.model_file(model)
    return {
        name: peers.open_onnx(path, threads, plugin=name == "plugin")
        for name in ("runtime", "plugin")
    }


def print_times(case: str, threads: int, times: dict[str, list[float]], agreement: str) -> None:
    turns.print_row(
        case,
        str(threads),
        f"{1000 * statistics.median(times['runtime']):.0f}",
        *(
            f"{turns.speed_up(times['runtime'], times[name]):.2f}x" if name in times else "-"
            for name in ("plugin", "openvino")
        ),
        agreement,
    )


def measure(model: str, threads: int, arguments: argparse.Namespace) -> None:
    feeds = speech_inputs.feeds_for(model)
    runners = open_both(model, threads)
    ours, theirs = runners["plugin"](feeds), runners["runtime"](feeds)
    if ours.shape != theirs.shape:
        agreement = f"{ours.size} samples for {theirs.size}"
    elif model.startswith("kokoro"):
        agreement = f"{speech_inputs.spectral_distance(ours, theirs):.0e} (spectrum)"
    else:
        agreement = f"{peers.relative_error(ours, theirs):.0e}"
    if not arguments.no_peers and (
        peer := peers.open_openvino(peers.model_file(model), threads, feeds)
    ):
        runners["openvino"] = peer
    calls = {name: functools.partial(runner, feeds) for name, runner in runners.items()}
    is_long = model.startswith("kokoro")
    times = turns.interleave(calls, arguments.seconds * (2 if is_long else 1), long_runs=is_long)
    print_times(model, threads, times, agreement)


def measure_sentences(threads: int) -> None:
    """A hundred sentences, each of a length that neither side has seen."""
    runners = open_both("piper", threads)
    totals = dict.fromkeys(runners, 0.0)
    for index in range(100):
        feeds = speech_inputs.feeds_for("piper", 20 + index * 37 % 100)
        for name, runner in runners.items():
            start = time.perf_counter()
            runner(feeds)
            totals[name] += time.perf_counter() - start
    print_times(
        "piper-sentences", threads, {name: [total / 100] for name, total in totals.items()}, ""
    )


def main() -> None:
    arguments = peers.parse_arguments(__doc__, (*MODELS, "piper-sentences"))
    turns.print_heading("Model", "Threads", "Runtime, ms", "Plugin", "OpenVINO", "Error")
    for case in arguments.cases:
        for threads in arguments.threads:
            if case == "piper-sentences":
                measure_sentences(threads)
            else:
                measure(case, threads, arguments)


if __name__ == "__main__":
    main()
