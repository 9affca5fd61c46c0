"""Export pretrained models to `models/`, as their users would.

    python examples/pretrained.py smollm2 whisper-tiny

The weights are downloaded from Hugging Face. Each exporter is installed into an environment of its
own under `.env/`. Models that are published as ONNX files are only downloaded.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPTIMUM_MODELS = {
    "smollm2": SMOLLM2,
    "distilgpt2": "distilbert/distilgpt2",
    "t5-small": "google-t5/t5-small",
    "whisper-tiny": "openai/whisper-tiny",
    "bert": "google-bert/bert-base-uncased",
    "vit": "google/vit-base-patch16-224",
    "wav2vec2": "facebook/wav2vec2-base-960h",
    "resnet-50": "microsoft/resnet-50",
    "mobilenet-v2": "timm/mobilenetv2_100.ra_in1k",
}
OPTIMUM_TASKS = {"bert": "feature-extraction"}  # Where it is not the checkpoint's own.
GENAI_MODELS = {"smollm2-int4": (SMOLLM2, "int4")}
MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PUBLISHED_MODELS = {
    "minilm": (MINILM, "onnx/model.onnx"),
    "minilm-int8": (MINILM, "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "piper-high": ("rhasspy/piper-voices", "en/en_GB/cori/high/en_GB-cori-high.onnx"),
    "kokoro": (KOKORO, "onnx/model.onnx"),
    "kokoro-int8": (KOKORO, "onnx/model_quantized.onnx"),
}
NAMES = (*OPTIMUM_MODELS, *GENAI_MODELS, *PUBLISHED_MODELS)


def run_in(environment: str, *arguments: str | Path) -> None:
    """Run Python in an exporter's environment, which is installed first if it is missing."""
    prefix = ROOT / ".env" / environment
    file = ROOT / "tests" / "environments" / f"{environment}.yml"
    subprocess.run([sys.executable, ROOT / "tools" / "make_env.py", file, prefix], check=True)
    # A wheel that loads first would bring the system's libstdc++, which is too old for PyTorch.
    variables = {**os.environ, "LD_PRELOAD": str(prefix / "lib" / "libstdc++.so.6")}
    command = [prefix / "bin" / "python", *arguments]
    subprocess.run(command, env=variables, stdout=sys.stderr, check=True)


def export(name: str, models: Path = ROOT / "models") -> Path:
    """The folder of the export. One that is there already is kept."""
    folder, unfinished = models / name, models / f"{name}.unfinished"
    if folder.exists():
        return folder
    shutil.rmtree(unfinished, ignore_errors=True)
    if name in PUBLISHED_MODELS:
        import huggingface_hub

        unfinished.mkdir(parents=True)
        downloaded = huggingface_hub.hf_hub_download(*PUBLISHED_MODELS[name])
        shutil.copyfile(downloaded, unfinished / "model.onnx")
    elif name in OPTIMUM_MODELS:
        flags = ["-m", OPTIMUM_MODELS[name], "--task", OPTIMUM_TASKS.get(name, "auto")]
        run_in("optimum", "-m", "optimum.exporters.onnx", *flags, unfinished)
    else:
        repository, precision = GENAI_MODELS[name]
        flags = ["-m", repository, "-p", precision, "-e", "cpu", "-o", str(unfinished)]
        flags += ["-c", str(models / "downloads"), "--extra_options", "hf_token=false"]
        run_in("genai", "-m", "onnxruntime_genai.models.builder", *flags)
    return unfinished.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=NAMES)
    for name in parser.parse_args().names:
        print(export(name))


if __name__ == "__main__":
    main()
