"""Time, work and memory land in the layer that caused them."""

import copy
import random
import threading
import time
from collections import OrderedDict

import pytest
import skips
import torch
from program import layers_of, warnings_of
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from torch_support import Block, Sleep, SleepInBackward, is_unpatched, ops_of, result_of

import layerprof

both_clocks = pytest.mark.parametrize("ops", [True, False], ids=["kineto", "layer_clock"])


def named(**children):
    return nn.Sequential(OrderedDict(children))


def block_result(model, action, **options):
    with layerprof.Profile(model, **options) as block:
        action()
    assert is_unpatched()
    return result_of(block.report())


def quick(model, inputs, **options):
    return result_of(layerprof.profile(model, inputs, runs=3, warmup=1, **options))


@both_clocks
def test_delays_in_a_leaf_and_in_a_parent_are_found_there(ops):
    model = named(stem=nn.Linear(16, 16), slow=Sleep(40), block=Block(own_ms=80))
    result = quick(model, torch.rand(2, 16), ops=ops)
    layers = layers_of(result)
    assert layers["slow"]["self_ms"] >= 40
    assert 80 <= layers["block"]["self_ms"] <= layers["block"]["total_ms"]
    assert layers[""]["total_ms"] >= 120
    assert layers["slow"]["stddev_ms"] is not None
    assert result["wall_ms"]["mean"] >= 120
    assert (result["runs"], bool(result["ops"])) == (3, ops)


@both_clocks
def test_a_layers_time_lies_between_stopwatches_inside_and_outside_it(ops):
    stopwatch_ms = {}

    def timed(name, action):
        start = time.perf_counter()
        action()
        stopwatch_ms[name] = 1000 * (time.perf_counter() - start)

    class Timed(nn.Module):
        def forward(self):
            timed("inside", lambda: time.sleep(0.05))

    model = Timed()
    result = block_result(model, lambda: timed("outside", model), ops=ops)
    # Kineto converts the processor's ticks to time, which is not exact.
    own_ms = layers_of(result)[""]["self_ms"]
    assert 0.99 * stopwatch_ms["inside"] <= own_ms <= 1.01 * stopwatch_ms["outside"]


def test_a_delay_in_a_backward_function_is_found_under_its_layer():
    model = named(stem=nn.Linear(16, 16), inner=named(slow=SleepInBackward(60)), head=Block())
    layers = layers_of(quick(model, torch.rand(2, 16), backward=True))
    assert 60 <= layers["inner.slow"]["backward_self_ms"] <= layers["inner"]["backward_ms"]
    assert layers["inner"]["backward_self_ms"] == 0
    assert layers["head"]["backward_ms"] > 0


@pytest.mark.parametrize(
    "loss", [nn.MSELoss(), nn.functional.l1_loss, lambda y, wanted: (y - wanted).square().sum()]
)
def test_a_training_step_has_rows_for_the_loss_accumulation_and_the_optimizer(loss):
    model, x = Block(), torch.rand(4, 16)
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        with torch.profiler.record_function("my step"):
            loss(model(x), x).backward()
            optimizer.step()

    result = block_result(model, step)
    layers = layers_of(result)
    assert set(layers) - {name for name, _ in model.named_modules()} == {
        "(loss)",
        "(gradient accumulation)",
        "(optimizer)",
    }
    assert layers["(loss)"]["self_ms"] > 0 < layers["(loss)"]["backward_self_ms"]
    accumulation = ops_of(result, "(gradient accumulation)", "backward")
    assert accumulation["torch::autograd::AccumulateGrad"]["calls"] == 4
    assert "aten::addcdiv_" in ops_of(result, "(optimizer)")
    # The input needs no gradient, so the first layer has one product to make, and the second two.
    assert ops_of(result, "first", "backward")["aten::mm"]["calls"] == 1
    assert ops_of(result, "second", "backward")["aten::mm"]["calls"] == 2
    assert "my step" in {op["name"] for op in result["ops"]}


@both_clocks
@pytest.mark.parametrize("reentrant", [True, False])
def test_what_checkpointing_computes_again_is_backward_time(reentrant, ops):
    class Checkpointed(nn.Module):
        def __init__(self):
            super().__init__()
            self.part = named(slow=Sleep(40), back=SleepInBackward(80), block=Block())

        def forward(self, x):
            return checkpoint(self.part, x, use_reentrant=reentrant)

    result = quick(Checkpointed(), torch.rand(2, 16, requires_grad=True), backward=True, ops=ops)
    layers = layers_of(result)
    assert layers["part.slow"]["calls"] == 1
    assert layers["part.slow"]["self_ms"] >= 40
    assert layers["part.slow"]["backward_self_ms"] >= 40
    assert layers["part.back" if ops else "(backward)"]["backward_self_ms"] >= 80


@both_clocks
def test_a_module_with_two_names_has_the_first_and_all_the_calls(ops):
    shared = Block()
    model = nn.ModuleDict({"one": shared, "two": named(again=shared), "idle": nn.Linear(2, 2)})
    x = torch.rand(2, 16)
    layers = layers_of(block_result(model, lambda: model.two(model.one(x)), ops=ops))
    assert list(layers) == [name for name, _ in model.named_modules()]
    assert [layers[path]["calls"] for path in ("one", "one.relu", "two", "idle")] == [2, 4, 1, 0]


@both_clocks
@pytest.mark.parametrize("seed", range(3))
def test_calls_in_a_random_tree_are_those_that_hooks_count(seed, ops):
    chance = random.Random(seed)
    made = []

    def grow(depth):
        if made and chance.random() < 0.2:
            return chance.choice(made)
        if depth == 0 or chance.random() < 0.3:
            made.append(chance.choice([nn.Tanh, lambda: nn.Linear(4, 4)])())
        else:
            made.append(nn.Sequential(*(grow(depth - 1) for _ in range(chance.randint(1, 4)))))
        return made[-1]

    model = nn.Sequential(nn.Linear(4, 4), grow(4), grow(4))
    counts = dict.fromkeys(model.modules(), 0)
    for module in counts:
        module.register_forward_hook(lambda one, *_: counts.update({one: counts[one] + 1}))
    result = block_result(model, lambda: model(torch.rand(1, 4)).sum().backward(), ops=ops)
    calls = {row["path"]: row["calls"] for row in result["layers"] if "(" not in row["path"]}
    assert calls == {name: counts[module] for name, module in model.named_modules()}


def test_keyword_and_nested_inputs_reach_the_model_and_the_report():
    class Takes(nn.Module):
        def forward(self, pair, *, extra):
            return {"sum": [pair[0] @ pair[1]["weight"] * extra]}

    pair = [torch.rand(3, 5), {"weight": torch.rand(5, 7, requires_grad=True)}]
    result = quick(Takes(), {"pair": pair, "extra": 2}, backward=True)
    assert result["inputs"] == {"pair.0": [3, 5], "pair.1.weight": [5, 7]}
    assert pair[1]["weight"].grad is None
    assert quick(nn.Bilinear(2, 3, 4), (torch.rand(1, 2), torch.rand(1, 3)))["inputs"] == {
        "input1": [1, 2],
        "input2": [1, 3],
    }


class SleepTogether(Sleep):
    """Two threads are both in their layers for the whole of the sleep."""

    def __init__(self, ms, barrier):
        super().__init__(ms)
        self.barrier = barrier

    def forward(self, x):
        self.barrier.wait()
        y = super().forward(x)
        self.barrier.wait()
        return y


class OnThreads(nn.Module):
    def __init__(self):
        super().__init__()
        barrier = threading.Barrier(2)
        self.left, self.right = SleepTogether(100, barrier), SleepTogether(100, barrier)

    def forward(self, x):
        other = threading.Thread(target=self.right, args=(x,))
        other.start()
        self.left(x)
        other.join()


@both_clocks
def test_threads_that_overlap_share_the_time(ops):
    if ops and torch.__version__ < "2.7":
        pytest.skip(skips.OLD_KINETO)
    result = quick(OnThreads(), torch.rand(2), ops=ops)
    layers = layers_of(result)
    assert layers["left"]["calls"] == layers["right"]["calls"] == 1
    assert layers["left"]["self_ms"] >= 50
    assert layers["right"]["self_ms"] >= 50
    assert ("aten::add" in ops_of(result, "right")) == ops


def test_calls_on_a_thread_that_kineto_does_not_follow_are_counted_as_lost():
    model = OnThreads()
    result = block_result(model, lambda: model(torch.rand(2)), profile_memory=True)
    assert result["lost"] == {"layer_calls": 1}
    assert "another thread" in warnings_of(result)["events-lost"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_has_operators_and_a_warning():
    result = quick(torch.jit.trace(Block(), torch.rand(2, 16)), torch.rand(2, 16))
    assert [(row["path"], row["type"]) for row in result["layers"]] == [("", "Block")]
    assert ops_of(result, "")["aten::addmm"]["calls"] == 2
    assert "TorchScript" in warnings_of(result)["no-layers"]


@both_clocks
@pytest.mark.parametrize("is_wrapper_given", [True, False])
def test_a_wrapper_adds_no_path_and_no_call(is_wrapper_given, ops):
    model = Block()
    wrapper = nn.DataParallel(model)
    given = wrapper if is_wrapper_given else model
    layers = layers_of(block_result(given, lambda: wrapper(torch.rand(2, 16)), ops=ops))
    assert {path: row["calls"] for path, row in layers.items()} == {
        "": 1,
        "first": 1,
        "relu": 2,
        "second": 1,
    }
    assert layers[""]["type"] == "Block"


def test_a_replica_counts_as_its_original_and_a_copy_does_not():
    model = named(slow=Sleep(1))

    def call_both():
        model.slow._replicate_for_data_parallel()(torch.rand(1))
        copy.deepcopy(model)(torch.rand(1))

    layers = layers_of(block_result(model, call_both))
    assert (layers["slow"]["calls"], layers["(other modules)"]["calls"]) == (1, 1)


def test_transformer_encoder_keeps_its_fused_path():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    result = quick(nn.TransformerEncoder(layer, 2).eval(), torch.rand(2, 8, 32))
    for path in ("layers.0", "layers.1"):
        assert ops_of(result, path)["aten::_transformer_encoder_layer_fwd"]["calls"] == 1
    assert layers_of(result)["layers.0.linear1"]["calls"] == 0


def random_convolution(chance):
    axes, groups = chance.randint(1, 3), chance.choice([1, 2])
    kind = getattr(nn, f"Conv{chance.choice(['', 'Transpose'])}{axes}d")
    sizes = [
        [chance.randint(low, high) for _ in range(axes)] for low, high in ((1, 3), (1, 2), (0, 2))
    ]
    layer = kind(2 * groups, 3 * groups, *sizes, dilation=chance.randint(1, 2), groups=groups)
    return layer, torch.rand(2, 2 * groups, *(chance.randint(7, 9) for _ in range(axes)))


def test_flops_of_products_are_those_that_pytorch_counts():
    chance = random.Random(0)
    cases = [random_convolution(chance) for _ in range(24)]
    cases += [
        (nn.Conv2d(2, 3, 3, padding="same"), torch.rand(2, 9, 9)),
        (nn.Linear(5, 7), torch.rand(2, 3, 5)),
        (nn.Linear(5, 7, bias=False), torch.rand(2, 5)),
    ]
    model = nn.ModuleList(layer for layer, _ in cases)
    result = block_result(model, lambda: [layer(x) for layer, x in cases])
    for index, (layer, x) in enumerate(cases):
        with FlopCounterMode(display=False) as counter:
            y = layer(x)
        row = layers_of(result)[str(index)]
        assert row["flops"] == counter.get_total_flops(), layer
        if index < 24:
            tensors = (x, y, layer.weight, layer.bias)
            assert row["bytes"] == 4 * sum(tensor.numel() for tensor in tensors), layer


def test_flops_of_other_layers_follow_the_conventions():
    x, heads = torch.rand(2, 4, 9, 9), torch.rand(2, 4, 6, 8)

    class Attention(nn.Module):
        def forward(self, x):
            return nn.functional.scaled_dot_product_attention(x, x, x)

    cases = [
        (nn.MaxPool2d(3, 2, 1), x, 2 * 4 * 5 * 5 * 9),
        (nn.AvgPool2d(2, ceil_mode=True), x, 2 * 4 * 5 * 5 * 4),
        (nn.Upsample(scale_factor=1.5, mode="bilinear"), x, 2 * 4 * 13 * 13 * 8),
        (nn.BatchNorm2d(4).eval(), x, 2 * x.numel()),
        (nn.ReLU(), x, x.numel()),
        (nn.Softmax(1), x, 5 * x.numel()),
        (nn.LSTM(8, 3), heads[0], 2 * 4 * 6 * (4 * 3) * (8 + 3)),
        (Attention(), heads, 2 * 2 * (2 * 4 * 6 * 6 * 8)),
    ]
    model = nn.ModuleList(layer for layer, _, _ in cases)
    layers = layers_of(block_result(model, lambda: [layer(x) for layer, x, _ in cases]))
    assert [layers[str(index)]["flops"] for index in range(len(cases))] == [
        flops for _, _, flops in cases
    ]


def test_backward_flops_are_executed_but_not_the_layers_own():
    model = named(first=nn.Conv2d(2, 4, 3), second=nn.Conv2d(4, 4, 3))
    layers = layers_of(quick(model, torch.rand(1, 2, 9, 9), backward=True))
    assert layers["first"]["executed_flops"] == 2 * layers["first"]["flops"]
    assert layers["second"]["executed_flops"] == 3 * layers["second"]["flops"]
    assert layers["second"]["roofline"] > 0


def test_an_operator_with_no_formula_has_unknown_flops_and_is_named():
    class Sort(nn.Module):
        def forward(self, x):
            return x.sort()

    result = quick(named(sort=Sort()), torch.rand(200_000))
    assert layers_of(result)["sort"]["flops"] is None
    assert "aten::sort" in warnings_of(result)["flops-unknown"]


def test_changing_a_view_in_place_is_differentiated_in_its_own_layer():
    model = named(
        first=nn.Linear(4, 4), view=nn.Unflatten(1, (2, 2)), relu=nn.ReLU(True), last=nn.Tanh()
    )
    result = quick(model, torch.rand(2, 4), backward=True)
    assert "(backward)" not in layers_of(result)
    assert "aten::threshold_backward" in ops_of(result, "relu", "backward")


def test_the_gradients_of_pooling_and_resizing_are_counted():
    model = named(pool=nn.MaxPool2d(2), resize=nn.Upsample(scale_factor=3, mode="bilinear"))
    result = quick(model, torch.rand(1, 2, 8, 8, requires_grad=True), backward=True)
    pool = ops_of(result, "pool", "backward")["aten::max_pool2d_with_indices_backward"]
    resize = ops_of(result, "resize", "backward")["aten::upsample_bilinear2d_backward"]
    assert (pool["flops"], pool["bytes"]) == (2 * 8 * 8, 4 * 2 * (4 * 4 + 8 * 8))
    assert (resize["flops"], resize["bytes"]) == (8 * 2 * 12 * 12, 4 * 2 * (12 * 12 + 4 * 4))


def test_a_view_has_no_work_and_hides_none():
    class Views(nn.Module):
        def forward(self, x):
            return x.expand(3, 8, 16).transpose(1, 2).reshape(-1)

    result = quick(named(views=Views()), torch.rand(8, 16))
    for view in ("aten::expand", "aten::transpose", "aten::reshape"):
        (op,) = (op for op in result["ops"] if op["name"] == view)
        assert (op["flops"], op["bytes"]) == (0, 0)
    assert layers_of(result)["views"]["bytes"] == 2 * 3 * 8 * 16 * 4  # The copy inside the reshape.


def test_flops_are_whole_whatever_the_number_of_runs():
    model = nn.Sequential(*(nn.Linear(size, size + 1) for size in range(40, 60)))
    layers = result_of(layerprof.profile(model, torch.rand(7, 40), runs=3, warmup=0))["layers"]
    assert [row["flops"] for row in layers[1:]] == [2 * 7 * one.weight.numel() for one in model]


def test_a_sparse_product_is_not_counted_as_a_dense_one():
    class Product(nn.Module):
        def forward(self, left, right):
            return torch.mm(left, right)

    model, left, right = named(dense=Product(), sparse=Product()), torch.eye(50), torch.rand(50, 2)
    sparse = left.to_sparse()
    result = block_result(model, lambda: (model.dense(left, right), model.sparse(sparse, right)))
    assert layers_of(result)["dense"]["flops"] == 2 * 50 * 50 * 2
    assert not layers_of(result)["sparse"]["flops"]


@both_clocks
def test_a_module_that_is_put_in_during_the_block_gets_its_row(ops):
    model = named(head=nn.Tanh())

    def swap_and_call():
        model.head = named(adapter=Sleep(1))
        model(torch.rand(1))

    assert layers_of(block_result(model, swap_and_call, ops=ops))["head.adapter"]["calls"] == 1


def test_memory_is_that_of_the_tensors_made():
    model = named(wide=nn.Linear(8, 1000), relu=nn.ReLU(inplace=True), tanh=nn.Tanh())
    result = quick(model, torch.rand(50, 8))
    allocated = {path: row["allocated_bytes"] for path, row in layers_of(result).items()}
    assert allocated == {"": 400_000, "wide": 200_000, "relu": 0, "tanh": 200_000}
    assert result["peak_memory_bytes"] == 400_000


def test_operators_agree_with_torch_profiler_in_calls_and_shapes():
    model, x = nn.Sequential(Block(), nn.Linear(16, 3)), torch.rand(2, 16)
    with torch.autograd.profiler.profile(record_shapes=True) as peer:
        model(x)
    with layerprof.Profile(model) as block:
        model(x)
    result = result_of(block.report())
    assert {op["name"]: op["calls"] for op in result["ops"]} == {
        op.key: op.count for op in peer.key_averages()
    }
    assert {
        (op["name"], str(op["input_shapes"])): op["calls"] for op in result["ops_by_shape"]
    } == {
        (op.key, str(op.input_shapes)): op.count
        for op in peer.key_averages(group_by_input_shape=True)
    }
    table = block.report().table("ops")
    for heading in ("Self CPU %", "Self CPU", "CPU total %", "CPU time avg", "# of Calls"):
        assert heading in table
    assert "3 2x16 16x3" in block.report().table(group_by_shape=True)
    assert "aten::addmm" in block.report().table(events=True, all=True)
