"""The plugin as a guest in a real ONNX Runtime: whole models, threads, plans and bad input."""

import contextlib
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from plugin_support import (
    PROVIDER,
    Network,
    assert_agrees,
    assignment,
    plugin_session,
    quiet_options,
    relative_error,
    runtime_session,
)

import layerprof

FOREIGN_PLAN = Path(__file__).parents[1] / "engine" / "version1.plan"


def image(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, dtype=np.float32)


def small_model():
    net = Network()
    first = net.add("Relu", net.conv(net.input("batch", 3, "height", "width"), 3, 20))
    return net.model(net.add("Add", first, net.conv(first, 20, 20)))


@pytest.mark.parametrize(
    "name",
    [
        "espcn",
        "resnet18",
        "mobilenet_v2",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("resnet50", "resnet18_dynamo", "efficientnet_b0", "mobilenet_v3_small")
        ),
    ],
)
def test_a_reference_network_runs_as_one_group_and_agrees(name, exported):
    path = exported(name)
    session, reference = plugin_session(path), runtime_session(path)
    groups, left = assignment(session)
    assert (len(groups), left) == (1, [])
    shapes = [(1, 1, 224, 224), (3, 1, 17, 5)] if name == "espcn" else [(2, 3, 224, 224)]
    for shape in shapes:
        assert_agrees(session, reference, {"input": image(*shape)})


def read_safetensors(path):
    """A length, that much JSON, and the tensors' bytes."""
    import torch

    content = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = {}
    for name, entry in json.loads(content[8:start]).items():
        if name != "__metadata__":
            first, end = entry["data_offsets"]
            dtype = {"F32": torch.float32, "I64": torch.int64}[entry["dtype"]]
            values = torch.frombuffer(content[start + first : start + end], dtype=dtype)
            tensors[name] = values.reshape(entry["shape"])
    return tensors


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_trained_weights_agree(downloaded, tmp_path):
    import torch
    import torchvision

    file = downloaded("timm/resnet18.a1_in1k", "model.safetensors")
    model = torchvision.models.resnet18().eval()
    model.load_state_dict(read_safetensors(file))
    path = tmp_path / "trained.onnx"
    pixels = (image(2, 3, 224, 224) - 0.45) / 0.225
    torch.onnx.export(model, (torch.from_numpy(pixels),), path, input_names=["input"], dynamo=False)
    session = plugin_session(path)
    assert assignment(session)[1] == []
    assert_agrees(session, runtime_session(path), {"input": pixels})


def test_a_pixel_shuffle_written_with_shape_arithmetic_stays_in_the_group():
    net = Network(opset=13)
    features = net.conv(net.input("batch", 1, "height", "width"), 1, 9)
    shape = net.add("Shape", features)
    batch, height, width = (
        net.add("Unsqueeze", net.add("Gather", shape, np.int64(axis)), [0]) for axis in (0, 2, 3)
    )
    split = net.add("Concat", batch, [1, 3, 3], net.add("Slice", shape, [2], [4]), axis=0)
    blocks = net.add("Transpose", net.add("Reshape", features, split), perm=[0, 1, 4, 2, 5, 3])
    sizes = net.add(
        "Concat", [-1, 1], net.add("Mul", height, [3]), net.add("Mul", width, [3]), axis=0
    )
    model = net.model(net.add("Reshape", blocks, sizes))
    session = plugin_session(model)
    groups, left = assignment(session)
    assert (len(groups), left) == (1, [])
    for shape in [(1, 1, 8, 8), (2, 1, 5, 33), (1, 1, 1, 1)]:
        assert_agrees(session, runtime_session(model), {"input0": image(*shape)})


def test_nodes_that_we_leave_may_lie_anywhere_in_a_graph():
    """Random graphs with branches, several outputs, and the runtime's nodes among ours."""
    most_groups = 0
    for seed in range(60):
        net = Network(seed)
        values = [net.input("batch", 6, 7, 7)]
        for _ in range(14):
            first, second = (str(name) for name in net.random.choice(values[-4:], 2))
            op = net.random.choice(["Conv", "Conv", "Add", "Mul", "Relu", "Tanh", "Atan", "Mean"])
            inputs = [first, second] if op in ("Add", "Mul", "Mean") else [first]
            values.append(net.conv(first, 6, 6) if op == "Conv" else net.add(str(op), *inputs))
        model = net.model(*dict.fromkeys([values[-1], *map(str, net.random.choice(values[1:], 3))]))
        session = plugin_session(model)
        groups, left = assignment(session)
        assert "Conv" not in left, seed
        most_groups = max(most_groups, len(groups))
        assert_agrees(session, runtime_session(model), {"input0": image(2, 6, 7, 7)})
    assert most_groups >= 3


def test_a_branch_may_read_a_claimed_result_from_inside_its_body():
    net = Network()
    first = net.conv(net.input(1, 4, 6, 6), 4, 4)
    result = helper.make_tensor_value_info("inner", TensorProto.FLOAT, [1, 4, 6, 6])
    bodies = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node(op, [first], ["inner"])], side, [], [result]
        )
        for side, op in (("then", "Neg"), ("else", "Abs"))
    }
    flag = net.add("Greater", net.add("ReduceSum", "input0", keepdims=0), np.float32(0))
    model = net.model(net.add("Add", first, net.conv(net.add("If", flag, **bodies), 4, 4)))
    session = plugin_session(model)
    assert len(assignment(session)[0]) == 2
    for sign in (1, -1):
        assert_agrees(session, runtime_session(model), {"input0": sign * image(1, 4, 6, 6)})


def test_concurrent_runs_at_different_shapes_do_not_disturb_each_other():
    session = plugin_session(small_model())
    feeds = [{"input0": image(1 + index % 2, 3, 20 + index, 31, seed=index)} for index in range(6)]
    expected = [runtime_session(small_model()).run(None, feed)[0] for feed in feeds]

    def error_of(turn):
        return relative_error(session.run(None, feeds[turn % 6])[0], expected[turn % 6])

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(error_of, range(300))) < 1e-5


@pytest.mark.parametrize("shape", [(0, 3, 8, 8), (1, 3, 1, 1), (1, 3, 1, 300)])
def test_extreme_shapes(shape):
    model = small_model()
    reference = runtime_session(model, optimise=False)
    assert_agrees(plugin_session(model), reference, {"input0": image(*shape)})


def test_a_nan_reaches_its_own_windows_and_no_others():
    pixels = image(1, 3, 30, 30)
    pixels[0, 0, 4, 4] = np.nan
    (result,) = plugin_session(small_model()).run(None, {"input0": pixels})
    reached = np.zeros(result.shape, bool)
    reached[0, :, 2:7, 2:7] = True  # Through two 3x3 windows.
    np.testing.assert_array_equal(np.isnan(result), reached)


def test_a_shape_that_does_not_fit_is_an_error_and_the_session_lives_on():
    net = Network()
    model = net.model(net.conv(net.input(1, "channels", "side", "side"), 3, 4, 5, pads=[0] * 4))
    session = plugin_session(model)
    with pytest.raises(Exception, match="expected an input with 3 channels, and got 1x2x9x9"):
        session.run(None, {"input0": image(1, 2, 9, 9)})
    with pytest.raises(Exception, match="smaller than the 5x5 window"):
        session.run(None, {"input0": image(1, 3, 4, 4)})
    assert_agrees(session, runtime_session(model), {"input0": image(1, 3, 9, 9)})


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (FOREIGN_PLAN.read_bytes(), "was tuned for 2 threads on Example processor"),
        (FOREIGN_PLAN.read_bytes()[:90], "is damaged"),
        (b"layerprof plan 99\n", "has format version 99"),
        (bytes(range(256)), "is not a layerprof plan"),
    ],
    ids=["foreign", "cut", "newer", "garbage"],
)
def test_an_unusable_plan_gives_a_warning_and_the_defaults(content, complaint, tmp_path, capfd):
    (tmp_path / "a.plan").write_bytes(content)
    model = small_model().SerializeToString()
    session = layerprof.inference_session(model, plan=tmp_path / "a.plan")
    assert complaint in capfd.readouterr().err
    feeds = {"input0": image(1, 3, 20, 20)}
    assert_agrees(session, layerprof.inference_session(model), feeds, tolerance=0)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"plan": "absent.plan"}, "there is no plan at absent.plan"),
        ({"device": "abacus"}, "no device 'abacus'"),
        ({"precision": "fp16"}, "on the processor it has only fp32"),
        ({"threads": "many"}, "expected a number"),
        ({"band_bytes": "-1"}, "expected a size"),
        ({"sink": "1"}, "for layerprof's own use"),
        ({"plam": "x"}, "has no option 'plam'"),
    ],
)
def test_a_wrong_option_is_an_error(options, complaint):
    with pytest.raises(Exception, match=complaint):
        layerprof.inference_session(small_model().SerializeToString(), quiet_options(), **options)


def test_session_options_can_serve_twice():
    options = quiet_options()
    for _ in range(2):
        session = layerprof.inference_session(small_model().SerializeToString(), options)
        assert isinstance(session, onnxruntime.InferenceSession)
        assert session.get_providers()[0] == PROVIDER


@pytest.mark.parametrize(
    "earlier",
    [
        {"device": "cuda:99", "precision": "fp16"},
        {"plam": "a misspelt name"},
        {"threads": "many", "band_bytes": "-1"},
        {"claim": "everything"},
    ],
)
def test_an_earlier_sessions_provider_options_are_forgotten(earlier):
    net = Network()
    model = net.model(net.add("Relu", net.input(4))).SerializeToString()
    options = quiet_options()
    with contextlib.suppress(Exception):
        layerprof.inference_session(model, options, **earlier)
    assert assignment(layerprof.inference_session(model, options)) == ([], ["Relu"])
    again = layerprof.inference_session(model, options, claim="everything")
    assert assignment(again) == ([["Relu"]], [])


@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_terminate_stops_a_run_inside_a_group(mode):
    net = Network()
    last, weights = (
        net.input("batch", 64, 64, 64),
        net.constant(net.floats(64, 64, 1, 1, scale=0.1)),
    )
    for _ in range(1000):
        last = net.add("Conv", last, weights)
    options = quiet_options()
    options.execution_mode = getattr(onnxruntime.ExecutionMode, mode)
    session = layerprof.inference_session(net.model(last).SerializeToString(), options)
    assert len(assignment(session)[0]) == 1
    run_options = onnxruntime.RunOptions()
    run_options.log_severity_level = 4
    pixels = image(32, 64, 64, 64)  # A trillion FLOPs.
    with ThreadPoolExecutor(1) as pool:
        start = time.process_time()
        run = pool.submit(session.run, None, {"input0": pixels}, run_options)
        while time.process_time() < start + 0.3 and not run.done():
            time.sleep(0.01)
        run_options.terminate = True
        # The runtime names the node only if the error came from inside it.
        with pytest.raises(Exception, match=f"{PROVIDER}.* terminate flag"):
            run.result()
    run_options.terminate = False
    assert session.run(None, {"input0": pixels[:0]}, run_options)[0].shape == (0, 64, 64, 64)


LARGE_REQUEST = """
import pathlib, resource, sys
import numpy as np
import layerprof

session = layerprof.inference_session(sys.argv[1])
for side in (16, 1024, 16):
    session.run(None, {"input0": np.ones((1, 1, side, side), np.float32)})
    print(int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize())
"""


def test_the_memory_of_a_rare_large_request_is_given_back(tmp_path):
    net = Network()
    wide = net.conv(net.input(1, 1, "side", "side"), 1, 64, 1)
    model = net.model(net.add("GlobalMaxPool", wide))
    (tmp_path / "a.onnx").write_bytes(model.SerializeToString())
    printed = subprocess.check_output([sys.executable, "-c", LARGE_REQUEST, tmp_path / "a.onnx"])
    before, large, after = map(int, printed.split())
    map_bytes = 64 * 1024 * 1024 * 4
    assert large - before > 0.9 * map_bytes
    assert after - before < 0.1 * map_bytes


OPENING = """
import pathlib, re, sys
import layerprof, onnxruntime

def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

before = kilobytes("VmRSS")
session = layerprof.inference_session(sys.argv[1])
print(1024 * (kilobytes("VmHWM") - before))
"""


def chain_of_products(width, layers):
    net = Network()
    x = net.input("rows", width)
    for _ in range(layers):
        x = net.add("Tanh", net.add("MatMul", x, net.floats(width, width, scale=width**-0.5)))
    return net.model(x)


@pytest.mark.parametrize("is_external", [False, True])
def test_a_session_never_holds_two_copies_of_its_weights(is_external, tmp_path):
    model = chain_of_products(1024, 24)
    weight_bytes = model.ByteSize()
    onnx.save(model, tmp_path / "a.onnx", save_as_external_data=is_external, location="a.data")
    growth = int(subprocess.check_output([sys.executable, "-c", OPENING, tmp_path / "a.onnx"]))
    assert growth < 1.5 * weight_bytes


def test_weights_that_differ_from_the_files_are_the_ones_that_run(tmp_path):
    model = chain_of_products(64, 5)
    onnx.save(model, tmp_path / "a.onnx", save_as_external_data=True, location="a.data")
    model = onnx.load(tmp_path / "a.onnx")
    replaced = model.graph.initializer[2]
    values = onnx.numpy_helper.to_array(replaced).copy()
    values[-1] += 1  # Its first bytes stay those of the file.
    replaced.CopyFrom(onnx.numpy_helper.from_array(values, replaced.name))
    options, value = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(values)
    options.add_external_initializers([replaced.name], [value])
    session = layerprof.inference_session(tmp_path / "a.onnx", options)
    (tmp_path / "a.data").write_bytes(b"")  # An open session no longer needs its files.
    feeds = {"input0": np.ones((3, 64), np.float32)}
    (expected,) = runtime_session(model).run(None, feeds)
    np.testing.assert_allclose(session.run(None, feeds)[0], expected, atol=1e-5)


def test_the_library_needs_only_what_every_system_has():
    listing = subprocess.check_output(["ldd", layerprof.plugin_path()], text=True, env={})
    for line in listing.splitlines():
        if "=>" in line:
            assert line.split("=>")[1].strip().startswith(("/lib", "/usr/lib")), line


@pytest.mark.slow
def test_the_manuals_cpp_example_runs(tmp_path):
    root = Path(__file__).parents[2]
    example = (root / "docs" / "tuning.md").read_text().split("```cpp")[1].split("```")[0]
    include, body = example.strip().split("\n", 1)
    body = body.replace("/opt/app/liblayerprof_ort_plugin.so", layerprof.plugin_path())
    (tmp_path / "main.cpp").write_text(f"{include}\nint main() {{{body}\n}}\n")
    (tmp_path / "model.onnx").write_bytes(small_model().SerializeToString())
    (tmp_path / "model.plan").write_bytes(FOREIGN_PLAN.read_bytes())
    environment = root / ".env" / "build"
    (compiler,) = environment.glob("bin/*-conda-linux-gnu-g++")
    headers = environment / "include" / "onnxruntime" / "core" / "session"
    flags = [f"-I{headers}", f"-L{environment}/lib", "-lonnxruntime", "-Wl,--allow-shlib-undefined"]
    subprocess.run([compiler, "main.cpp", *flags], cwd=tmp_path, check=True)
    finished = subprocess.run(["./a.out"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "not for 4 threads" in finished.stderr  # The plugin got both of its options.
