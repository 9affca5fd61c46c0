"""Real networks, and the examples."""

import importlib.resources
import subprocess
import sys
import types
from pathlib import Path

import networks
import pytest
import torch
from program import layers_of, profile, warnings_of
from torch_support import operator_calls_in_no_layer, ops_of, result_of

import layerprof

FIRST_GRADIENT = {"aten::ones_like", "aten::empty_like", "aten::empty_strided", "aten::fill_"}


def distilgpt2(downloaded):
    import transformers

    downloaded("distilbert/distilgpt2", "config.json")
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    words = torch.randint(50_000, (1, 32))
    return model, {"input_ids": words, "labels": words}


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "edvr", "distilgpt2"])
def test_layers_own_the_operators_of_an_inference_and_of_a_training_step(name, downloaded):
    model, inputs = distilgpt2(downloaded) if name == "distilgpt2" else networks.build(name)
    if name == "edvr":
        inputs = inputs[0][..., :16, :16]
    inference = result_of(layerprof.profile(model, inputs, runs=1, warmup=0))
    assert operator_calls_in_no_layer(inference) == {}
    assert list(layers_of(inference)) == [path for path, _ in model.named_modules()]

    optimizer = torch.optim.SGD(model.train().parameters(), lr=1e-9)
    step = result_of(layerprof.profile(model, inputs, runs=1, warmup=0, optimizer=optimizer))
    # Only the gradient with which `backward()` starts is made outside every layer.
    assert operator_calls_in_no_layer(step).keys() <= FIRST_GRADIENT
    assert "(backward)" not in layers_of(step)


def test_edvr_shows_all_twenty_deformable_convolutions():
    model, (frames,) = networks.build("edvr")
    result = result_of(layerprof.profile(model, frames[..., :16, :16], runs=1, warmup=0))
    for name, side in {"L3": 4, "L2": 8, "L1": 16, "cas": 16}.items():
        op = ops_of(result, f"pcd_align.{name}_dcnpack")["torchvision::deform_conv2d"]
        assert (op["calls"], op["flops"]) == (5, 5 * 2 * 64 * 64 * 9 * side * side)
        assert layers_of(result)[f"pcd_align.{name}_dcnpack"]["self_ms"] >= op["total_ms"]


def test_resnet18_has_the_flops_and_the_paths_of_its_onnx_export(exported):
    ours = layers_of(result_of(layerprof.profile(*networks.build("resnet18"), runs=1, warmup=0)))
    theirs = layers_of(profile(exported("resnet18")))
    paths = [path for path in ours if "conv" in path or path in ("maxpool", "fc")]
    assert [ours[path]["flops"] for path in paths] == [theirs[path]["flops"] for path in paths]


def test_quantised_layers_have_the_flops_of_their_float_originals():
    def layers(name):
        result = result_of(layerprof.profile(*networks.build(name), runs=1, warmup=0))
        assert "quantized::conv" not in warnings_of(result).get("flops-unknown", "")
        return layers_of(result)

    floats, integers = layers("resnet18"), layers("resnet18_int8")
    paths = [path for path in floats if "conv" in path or path == "fc"]
    assert [integers[path]["flops"] for path in paths] == [floats[path]["flops"] for path in paths]


def test_the_wavelet_transform_agrees_with_an_independent_one(monkeypatch):
    def open_resource(package, name):
        return importlib.resources.files(package).joinpath(name).open("rb")

    # It reads its filters through a module that setuptools no longer has.
    stand_in = types.SimpleNamespace(resource_stream=open_resource)
    monkeypatch.setitem(sys.modules, "pkg_resources", stand_in)
    import pytorch_wavelets

    model, (lowpass, *bands) = networks.build("wavelet", batch=1)
    expected = pytorch_wavelets.DTCWTInverse(biort="near_sym_a", qshift="qshift_a")(
        (lowpass, bands)
    )
    torch.testing.assert_close(model(lowpass, *bands), expected)


@pytest.mark.parametrize(
    ("arguments", "layer"),
    [
        (["wavelet"], "level1.row_low.pad"),
        pytest.param(["edvr"], "pcd_align.L1_dcnpack", marks=pytest.mark.slow),
        pytest.param(["resnet50_int8"], "layer3.5.conv2", marks=pytest.mark.slow),
        pytest.param(["resnet50_int8", "--compile"], "layer3.5.conv2", marks=pytest.mark.slow),
        pytest.param(["resnet18", "--train"], "(optimizer)", marks=pytest.mark.slow),
    ],
)
def test_an_example_is_profiled_by_one_command(arguments, layer, tmp_path):
    script = Path(networks.__file__).with_name("profile_torch.py")
    saved = tmp_path / "example.lprof"
    subprocess.run([sys.executable, script, *arguments, "--runs", "2", "-o", saved], check=True)
    assert layers_of(result_of(layerprof.load(saved)))[layer]["self_ms"] > 0


def test_the_wavelet_transform_and_edvr_export_with_their_layers(exported):
    import onnx

    assert layers_of(profile(exported("wavelet")))["level2.column_low.pad"]["total_ms"] > 0
    nodes = onnx.load(exported("edvr")).graph.node
    assert sum(node.op_type == "DeformConv" for node in nodes) == 20
