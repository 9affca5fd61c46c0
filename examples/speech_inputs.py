"""Inputs for the speech models of pretrained.py, and a way to compare the audio that they give."""

from __future__ import annotations

import numpy as np


def feeds_for(model: str, phonemes: int = 50, seed: int = 0) -> dict[str, np.ndarray]:
    """The phonemes are drawn from the models' lower-case letters. Piper gets no noise."""
    random = np.random.default_rng(seed)
    if model.startswith("piper"):
        ids = np.zeros((1, 2 * phonemes + 1), np.int64)  # A blank follows each phoneme.
        ids[0, 1::2] = random.integers(14, 39, phonemes)
        return {
            "input": ids,
            "input_lengths": np.array([ids.size], np.int64),
            "scales": np.array([0, 1, 0], np.float32),
        }
    if model.startswith("kokoro"):
        return {
            "input_ids": np.array([[0, *random.integers(43, 69, phonemes), 0]], np.int64),
            "style": random.normal(0, 0.1, (1, 256)).astype(np.float32),
            "speed": np.ones(1, np.float32),
        }
    seconds, rate = 5, 16000
    return {"input_values": random.normal(0, 1, (1, seconds * rate)).astype(np.float32)}


def spectral_distance(audio: np.ndarray, reference: np.ndarray) -> float:
    """The relative L2 distance between two spectrograms. It ignores the phases."""

    def spectrogram(samples: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(samples.ravel(), 1024)[::256]
        return np.abs(np.fft.rfft(frames * np.hanning(1024)))

    expected = spectrogram(reference)
    return float(np.linalg.norm(spectrogram(audio) - expected) / np.linalg.norm(expected))
