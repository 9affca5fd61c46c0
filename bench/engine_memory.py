"""The peak memory of a process that runs a model through the plugin, over one that does without.

    python bench/engine_memory.py [bert piper ...] [--threads 2]

A figure is how far a fresh process has grown at its peak: as it runs the model twice, and before
that, as it opens it.
"""

from __future__ import annotations

import functools
import multiprocessing
import re
from pathlib import Path

import engine_transformers
import peers
import pretrained
import speech_inputs
import turns
from bare_generation import BareLoop

ENCODERS = ("minilm", "minilm-int8", "bert", "vit", "whisper-encoder")
DECODERS = ("smollm2", "smollm2-int4", "distilgpt2", "t5-small")
SPEECH = ("piper", "kokoro", "kokoro-int8", "wav2vec2")


def resident_mb(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def take_peak_mb() -> float:
    """The peak since the last call."""
    peak = resident_mb("VmHWM")
    Path("/proc/self/clear_refs").write_text("5")
    return peak


def growth_mb(case: str, threads: int, plugin: bool) -> tuple[float, float]:
    if case in ENCODERS:
        model, batch, length = engine_transformers.ENCODERS[case]
        path = engine_transformers.encoder_file(model)
        feeds = engine_transformers.encoder_feeds(model, batch, length)
    elif case in SPEECH:
        path, feeds = peers.model_file(case), speech_inputs.feeds_for(case)
    before = resident_mb("VmRSS")
    take_peak_mb()
    if case in DECODERS:
        loop = BareLoop(pretrained.export(case), threads, plugin=plugin)
        run = functools.partial(loop.generate, 256, 8)
    else:
        run = functools.partial(peers.open_onnx(path, threads, plugin=plugin), feeds)
    opening = take_peak_mb()
    for _ in range(2):
        run()
    return take_peak_mb() - before, opening - before


def main() -> None:
    arguments = peers.parse_arguments(__doc__, (*ENCODERS, *DECODERS, *SPEECH))
    turns.print_heading("Model", "Runtime, MB", "Plugin", "Runtime opening, MB", "Plugin opening")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for case in arguments.cases:
            theirs, ours = (
                pool.apply(growth_mb, (case, max(arguments.threads), plugin))
                for plugin in (False, True)
            )
            cells = [(f"{one:.0f}", f"{other / one:.2f}x") for one, other in zip(theirs, ours)]
            turns.print_row(case, *cells[0], *cells[1])


if __name__ == "__main__":
    main()
