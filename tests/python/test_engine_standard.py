"""The ONNX standard's node tests, on each operator that the engine claims."""

import collections
import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors
from plugin_support import (
    assignment,
    plugin_session,
)
from random_operators import (
    COMPARISONS,
    NEWEST_OPSET,
    NORMALISATIONS,
)

ON_EITHER_DEVICE = {
    *("Conv", "Gemm", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "ReduceMean"),
    *("Add", "Sub", "Mul", "Div", "PRelu", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid"),
    *("HardSwish", "Tanh", "BatchNormalization", "Identity", "Reshape", "Flatten", "Squeeze"),
    *("Unsqueeze", "Transpose", "DepthToSpace", "Concat", "Resize", "Shape"),
    *("ReduceSum", "Slice", "Split", "Expand"),
}
CLAIMED = ON_EITHER_DEVICE | {
    *("DeformConv", "MatMul", "Softmax", "Gelu", "Elu", "Softplus", "Erf", "Exp", "Log", "Sin"),
    *("Cos", "Sqrt", "Reciprocal", "Neg", "Abs", "Floor", "Ceil", "Round", "Pow", "Min", "Max"),
    *("IsNaN", "Not", "And", "Or", "Where", "Pad", "Trilu", "ConvTranspose", "Attention"),
    *("RotaryEmbedding", "STFT", *COMPARISONS, *NORMALISATIONS),
}
# These take data at every input. The others' further inputs are weights and settings.
ALL_DATA = {"Add", "Sub", "Mul", "Div", "PRelu", "Concat"} | {
    *("MatMul", "Pow", "Min", "Max", "And", "Or", "Where", "Attention", *COMPARISONS),
}


@functools.cache
def standard_cases():
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases(None)
    suitable = []
    for case in cases:
        nodes = case.model.graph.node
        first = case.model.graph.input[0].type.tensor_type if case.model.graph.input else None
        if len(nodes) != 1 or nodes[0].op_type not in CLAIMED:
            continue
        is_logical = nodes[0].op_type in ("Not", "And", "Or", "Where")
        # The runtime does not know the inputs that Attention has gained since.
        is_too_new = nodes[0].op_type == "Attention" and case.model.opset_import[0].version > 23
        if first.elem_type == (9 if is_logical else 1) and not is_too_new:
            suitable.append(case)
    return suitable


def with_constant_settings(case):
    """The standard feeds weights as inputs; in a real model, and for us, they are constants."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = 10
    model.opset_import[0].version = min(model.opset_import[0].version, NEWEST_OPSET)
    if model.graph.node[0].op_type == "Not":  # It dates from set 1, which we leave to the runtime.
        model.opset_import[0].version = NEWEST_OPSET
    if model.graph.node[0].op_type == "LayerNormalization":  # Only training reads the moments.
        del model.graph.node[0].output[1:], model.graph.output[1:]
    values = dict(
        zip([entry.name for entry in model.graph.input], case.data_sets[0][0], strict=True)
    )
    if model.graph.node[0].op_type not in ALL_DATA:
        for entry in model.graph.input[1:]:
            array = np.asarray(values.pop(entry.name))
            model.graph.initializer.append(numpy_helper.from_array(array, entry.name))
        del model.graph.input[1:]
    return model, {name: np.asarray(value) for name, value in values.items()}


def test_the_standards_node_tests_pass_for_all_that_we_claim(device):
    claimed = CLAIMED if device == "cpu" else ON_EITHER_DEVICE
    passed = collections.Counter()
    for case in standard_cases():
        op = case.model.graph.node[0].op_type
        if op not in claimed:
            continue
        model, feeds = with_constant_settings(case)
        try:
            session = plugin_session(model, optimise=False, claim="everything", device=device)
        except (
            runtime_errors.NotImplemented
        ):  # We left the node, and the runtime has no kernel for its types.
            continue
        if assignment(session)[1]:
            continue
        rtol = 2e-3 if device == "cuda" and op in ("Conv", "Gemm") else case.rtol
        results = case.data_sets[0][1][: len(model.graph.output)]
        atol = 1e-4 if op == "STFT" else 1e-6  # Its sums are of thousands, and some cancel.
        for actual, expected in zip(session.run(None, feeds), results, strict=True):
            assert actual.shape == expected.shape, case.name
            np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=case.name)
        passed[op] += 1
    # A GPU takes only a mean over an image's height and width, of which the standard has no case.
    # Nor has it one of Equal or Trilu on floats. Other tests here have them.
    assert set(passed) == claimed - ({"Equal", "Trilu"} if device == "cpu" else {"ReduceMean"})
    assert passed.total() >= (300 if device == "cpu" else 150)
