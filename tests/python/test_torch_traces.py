"""GPU time reaches the right layers, on real traces from `shared/corpus`.

PyTorch's ranges for modules are renamed to ours, so that each trace looks like our own recording.
"""

import bisect
import gzip
import json
from collections import Counter, defaultdict

import pytest
from program import assert_adds_up, layers_of
from skips import CORPUS, NO_CORPUS

import layerprof
from layerprof import _program

pytestmark = pytest.mark.skipif(not CORPUS.exists(), reason=NO_CORPUS)
TRACES = CORPUS / "kineto"
GPU_WORK = ("kernel", "gpu_memcpy", "gpu_memset")


def as_our_recording(name, folder):
    events = json.loads(gzip.decompress((TRACES / name).read_bytes()))["traceEvents"]
    events = [event for event in events if event.get("ph") == "X" and event["cat"] != "Trace"]
    calls = [event for event in events if event["name"].startswith("nn.Module: ")]
    numbers = {}
    for call in calls:
        call["path"] = call["name"].removeprefix("nn.Module: ")
        number = numbers.setdefault(call["path"], len(numbers))
        call.update(name=f"layerprof:m:{number}", cat="cpu_op")
    events = [event for event in events if event["cat"] != "python_function"]
    start = min(event["ts"] for event in events) - 10
    end = max(event["ts"] + event["dur"] for event in events) + 10
    for marker, time in (("layerprof:begin", start), ("layerprof:end", end)):
        events.append({**calls[0], "name": marker, "ts": time, "dur": 1})
    (folder / "trace.json").write_text(json.dumps({"traceEvents": events}, indent=1))
    module = {"type": "Module", "is_wrapper": False, "packed_weight": [], "packed_settings": []}
    manifest = {
        "context": {"subject": "Model", "source": "torch", "device": "GPU"},
        "modules": [{**module, "path": path} for path in numbers],
        "uses_gpu": True,
        "compiler": None,
        "traces": [str(folder / "trace.json")],
        **{key: [] for key in ("graphs", "clock_runs", "plain_run_times")},
    }
    finished = _program.call(["torch", "assemble"], json.dumps(manifest).encode())
    assert finished.returncode == 0, finished.stderr
    return events, calls, layerprof.Report(finished.stdout)


def gpu_ms_by_layer(events, calls):
    """Worked out the slow way: from kernel to launch, and from there, or from the forward operator
    of the backward function around it, to the innermost module."""

    def innermost(by_thread, event):
        ranges = by_thread[event["tid"]]
        last = bisect.bisect_right(ranges, event["ts"], key=lambda one: one["ts"])
        return next(
            (one for one in reversed(ranges[:last]) if one["ts"] + one["dur"] > event["ts"]), None
        )

    def index(ranges):
        by_thread = defaultdict(list)
        for one in sorted(ranges, key=lambda one: (one["ts"], -one["dur"])):
            by_thread[one["tid"]].append(one)
        return by_thread

    numbered = sorted(
        (e for e in events if "Sequence number" in e.get("args", {})), key=lambda e: e["ts"]
    )
    forwards = {e["args"]["Sequence number"]: e for e in numbered if not e["args"]["Fwd thread id"]}
    modules, backwards = index(calls), index(e for e in numbered if e["args"]["Fwd thread id"])
    launches = {
        e["args"]["correlation"]: e for e in events if e["cat"].endswith(("_runtime", "_driver"))
    }
    times = Counter()
    for kernel in events:
        if kernel["cat"] not in GPU_WORK or "ccl" in kernel["name"].lower():
            continue
        cause = launches.get(kernel["args"]["correlation"])
        is_in_module = cause and innermost(modules, cause)  # Checkpointing calls them in backward.
        if backward := cause and not is_in_module and innermost(backwards, cause):
            cause = forwards.get(backward["args"]["Sequence number"])
        if module := cause and innermost(modules, cause):
            times[module["path"]] += kernel["dur"] / 1000
    return times


@pytest.mark.parametrize("name", ["h100_bert", "mi300_bert", "mi300_resnet_training"])
def test_kernels_stand_under_the_layers_and_operators_that_launched_them(name, tmp_path):
    events, calls, report = as_our_recording(f"{name}.json.gz", tmp_path)
    (result,) = report.to_dict()["results"]
    assert_adds_up(result)
    expected = gpu_ms_by_layer(events, calls)
    layers = {path: row for path, row in layers_of(result).items() if path and "(" not in path}
    found = {path: row["device_self_ms"] for path, row in layers.items() if row["device_self_ms"]}
    assert len(found) > 20
    assert found == pytest.approx(dict(expected), rel=1e-3)

    under_operators = Counter()
    for op in result["layer_ops"]:
        under_operators[op["layer"]] += sum(kernel["total_ms"] for kernel in op["kernels"])
    assert {path: under_operators[path] for path in found} == pytest.approx(found)
    assert "Self CUDA" in report.table("ops")

    table = _program.output_of(["torch", "table", "--cuda"], report._profile)
    assert table.split("\n")[0].split(" | ")[3].strip() == "Self CUDA total"
    listed = json.loads(_program.output_of(["torch", "calls"], report._profile))
    assert any(op["kernels"] for call in listed for op in call["operators"])
