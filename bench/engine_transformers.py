"""Time transformers through the plugin, with no plan, beside ONNX Runtime, OpenVINO and llama.cpp.

    python bench/engine_transformers.py [minilm smollm2-int4 ...] [--threads 1 2] [--avx2]

Each figure is ONNX Runtime's time over the other's, as the median of pairs of interleaved runs.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import peers
import pretrained
import turns
from bare_generation import BareLoop

BERT_WORDS = "google-bert/bert-base-uncased"
# For each case: the model, and its batch and length if it reads text.
ENCODERS = {
    "minilm": ("minilm", 8, 256),
    "minilm-short": ("minilm", 1, 16),
    "whisper-encoder": ("whisper-tiny", 1, 0),
    "bert": ("bert", 1, 128),
    "bert-short": ("bert", 1, 4),
    "vit": ("vit", 1, 0),
    "minilm-int8": ("minilm-int8", 8, 256),
    "minilm-int8-short": ("minilm-int8", 1, 16),
    "minilm-per-tensor": ("minilm-per-tensor", 8, 256),
    "minilm-per-channel": ("minilm-per-channel", 8, 256),
    "minilm-per-channel-short": ("minilm-per-channel", 1, 16),
    "minilm-qdq": ("minilm-qdq", 8, 256),
    "minilm-qdq-short": ("minilm-qdq", 1, 16),
}
# The published int8 model has weights of 7 bits. These use all 8.
QUANTISED_HERE = {
    "minilm-per-tensor": "dynamic",
    "minilm-per-channel": "dynamic-per-channel",
    "minilm-qdq": "static",
}
# For each case: the model, and the length of its prompt.
DECODERS = {
    "smollm2-int4": ("smollm2-int4", 256),
    "smollm2": ("smollm2", 1536),
    "smollm2-short": ("smollm2", 8),
    "distilgpt2": ("distilgpt2", 64),
    "t5-small": ("t5-small", 64),
}
CASES = (*ENCODERS, "minilm-lengths", *DECODERS)
DECODE_STEPS = 32


def encoder_file(model: str) -> Path:
    if model in QUANTISED_HERE:
        source = peers.model_file("minilm")
        samples = [encoder_feeds("minilm", 2, 128)]
        return peers.quantised(source, QUANTISED_HERE[model], samples)
    return peers.model_file(model, "encoder_model.onnx" if "whisper" in model else "model.onnx")


def encoder_feeds(model: str, batch: int, length: int) -> peers.Feeds:
    random = np.random.default_rng(0)
    if model == "whisper-tiny":
        return {"input_features": random.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)}
    if model == "vit":
        return {"pixel_values": random.uniform(-1, 1, (batch, 3, 224, 224)).astype(np.float32)}
    return peers.text_feeds(peers.english_tokens(BERT_WORDS), batch, length)


def print_times(case: str, threads: int, times: dict[str, list[float]], error: str = "") -> None:
    turns.print_row(
        case,
        str(threads),
        f"{1000 * statistics.median(times['runtime']):.1f}",
        *(
            f"{turns.speed_up(times['runtime'], times[name]):.2f}x" if name in times else "-"
            for name in ("plugin", "openvino", "llama.cpp")
        ),
        error,
    )


def measure_encoder(case: str, threads: int, arguments: argparse.Namespace) -> None:
    model, batch, length = ENCODERS[case]
    path = encoder_file(model)
    feeds = encoder_feeds(model, batch, length)
    runners = {
        "runtime": peers.open_onnx(path, threads, plugin=False),
        "plugin": peers.open_onnx(path, threads, plugin=True),
    }
    if not arguments.no_peers and (peer := peers.open_openvino(path, threads, feeds)):
        runners["openvino"] = peer
    ours, theirs = runners["plugin"](feeds), runners["runtime"](feeds)
    error = f"{peers.relative_error(ours, theirs):.0e}"
    if model.startswith("minilm-"):
        source = peers.model_file("minilm")
        exact = peers.open_onnx(source, threads, plugin=False)(feeds)
        error = " / ".join(f"{peers.relative_error(one, exact):.3f}" for one in (theirs, ours))
    calls = {name: functools.partial(runner, feeds) for name, runner in runners.items()}
    print_times(case, threads, turns.interleave(calls, arguments.seconds), error)


def measure_lengths(threads: int) -> None:
    """Neither side has seen any of the lengths before. They take turns of ten."""
    path = peers.model_file("minilm")
    tokens = peers.english_tokens(BERT_WORDS)
    runners = {
        name: peers.open_onnx(path, threads, plugin=name == "plugin")
        for name in ("runtime", "plugin")
    }
    totals = dict.fromkeys(runners, 0.0)
    for lengths in np.random.default_rng(0).permutation(np.arange(8, 208)).reshape(-1, 10):
        for name, runner in runners.items():
            runner(peers.text_feeds(tokens, 1, 4))
            for length in lengths:
                feeds = peers.text_feeds(tokens, 1, length)
                start = time.perf_counter()
                runner(feeds)
                totals[name] += time.perf_counter() - start
    print_times("minilm-lengths", threads, {name: [total / 200] for name, total in totals.items()})


def measure_decoder(case: str, threads: int, arguments: argparse.Namespace) -> None:
    model, prompt = DECODERS[case]
    folder = pretrained.export(model)
    loops: dict[str, Any] = {
        "runtime": BareLoop(folder, threads),
        "plugin": BareLoop(folder, threads, plugin=True),
    }
    # llama.cpp is built for all that this machine has.
    if model == "smollm2-int4" and not arguments.no_peers and not arguments.avx2:
        import llama_peer

        path = peers.ROOT / "build" / "bench" / "smollm2-q4_0.gguf"
        loops["llama.cpp"] = llama_peer.LlamaLoop(pretrained.SMOLLM2, path, threads)
    for loop in loops.values():
        loop.generate(prompt, 2)
    times: dict[str, dict[str, list[float]]] = {}
    end, rounds = time.perf_counter() + arguments.seconds, 0
    while rounds < 3 or time.perf_counter() < end:
        rounds += 1
        for name, loop in loops.items():
            time.sleep(turns.LONG_PAUSE_S)
            for phase, milliseconds in loop.generate(prompt, DECODE_STEPS).items():
                times.setdefault(phase, {}).setdefault(name, []).append(milliseconds / 1000)
    for phase, by_name in times.items():
        print_times(f"{case}, {phase}", threads, by_name)


def main() -> None:
    arguments = peers.parse_arguments(__doc__, CASES)
    print("The error is from the runtime's output. For int8 it is the runtime's / the plugin's")
    print("from the float32 model.\n")
    turns.print_heading(
        "Work", "Threads", "Runtime, ms", "Plugin", "OpenVINO", "llama.cpp", "Error"
    )
    for case in arguments.cases:
        for threads in arguments.threads:
            if case == "minilm-lengths":
                measure_lengths(threads)
            else:
                measure = measure_encoder if case in ENCODERS else measure_decoder
                measure(case, threads, arguments)


if __name__ == "__main__":
    main()
