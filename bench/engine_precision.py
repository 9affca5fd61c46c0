"""Tune pretrained models within an error. Time them beside ONNX Runtime in float32, its own int8,
and OpenVINO's bfloat16.

    python bench/engine_precision.py [bert resnet-50 ...] [--threads 1 2] [--avx2]

Each figure is the float32 runtime's time over the other's, as the median of pairs of interleaved
runs. After it comes the worst relative L2 error, on real inputs that the tuner never saw.
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import skimage
import turns

import layerprof

# For each case: the model, the limit, and the batch and the length if it reads text.
CASES = {
    "bert": ("bert", 5e-3, 1, 128),
    "minilm": ("minilm", 5e-3, 8, 256),
    "vit": ("vit", 5e-3, 1, 0),
    "resnet-50": ("resnet-50", 5e-3, 1, 0),
    "mobilenet-v2": ("mobilenet-v2", 5e-3, 1, 0),
    "minilm-3e-2": ("minilm", 3e-2, 8, 256),
}
TUNING_SAMPLES = 8
UNSEEN_SAMPLES = 4


def photographs(count: int) -> list[peers.Feeds]:
    """Crops of scikit-image's photographs. The last ones are from a photograph of their own."""
    random = np.random.default_rng(0)
    crops = []
    for index in range(count):
        names = ["astronaut", "coffee", "rocket"] if index < TUNING_SAMPLES else ["chelsea"]
        image = getattr(skimage.data, names[index % len(names)])()
        top, left = (random.integers(side - 224) for side in image.shape[:2])
        crop = image[top : top + 224, left : left + 224].transpose(2, 0, 1)[None] / 127.5 - 1
        crops.append({"pixel_values": np.ascontiguousarray(crop, np.float32)})
    return crops


def real_inputs(batch: int, length: int) -> list[peers.Feeds]:
    count = TUNING_SAMPLES + UNSEEN_SAMPLES
    if length == 0:
        return photographs(count)
    tokens = peers.english_tokens("google-bert/bert-base-uncased")
    return [
        peers.text_feeds(tokens, batch, length, index * batch * length) for index in range(count)
    ]


def measure(case: str, threads: int, arguments: argparse.Namespace, folder: Path) -> None:
    model, limit, batch, length = CASES[case]
    path, plan = peers.model_file(model), folder / "model.plan"
    samples = real_inputs(batch, length)
    for index, sample in enumerate(samples[:TUNING_SAMPLES]):
        np.savez(folder / f"{index}.npz", allow_pickle=False, **sample)
    start = time.perf_counter()
    layerprof.tune(path, plan, max_error=limit, inputs=folder, threads=threads)
    tuning_s = time.perf_counter() - start

    unseen = samples[TUNING_SAMPLES:]
    runners = {
        "runtime": peers.open_onnx(path, threads, plugin=False),
        "tuned": peers.open_onnx(path, threads, plugin=True, plan=plan),
    }
    if not arguments.no_peers:
        # As the runtime's manual advises: dynamic for transformers, and static for convolutions.
        form = "static" if model in ("resnet-50", "mobilenet-v2") else "dynamic"
        int8 = peers.quantised(path, f"{form}-per-channel", samples[:TUNING_SAMPLES])
        runners["int8"] = peers.open_onnx(int8, threads, plugin=False)
        peer = None if arguments.avx2 else peers.open_openvino(path, threads, unseen[0], "bf16")
        if peer:
            runners["openvino"] = peer
    expected = [runners["runtime"](feeds) for feeds in unseen]
    errors = {
        name: max(map(peers.relative_error, map(runner, unseen), expected))
        for name, runner in runners.items()
    }
    calls = {name: functools.partial(runner, unseen[0]) for name, runner in runners.items()}
    times = turns.interleave(calls, arguments.seconds)
    turns.print_row(
        model,
        f"{limit:.0e}",
        str(threads),
        f"{1000 * statistics.median(times['runtime']):.1f}",
        *(
            f"{turns.speed_up(times['runtime'], times[name]):.2f}x, {errors[name]:.1e}"
            if name in times
            else "-"
            for name in ("tuned", "openvino", "int8")
        ),
        f"{tuning_s:.0f}",
    )


def main() -> None:
    arguments = peers.parse_arguments(__doc__, tuple(CASES))
    turns.print_heading(
        *(
            "Model",
            "Limit",
            "Threads",
            "Runtime, ms",
            "Tuned",
            "OpenVINO bf16",
            "Runtime int8",
            "Tuning, s",
        )
    )
    for case in arguments.cases:
        for threads in arguments.threads:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["XDG_CACHE_HOME"] = folder  # So that no earlier search is resumed.
                measure(case, threads, arguments, Path(folder))


if __name__ == "__main__":
    main()
