"""PyTorch on a GPU. These skip without one."""

import pytest
import skips
import torch
from program import layers_of, warnings_of
from torch import nn
from torch_support import Block, ops_of, result_of

import layerprof

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason=skips.NO_GPU)


class Busy(nn.Module):
    """Keeps the GPU spinning for tens of milliseconds, and the host for none."""

    def forward(self, x):
        torch.cuda._sleep(50_000_000)
        return x


def on_gpu():
    return nn.Sequential(Block(256), Busy(), Block(256)).cuda(), torch.rand(512, 256, device="cuda")


def assert_device_time_adds_up(result):
    own = sum(row["device_self_ms"] for row in result["layers"])
    kernels = sum(row["total_ms"] for row in result["kernels"])
    assert own + result["device"]["unattributed_ms"] == pytest.approx(kernels)
    assert own >= 0.99 * kernels


def test_a_delay_on_the_gpu_is_found_in_the_layer_that_queued_it():
    result = result_of(layerprof.profile(*on_gpu(), runs=4))
    assert_device_time_adds_up(result)
    layers = layers_of(result)
    (spin,) = (kernel for kernel in result["kernels"] if "spin" in kernel["name"])
    assert layers["1"]["device_ms"] == pytest.approx(spin["total_ms"])
    assert result["profiled_ms"] >= spin["total_ms"]  # The run waited for the GPU.
    assert ops_of(result, "0.first")["aten::addmm"]["kernels"]
    assert layers["0.first"]["allocated_bytes"] >= 512 * 256 * 4


def test_backward_kernels_stand_under_the_layer_that_caused_them():
    model, x = on_gpu()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    result = result_of(layerprof.profile(model, x, runs=4, optimizer=optimizer))
    assert_device_time_adds_up(result)
    assert ops_of(result, "2.second", "backward")["aten::mm"]["device_ms"] > 0
    assert layers_of(result)["(optimizer)"]["device_ms"] > 0


def test_use_cuda_gives_torchprofs_columns_and_leaving_it_out_a_warning():
    model, x = on_gpu()
    model(x)
    with layerprof.Profile(model, use_cuda=True, profile_memory=True) as block:
        model(x)
    assert "Self CUDA total | CUDA total | Self CPU Mem | CPU Mem | Self CUDA Mem" in " ".join(
        block.display().split()
    )
    assert_device_time_adds_up(result_of(block.report()))
    assert block.raw()[1][("Sequential", "0", "first")][0][0].cuda_time_total > 0
    with layerprof.Profile(model) as block:
        model(x)
    assert "host-times-only" in warnings_of(result_of(block.report()))


def test_triton_kernels_stand_under_their_modules():
    pytest.importorskip("triton", reason=skips.NO_TRITON)
    model = nn.Sequential(Block(256), nn.LayerNorm(256)).cuda()
    result = result_of(layerprof.profile(torch.compile(model), on_gpu()[1], runs=4))
    assert_device_time_adds_up(result)
    assert layers_of(result)[""]["device_self_ms"] < 0.1 * layers_of(result)[""]["device_ms"]
    assert any("1" in node["layers"] and "triton" in node["name"] for node in result["nodes"])
