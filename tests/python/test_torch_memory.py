"""Who holds PyTorch's memory, against counts that use only PyTorch's own hooks."""

import gc
import weakref

import pytest
import torch
from memory_count import count_step, saved_bytes, size_of
from program import findings_of, in_one_line, layers_of, results_of
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_support import is_unpatched, result_of

import layerprof

WIDTH = 64


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        return self.norm(x + self.mlp(x))


class Net(nn.Module):
    checkpoints = 0  # How many of the first blocks.

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(8))

    def forward(self, x):
        for index, block in enumerate(self.blocks):
            x = checkpoint(block, x, use_reentrant=False) if index < self.checkpoints else block(x)
        return x


def measure(model, x, **options):
    return result_of(layerprof.profile(model, x, runs=1, warmup=1, **options))


def test_a_training_step_holds_weights_state_and_what_backward_needs():
    model, x = Net(), torch.rand(2048, WIDTH)
    result = measure(model, x, optimizer=torch.optim.AdamW(model.parameters()))
    memory, weights = result["memory"], size_of(model.parameters())
    step_counters = 4 * len(list(model.parameters()))
    assert (memory["weights_bytes"], memory["optimizer_bytes"]) == (
        weights,
        2 * weights + step_counters,
    )
    assert memory["activations_bytes"] == pytest.approx(
        saved_bytes(model, lambda: model(x)), rel=0.05
    )
    assert result["peak"]["pass"] == "backward"
    gelu = layers_of(result)["blocks.2.mlp.1"]
    assert (gelu["bytes_at_peak"], gelu["weight_bytes"]) == (2048 * 4 * WIDTH * 4, 0)
    (row,) = (row for row in result["tensors"] if row["layer"] == "blocks.2.mlp.1")
    assert (row["name"], row["shape"], row["type"]) == ("aten::gelu", [2048, 256], "float32")
    assert (
        result["peak_memory_bytes"] == memory["peak_bytes"] - 3 * weights - step_counters - x.nbytes
    )


def test_with_a_small_batch_the_peak_has_every_gradient():
    model = nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 512))
    result = measure(model, torch.rand(1, 512), optimizer=torch.optim.AdamW(model.parameters()))
    assert result["peak"]["layer"] == "(optimizer)"
    assert result["memory"]["gradients_bytes"] == size_of(model.parameters())
    assert layers_of(result)["1"]["bytes_at_peak"] == pytest.approx(4 * 513 * 512 * 4, abs=2100)


def test_a_tied_weight_is_counted_once():
    model = nn.Sequential(nn.Embedding(100, 8), nn.Linear(8, 100, bias=False))
    model[1].weight = model[0].weight
    assert measure(model, torch.tensor([1]))["memory"]["weights_bytes"] == 3200


def test_checkpointing_saves_what_the_finding_says():
    model, x = Net(), torch.rand(2048, WIDTH)
    before = measure(model, x, backward=True)
    (finding,) = findings_of(before, "memory-peak")
    assert finding["rows"] == ["blocks.*"]
    model.checkpoints = 8
    after = measure(model, x, backward=True)
    saved = before["memory"]["peak_bytes"] - after["memory"]["peak_bytes"]
    assert finding["bytes"] == pytest.approx(saved, rel=0.05)
    assert findings_of(after, "memory-peak") == []
    outputs = []  # A training loop still has its output during the backward pass.
    step = count_step(model, lambda: outputs.append(model(x)) or outputs[0].mean())
    counted = step["activations"] + x.nbytes
    assert after["memory"]["activations_bytes"] == pytest.approx(counted, rel=0.05)


def test_a_forecast_follows_the_peak_from_the_optimizer_to_the_activations(tmp_path):
    model = nn.Sequential(*(nn.Linear(256, 256) for _ in range(4)))
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in (1, 2, 4, 32):
        report = layerprof.profile(model, torch.rand(batch, 32, 256), runs=1, optimizer=optimizer)
        report.save(tmp_path / f"{batch}.lprof")
    small = results_of("show", *(tmp_path / f"{batch}.lprof" for batch in (1, 2, 4)))
    (large,) = results_of("show", tmp_path / "32.lprof")
    assert (small[-1]["peak"]["layer"], large["peak"]["pass"]) == ("(optimizer)", "backward")
    expected = {point["size"]: point["peak_bytes"] for point in small[-1]["forecast"]["points"]}
    assert expected[32] == pytest.approx(large["memory"]["peak_bytes"], rel=0.05)


def test_a_block_counts_what_was_there_before_it_for_as_long_as_that_lasts():
    model, x = nn.Linear(512, 512, bias=False), torch.rand(4096, 512)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    model(x).sum().backward()
    optimizer.step()
    with layerprof.Profile(model, profile_memory=True) as kept:
        model(x)
    with layerprof.Profile(model, profile_memory=True) as freed:
        optimizer.zero_grad()
        model(x)
    sizes = ["weights_bytes", "gradients_bytes", "optimizer_bytes", "activations_bytes"]
    assert [result_of(kept.report())["memory"][name] for name in sizes] == [2**20] * 3 + [2**23]
    assert result_of(freed.report())["memory"]["gradients_bytes"] == 0
    assert is_unpatched()


def test_recording_keeps_no_tensor_alive():
    model = nn.Linear(8, 8)
    with layerprof.Profile(model, profile_memory=True):
        model(torch.rand(8)).sum().backward()
        gradient = weakref.ref(model.weight.grad.untyped_storage())
        model.zero_grad()
        gc.collect()
        assert gradient() is None


def test_a_generation_holds_its_cache():
    import transformers

    config = transformers.GPT2Config(n_layer=2, n_embd=64, n_head=2, vocab_size=99, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval()
    report = layerprof.profile_generation(model, prompt=200, generate=3, runs=2, warmup=0)
    _, decode = report.to_dict()["results"]
    one_layer = 2 * 203 * 64 * 4
    assert 2 * one_layer <= decode["memory"]["cache_bytes"] <= 2.6 * one_layer
    assert decode["memory"]["weights_bytes"] == size_of([*model.parameters(), *model.buffers()])


class Attention(nn.Module):
    is_fused = False

    def forward(self, x):
        if self.is_fused:
            return nn.functional.scaled_dot_product_attention(x, x, x)
        return (x @ x.transpose(-1, -2) / 4).softmax(-1) @ x


class Scorer(nn.Module):
    tokens_scored = 1024

    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(8000, 16), nn.Linear(16, 8000)

    def forward(self, tokens):
        return self.head(self.table(tokens)[:, -self.tokens_scored :])


@pytest.mark.parametrize(
    ("model", "x", "change", "words"),
    [
        (Attention(), torch.rand(1, 4, 1024, 16), ("is_fused", True), "score matrices"),
        (Scorer(), torch.zeros(1, 1024, dtype=torch.long), ("tokens_scored", 1), "logits"),
    ],
)
def test_following_the_advice_saves_what_it_says(model, x, change, words):
    before = measure(model, x)
    (finding,) = findings_of(before, "memory-peak")
    assert words in finding["text"]
    setattr(model, *change)
    saved = before["memory"]["peak_bytes"] - measure(model, x)["memory"]["peak_bytes"]
    assert finding["bytes"] == pytest.approx(saved, rel=0.1)


def test_a_large_optimizer_state_is_a_finding():
    model, x = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(5))), torch.rand(1, 1024)
    before = measure(model, x, optimizer=torch.optim.AdamW(model.parameters()))
    (finding,) = findings_of(before, "memory-peak")
    after = measure(model, x, optimizer=torch.optim.Adafactor(model.parameters()))
    saved = before["memory"]["peak_bytes"] - after["memory"]["peak_bytes"]
    assert finding["bytes"] == pytest.approx(saved, rel=0.2)


class Greedy(nn.Module):
    def forward(self, x):
        return x + torch.empty(2**50, dtype=torch.uint8).sum()


@pytest.mark.parametrize("options", [{"profile_memory": True}, {}, {"ops": False}])
def test_after_running_out_the_report_names_who_asked_and_who_held(options, capsys):
    net, x = Net(), torch.rand(256, WIDTH)
    model = nn.Sequential(net, Greedy())
    with pytest.raises(RuntimeError, match="allocate"), layerprof.Profile(model, **options) as prof:
        model(x)
    assert "Out of memory: 1 (Greedy) asked for 1.13 PB" in in_one_line(capsys.readouterr().err)
    result = result_of(prof.report())
    peak = result["peak"]
    assert (peak["out_of_memory"], peak["layer"], peak["refused_bytes"]) == (True, "1", 2**50)
    assert result["memory"]["weights_bytes"] == size_of(model.parameters())
    assert result["memory"]["activations_bytes"] == pytest.approx(
        saved_bytes(net, lambda: net(x)), rel=0.02
    )
    if options != {"ops": False}:
        block = layers_of(result)["0.blocks.3"]
        assert block["bytes_at_peak"] - block["weight_bytes"] == pytest.approx(
            10 * x.nbytes, rel=0.01
        )


@pytest.mark.parametrize("failing", range(2, 8))
def test_checkpointing_is_advised_whichever_block_runs_out(failing):
    net, x = Net(), torch.rand(8192, WIDTH)
    net.blocks[failing].register_forward_pre_hook(lambda _, inputs: Greedy().forward(*inputs))
    with pytest.raises(RuntimeError), layerprof.Profile(net, profile_memory=True) as prof:
        net(x)
    findings = result_of(prof.report())["findings"]
    (finding,) = (one for one in findings if "checkpointing the" in one["text"])
    # One finished block is held whole. Each of the others keeps one tensor of its ten.
    assert finding["bytes"] == pytest.approx(9 * x.nbytes * (failing - 1), rel=0.1)


@pytest.mark.parametrize("options", [{"profile_memory": True}, {}])
def test_after_running_out_the_advice_frees_what_it_says(options):
    def run_out(rows, checkpoints):
        net, x = Net(), torch.rand(rows, WIDTH)
        net.checkpoints = checkpoints
        model = nn.Sequential(net, Greedy())
        with pytest.raises(RuntimeError), layerprof.Profile(model, **options) as prof:
            model(x)
        return result_of(prof.report())

    before = run_out(8192, 0)
    held = before["memory"]["peak_bytes"]
    checkpointing, smaller_batch = before["findings"]
    assert "checkpointing the 8 blocks" in checkpointing["text"]
    # One block is computed again in the backward pass, which the failed run never reached.
    one_block = 9 * 8192 * WIDTH * 4
    after = run_out(8192, 8)
    freed = held - after["memory"]["peak_bytes"] - one_block
    assert checkpointing["bytes"] == pytest.approx(freed, rel=0.15)
    assert not any("checkpointing" in finding["text"] for finding in after["findings"])
    freed = held - run_out(4096, 0)["memory"]["peak_bytes"]
    assert smaller_batch["bytes"] == pytest.approx(freed, rel=0.05)


def test_another_error_is_no_failure_of_memory(capsys):
    model = nn.Linear(2, 2)
    with pytest.raises(RuntimeError), layerprof.Profile(model) as prof:
        model(torch.rand(3))
    assert (result_of(prof.report())["memory"], capsys.readouterr().err) == (None, "")
    assert "profile_memory=True" in prof.report().table("memory")


def test_torch_profilers_trace_has_only_what_it_saw_allocated(tmp_path):
    model, x = Net(), torch.rand(1, WIDTH)
    optimizer = torch.optim.Adam(model.parameters())
    with torch.profiler.profile(profile_memory=True, record_shapes=True) as profiler:
        model(x).sum().backward()
        optimizer.step()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    report = layerprof.load(tmp_path / "trace.json")
    memory, weights = result_of(report)["memory"], size_of(model.parameters())
    assert (memory["weights_bytes"], memory["gradients_bytes"]) == (None, weights)
    assert memory["optimizer_bytes"] == pytest.approx(2 * weights, rel=0.001)
    assert "of what was allocated while recording" in in_one_line(str(report))
