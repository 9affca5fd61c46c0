"""The engine's programs of `make gpu-check`. Each prints one line of JSON.

python engine_work.py kernels | networks | speed NETWORK [rehearsal]
"""

import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import layerprof

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "examples"), str(ROOT / "tests" / "python")]

from plugin_support import (  # noqa: E402
    Network,
    assignment,
    plan_text,
    plugin_session,
    relative_error,
    runtime_session,
)

PRECISIONS = ("tf32", "fp16")
KERNEL_NAME = re.compile(r"(\w{4})_(\w+)_(\d+)x(\d+)x(\d+)_(\d+)stages")


def errors_against_processor(name, precision, model, feeds, **options):
    """The larger error of a first and a replayed run. The engine must take every node."""
    session = plugin_session(model, device="cuda", precision=precision, **options)
    assert assignment(session)[1] == [], f"{name} leaves {assignment(session)[1]} to the runtime"
    expected = runtime_session(model).run(None, feeds)
    errors = [
        relative_error(*pair) for _ in range(2) for pair in zip(session.run(None, feeds), expected)
    ]
    return {"name": name, "precision": precision, "error": float(np.max(errors))}


def tensor_core_model(kernel_names):
    """For each kernel and split, a convolution of its own. Returns the plan's lines too."""
    net = Network()
    outputs, lines, feeds, expected_kernels = [], [], {}, set()
    for name in kernel_names:
        _, algorithm, rows, columns, depth, stages = KERNEL_NAME.fullmatch(name).groups()
        for split in (1, 2) if algorithm == "gemm" else (1,):
            # Several tiles each way, none of them full, and whole quads in every other case.
            inputs, channels = 72 if algorithm == "gemm" else 3, 130 + 2 * len(outputs)
            image = net.input(2, inputs, 21, 13)
            feeds[image] = net.floats(2, inputs, 21, 13)
            result = net.conv(image, inputs, channels, strides=[2, 1])
            residual = net.add("Tanh", net.input(2, 11, 13, channels))
            feeds[net.inputs[-1].name] = net.floats(2, 11, 13, channels)
            total = net.add("Add", result, net.add("Transpose", residual, perm=[0, 3, 1, 2]))
            outputs.append(net.add("Relu", total))
            lines.append(
                f"conv | f32 2x{inputs}x21x13 to {channels} k3x3 s2x1 d1x1 p1,1,1,1 g1 | "
                f"{algorithm} tile {rows}x{columns} block {depth}x{stages} split {split} | 1"
            )
            expected_kernels.add(name if split == 1 else f"{name}_split{split}")
    return net.model(*outputs), feeds, lines, expected_kernels


def own_kernel_models(channels):
    def grouped(net, image, groups):
        weights = net.floats(channels, channels // groups, 3, 3, scale=0.2)
        return net.add("Conv", image, weights, net.floats(channels), group=groups, pads=[1] * 4)

    scales = np.array([1, 1, 2, 1.5], np.float32)
    builders = {
        "depthwise": lambda net, image: net.add("HardSwish", grouped(net, image, channels)),
        "groups": lambda net, image: net.add("Sigmoid", grouped(net, image, 2)),
        "max pool": lambda net, image: net.add("MaxPool", image, kernel_shape=[3, 3]),
        "average": lambda net, image: net.add("AveragePool", image, kernel_shape=[2, 3]),
        "global pool": lambda net, image: net.add("GlobalAveragePool", net.add("Relu", image)),
        "sum": lambda net, image: net.add("ReduceSum", image, np.array([1])),
        "arithmetic": lambda net, image: net.add("Mul", image, net.floats(channels, 1, 1)),
        "concat": lambda net, image: net.add("Concat", image, net.add("Tanh", image), axis=1),
        "resize": lambda net, image: net.add("Resize", image, "", scales, mode="linear"),
        "shuffle": lambda net, image: net.add(
            "DepthToSpace", net.add("Concat", image, image, axis=1), blocksize=2, mode="CRD"
        ),
    }
    for name, build in builders.items():
        net = Network()
        image = net.input(2, channels, 14, 9)
        model = net.model(build(net, image))
        yield f"{name} of {channels}", model, {image: net.floats(2, channels, 14, 9)}


def kernels(folder):
    info = subprocess.check_output(["layerprof", "info", "--format", "json"])
    gpu = json.loads(info)["native_cuda"]
    if gpu["error"]:
        raise SystemExit(gpu["error"])
    path, plan = folder / "kernels.onnx", folder / "kernels.plan"
    rows = []
    for precision in PRECISIONS:
        names = [name for name in gpu["kernels"] if name.startswith(precision)]
        model, feeds, lines, expected_kernels = tensor_core_model(names)
        path.write_bytes(model.SerializeToString())
        plan.write_text(plan_text(f"threads | 0 | {gpu['device']}, {precision}", *lines))
        quick = {"precision": precision, "plan": plan, "runs": 1, "warmup": 0}
        (result,) = layerprof.run(path, backends="native:cuda", **quick).to_dict()["results"]
        missing = expected_kernels - {node["kernel"] for node in result["nodes"]}
        assert not missing, f"these did not run: {sorted(missing)}"
        label = f"{len(names)} tensor-core kernels"
        rows.append(errors_against_processor(label, precision, model, feeds, plan=plan))
        for name, small, data in (*own_kernel_models(64), *own_kernel_models(10)):
            rows.append(errors_against_processor(name, precision, small, data, claim="everything"))
    return rows


def steady_network(name):
    """A reference network with random weights that, like a trained one, does not amplify rounding.

    With its batch norms centred on random data, as in examples/, ResNet-50 turns tf32's rounding
    into an error of 3% whoever computes it. Here they only scale.
    """
    import networks
    import torch
    import torchvision

    if name == "espcn":
        return networks.espcn()

    def calibrate(norm, inputs):
        norm.running_var.fill_(inputs[0].square().mean().item())
        norm.bias.normal_(0, 0.1)

    torch.manual_seed(0)
    model = torchvision.models.get_model(name).eval()
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
    with torch.no_grad():
        model(torch.randn(1, 3, 224, 224))
    for hook in hooks:
        hook.remove()
    return model


def images_for(name, batch, side=224):
    shape = (batch, 1 if name == "espcn" else 3, side, side)
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def export(model, images, path):
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inputs = (torch.from_numpy(images),)
        torch.onnx.export(model, inputs, path, input_names=["input"], dynamo=False)
    return path


def networks(folder):
    rows = []
    for name in ("espcn", "resnet18", "resnet50", "mobilenet_v2"):
        images = images_for(name, 1)
        path = export(steady_network(name), images, folder / f"{name}.onnx")
        rows += [errors_against_processor(name, one, path, {"input": images}) for one in PRECISIONS]
    return rows


def pytorch_runner(model, images, precision, device):
    """From an array to an array, as a session's run is, and with the same copies.

    Batch norms are folded, cuDNN picks its kernels by benchmark, tensors are channels-last, and the
    copies and the network are one CUDA graph.
    """
    import torch
    from torch.fx.experimental.optimization import fuse

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    dtype = torch.float16 if precision == "fp16" else torch.float32
    form = {"dtype": dtype, "memory_format": torch.channels_last}
    output = model(torch.from_numpy(images))
    model = fuse(model).to(device).to(**form)
    pinned_in = torch.empty(images.shape, pin_memory=device == "cuda")
    pinned_out = torch.empty(output.shape, pin_memory=device == "cuda")

    def work():
        result = model(pinned_in.to(device, non_blocking=True).to(**form))
        pinned_out.copy_(result.float().contiguous(), non_blocking=True)

    replay = work
    if device == "cuda":
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                work()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()

        def replay():
            graph.replay()
            torch.cuda.current_stream().synchronize()

    def run(_keep=work):  # The graph holds the addresses of what `work` holds.
        pinned_in.copy_(torch.from_numpy(images))
        replay()
        return output.copy_(pinned_out).numpy()

    return run


def mean_ms(run, seconds):
    start, runs = time.perf_counter(), 0
    while runs == 0 or time.perf_counter() - start < seconds:
        run()
        runs += 1
    return (time.perf_counter() - start) * 1e3 / runs


def take_turns(runners, turns, seconds):
    """Times the functions in turn. Returns each one's milliseconds per run, for every round."""
    times = [[] for _ in runners]
    for _, index in itertools.product(range(turns), range(len(runners))):
        time.sleep(2.5 * seconds)  # The other function's threads may spin for 200 ms.
        mean_ms(runners[index], seconds / 4)
        times[index].append(mean_ms(runners[index], seconds))
    return times


def race(model, images, precision, path, is_rehearsal):
    plan = path.with_suffix(f".{precision}.plan")
    start = time.perf_counter()
    limits = {"trials": 2, "runs": 1, "warmup": 0} if is_rehearsal else {"runs": 6}
    layerprof.tune(path, plan=plan, backends="native:cuda", precision=precision, **limits)
    tuning_s = time.perf_counter() - start
    session = layerprof.inference_session(
        path, plan=plan, device="cuda", precision=precision, claim="everything"
    )
    runners = (
        lambda: session.run(None, {"input": images})[0],
        pytorch_runner(model, images, precision, "cpu" if is_rehearsal else "cuda"),
    )
    difference = relative_error(*(run() for run in runners))
    assert difference < 2e-2, f"the engine and PyTorch differ by {difference}"
    ours, theirs = take_turns(runners, *((2, 0) if is_rehearsal else (7, 0.1)))
    return {
        "speed": statistics.median(np.divide(theirs, ours).tolist()),
        "ours_ms": statistics.median(ours),
        "torch_ms": statistics.median(theirs),
        "tuning_s": tuning_s,
    }


def speed(folder, name, rehearsal=None):
    import torch

    model, rows = steady_network(name), []
    for batch in (1, 16):
        images = images_for(name, batch, 4 if rehearsal else 224)
        path = export(model, images, folder / f"{name}_{batch}.onnx")
        for precision in PRECISIONS:
            with torch.no_grad():
                figures = race(model, images, precision, path, bool(rehearsal))
            rows.append({"name": name, "batch": batch, "precision": precision, **figures})
    return rows


if __name__ == "__main__":
    job = {"kernels": kernels, "networks": networks, "speed": speed}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(job(Path(scratch), *sys.argv[2:])))
