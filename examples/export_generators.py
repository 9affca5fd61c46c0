"""Export pretrained language and speech models to `models/`, as their users would.

    python examples/export_generators.py smollm2 whisper-tiny

Each exporter is installed into an environment of its own under `.env/`, and the weights are
downloaded from Hugging Face.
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
}
GENAI_MODELS = {"smollm2-int4": (SMOLLM2, "int4")}
NAMES = (*OPTIMUM_MODELS, *GENAI_MODELS)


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
    if name in OPTIMUM_MODELS:
        run_in("optimum", "-m", "optimum.exporters.onnx", "-m", OPTIMUM_MODELS[name], unfinished)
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
