"""Profiling changes nothing that is compiled, and kernels stand under their modules."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest
import skips
import torch
from program import layers_of, warnings_of
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.utils import counters
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor.codecache import PyCodeCache
from torch_support import Block, is_unpatched, result_of

import layerprof

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
X = torch.rand(8, 16)


@pytest.fixture(autouse=True)
def _fresh_compiler(monkeypatch):
    if "CXX" not in os.environ and not shutil.which("g++"):
        own = next(Path(__file__).parents[2].glob(".env/build/bin/*-conda-linux-gnu-g++"))
        monkeypatch.setattr("torch._inductor.config.cpp.cxx", (None, str(own)))
    monkeypatch.setenv("CONDA_PREFIX", sys.prefix)  # conda's PyTorch 2.6 finds its headers by it.
    torch.compiler.reset()
    counters.clear()


def quick(model, inputs, **options):
    result = result_of(layerprof.profile(model, inputs, runs=3, warmup=1, **options))
    assert is_unpatched()
    return result


def resnet18():
    pytest.importorskip("torchvision", reason=skips.NO_TORCHVISION)
    import networks

    return networks.build("resnet18")


def loaded_code():
    texts = (Path(module.__file__).read_text() for module in PyCodeCache.modules)
    return {text.partition("\n")[2] for text in texts}  # The first line counts the compilations.


def kernels_left_at_the_root(result):
    assert result["nodes"]
    return [node["name"] for node in result["nodes"] if node["layer"] == ""]


class WithBreak(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = Block(), Block()
        self.before.first.register_forward_hook(lambda module, inputs, output: output * 2)

    def forward(self, x):
        x = self.before(x)
        torch._dynamo.graph_break()
        return self.after(x)


@pytest.mark.parametrize("ops", [True, False])
@pytest.mark.parametrize("way", ["wrapper", "in place", "function"])
def test_the_compiler_sees_the_same_graphs_and_never_compiles_again(way, ops):
    graphs = []

    def remember(graph, inputs):
        graphs.append(graph.code)
        time.sleep(0.02)
        return graph

    def compiled(model):
        if way == "in place":
            model.compile(backend=remember)
            return model
        return torch.compile(model if way == "wrapper" else lambda x: model(x), backend=remember)

    model = WithBreak()
    call = compiled(model)
    expected = call(X)
    plain_graphs = list(graphs)
    with layerprof.Profile(model, ops=ops) as block:
        assert torch.equal(call(X), expected)
    assert graphs == plain_graphs
    assert layers_of(result_of(block.report()))[""]["calls"] == 1

    torch.compiler.reset()
    graphs.clear()
    model = WithBreak()
    with layerprof.Profile(model, ops=ops) as block:
        call = compiled(model)
        call(X)
    call(X)
    assert graphs == plain_graphs
    result = result_of(block.report())
    assert layers_of(result)["(compiling)"]["self_ms"] >= 20 * len(graphs)
    assert "no-layers" in warnings_of(result)


def convolutions_are_in_their_layers(model, x, result):
    eager = layers_of(quick(model, x))
    paths = [path for path, module in model.named_modules() if isinstance(module, nn.Conv2d)]
    return [layers_of(result)[path]["flops"] for path in paths] == [
        eager[path]["flops"] for path in paths
    ]


def test_resnet18_is_one_graph_whose_kernels_are_all_in_layers_below_the_root():
    model, x = resnet18()
    result = quick(torch.compile(model), x)
    assert (counters["stats"]["unique_graphs"], dict(counters["graph_break"])) == (1, {})
    assert kernels_left_at_the_root(result) == []
    assert convolutions_are_in_their_layers(model, x, result)
    assert "unmapped" not in warnings_of(result)
    spans = [set(node["layers"]) for node in result["nodes"]]
    assert any({"bn1", "relu", "maxpool"} <= span for span in spans)
    assert any({"layer2.0.bn2", "layer2.0.downsample.1", "layer2.0"} <= span for span in spans)
    assert layers_of(result)["relu"]["fused_into"]

    # Once more, compiled beforehand, as if in a new process: the code is the very same.
    code = loaded_code()
    torch.compiler.reset()
    layerprof._torch.compiled._timed_code.clear()
    compiled = torch.compile(model)
    # Inductor's cache might hold code that was made for another number of threads.
    with (
        torch.no_grad(),
        torch._inductor.config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        compiled(*x)
    assert loaded_code() == code
    result = quick(compiled, x)
    assert counters["stats"]["unique_graphs"] == 2
    assert kernels_left_at_the_root(result) == []
    assert convolutions_are_in_their_layers(model, x, result)
    assert "placed by the weights" in warnings_of(result)["unmapped"]


def test_a_frozen_convolution_is_not_taken_for_the_relu_that_it_absorbs():
    model, x = resnet18()[0].layer2.eval(), torch.rand(1, 64, 16, 16)
    with torch._inductor.config.patch(freezing=True):
        result = quick(torch.compile(model), x)
    assert convolutions_are_in_their_layers(model, x, result)
    assert "1.conv1" in layers_of(result)["1.relu"]["fused_into"]


def test_blocks_that_share_their_compiled_code_keep_their_own_times_forward_and_backward():
    model = nn.Sequential(nn.Linear(16, 16), Block(), Block())
    for block in model[1:]:
        block.compile()
    result = quick(model, X, backward=True)
    assert counters["stats"]["unique_graphs"] == 1
    for block in "12":
        assert layers_of(result)[block]["calls"] == 1
        for name in ("first", "second"):
            assert layers_of(result)[f"{block}.{name}"]["flops"] == 2 * 8 * 16 * 16
            assert layers_of(result)[f"{block}.{name}"]["executed_flops"] == 3 * 2 * 8 * 16 * 16


def test_a_large_table_does_not_make_its_look_up_the_costliest_part_of_a_kernel():
    model = nn.Sequential(nn.Embedding(10_000, 16), nn.LayerNorm(16))
    (kernel,) = quick(torch.compile(model), torch.arange(8))["nodes"]
    assert (kernel["layer"], kernel["layers"]) == ("1", ["0", "1"])


def test_a_compiled_function_has_a_row_for_what_is_in_no_module():
    model = nn.Sequential(nn.Linear(16, 16))
    with torch.no_grad(), layerprof.Profile(model) as block:
        torch.compile(lambda x: model(x).square().mean())(X)
    nodes = result_of(block.report())["nodes"]
    assert [node["layer"] for node in nodes] == ["0", "(compiled code)"]


@pytest.mark.parametrize("is_compiled_first", [True, False])
def test_a_compiled_optimizer_is_no_part_of_the_layers_that_it_updates(is_compiled_first):
    model = nn.Sequential(nn.Linear(16, 16))
    step = torch.compile(torch.optim.SGD(model.parameters(), lr=0.1).step)
    model(X).sum().backward()
    if is_compiled_first:
        step()
    with layerprof.Profile(model) as block:
        step()
    result = result_of(block.report())
    assert {path for node in result["nodes"] for path in node["layers"]} == {"(optimizer)"}
    assert "unmapped" not in warnings_of(result)


def test_the_users_cache_settings_are_seen_and_kept():
    model, settings = nn.Sequential(nn.Linear(16, 16)), torch._inductor.config
    with settings.patch(fx_graph_cache=True):
        with torch.no_grad(), layerprof.Profile(model):
            torch.compile(model)(X)
            assert settings.fx_graph_cache
            settings.fx_graph_cache = False
        assert not settings.fx_graph_cache


def test_a_graph_that_is_in_the_cache_is_still_placed_exactly():
    model = nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 16))
    with torch._inductor.config.patch(fx_graph_cache=True):
        torch.compile(model)(X).sum().backward()
        torch.compiler.reset()
        result = quick(torch.compile(model), X, backward=True)
    assert "unmapped" not in warnings_of(result)


def test_a_backward_graph_can_be_compiled_under_a_profile_that_its_forward_was_not():
    model = Block()
    loss = torch.compile(model)(X).sum()
    with layerprof.Profile(model) as block:
        loss.backward()
    assert model.first.weight.grad.abs().sum() > 0
    assert layers_of(result_of(block.report()))[""]["backward_ms"] > 0


@pytest.mark.parametrize("ops", [True, False])
def test_compiling_the_backward_pass_is_in_the_compilers_row(ops):
    def slow_compiler(graph, inputs):
        time.sleep(0.3)
        return make_boxed_func(graph)

    model = nn.Linear(16, 16)
    backend = aot_autograd(fw_compiler=slow_compiler, bw_compiler=slow_compiler)
    with layerprof.Profile(model, ops=ops) as block:
        torch.compile(model, backend=backend)(X).sum().backward()
    compiling = layers_of(result_of(block.report()))["(compiling)"]
    assert min(compiling["self_ms"], compiling["backward_self_ms"]) >= 300
