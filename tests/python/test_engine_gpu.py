"""The engine's GPU back end as a user meets it, with the simulator in place of the driver."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from cuda_support import simulated
from plugin_support import Network, assert_agrees, assignment, plugin_session, runtime_session
from program import assert_adds_up, call, layers_of, output_of, refusal, warnings_of

import layerprof

QUICK = ("--runs", "2", "--warmup", "0")
DEMO = ("run", "--demo", "--shape", "1x1x8x8", "--backend", "native:cuda", *QUICK)


def results_of(*arguments):
    report = json.loads(output_of(*arguments, "--format", "json", env=simulated()))
    for result in report["results"]:
        assert_adds_up(result)
    return report["results"]


@pytest.fixture
def mixed_model(tmp_path):
    """Two groups, with a node between them that only the runtime has."""
    net = Network()
    first = net.add("Relu", net.conv(net.input(1, 5, 6, 6), 5, 72))
    onnx.save(net.model(net.conv(net.add("Softsign", first), 72, 8, 1)), tmp_path / "mixed.onnx")
    return tmp_path / "mixed.onnx"


def test_each_step_and_each_copy_has_its_time_on_the_gpu():
    (result,) = results_of(*DEMO)
    layers = layers_of(result)
    on_gpu = {path for path, layer in layers.items() if layer["device_self_ms"]}
    convolutions = {"conv1", "conv2", "conv3", "conv4"}
    assert on_gpu == convolutions | {"pixel_shuffle", "(inserted)", "(copy-in)", "(copy-out)"}
    assert layers["relu1"]["fused_into"] == ["conv1"]
    assert layers["(launch)"]["self_ms"] > 0
    assert layers["(copy-in)"]["calls"] == layers["(copy-out)"]["calls"] == 1

    # The simulator's clock gives a copy 100 ns, and one more for every 50 bytes.
    kernels = {row["name"]: row for row in result["kernels"]}
    for name, floats in (("[CUDA memcpy HtoD]", 8 * 8), ("[CUDA memcpy DtoH]", 24 * 24)):
        assert (kernels[name]["kind"], kernels[name]["calls"]) == ("memcpy", 1)
        assert kernels[name]["total_ms"] * 1e6 == pytest.approx(100 + floats * 4 // 50, abs=1)
    total_ms = sum(row["total_ms"] for row in kernels.values())
    assert sum(layers[path]["device_self_ms"] for path in on_gpu) == pytest.approx(total_ms)
    assert not result["lost"]
    assert result["ceilings"] is None  # The processor's are not the GPU's.


def test_a_sweep_without_fusion_runs_each_activation_apart():
    for result in results_of(*DEMO, "--shape", "2x1x4x4", "--no-fuse", "--precision", "fp16"):
        kernels = {node["layer"]: node["kernel"] for node in result["nodes"]}
        assert [kernels[f"relu{index}"] for index in (1, 2, 3)] == ["elementwise"] * 3
        assert kernels["conv2"].startswith("fp16_gemm_")
        assert layers_of(result)["relu2"]["device_ms"] > 0


def test_a_node_on_the_processor_keeps_its_time_beside_the_gpus(mixed_model, tmp_path):
    saved = tmp_path / "both.lprof"
    backends = ("--backend", "ort", "--backend", "native:cuda", "--precision", "fp16")
    text = output_of("run", mixed_model, *backends, *QUICK, "-o", saved, env=simulated())
    report = layerprof.load(saved)
    assert str(report).split() == text.split()
    assert "outputs-differ" not in text
    assert "not the host's" not in text
    changes = {change["path"]: change for change in report.to_dict()["changes"]}
    layer = layers_of(report.to_dict()["results"][1])["Softsign2"]
    assert changes["Softsign2"]["after_ms"] == layer["total_ms"] > 0
    assert not layer["device_ms"]


def test_it_says_when_nothing_ran_on_the_gpu(tmp_path):
    net = Network()
    onnx.save(net.model(net.add("Softsign", net.input(4))), tmp_path / "a.onnx")
    (result,) = results_of("run", tmp_path / "a.onnx", "--backend", "native:cuda", *QUICK)
    assert "gpu-unused" in warnings_of(result)


def test_tuning_prints_the_processors_table_and_keeps_a_section_for_each_device(mixed_model):
    def tune(*flags):
        return output_of(
            "tune", mixed_model, "--trials=4", "--threads=2", *QUICK, *flags, env=simulated()
        )

    def columns(text):
        (heading,) = (line for line in text.splitlines() if line.startswith("Layer "))
        return heading[heading.index("Speed-up") :].split()

    on_gpu = tune("--backend", "native:cuda")
    assert columns(on_gpu) == columns(tune()) == ["Speed-up", "Kernel", "Tuning", "s"]
    assert "Tuned 2 distinct problems" in on_gpu
    tune("--backend", "native:cuda", "--precision", "fp16")
    plan = mixed_model.with_suffix(".plan")
    sections = plan.read_text().split("threads | ")[1:]
    assert len(sections) == 3
    (section,) = (one for one in sections if one.startswith("0 | Simulated GPU, tf32\n"))
    (line,) = (line for line in section.splitlines() if "1x72x6x6 to 8" in line)
    _, _, tile, _, block, _, split = line.split(" | ")[2].split()
    assert int(line.split(" | ")[3]) > 1

    flags = ("--backend", "native:cuda", "--plan", plan, "--provider-option", "claim=everything")
    (result,) = results_of("run", mixed_model, *flags, *QUICK)
    name = "tf32_gemm_{}x{}_{}stages".format(tile, *block.split("x"))
    assert name + (f"_split{split}" if split != "1" else "") in [
        n["kernel"] for n in result["nodes"]
    ]
    assert "plan-unused" not in warnings_of(result)


@pytest.mark.usefixtures("simulated_gpu")
@pytest.mark.parametrize(("precision", "tolerance"), [("tf32", 2e-3), ("fp16", 1e-2)])
def test_a_session_serves_any_shape_and_several_inputs_and_outputs(precision, tolerance):
    net = Network()
    left, right = net.input("n", 5, "h", "w"), net.input("n", 12, "h", "w")
    total = net.add("Add", net.conv(left, 5, 12), right)
    pooled = net.add("Flatten", net.add("GlobalAveragePool", total))
    model = net.model(total, net.add("Gemm", pooled, net.floats(12, 7)), net.add("Shape", total))
    session = plugin_session(model, device="cuda", precision=precision)
    assert assignment(session)[1] == []
    for batch, side in ((1, 4), (3, 9), (1, 4)):
        feeds = {left: net.floats(batch, 5, side, 5), right: net.floats(batch, 12, side, 5)}
        assert_agrees(session, runtime_session(model), feeds, tolerance)


@pytest.mark.usefixtures("simulated_gpu")
def test_a_quantised_model_is_left_to_the_runtime():
    net = Network()
    scale = np.float32(0.05)
    image = net.input(1, 4, 6, 6)
    rounded = net.add("DequantizeLinear", net.add("QuantizeLinear", image, scale), scale)
    weights = net.add("DequantizeLinear", net.random.integers(-9, 9, (4, 4, 3, 3), np.int8), scale)
    model = net.model(net.add("Conv", rounded, weights))
    session = plugin_session(model, device="cuda")
    assert assignment(session)[0] == []
    assert_agrees(session, runtime_session(model), {image: net.floats(1, 4, 6, 6)})


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "there is no GPU here"),
        ({"SIMULATED_DRIVER": 11080}, "it serves CUDA 11.8, and the engine needs 12.0; update it"),
        ({"SIMULATED_CAPABILITY": 75}, "has compute capability 7.5, and the engine needs 8.0"),
        (
            {"SIMULATED_MEMORY": 100_000},
            "the Simulated GPU is out of memory: 148 kB more is needed",
        ),
    ],
)
def test_what_the_machine_lacks_is_said_plainly(variables, message):
    said = refusal(*DEMO, env=simulated(**variables))
    assert message in said
    assert "Layerprof" not in said  # The runtime's name for a group means nothing to a user.


def test_a_shape_that_outgrows_the_gpu_fails_alone():
    flags = ("--shape", "1x1x512x512", "--format", "json")
    finished = call(*DEMO, *flags, env=simulated(SIMULATED_MEMORY=5_000_000))
    small, large = json.loads(finished.stdout)["results"]
    assert (finished.returncode, small["error"]) == (1, None)
    assert "is out of memory" in large["error"]
    assert "try a smaller shape" in large["error"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (("--backend", "native:cuda:3"), 1, "there is no cuda:3: NVIDIA's driver finds 1 GPU"),
        (("--backend", "native:rocm"), 2, "there is no device 'rocm'"),
        (("--backend", "native:cuda", "--precision", "fp32"), 2, "in tf32 or fp16"),
        (("--backend", "native", "--precision", "fp16"), 2, "use --backend native:cuda"),
    ],
)
def test_wrong_devices_and_precisions(flags, status, message):
    assert message in refusal("run", "--demo", *flags, status=status, env=simulated())


def test_the_plugin_alone_says_what_it_lacks_and_loads_no_cuda_unasked(mixed_model, tmp_path):
    script = f"""
import onnxruntime, layerprof
onnxruntime.register_execution_provider_library("LayerprofExecutionProvider", "plugin.so")
layerprof.inference_session({str(mixed_model)!r})
assert "cuda" not in open("/proc/self/maps").read().replace({str(tmp_path)!r}, "")
layerprof.inference_session({str(mixed_model)!r}, device="cuda")
""".replace("plugin.so", str(tmp_path / "plugin.so"))

    def failure():
        command = [sys.executable, "-c", script]
        finished = subprocess.run(
            command, capture_output=True, text=True, env=simulated(), check=False
        )
        return finished.stderr.strip().rpartition("\n")[2] if finished.returncode else ""

    shutil.copy(layerprof.plugin_path(), tmp_path / "plugin.so")
    assert "there is no liblayerprof_cuda.so" in failure()
    shutil.copy(Path(layerprof.plugin_path()).with_name("liblayerprof_cuda.so"), tmp_path)
    assert failure() == ""


def test_a_forked_process_is_told_why_it_has_no_gpu(mixed_model):
    script = f"""
import os, layerprof
layerprof.inference_session({str(mixed_model)!r}, device="cuda")
if os.fork() == 0:
    session = layerprof.inference_session({str(mixed_model)!r}, device="cuda")
    session.run(None, {{"input0": [[[[0.0] * 6] * 6] * 5]}})
os.wait()
"""
    command = [sys.executable, "-c", script]
    finished = subprocess.run(command, capture_output=True, text=True, env=simulated(), check=True)
    assert "CUDA does not survive a fork" in finished.stderr


def test_info_lists_the_kernels():
    found = json.loads(output_of("info", "--format", "json", env=simulated()))["native_cuda"]
    assert (found["device"], found["error"]) == ("Simulated GPU", None)
    assert {name[:8] for name in found["kernels"]} == {
        "tf32_gem",
        "tf32_few",
        "fp16_gem",
        "fp16_few",
    }
