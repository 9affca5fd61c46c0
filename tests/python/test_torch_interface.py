"""`Profile` as torchprof's users know it, and what `profile` leaves behind."""

import copy
import ctypes
import gzip
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import traceback

import numpy as np
import pytest
import skips
import torch
from program import layers_of, warnings_of
from torch import nn
from torch_support import Block, Sleep, is_unpatched, result_of

import layerprof
import layerprof as torchprof

X = torch.rand(4, 16)


def network():
    return nn.Sequential(Block(own_ms=20), Sleep(30))


def rows_of(table):
    headings, rule, *lines = (
        [cell.strip() for cell in line.split("|")] for line in table.splitlines()
    )
    assert set("".join(rule)) == {"-"}
    return [dict(itertools.zip_longest(headings, line, fillvalue="")) for line in lines]


def in_ms(cell):
    number, unit = re.fullmatch(r"([0-9.]+)(us|ms|s)", cell).groups()
    return float(number) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]


def test_display_has_torchprofs_layout_and_parents_that_add_up():
    model = network()
    with torchprof.Profile(model) as prof:
        assert (prof.display(), prof.raw()) == ("<unfinished torchprof.profile>", None)
        prof(X)
        model(X)
    assert str(prof) == prof.display(show_events=False)
    rows = rows_of(prof.display())
    assert list(rows[0]) == ["Module", "Self CPU total", "CPU total", "Number of Calls"]
    assert [(row["Module"], row["Number of Calls"]) for row in rows] == [
        ("Sequential", "2"),
        ("├── 0", "2"),
        ("│├── first", "2"),
        ("│├── relu", "4"),
        ("│└── second", "2"),
        ("└── 1", "2"),
    ]
    own = [in_ms(row["Self CPU total"]) for row in rows]
    assert sum(own) == pytest.approx(in_ms(rows[0]["CPU total"]), rel=2e-3)
    assert own[1] >= 40
    assert own[5] >= 60


def test_events_under_a_layer_count_its_time_once():
    model = nn.Sequential(nn.Conv2d(8, 8, 3))
    with torchprof.Profile(model, profile_memory=True) as prof:
        y = model(torch.rand(2, 8, 66, 66))
    _, layer, *events = rows_of(prof.display(show_events=True))
    assert {"aten::conv2d", "aten::convolution"} <= {row["Module"].split()[-1] for row in events}
    assert sum(in_ms(row["Self CPU total"]) for row in events) < in_ms(layer["CPU total"])
    assert layer["Self CPU Mem"] == layer["CPU Mem"] == f"{y.numel() * 4 / 1024:.2f} Kb"


def test_paths_choose_the_rows_that_are_filled():
    model = network()
    paths = [("Sequential", "0"), ("Sequential", "0", "relu")]
    with torchprof.Profile(model, paths=paths) as prof:
        model(X)
    assert [row["Module"] for row in rows_of(str(prof)) if row["CPU total"]] == [
        "├── 0",
        "│├── relu",
    ]
    _, events = prof.raw()
    assert list(events) == paths
    names = [event.name for event in events[paths[0]][0]]
    assert (names.count("aten::linear"), names.count("aten::relu_")) == (2, 0)


def test_raw_gives_each_module_and_a_list_of_events_for_each_call():
    model = network()
    with torchprof.Profile(model) as prof:
        model(X)
    traces, events = prof.raw()
    assert traces[0] == (("Sequential",), False, model)
    assert (traces[3].path, traces[3].leaf) == (("Sequential", "0", "relu"), True)
    assert traces[3].module is model[0].relu
    assert len(events[traces[3].path]) == 2
    assert [event.name for event in events[traces[1].path][0]] == ["aten::add"]

    (call,) = events[traces[2].path]
    assert "aten::addmm" in str(call)
    assert "Self CPU" in call.key_averages().table(sort_by="self_cpu_time_total")
    assert (call[0].name, call[0].cuda_time_total) == ("aten::linear", 0)
    assert call.self_cpu_time_total == pytest.approx(call[0].cpu_time_total, abs=0.01)
    layer = layers_of(result_of(prof.report()))["0.first"]
    assert 0 < call[0].cpu_time_total <= 1000 * layer["total_ms"]


def test_a_profile_is_for_one_use_and_a_disabled_one_does_nothing():
    with torchprof.Profile(Block()) as prof:
        pass
    assert layers_of(result_of(prof.report()))["first"]["calls"] == 0
    with pytest.raises(RuntimeError, match="one use"), prof:
        pass
    with torchprof.Profile(Block(), enabled=False) as prof:
        assert is_unpatched()
    assert (str(prof), prof.raw()) == ("<unfinished torchprof.profile>", None)
    with pytest.raises(layerprof.Error, match="not enabled"):
        prof.report()


class Fails(nn.Module):
    def forward(self, x):
        raise KeyError("mine")


@pytest.mark.parametrize("ops", [True, False])
def test_an_exception_propagates_and_leaves_pytorch_unpatched(ops):
    model = nn.Sequential(Block(), Fails())
    with pytest.raises(KeyError, match="mine") as raised, layerprof.Profile(model, ops=ops) as prof:
        model(X)
    assert not any("layerprof/_" in line for line in traceback.format_tb(raised.tb))
    assert is_unpatched()
    assert layers_of(result_of(prof.report()))["1"]["calls"] == 1
    with pytest.raises(KeyError, match="mine"):
        layerprof.profile(model, X, ops=ops)
    assert is_unpatched()
    assert torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paths": [("Block", "frist")]}, "no module 'frist', only 'first', 'relu', 'second'"),
        ({"paths": [("first",)]}, "starts with the model's class"),
        ({"ops": False, "profile_memory": True}, "leave out ops=False"),
    ],
)
def test_wrong_arguments_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        layerprof.Profile(Block(), **options)


def test_what_cannot_be_profiled_gets_a_clear_message():
    with pytest.raises(TypeError, match="not a function"):
        layerprof.profile(lambda x: x, X)
    with pytest.raises(ValueError, match="runs=0"):
        layerprof.profile(Block(), X, runs=0)
    with pytest.raises(layerprof.Error, match="no output of the model needs a gradient"):
        layerprof.profile(nn.ReLU(), X, backward=True)
    with layerprof.Profile(Block()), pytest.raises(layerprof.Error, match="already profiling"):
        layerprof.profile(Block(), X)
    assert is_unpatched()


def test_a_block_inside_another_is_refused_and_the_outer_one_goes_on():
    model = Block()
    with layerprof.Profile(model) as outer:
        with pytest.raises(layerprof.Error, match="inside another"), layerprof.Profile(model.first):
            pass
        model(X)
    assert layers_of(result_of(outer.report()))["first"]["calls"] == 1
    assert is_unpatched()


@pytest.mark.skipif(torch.cuda.is_available(), reason=skips.HAS_GPU)
def test_cuda_that_is_absent_is_refused():
    with pytest.raises(layerprof.Error, match="finds no GPU"):
        layerprof.Profile(Block(), use_cuda=True).__enter__()
    assert is_unpatched()


def test_beside_another_profiler_only_the_layer_clock_runs():
    model = Block()
    with torch.autograd.profiler.profile(use_kineto=True) as other:
        with pytest.raises(layerprof.Error, match="another profiler is running"):
            layerprof.Profile(model).__enter__()
        with layerprof.Profile(model, ops=False) as prof:
            model(X)
    assert layers_of(result_of(prof.report()))["relu"]["calls"] == 2
    assert "aten::addmm" in {op.key for op in other.key_averages()}


def test_layer_times_outlive_a_profiler_that_takes_kineto_over():
    model = Block()
    with (
        layerprof.Profile(model) as prof,
        torch.autograd.profiler.profile(use_kineto=True) as other,
    ):
        model(X)
    assert "aten::addmm" in {op.key for op in other.key_averages()}
    result = result_of(prof.report())
    assert layers_of(result)["relu"]["calls"] == 2
    assert "Another profiler" in warnings_of(result)["events-lost"]
    assert is_unpatched()


class Restless(nn.Module):
    """Changes all that it can."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(4, 16, max_norm=0.1)
        self.body = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(16), nn.Dropout(), Block())
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("last", None)

    def forward(self, x):
        self.steps = self.steps + random.random() + np.random.rand()
        self.calls = getattr(self, "calls", 0) + 1
        self.last = x.sum() if self.calls > 1 else None
        return self.body(x.sub_(1)) + self.embedding(torch.arange(4))


@pytest.mark.parametrize("is_copy_in_a_file", [False, True])
def test_profile_leaves_everything_as_it_was(is_copy_in_a_file, monkeypatch):
    if is_copy_in_a_file:
        monkeypatch.setattr("layerprof._torch.snapshot.MOST_BYTES_IN_MEMORY", 0)
    model, x = Restless(), X.clone()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    model(x.clone()).sum().backward()
    optimizer.step()
    model.embedding.weight.grad = None

    def state():
        return {
            "model": model.state_dict(),
            "gradients": [weight.grad for weight in model.parameters()],
            "optimizer": optimizer.state_dict()["state"],
            "input": x,
            "torch": torch.get_rng_state(),
            "python": random.getstate()[1],
            "numpy": np.random.get_state()[1].astype("int64"),
        }

    before, steps = copy.deepcopy(state()), model.steps
    result = result_of(layerprof.profile(model, x, runs=2, optimizer=optimizer))
    assert layers_of(result)["(optimizer)"]["self_ms"] > 0
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert model.steps is steps
    assert (model.training, model.calls, model.last) == (True, 1, None)


def test_a_lazy_module_is_initialised_and_not_trained():
    model = nn.Sequential(nn.LazyBatchNorm1d())
    layerprof.profile(model, X, runs=2, optimizer=torch.optim.SGD(model.parameters(), lr=1))
    assert torch.equal(model[0].bias, torch.zeros(16))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_nested_and_opaque_tensors_can_be_inputs():
    for x in (torch.nested.nested_tensor([X, X[:2]]), X.to_mkldnn()):
        assert layers_of(result_of(layerprof.profile(nn.ReLU(), x, runs=2)))[""]["calls"] == 1


def test_the_first_row_of_display_is_the_model_alone():
    pipeline = nn.Sequential(Sleep(10), Sleep(100))
    with torchprof.Profile(pipeline[0]) as prof:
        pipeline(X)
    model, others = rows_of(prof.display())
    assert others["Module"] == "(other modules)"
    layers = layers_of(result_of(prof.report()))
    assert in_ms(model["CPU total"]) == pytest.approx(layers[""]["self_ms"], rel=1e-3)
    assert in_ms(model["CPU total"]) >= 10
    assert in_ms(others["CPU total"]) >= 100


def test_a_shared_module_can_be_chosen_by_its_second_name():
    shared = nn.Tanh()
    with torchprof.Profile(nn.Sequential(shared, shared), paths=[("Sequential", "1")]) as prof:
        prof(X)
    assert len(prof.raw()[1][("Sequential", "1")]) == 2


def test_threads_that_train_all_the_while_outlive_many_profiles():
    script = """
import threading, time, torch, layerprof._torch.threads
layerprof._torch.threads.LONGEST_WAIT_S = 300  # A busy machine may keep a thread waiting.
model, x, done = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()), torch.rand(4, 8), []
def train():
    while not done:
        model(x).sum().backward()
threads = [threading.Thread(target=train) for _ in range(2)]
for thread in threads:
    thread.start()
for _ in range(60):
    with layerprof.Profile(model):
        time.sleep(0.005)
done.append(True)
print(layerprof._torch.threads.Gate.has_timed_out)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_a_pending_backward_pass_survives_and_the_input_keeps_its_history():
    model, source = Block(), X.clone().requires_grad_()
    x = source * 2
    pending = model(x).sum()
    layerprof.profile(model, x, backward=True, runs=2)
    assert source.grad is None
    pending.backward()
    assert source.grad.abs().sum() > 0


def test_it_measures_for_as_long_as_it_is_told_to():
    start = time.perf_counter()
    result = result_of(layerprof.profile(Sleep(2), X, time=0.3))
    assert time.perf_counter() - start >= 0.3
    assert (result["stopped_by"], result["source"]) == ("time", "torch")
    assert result["wall_ms"]["mean"] >= 2
    assert result["first_run_ms"] >= 2
    assert result["runtime_version"] == torch.__version__


@pytest.mark.parametrize("ops", [True, False])
def test_a_report_is_saved_whole_and_leaves_no_other_file(ops, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    report = layerprof.profile(Block(), X, backward=True, runs=3, ops=ops)
    assert list(tmp_path.iterdir()) == []
    report.save(tmp_path / "step.lprof")
    assert layerprof.load(tmp_path / "step.lprof").to_dict() == report.to_dict()
    context = json.loads(gzip.decompress((tmp_path / "step.lprof").read_bytes()).splitlines()[1])
    assert min(context["profile"]["reference_gflops"]) > 0
    assert "| Layer |" in report._repr_markdown_()
    assert "first" in set(report.to_pandas("layers")["path"])


def test_the_layer_clock_takes_no_more_memory_for_more_calls():
    script = """
import resource, torch, layerprof
model, x = torch.nn.Sequential(*(torch.nn.Identity() for _ in range(100))), torch.rand(1)
with layerprof.Profile(model, ops=False) as block:
    for rounds in (100, 5000):
        for _ in range(rounds):
            model(x)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(int(block.report().to_dict()["results"][0]["layers"][-1]["calls"]))
"""
    early_kb, late_kb, calls = map(
        int, subprocess.check_output([sys.executable, "-c", script]).split()
    )
    assert calls == 5100
    assert late_kb - early_kb < 1000  # Under two bytes a call.


ORDERS = list(itertools.permutations(["layerprof", "torch", "onnx", "onnxruntime"]))


@pytest.mark.parametrize(
    "order",
    [
        pytest.param(order, marks=[] if order in (ORDERS[0], ORDERS[-1]) else [pytest.mark.slow])
        for order in ORDERS
    ],
    ids="-".join,
)
def test_it_works_in_any_order_of_imports(order):
    script = f"""
import sys
for name in {order}:
    had_torch = "torch" in sys.modules
    __import__(name)
    assert name != "layerprof" or had_torch == ("torch" in sys.modules)
import layerprof, torch
print(layerprof.profile(torch.nn.Sequential(torch.nn.Tanh()), torch.rand(3), runs=2))
assert "torch._inductor.graph" not in sys.modules
"""
    variables = dict(os.environ)
    if order.index("torch") > min(order.index("onnx"), order.index("onnxruntime")):
        # With or without us, conda's PyTorch fails after a wheel has loaded the system's libstdc++.
        variables["LD_LIBRARY_PATH"] = f"{sys.prefix}/lib"
    assert b"Tanh" in subprocess.check_output([sys.executable, "-c", script], env=variables)


def test_kinetos_usdt_lines_are_hidden_and_no_other_output_is(capfd, monkeypatch):
    """Only the newest PyTorch logs them, so this test also writes one as Kineto does."""
    library = ctypes.CDLL("libstdc++.so.6")
    cerr = ctypes.byref(ctypes.c_char.in_dll(library, "_ZSt4cerr"))

    def log(message):  # std::cerr << message << std::endl
        library._ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc(cerr, message)
        library._ZSt4endlIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_(cerr)

    def noisy(original):
        def call(*arguments):
            log(b"USDT:2026-01-01 1:1 Handler.cpp:39] profiler")
            log(b"ERROR: from Kineto")
            other = threading.Thread(target=log, args=[b"USDT: from another thread"])
            other.start()
            other.join()
            return original(*arguments)

        return call

    kineto = torch.autograd.profiler.profile
    for name in ("__enter__", "__exit__"):
        monkeypatch.setattr(kineto, name, noisy(getattr(kineto, name)))
    with layerprof.Profile(Block()):
        log(b"USDT: from the block")
    around = ["ERROR: from Kineto", "USDT: from another thread"]
    assert capfd.readouterr().err.splitlines() == [*around, "USDT: from the block", *around]
