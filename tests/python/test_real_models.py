"""Real networks, through the real ONNX Runtime, against PyTorch's and ONNX's own answers."""

import collections
import warnings

import networks
import onnx
import pytest
import torch
from program import layers_of, output_of, profile, results_of
from torch.utils.flop_counter import FlopCounterMode

CNNS = ["resnet18", "resnet18_dynamo", "mobilenet_v2", "resnet50_int8"]
CONVERSIONS = {"ReorderInput", "ReorderOutput", "Transpose"}


@pytest.fixture(scope="module")
def profiled(exported):
    results = {}
    return lambda name: results.get(name) or results.setdefault(name, profile(exported(name)))


def flops_by_module(model):
    """PyTorch's own count, for each module that has weights."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model(torch.rand(1, 3, 224, 224))
    counts = counter.get_flop_counts()
    return {
        path: sum(counts[f"{type(model).__name__}.{path}"].values())
        for path, module in model.named_modules()
        if isinstance(module, (torch.nn.Conv2d, torch.nn.Linear))
    }


def assert_all_mapped(result, path, heavy_ops):
    """Each heavy node of the model is the source of exactly one executed node."""
    assert {node["op"] for node in result["nodes"] if not node["sources"]} <= CONVERSIONS
    assert not any(result["lost"].values())
    uses = collections.Counter(source for node in result["nodes"] for source in node["sources"])
    heavy = [node.name for node in onnx.load(path).graph.node if node.op_type in heavy_ops]
    assert heavy
    assert [uses[name] for name in heavy] == [1] * len(heavy)


@pytest.mark.parametrize("name", CNNS)
def test_every_node_is_mapped(name, profiled, exported):
    assert_all_mapped(profiled(name), exported(name), {"Conv", "Gemm", "Add", "Relu", "Clip"})


@pytest.mark.parametrize("name", CNNS)
def test_layers_have_pytorchs_names_and_flops(name, profiled):
    model = networks.classifier(name.removesuffix("_dynamo").removesuffix("_int8"))
    layers = layers_of(profiled(name))
    assert set(layers) - {"(inserted)"} <= set(dict(model.named_modules()))
    for path, flops in flops_by_module(model).items():
        assert layers[path]["flops"] == flops, path
        assert layers[path]["self_ms"] > 0, path


@pytest.mark.parametrize("name", ["resnet18", "resnet18_dynamo"])
def test_resnet18(name, profiled):
    result = profiled(name)
    layers = layers_of(result)
    first = next(node for node in result["nodes"] if node["op"] == "Conv")
    assert (first["layer"], first["layers"][-1]) == ("conv1", "relu")
    assert layers[""]["flops"] == pytest.approx(3.63e9, rel=0.01)
    assert (layers["conv1"]["type"], layers["fc"]["type"]) == ("Conv2d", "Linear")
    assert layers["layer1.0.relu"]["fused_into"] == ["layer1.0.conv1", "layer1.0.conv2"]
    assert (layers["layer1.0"]["calls"], layers["layer1.0.relu"]["calls"]) == (1, 2)


def test_a_quantized_relu_shows_as_fused(profiled):
    assert layers_of(profiled("resnet50_int8"))["relu"]["fused_into"] == ["conv1"]


@pytest.mark.parametrize("name", ["resnet18", "resnet50_int8", "mobilenet_v3_small"])
def test_with_every_name_stripped_each_convolution_still_has_its_own_input(
    name, exported, tmp_path
):
    model = onnx.load(exported(name))
    renamed = collections.defaultdict(lambda: f"t{len(renamed)}", {"": ""})
    for value in [*model.graph.input, *model.graph.output, *model.graph.initializer]:
        value.name = renamed[value.name]
    for node in model.graph.node:
        node.name = ""
        node.input[:] = [renamed[tensor] for tensor in node.input]
        node.output[:] = [renamed[tensor] for tensor in node.output]
    del model.graph.value_info[:]
    onnx.save(model, tmp_path / "bare.onnx")

    executed = profile(tmp_path / "bare.onnx")["nodes"]
    named = profile(exported(name))["nodes"]
    place = {node.name: index for index, node in enumerate(onnx.load(exported(name)).graph.node)}
    shapes = {
        value.name: [size.dim_value or 1 for size in value.type.tensor_type.shape.dim]
        for graph in [onnx.shape_inference.infer_shapes(model).graph]
        for value in [*graph.input, *graph.value_info]
    }
    convolutions = [node for node in executed if node["op"].endswith("Conv")]
    assert len(convolutions) == sum(node.op_type == "Conv" for node in model.graph.node)
    for node in convolutions:
        op, index = node["layer"].split("_")
        assert op == "Conv"
        _, channels, height, _ = shapes[model.graph.node[int(index)].input[0]]
        seen = node["input_shapes"][0]
        seen_channels = seen[3] if node["op"] == "QLinearConv" else seen[1]
        assert (seen[2], 0 <= seen_channels - channels < 16) == (height, True)

    def groups(nodes, index_of):
        return sorted(sorted(map(index_of, node["sources"])) for node in nodes)

    assert groups(executed, lambda name: int(name.split("_")[1])) == groups(named, place.get)


def test_bert(downloaded):
    path = downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    result = profile(path)
    assert_all_mapped(result, path, {"MatMul", "Softmax", "Erf", "Sqrt"})
    assert result["assumed"] == {"batch_size": 1, "sequence_length": 128}
    layers = layers_of(result)
    assert layers["encoder.layer.5.attention.self.query"]["flops"] == 128 * 384 * (2 * 384 + 1)
    # Six blocks: four square projections, two wide ones, and attention's two products.
    multiply_adds = 6 * 128 * (4 * 384 * 384 + 2 * 384 * 1536 + 2 * 128 * 384)
    assert layers[""]["flops"] == pytest.approx(2 * multiply_adds, rel=0.02)


def test_unfused_each_node_runs_alone(exported):
    result = profile(exported("resnet18"), "--no-fuse")
    names = [node.name for node in onnx.load(exported("resnet18")).graph.node]
    assert sorted(node["sources"] for node in result["nodes"]) == sorted([name] for name in names)
    assert layers_of(result)["relu"]["self_ms"] > 0


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_layer_made_ten_times_heavier_comes_out_on_top(dynamo, tmp_path):
    model = networks.classifier("resnet18")
    model.layer3[1].conv1 = torch.nn.Conv2d(256, 256, (9, 10), padding="same", bias=False).eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.rand(1, 3, 224, 224),)
        torch.onnx.export(model, example, tmp_path / "heavy.onnx", dynamo=dynamo, verbose=False)
    saved = tmp_path / "heavy.lprof"
    (result,) = results_of("run", tmp_path / "heavy.onnx", "--runs", "8", "-o", saved)
    assert max(result["layers"], key=lambda layer: layer["self_ms"])["path"] == "layer3.1.conv1"
    table = output_of("show", saved, "--top", "3").split("\n\n")[1]
    assert table.splitlines()[1].startswith("layer3.1.conv1 ")


def test_the_demo_is_the_espcn_of_the_examples(exported):
    def work(result):
        return {layer["path"]: (layer["type"], layer["flops"]) for layer in result["layers"]}

    demo = profile("--demo")
    assert work(demo) == work(profile(exported("espcn")))
    assert demo["layers"][0]["flops"] == pytest.approx(5.97e9, rel=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["densenet121", "efficientnet_b0", "googlenet", "convnext_tiny", "vit_b_32_dynamo", "swin_t"],
)
def test_other_families_are_mapped(name, exported):
    result = profile(exported(name))
    assert not any(result["lost"].values())
    # This export scales the queries and the keys, 50x768 each, in 12 blocks. The runtime fuses both
    # scales into the product, where each counts for the 12x50x50 scores.
    saved = 12 * 2 * (50 * 768 - 12 * 50 * 50) if name == "vit_b_32_dynamo" else 0
    model = result["layers"][0]
    assert model["executed_flops"] == pytest.approx(model["flops"] - saved)
    unfused = profile(exported(name), "--no-fuse")
    assert model["flops"] == pytest.approx(unfused["layers"][0]["flops"], rel=0.005)
