"""A folder in which the manual's blocks run, with a small stand-in for each file that they name."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import cuda_support
import numpy as np
import onnx
import onnx_text
import tiny_decoders
from docs_pages import ROOT
from made_profiles import network, save, training_step
from onnxruntime.quantization import QuantType, quantize_dynamic
from program import output_of

import layerprof

BUILD_TOOLS = ROOT / ".env" / "build"

CNN = """g (float[batch, 3, height, width] input) => (float[batch, 16, H, W] output) {
    a = Conv <strides = [8, 8]> (input, first)  b = Relu(a)
    output = Conv <pads = [1, 1, 1, 1]> (b, second) }"""
INT8 = """g (float[batch, 16, 8, 8] input) => (float[batch, 16, 6, 6] output) {
    a = QuantizeLinear(input, scale, zero)  b = DequantizeLinear(a, scale, zero)
    w = DequantizeLinear(weights, scale)  c = Conv(b, w)
    d = QuantizeLinear(c, scale, zero)  output = DequantizeLinear(d, scale, zero) }"""
BERT = """g (int64[batch, sequence_length] input_ids, int64[batch, sequence_length] attention_mask)
        => (float[batch, sequence_length] output) {
    a = Gather(table, input_ids)  b = Cast <to = 1> (attention_mask)  output = Mul(a, b) }"""
VOICE = """g (int64[1, phonemes] input, int64[1] input_lengths, float[3] scales)
        => (float[1, 1, samples] output) {
    a = Gather(table, input)  b = Transpose <perm = [0, 2, 1]> (a)
    output = ConvTranspose <strides = [4]> (b, filters) }"""
VOICE_SETTINGS = {
    "num_symbols": 256,
    "num_speakers": 1,
    "audio": {"sample_rate": 22050},
    "espeak": {"voice": "en-us"},
    "phoneme_id_map": {symbol: [index] for index, symbol in enumerate("_^$ sptnz")},
}

CUDA_PROGRAM = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests" / "gpu")!r})
from driver import Cuda
cuda = Cuda()
cuda.launch("step", 1000)
cuda.synchronize()
"""
TRAINING = f"""
import os
if "CUDA_INJECTION64_PATH" in os.environ:  # The doubles cannot serve PyTorch's own kernels.
    exec({CUDA_PROGRAM!r})
else:
    import torch
    torch.nn.Sequential(torch.nn.Linear(8, 8))(torch.ones(8)).sum().backward()
"""
# For a PyTorch that was installed without its commands.
TORCHRUN = """
from torch.distributed.run import main
main()
"""

# A measurement that sets itself no limit gets a short one.
SHELL_PREAMBLE = """
set -e -o pipefail
layerprof() {
  case "$1: $* " in
    *" --runs "* | *" --time "* | *" --warmup "* | *" --help "*) command layerprof "$@" ;;
    run:*) command layerprof "$@" --runs 2 --warmup 1 ;;
    tune:*) command layerprof "$@" --time 1 ;;
    *) command layerprof "$@" ;;
  esac
}
pip() { echo "a block that installs or builds must be marked as not run"; false; }
make() { pip; }
cmake() { pip; }
"""
QUICK = {"runs": 2, "warmup": 1}
PYTHON_LIMITS = {"run": QUICK, "profile": QUICK, "tune": {"time": 1}}


def stock_models(folder):
    cnn = onnx_text.parse(CNN, {"first": (16, 3, 3, 3), "second": (16, 16, 3, 3)})
    for node, layer in zip(cnn.graph.node, ("conv1", "relu", "layer4"), strict=True):
        node.name = f"/{layer}/{node.op_type}"
    for name in ("model.onnx", "resnet18.onnx"):
        onnx.save(cnn, folder / name)
    levels = {"scale": np.array(0.1, np.float32), "zero": np.array(128, np.uint8)}
    weights = np.ones((16, 16, 3, 3), np.int8)
    onnx_text.save(folder / "int8.onnx", INT8, {**levels, "weights": weights})
    onnx_text.save(folder / "bert.onnx", BERT, {"table": (100,)})
    tiny_decoders.export("genai", folder / "smollm2", tiny_decoders.Sizes(positions=2048))
    np.save(folder / "cat.npy", np.ones((1, 3, 32, 32), np.float32))
    onnx_text.save(folder / "voice.onnx", VOICE, {"table": (256, 16), "filters": (16, 1, 8)})
    (folder / "voice.onnx.json").write_text(json.dumps(VOICE_SETTINGS))
    images = np.random.default_rng(0).random((4, 1, 3, 32, 32), np.float32)
    (folder / "samples").mkdir()
    for index, image in enumerate(images):
        np.savez(folder / "samples" / f"{index}.npz", input=image)
    np.savez(folder / "sample.npz", input=images[0])
    quantize_dynamic(folder / "model.onnx", folder / "quantised.onnx", weight_type=QuantType.QUInt8)
    output_of("tune", "model.onnx", "--trials", "1", "--time", "0.2", cwd=folder)


def stock_profiles(folder):
    repeats = [f"{side}/{number}.lprof" for side in ("main", "branch") for number in (1, 2)]
    for name in ("model.lprof", "before.lprof", "after.lprof", *repeats):
        (folder / name).parent.mkdir(exist_ok=True)
        save(folder / name, network({"conv1": 1.0, "layer4.conv": 2.0}, spread=0.01))
    trace = training_step()
    trace.add("user_annotation", "ProfilerStep#3", 0, 5000)
    for rank in (0, 1):
        trace.save(folder / f"rank-{rank}.json", rank)
    (folder / "trace.json.gz").write_bytes(gzip.compress((folder / "rank-0.json").read_bytes()))


def stock(folder):
    stock_models(folder)
    stock_profiles(folder)
    (folder / "train.py").write_text(TRAINING)
    (folder / ".local" / "bin").mkdir(parents=True)
    for name, source in {"app": CUDA_PROGRAM, ".local/bin/torchrun": TORCHRUN}.items():
        (folder / name).write_text(f"#!{sys.executable}{source}")
        (folder / name).chmod(0o755)
    (folder / "examples").symlink_to(ROOT / "examples")


class Reader:
    """Follows one page, block by block, in a stocked folder."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.names = {"__name__": "__main__"}
        self.last_source = ""
        monkeypatch.chdir(folder)
        for name, limits in PYTHON_LIMITS.items():
            monkeypatch.setattr(layerprof, name, self.limited(getattr(layerprof, name), limits))

    @staticmethod
    def limited(function, limits):
        def call(*arguments, **options):
            has_own_limit = "runs" in options or "time" in options
            return function(*arguments, **{**({} if has_own_limit else limits), **options})

        return call

    def follow(self, block):
        if block.language == "python":
            exec(compile(block.code, block.place, "exec"), self.names)
        elif block.language == "sh":
            self.run_shell(block)
        elif block.code.startswith(("// src/", "// tests/")):
            self.run_addition(block)
        else:
            self.run_fragment(block)

    def call(self, block, command, env=None):
        finished = subprocess.run(
            command,
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )
        assert finished.returncode == 0, f"{block.place}\n{block.code}\n{finished.stdout}"
        return finished.stdout

    def run_shell(self, block):
        env = dict(os.environ)
        if "layerprof cuda" in block.code or "nvprof" in block.code or "ort:cuda" in block.code:
            env = cuda_support.environment()
        if "ort:cuda" in block.code:
            env["LAYERPROF_ORT_LIBRARY"] = str(cuda_support.DOUBLES / "libonnxruntime_double.so")
        env["HOME"] = str(self.folder)
        env["PATH"] += f"{os.pathsep}{self.folder / '.local' / 'bin'}"
        env |= {"PET_STANDALONE": "1", "PET_LOCAL_ADDR": "127.0.0.1"}  # torchrun takes a free port.
        said = self.call(block, ["bash", "-c", SHELL_PREAMBLE + block.code], env)
        assert "Nothing was profiled" not in said, block.place

    def compile(self, block, source, *flags):
        (self.folder / "block.cpp").write_text(source)
        (compiler,) = BUILD_TOOLS.glob("bin/*-conda-linux-gnu-g++")
        search = [f"-isystem{BUILD_TOOLS}/include", f"-L{BUILD_TOOLS}/lib"]
        self.call(block, [compiler, "-std=c++20", "block.cpp", *search, *flags])

    def run_fragment(self, block):
        """Statements of a user's program, below their includes."""
        lines = block.code.replace("/opt/app", str(Path(layerprof.plugin_path()).parent))
        includes = [line for line in lines.splitlines() if line.startswith("#include")]
        body = [line for line in lines.splitlines() if line not in includes]
        source = "\n".join([*includes, "int main() {", *body, "}"])
        headers = f"-I{BUILD_TOOLS}/include/onnxruntime/core/session"
        self.compile(block, source, headers, "-lonnxruntime", "-Wl,--allow-shlib-undefined")
        self.call(block, ["./a.out"])

    def run_addition(self, block):
        """A new file of the project's. A test is linked with the source before it, and run."""
        flags = [f"-I{ROOT}/src", "-DFMT_HEADER_ONLY", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
        flags.append("-Wno-missing-field-initializers")
        if block.code.startswith("// src/"):
            self.last_source = block.code
            self.compile(block, block.code, *flags, "-fsyntax-only")
            return
        ours = (ROOT / "build" / "release" / "src").rglob("liblayerprof_*.a")
        flags += ["-Wl,--start-group", *ours, "-Wl,--end-group", "-pthread"]
        flags += ["-lgtest", "-lgtest_main", "-lsimdjson", "-lsqlite3", "-lz"]
        flags += ["-labsl_strings", "-lunistring", "-lutf8proc"]
        self.compile(block, self.last_source + block.code, *flags, "-Wl,--allow-shlib-undefined")
        assert "[       OK ]" in self.call(block, ["./a.out"])
