"""Calls, FLOPs and bytes are those of what really ran, whatever PyTorch records around it."""

import functools

import pytest
import torch
from program import layers_of
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode
from torch_support import result_of

import layerprof

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class PassThrough(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


def recorded(action, model=None, **options):
    """The result of a Profile block. With no model, the action is the model."""
    model = Calls(action) if model is None else model
    with layerprof.Profile(model, **options) as block:
        model() if isinstance(model, Calls) else action()
    return result_of(block.report())


@pytest.fixture(params=["our recording", "torch.profiler's trace"])
def result_for(request, tmp_path):
    """A function from an action to a result in which the root layer has all its work."""

    def traced(action):
        activities = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=activities, record_shapes=True) as trace:  # noqa: SIM117
            with torch.profiler.record_function("all"):
                action()
        trace.export_chrome_trace(str(tmp_path / "trace.json"))
        return result_of(layerprof.load(tmp_path / "trace.json"))

    return recorded if request.param == "our recording" else traced


def flops_of_products(result):
    names = ("mm", "addmm", "bmm", "convolution", "convolution_backward")
    return sum(op["flops"] for op in result["ops"] if op["name"].removeprefix("aten::") in names)


def flops_by_pytorch(action):
    with FlopCounterMode(display=False) as counter:
        action()
    return counter.get_total_flops()


def test_an_operator_that_is_recorded_inside_itself_is_one_call(result_for):
    x = torch.rand(6, 6)

    def three_times():
        for _ in range(3):
            x.sum(), torch.arange(4), x.sort(), torch.vmap(torch.tanh)(x)
            with PassThrough():
                x @ x
            with torch.autocast("cpu"):
                functional.conv1d(x, x[..., None])

    calls = {op["name"]: op["calls"] for op in result_for(three_times)["ops"]}
    names = ("sum", "sort", "tanh", "mm", "conv1d")
    assert {name: calls[f"aten::{name}"] for name in names} == dict.fromkeys(names, 3)
    assert calls["aten::arange"] in (3, 6)  # Some versions of sort call it too.


def test_a_range_inside_another_of_its_name_is_a_second_call():
    def nested():
        with torch.profiler.record_function("step"), torch.profiler.record_function("step"):
            pass

    assert [op["calls"] for op in recorded(nested)["ops"] if op["name"] == "step"] == [2]


def test_a_mapped_layer_has_the_work_of_the_same_layer_on_the_whole_batch():
    rows, images = torch.rand(5, 3, 8), torch.rand(5, 1, 2, 8, 8)
    cases = [
        (nn.Linear(8, 4), rows),
        (nn.Linear(8, 4, bias=False), rows),
        (nn.Conv2d(2, 3, 3), images),
        (nn.ConvTranspose2d(2, 3, 3), images),
        (nn.MaxPool2d(2), images),
        (nn.AvgPool2d(2), images),
        (nn.Upsample(scale_factor=2, mode="bilinear"), images),
        (nn.LayerNorm(8), rows),
        (nn.Softmax(-1), rows),
        (nn.GELU(), rows),
        (nn.Embedding(9, 4), torch.randint(9, (5, 3))),
        (Calls(lambda x: x.unsqueeze(-1) @ x.unsqueeze(-2)), rows),
        (Calls(lambda x: x.mean(-1)), rows),
        (Calls(lambda x: x.flip(-1)), rows),
        (Calls(lambda x: functional.scaled_dot_product_attention(x, x, x)), images),
    ]
    model = nn.ModuleList(layer for layer, _ in cases)

    def work(call):
        with torch.no_grad():
            result = recorded(lambda: [call(layer, x) for layer, x in cases], model)
        rows = [layers_of(result)[str(index)] for index in range(len(cases))]
        return [row["flops"] or f"{row['bytes']} bytes" for row in rows]

    whole = work(lambda layer, x: layer(x.flatten(0, 1)))
    assert work(lambda layer, x: torch.vmap(layer)(x)) == whole
    assert work(lambda layer, x: torch.vmap(torch.vmap(layer))(x[None])) == whole


def test_gradients_for_each_sample_and_forward_derivatives_count_all_their_products(result_for):
    weight, rows = torch.rand(8, 4), torch.rand(5, 3, 8)
    gradient = torch.func.grad(lambda weight, row: (row @ weight).tanh().sum())
    for action in (
        lambda: torch.vmap(gradient, (None, 0))(weight, rows),
        lambda: torch.func.jvp(torch.mm, (rows[0], weight), (rows[1], weight + 1)),
    ):
        assert layers_of(result_for(action))[""]["executed_flops"] >= flops_by_pytorch(action)
        result = recorded(action)
        (product,) = (op for op in result["ops"] if op["name"] == "aten::mm")
        assert product["flops"] == flops_by_pytorch(action)


class Shard(torch.Tensor):
    """Has the shape of a whole matrix and holds its first two rows, as a DTensor might."""

    @staticmethod
    def __new__(cls, whole):
        shard = torch.Tensor._make_wrapper_subclass(cls, whole.shape)
        shard.rows = whole[:2]
        return shard

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return function(args[0].rows, *args[1:])


def test_a_sharded_product_has_the_flops_of_its_shard(result_for):
    shard, weight = Shard(torch.rand(10, 8)), torch.rand(8, 4)
    assert layers_of(result_for(lambda: torch.mm(shard, weight)))[""]["flops"] == 2 * 2 * 8 * 4


def checkpointed_steps():
    rows, images = torch.rand(4, 8), torch.rand(1, 2, 8, 8)
    first, last, frozen = nn.Linear(8, 6), nn.Linear(6, 5), nn.Linear(6, 5).requires_grad_(False)
    convolutions = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.Conv2d(3, 4, 3))
    saves_products = functools.partial(
        create_selective_checkpoint_contexts, [torch.ops.aten.addmm.default]
    )
    blocks = {
        "linear": (lambda x: last(first(x).relu()), rows, {}),
        "frozen": (lambda x: frozen(first(x)), rows, {}),
        "convolution": (convolutions, images, {}),
        "batched product": (lambda x: first(x)[None].bmm(first(x).T[None]), rows, {}),
        "ends with a saved output": (lambda x: last(first(x)).tanh(), rows, {}),
        "selective": (lambda x: last(first(x).tanh()).tanh(), rows, {"context_fn": saves_products}),
        "reentrant": (
            lambda x: last(first(x)),
            rows.clone().requires_grad_(),
            {"use_reentrant": True},
        ),
    }
    for name, (block, x, options) in blocks.items():
        yield name, functools.partial(checkpoint, block, x, **{"use_reentrant": False, **options})


def test_what_checkpointing_skips_has_no_flops(result_for):
    for name, forward in checkpointed_steps():
        if name == "selective" and torch.__version__ < "2.10":
            continue  # Older versions do not record the dispatch to Python, which shows the skip.

        def step(forward=forward):
            forward().sum().backward()

        assert flops_of_products(result_for(step)) == flops_by_pytorch(step), name


def test_an_elementwise_operator_is_skipped_by_checkpointing_but_not_by_a_second_derivative():
    x = torch.rand(50, requires_grad=True)

    def flops(name, action):
        return sum(op["flops"] for op in recorded(action)["ops"] if op["name"] == name)

    def step():
        checkpoint(lambda x: functional.gelu(x.exp()), x, use_reentrant=False).sum().backward()

    assert (flops("aten::exp", step), flops("aten::gelu", step)) == (100, 50)
    square = lambda: torch.autograd.grad((x * x).sum(), x, create_graph=True)  # noqa: E731
    assert flops("aten::mul", square) == 150


def size_of(*tensors):
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def test_operators_that_only_move_data_have_its_bytes():
    x, image = torch.rand(50, 6, dtype=torch.float64), torch.rand(1, 2, 7, 7)
    half, mask = x.half(), x > 0.5
    rows, cells = torch.tensor([4, 1, 9]), torch.randint(6, (50, 2))
    # Each has the tensors that it reads whole, and how often it touches as much as it returns.
    cases = {
        "index": (lambda: x[rows], (), 2),
        "index, second axis": (lambda: x[:, rows[:2]], (), 2),
        "index_select": (lambda: x.index_select(0, rows), (rows,), 2),
        "gather": (lambda: x.gather(1, cells), (cells,), 2),
        "take": (lambda: x.take(rows), (rows,), 2),
        "embedding": (lambda: functional.embedding(rows, half), (rows,), 2),
        "cat": (lambda: torch.cat([half, half[:7]]), (), 2),
        "stack": (lambda: torch.stack([x, x, x], 1), (), 2),
        "pad": (lambda: functional.pad(image, (1, 2, 0, 3)), (image,), 1),
        "reflect": (lambda: functional.pad(image, (1, 2, 3, 0), "reflect"), (image,), 1),
        "repeat": (lambda: x.repeat(2, 1, 3), (x,), 1),
        "flip": (lambda: x.flip(0), (x,), 1),
        "roll": (lambda: x.roll(2, 0), (x,), 1),
        "tril": (lambda: x.tril(), (x,), 1),
        "unfold": (lambda: functional.unfold(image, 3, padding=1, stride=2), (image,), 1),
        "cast": (lambda: x.half(), (x,), 1),
        "where": (lambda: torch.where(mask, x, x), (mask, x, x), 1),
    }
    model = nn.ModuleDict({name: Calls(action) for name, (action, _, _) in cases.items()})
    result = recorded(lambda: [layer() for layer in model.values()], model, profile_memory=True)
    assert {name: layers_of(result)[name]["bytes"] for name in cases} == {
        name: size_of(*read) + times * size_of(action())
        for name, (action, read, times) in cases.items()
    }


def test_an_update_in_place_is_not_charged_for_the_whole_table():
    table, rows, values = torch.zeros(1000, 6), torch.tensor([4, 1, 9]), torch.rand(3, 6)
    cells = rows[:, None].expand(3, 6)
    cases = {
        "index_put": (lambda: table.index_put_((rows,), values), size_of(values, values)),
        "index_copy": (lambda: table.index_copy_(0, rows, values), size_of(rows, values, values)),
        "index_add": (lambda: table.index_add_(0, rows, values), size_of(rows, *[values] * 3)),
        "scatter": (lambda: table.scatter_(0, cells, values), size_of(cells, values, values)),
    }
    model = nn.ModuleDict({name: Calls(action) for name, (action, _) in cases.items()})
    layers = layers_of(recorded(lambda: [layer() for layer in model.values()], model))
    assert {name: layers[name]["bytes"] for name in cases} == {
        name: size for name, (_, size) in cases.items()
    }


def test_a_concatenation_gets_its_type_from_whatever_uses_its_result(result_for):
    part = torch.rand(3, 5, dtype=torch.bfloat16)
    result = result_for(lambda: torch.cat([part, part], 1).neg())
    assert [op["bytes"] for op in result["ops"] if op["name"] == "aten::cat"] == [4 * size_of(part)]
