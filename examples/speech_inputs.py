"""Inputs for the speech models of pretrained.py, and a way to compare the audio that they give."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import pretrained

# "Life is like a long road, and the weather changes every day." It is repeated as needed.
SENTENCE = "lˈaɪf ɪz lˈaɪk ɐ lˈɔŋ ɹˈoʊd, ænd ðə wˈɛðɚ tʃˈeɪndʒᵻz ˈɛvɹi dˈeɪ. "  # noqa: RUF001


def read_json(repository: str, file: str) -> Any:
    return json.loads(Path(huggingface_hub.hf_hub_download(repository, file)).read_bytes())


@functools.cache
def phoneme_ids(model: str) -> dict[str, int]:
    repository, file = pretrained.PUBLISHED_MODELS[model]
    if model.startswith("kokoro"):
        return dict(read_json(repository, "tokenizer.json")["model"]["vocab"])
    table = read_json(repository, f"{file}.json")["phoneme_id_map"]
    return {phoneme: ids[0] for phoneme, ids in table.items()}


def feeds_for(model: str, phonemes: int = len(SENTENCE) - 1) -> dict[str, np.ndarray]:
    """Piper gets no noise, so that its runs can be compared. Kokoro gets a neutral style."""
    text = (SENTENCE * (1 + phonemes // len(SENTENCE)))[:phonemes]
    if model.startswith("piper"):
        ids = [phoneme_ids(model)[phoneme] for phoneme in "_".join(f"^{text}$")]
        return {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([0, 1, 0], np.float32),
        }
    if model.startswith("kokoro"):
        ids = [phoneme_ids(model)[phoneme] for phoneme in f"${text}$"]
        return {
            "input_ids": np.array([ids], np.int64),
            "style": np.zeros((1, 256), np.float32),
            "speed": np.ones(1, np.float32),
        }
    random = np.random.default_rng(0)
    seconds, rate = 5, 16000
    return {"input_values": random.normal(0, 1, (1, seconds * rate)).astype(np.float32)}


def spectral_distance(audio: np.ndarray, reference: np.ndarray) -> float:
    """The relative L2 distance between two spectrograms. It ignores the phases."""

    def spectrogram(samples: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(samples.ravel(), 1024)[::256]
        return np.abs(np.fft.rfft(frames * np.hanning(1024)))

    expected = spectrogram(reference)
    return float(np.linalg.norm(spectrogram(audio) - expected) / np.linalg.norm(expected))
