"""Small ONNX models, written in ONNX's text syntax."""

import numpy as np
import onnx


def parse(graph, weights=None, opset=18, domains=()):
    """`weights` gives initializers by name: an array, or the shape of a random one."""
    imports = ", ".join([f'"" : {opset}', *(f'"{domain}" : 1' for domain in domains)])
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> {graph}")
    random = np.random.default_rng(0)
    for name, value in (weights or {}).items():
        is_shape = isinstance(value, tuple)
        array = random.normal(0, 0.05, value).astype(np.float32) if is_shape else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def save(path, graph, weights=None, **options):
    onnx.save(parse(graph, weights, **options), path)
    return path


def chain(path, length):
    """Many nodes that each do almost nothing."""
    nodes = " ".join(f"t{index + 1} = Sin(t{index})" for index in range(length))
    return save(path, f"g (float[1, 4] t0) => (float[1, 4] t{length}) {{ {nodes} }}")
