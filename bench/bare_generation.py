"""A greedy generation loop on ONNX Runtime, as a user would write it, that times each phase."""

from __future__ import annotations

import json
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import layerprof

Feeds = dict[str, Any]


def open_session(
    path: Path, threads: int, *, is_one_of_two: bool = False, plugin: bool = False
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if is_one_of_two:  # Otherwise its idle threads spin on the cores that the other one needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
    if plugin:
        return layerprof.inference_session(path, options)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class BareLoop:
    """Takes a folder as Optimum or onnxruntime-genai exports it."""

    def __init__(self, folder: Path, threads: int, *, plugin: bool = False) -> None:
        merged, genai = folder / "decoder_model_merged.onnx", folder / "genai_config.json"
        encoder = folder / "encoder_model.onnx"
        decoder = merged if merged.exists() else folder / "model.onnx"
        self.decoder = open_session(decoder, threads, is_one_of_two=encoder.exists(), plugin=plugin)
        self.encoder = (
            open_session(encoder, threads, is_one_of_two=True, plugin=plugin)
            if encoder.exists()
            else None
        )
        self.shares_cache = genai.exists()
        self.head_size = None
        if genai.exists():
            self.head_size = json.loads(genai.read_text())["model"]["decoder"]["head_size"]
        self.inputs = {one.name: one.shape for one in self.decoder.get_inputs()}
        self.outputs = [one.name for one in self.decoder.get_outputs()]

    def generate(self, prompt: int, steps: int) -> dict[str, float]:
        """The milliseconds of each phase. Those of decode are for its median step."""
        tokens = np.random.default_rng(0).integers(100, 1000, (1, prompt))
        feeds = self._empty_cache(prompt + steps)
        times = {}
        start = time.perf_counter()
        if self.encoder:
            feeds |= self._encode(self.encoder, tokens)
            tokens = tokens if "encoder_attention_mask" not in self.inputs else tokens[:, :1]
            times["encode"] = time.perf_counter() - start
        length, durations = 0, []
        for _ in range(steps + 1):
            start = time.perf_counter()
            logits = self._step(feeds, tokens, length)
            length += tokens.shape[1]
            tokens = logits[:, -1].argmax(-1)[:, None]
            durations.append(time.perf_counter() - start)
        times |= {"prefill": durations[0], "decode": statistics.median(durations[1:])}
        return {phase: 1000 * seconds for phase, seconds in times.items()}

    def _empty_cache(self, capacity: int) -> Feeds:
        cache = {}
        for name, shape in self.inputs.items():
            if name.startswith("past_key_values"):
                sizes = (1, shape[1], capacity * self.shares_cache, self.head_size or shape[3])
                cache[name] = np.zeros(sizes, np.float32)
        if not self.shares_cache:
            return cache
        self.binding = self.decoder.io_binding()
        self.binding.bind_output("logits")
        for name, zeros in cache.items():
            buffer = onnxruntime.OrtValue.ortvalue_from_numpy(zeros)
            self.binding.bind_ortvalue_input(name, buffer)
            self.binding.bind_ortvalue_output(name.replace("past_key_values", "present"), buffer)
        return {"buffers": cache}  # They must outlive the binding.

    @staticmethod
    def _encode(encoder: onnxruntime.InferenceSession, tokens: Any) -> Feeds:
        mask = np.ones_like(tokens)
        feeds = {"input_ids": tokens, "attention_mask": mask}
        if encoder.get_inputs()[0].name == "input_features":
            feeds = {"input_features": np.full((1, 80, 3000), 0.5, np.float32)}
        (states,) = encoder.run(None, feeds)
        return {"encoder_hidden_states": states, "encoder_attention_mask": mask}

    def _step(self, feeds: Feeds, tokens: Any, past: int) -> Any:
        """Returns the logits, and leaves the new cache in `feeds`."""
        length = past + tokens.shape[1]
        feeds["input_ids"] = tokens
        feeds["attention_mask"] = np.ones((1, length), np.int64)
        feeds["cache_position"] = np.arange(past, length)
        feeds["position_ids"] = feeds["cache_position"][None]
        feeds["use_cache_branch"] = np.array([past > 0])
        if self.shares_cache:
            return self._run_in_place(feeds)
        logits, *presents = self.decoder.run(None, {name: feeds[name] for name in self.inputs})
        for name, value in zip(self.outputs[1:], presents):
            if past == 0 or ".encoder." not in name:
                feeds[name.replace("present", "past_key_values")] = value
        return logits

    def _run_in_place(self, feeds: Feeds) -> Any:
        self.binding.bind_output("logits")
        for name in self.inputs.keys() & feeds.keys():
            self.binding.bind_cpu_input(name, feeds[name])
        self.decoder.run_with_iobinding(self.binding)
        return self.binding.get_outputs_as_ortvaluevector()[0].numpy()
