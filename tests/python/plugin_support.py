"""What the plugin's tests share: small models, and sessions with and without the plugin."""

import platform
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import skips
from onnx import helper, numpy_helper

import layerprof

PROVIDER = "LayerprofExecutionProvider"
MICROSOFT = "com.microsoft"
IS_ARM = platform.machine() == "aarch64"
# Provider options that reach different code. Tests take them in turn, by their seeds.
VARIANTS = [{}, {"threads": 1}, {"fuse": 0}]
if platform.machine() == "x86_64":
    VARIANTS += [{"instructions": "avx2"}, {"instructions": "sse2"}]


class Network:
    """Builds a model node by node. An array among a node's inputs becomes an initializer."""

    def __init__(self, seed=0, opset=19):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.initializers = [], [], []
        self.feeds = {}

    def floats(self, *shape, scale=1.0):
        return np.asarray(self.random.standard_normal(shape) * scale, dtype=np.float32)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def input(self, *shape, dtype=np.float32):
        name = f"input{len(self.inputs)}"
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def add(self, op, *inputs, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"{op}{len(self.nodes)}_output"
        name = output.removesuffix("_output")
        self.nodes.append(helper.make_node(op, names, [output], name=name, **attributes))
        return output

    def add_with_outputs(self, count, op, *inputs, **attributes):
        first = self.add(op, *inputs, **attributes)
        self.nodes[-1].output.extend(f"{first}{index}" for index in range(1, count))
        return list(self.nodes[-1].output)

    def fed(self, value, is_dynamic=False):
        """An input, for which `feeds` holds this value."""
        value = np.asarray(value)
        shape = [None] * value.ndim if is_dynamic else value.shape
        name = self.input(*shape, dtype=value.dtype)
        self.feeds[name] = value
        return name

    def between(self, least, most):
        return int(self.random.integers(least, most + 1))

    def linear(self, source, inputs, outputs):
        product = self.add("MatMul", source, self.floats(inputs, outputs, scale=inputs**-0.5))
        return self.add("Add", product, self.floats(outputs, scale=0.1))

    def constant(self, value):
        name = f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def conv(self, source, inputs, outputs, side=3, **attributes):
        weights = self.floats(outputs, inputs, side, side, scale=(inputs * side * side) ** -0.5)
        attributes.setdefault("pads", [side // 2] * 4)
        return self.add("Conv", source, weights, self.floats(outputs, scale=0.1), **attributes)

    def split(self, source, sizes, axis):
        self.add("Split", source, np.array(sizes), axis=axis)
        outputs = self.nodes[-1].output
        outputs.extend([f"{outputs[0]}{part}" for part in range(1, len(sizes))])
        return list(outputs)

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        if any(node.domain == MICROSOFT for node in self.nodes):
            opsets.append(helper.make_opsetid(MICROSOFT, 1))
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def quiet_options(threads=2):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def as_source(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def plugin_session(model, threads=2, *, optimise=True, **provider_options):
    options = quiet_options(threads)
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return layerprof.inference_session(as_source(model), options, **provider_options)


def runtime_session(model, *, optimise=True):
    options = quiet_options()
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or its int8 saturates.
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        as_source(model), options, providers=["CPUExecutionProvider"]
    )


def assignment(session):
    """The operators of each group that the plugin took, and those that it left."""
    groups, left = [], []
    for part in session.get_provider_graph_assignment_info():
        ops = [node.op_type for node in part.get_nodes()]
        if part.ep_name == PROVIDER:
            groups.append(ops)
        else:
            left += ops
    return groups, left


def variant(seed):
    return VARIANTS[seed % len(VARIANTS)]


def engine_session(model, may_leave=(), **options):
    """A session in which the engine runs the model as it is written, but for these operators."""
    session = plugin_session(model, optimise=False, claim="everything", **options)
    groups, left = assignment(session)
    assert groups
    assert set(left) <= set(may_leave), f"the engine left {left}"
    return session


def engine_steps(model, feeds, **provider_options):
    """The operator and the kernel of each step that the engine runs."""
    if IS_ARM:
        import pytest

        pytest.skip(skips.ONLY_PLUGIN)
    with tempfile.TemporaryDirectory() as name:
        path, inputs = Path(name) / "model.onnx", Path(name) / "inputs.npz"
        onnx.save(model, path)
        np.savez(inputs, **feeds)
        options = {"claim": "everything", **provider_options}
        report = layerprof.run(
            path, None, "native", inputs=inputs, runs=1, warmup=0, provider_options=options
        )
    (result,) = report.to_dict()["results"]
    return [(node["op"], node["kernel"]) for node in result["nodes"] if node["kernel"]]


def describe(model):
    graph = model.graph
    shapes = [helper.printable_value_info(entry) for entry in graph.input]
    shapes += [f"{list(entry.dims)} {entry.name}" for entry in graph.initializer]
    return "\n".join(
        [", ".join(shapes), *(onnx.printer.to_text(one).strip() for one in graph.node)]
    )


def check_seeds(build, seeds, tolerance=2e-5, opset=19, may_leave=()):
    """Compares the engine with the runtime. `build` fills a network and returns its outputs."""
    for seed in range(seeds):
        net = Network(seed, opset)
        outputs = build(net)
        model = net.model(*([outputs] if isinstance(outputs, str) else outputs))
        try:
            session = engine_session(model, may_leave, **variant(seed))
            assert_agrees(session, runtime_session(model, optimise=False), net.feeds, tolerance)
        except Exception as error:
            error.add_note(f"seed {seed}, {variant(seed)}:\n{describe(model)}")
            raise


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype
    if expected.size == 0:
        return 0.0
    if expected.dtype == bool:
        return float((actual != expected).any())
    return np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-30)


def assert_agrees(session, reference, feeds, tolerance=1e-4):
    for actual, expected in zip(session.run(None, feeds), reference.run(None, feeds), strict=True):
        error = relative_error(actual, expected)
        assert error <= tolerance, f"the error is {error:.1e}"


def plan_text(*lines):
    """A plan file of version 1, with its checksum: 64-bit FNV-1a."""
    body = "".join(f"{line}\n" for line in ("layerprof plan 1", *lines))
    checksum = 0xCBF29CE484222325
    for byte in body.encode():
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return f"{body}checksum {checksum:016x}\n"
