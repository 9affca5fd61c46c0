"""`make gpu-check`: what only a real GPU can show, on a machine with no network.

python3 tests/gpu/check.py [WHEEL] [--only CHECK]...

It installs the wheel into a temporary folder, beside this Python's PyTorch. The exit status is 0
only if every check that is not optional ran and passed.
"""

import argparse
import importlib.util
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

COUNTED_WORK = {
    "[CUDA memcpy HtoD]": 3,
    "[CUDA memcpy DtoH]": 2,
    "[CUDA memset]": 4,
    "slow": 5,
    "threaded": 10_000,
    "replayed": 21,
}
SLOW_MS = 2
MOST_DIFFERENCE = 0.05
MOST_OVERHEAD = 1.05
MOST_ERROR = {"tf32": 2e-3, "fp16": 1e-2}
# The engine's aims on an H100: its speed over PyTorch's, by batch, and the time to tune ResNet-18.
AIMED_NETWORKS = ("espcn", "resnet18")
AIMED_SPEED = {1: 1.2, 16: 1.0}
AIMED_TUNING_S = 30


class FailedError(Exception):
    """The product is wrong, or its run failed."""


class MissingError(Exception):
    """This machine lacks what a check needs."""


def expect(condition, message):
    if not condition:
        raise FailedError(message)


def run(*command):
    words = [str(word) for word in command]
    try:
        finished = subprocess.run(words, capture_output=True, text=True, timeout=500, check=False)
    except subprocess.TimeoutExpired as error:
        raise FailedError(f"`{' '.join(words)}` hangs") from error
    said = "\n".join((finished.stdout + finished.stderr).splitlines()[-25:])
    expect(finished.returncode == 0, f"`{' '.join(words)}` gave {finished.returncode}:\n{said}")
    return finished


def need(module, name=None):
    if importlib.util.find_spec(module) is None:
        raise MissingError(f"{sys.executable} has no {name or module}")


def install(wheel, folder):
    need("pip")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "-t", folder, wheel)
    # PyTorch's libcupti is then beside layerprof, as it is after an ordinary installation.
    nvidia = importlib.util.find_spec("nvidia")
    for place in list(nvidia.submodule_search_locations)[:1] if nvidia else ():
        (folder / "nvidia").symlink_to(place)
    for variable, first in (("PATH", folder / "bin"), ("PYTHONPATH", folder)):
        os.environ[variable] = os.pathsep.join(filter(None, [str(first), os.getenv(variable)]))


def trace(*arguments):
    """What the program printed, and the report on it, in which nothing may be lost."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "report.json")
        finished = run("layerprof", "cuda", "-s", "-o", saved, *arguments)
        expect(saved.exists(), f"nothing was traced:\n{finished.stderr}")
        (result,) = json.loads(saved.read_text())["results"]
    lost = [warning["text"] for warning in result["warnings"] if warning["kind"] == "events-lost"]
    expect(not lost, f"events were lost: {' '.join(lost)}")
    expect(" GPU activities:" in finished.stderr, f"no GPU table was printed:\n{finished.stderr}")
    return finished.stdout, result


def check_counted_work(launch_call, *command):
    output, result = trace(*command)
    expect(output == "done\n", f"the program's output came as {output!r}")
    expect(not result["lost"], f"it lost {result['lost']}")
    kernels = {row["name"].removesuffix("()"): row for row in result["kernels"]}
    counts = {name: row["calls"] for name, row in kernels.items()}
    expect(counts == COUNTED_WORK, f"counted {counts}, and not {COUNTED_WORK}")
    calls = {row["name"]: row["calls"] for row in result["api"]}
    launches = calls.get(launch_call) or calls.get(f"__{launch_call}")  # CUDA 13 has both.
    expect(launches == 10_008, f"counted {launches} calls of {launch_call}, and not 10008")
    least, most = kernels["slow"]["min_ms"], kernels["slow"]["max_ms"]
    expect(
        max(SLOW_MS - least, most - SLOW_MS) < MOST_DIFFERENCE * SLOW_MS,
        f"kernels that spin for {SLOW_MS} ms were timed at {least} to {most} ms",
    )
    return result, f"all {sum(counts.values()):.0f} counted, with CUPTI {result['runtime_version']}"


def driver_program():
    """Exact counts of a program on the driver's API"""
    return check_counted_work("cuLaunchKernel", sys.executable, HERE / "counted_work.py")[1]


def runtime_program():
    """Exact counts, and NVTX layers, of a program built with nvcc"""
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if nvcc is None:
        raise MissingError("there is no nvcc")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "counted_work")
        run(nvcc, "-std=c++17", "-arch=native", HERE / "counted_work.cu", "-o", program, "-ldl")
        result, summary = check_counted_work("cudaLaunchKernel", program)
    slow_ms = next(row["total_ms"] for row in result["kernels"] if row["name"] == "slow()")
    layers = {layer["path"]: layer["device_ms"] for layer in result["layers"]}
    expect(
        abs(layers.get("main.slow", 0) - slow_ms) < 1e-6,
        f"the range main.slow launched {slow_ms} ms of work, and the layers have {layers}",
    )
    return summary


def torch_job(name):
    return [sys.executable, HERE / "torch_work.py", name]


def answer_in(output):
    return json.loads(output.splitlines()[-1])


def describe_torch():
    need("torch", "PyTorch")
    torch = answer_in(run(*torch_job("describe")).stdout)
    if not torch["is_usable"]:
        raise MissingError(f"PyTorch {torch['version']} finds no GPU")
    return f"PyTorch {torch['version']}, {torch['device']}"


def compare_with_torch_profiler(result, theirs):
    calls = sum(row["calls"] for row in result["kernels"])
    total_ms = sum(row["total_ms"] for row in result["kernels"])
    summary = (
        f"{calls:.0f} activities in {total_ms:.3f} ms, "
        f"against torch.profiler's {theirs['calls']} in {theirs['total_ms']:.3f} ms"
    )
    is_close = abs(total_ms - theirs["total_ms"]) <= MOST_DIFFERENCE * theirs["total_ms"]
    expect(calls == theirs["calls"] > 0 and is_close, summary)
    return summary


def torch_profilers_wavelet():
    return answer_in(run(*torch_job("wavelet_under_torch_profiler")).stdout)


def wavelet():
    """The wavelet example under `layerprof cuda`, within 5% of torch.profiler"""
    torch = describe_torch()
    _, result = trace("--profile-from-start", "off", *torch_job("wavelet_between_start_and_stop"))
    return f"{compare_with_torch_profiler(result, torch_profilers_wavelet())} ({torch})"


def profile_class():
    """layerprof.Profile(use_cuda=True) on the same, with its time under layers"""
    describe_torch()
    result = answer_in(run(*torch_job("wavelet_under_profile")).stdout)
    summary = compare_with_torch_profiler(result, torch_profilers_wavelet())
    in_layers = sum(layer["device_self_ms"] or 0 for layer in result["layers"])
    share = in_layers / sum(row["total_ms"] for row in result["kernels"])
    expect(0.99 < share < 1.000001, f"the layers have {share:.1%} of the GPU's time")
    return summary


def judge_overhead(plain_ms, traced_ms):
    plain, traced = statistics.median(plain_ms), statistics.median(traced_ms)
    summary = f"{traced / plain:.3f}x: {traced:.2f} ms a batch traced, and {plain:.2f} ms plain"
    expect(traced <= MOST_OVERHEAD * plain, summary)
    return summary


def overhead():
    """ResNet-50 at batch 32 takes at most 1.05 times as long when traced"""
    describe_torch()
    plain_ms, traced_ms = [], []
    for _ in range(3):
        plain_ms.append(answer_in(run(*torch_job("time_resnet50")).stdout)["ms"])
        traced_ms.append(answer_in(trace(*torch_job("time_resnet50"))[0])["ms"])
    return judge_overhead(plain_ms, traced_ms)


def torch_tests():
    """tests/python/test_torch_gpu.py"""
    describe_torch()
    need("pytest")
    tests = ROOT / "tests" / "python" / "test_torch_gpu.py"
    output = run(sys.executable, "-m", "pytest", "-q", "-m", "", "-p", "no:cacheprovider", tests)
    summary = output.stdout.splitlines()[-1]
    expect("passed" in summary, summary)
    return summary


def onnxruntime_nodes():
    """`run --backend ort:cuda` gives each convolution its kernels"""
    machine = json.loads(run("layerprof", "info", "--format", "json").stdout)
    if "CUDAExecutionProvider" not in machine["onnxruntime"]["providers"]:
        raise MissingError(f"{sys.executable} has no onnxruntime-gpu")
    command = ["layerprof", "run", "--demo", "--backend", "ort:cuda", "--format", "json"]
    (result,) = json.loads(run(*command).stdout)["results"]
    warnings = {warning["kind"]: warning["text"] for warning in result["warnings"]}
    expect(not warnings.keys() & {"host-times-only", "events-lost"}, f"it warns: {warnings}")
    times = [node["device_ms"] for node in result["nodes"] if "Conv" in node["op"]]
    expect(len(times) == 4 and all(times), f"the four convolutions have {times} ms on the GPU")
    busy_ms, run_ms = result["device"]["busy_ms"], result["profiled_ms"]
    expect(busy_ms < run_ms, f"the GPU is busy for {busy_ms} ms of a run of {run_ms} ms")
    return f"{sum(times):.3f} ms on the GPU, in a run of {run_ms:.3f} ms"


def engine_job(*arguments):
    for module in ("onnx", "onnxruntime"):
        need(module)
    return answer_in(run(sys.executable, HERE / "engine_work.py", *arguments).stdout)


def judge_errors(rows):
    lines = [f"{row['name']} in {row['precision']}: {row['error']:.1e}" for row in rows]
    is_wrong = [not row["error"] <= MOST_ERROR[row["precision"]] for row in rows]
    expect(not any(is_wrong), "\n".join(itertools.compress(lines, is_wrong)))
    return lines


def engine_kernels():
    """Each kernel of the engine agrees with the processor"""
    rows = engine_job("kernels")
    judge_errors(rows)
    return f"{len(rows)} cases, within {max(row['error'] for row in rows):.1e}"


def engine_networks():
    """ESPCN, ResNet-18, ResNet-50 and MobileNetV2 on the engine agree with the processor"""
    need("torchvision")
    return "\n".join(["", *judge_errors(engine_job("networks"))])


def judge_speeds(rows):
    lines, is_met = [""], True
    for row in rows:
        misses = []
        if row["name"] in AIMED_NETWORKS and row["speed"] < AIMED_SPEED[row["batch"]]:
            misses.append(f"the aim is {AIMED_SPEED[row['batch']]}x")
        if row["name"] == "resnet18" and row["tuning_s"] > AIMED_TUNING_S:
            misses.append(f"the aim is {AIMED_TUNING_S} s")
        lines.append(
            "{name}, batch {batch}, {precision}: {speed:.2f}x, {ours_ms:.3f} ms against "
            "{torch_ms:.3f} ms; tuned in {tuning_s:.0f} s".format(**row)
            + "".join(f"; SHORT: {miss}" for miss in misses)
        )
        is_met = is_met and not misses
    expect(is_met, "\n".join(lines))
    return "\n".join(lines)


def engine_speed():
    """The tuned engine beside eager PyTorch, with cuDNN's best kernels in a CUDA graph"""
    torch = describe_torch()
    need("torchvision")
    names = (*AIMED_NETWORKS, "resnet50", "mobilenet_v2")
    return torch + judge_speeds([row for name in names for row in engine_job("speed", name)])


REQUIRED = (
    *(driver_program, wavelet, profile_class, overhead),
    *(engine_kernels, engine_networks, engine_speed),
)
OPTIONAL = (runtime_program, torch_tests, onnxruntime_nodes)


def passes(check):
    print(f"{check.__doc__}:", flush=True)
    try:
        verdict, is_good = f"passed: {check()}", True
    except MissingError as error:
        is_good = check in OPTIONAL
        verdict = f"{'skipped' if is_good else 'NOT RUN'}: {error}"
    except FailedError as error:
        verdict, is_good = f"FAILED: {error}", False
    print("  " + verdict.replace("\n", "\n    "), flush=True)
    return is_good


def find_wheel(named):
    wheels = [named] if named else sorted((ROOT / "dist").glob("layerprof-*.whl"))
    if not wheels or not wheels[-1].is_file():
        raise MissingError(
            f"there is no {named or 'dist/layerprof-*.whl'}; run `make wheel` on a machine with a "
            "network, and copy the wheel to dist/ or name it with WHEEL="
        )
    return wheels[-1]


def need_a_gpu():
    machine = json.loads(run("layerprof", "info", "--format", "json").stdout)
    if machine["native_cuda"]["device"]:
        return
    said = run("layerprof", "cuda", "true").stderr
    if "made no CUDA calls" not in said:
        raise MissingError(said.partition("Nothing was profiled: ")[2].strip() or said)


def main():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    checks = {check.__name__: check for check in (*REQUIRED, *OPTIONAL)}
    parser = argparse.ArgumentParser(description="Check layerprof on a real GPU.")
    parser.add_argument("wheel", nargs="?", type=Path)
    parser.add_argument("--only", action="append", choices=checks)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="layerprof-gpu-check-") as folder:
        try:
            install(find_wheel(arguments.wheel), Path(folder))
            need_a_gpu()
        except (FailedError, MissingError) as error:
            raise SystemExit(f"gpu-check: {error}") from None
        failed = [name for name in arguments.only or checks if not passes(checks[name])]
    if failed:
        raise SystemExit(f"gpu-check: not passed: {', '.join(failed)}")
    print("gpu-check: passed")


if __name__ == "__main__":
    main()
