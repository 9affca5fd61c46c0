"""`layerprof compare`. How often it is right on a real machine is measured in bench/."""

import csv
import io
import json

import made_profiles
import numpy as np
import onnx_text
import pytest
from program import QUICK, call, output_of, refusal

import layerprof


def table(path, **times):
    path.parent.mkdir(exist_ok=True)
    path.write_text("layer,time (ms)\n" + "".join(f"{name},{ms}\n" for name, ms in times.items()))
    return path


def changes_of(*arguments):
    return json.loads(output_of("compare", *arguments, "--format", "json"))["changes"]


def test_the_largest_change_comes_first_and_the_gate_trips_only_when_sure(tmp_path):
    before = table(tmp_path / "before.csv", a=10, b=10, c=10, d=10, gone=1)
    after = table(tmp_path / "after.csv", a=10, b=30, c=10.5, d=5, new=2)
    verdicts = [(change["path"], change["verdict"]) for change in changes_of(before, after)]
    assert verdicts == [
        ("", "slower"),
        ("b", "slower"),
        ("d", "faster"),
        ("new", "added"),
        ("gone", "removed"),
        ("c", "same"),
        ("a", "same"),
    ]
    statuses = [
        call("compare", before, after, "--fail-above", limit).returncode for limit in (5, 30)
    ]
    assert statuses == [3, 0]
    assert call("compare", after, before, "--fail-above", "0").returncode == 0

    markdown = output_of("compare", before, after, "--format", "markdown")
    assert "| b | 10.0 | 30.0 | +20.0 | 3.00x | slower |" in markdown
    rows = csv.DictReader(io.StringIO(output_of("compare", before, after, "--format", "csv")))
    assert [(row["path"], row["verdict"]) for row in rows] == verdicts


def test_repeats_show_a_change_that_one_pair_cannot(tmp_path):
    for index, speed in enumerate([1, 1.01, 0.99, 1.005]):
        table(tmp_path / "before" / f"{index}.csv", a=10 * speed, b=10 * speed, c=10 * speed)
        table(tmp_path / "after" / f"{index}.csv", a=10 * speed, b=11.2 * speed, c=10 * speed)
    one_pair = changes_of(tmp_path / "before/0.csv", tmp_path / "after/0.csv")
    assert {change["verdict"] for change in one_pair} == {"same"}
    repeated = changes_of(tmp_path / "before", tmp_path / "after")
    assert [change["path"] for change in repeated if change["verdict"] == "slower"] == ["", "b"]
    assert (
        layerprof.compare(tmp_path / "before", tmp_path / "after").to_dict()["changes"] == repeated
    )


def test_across_sources_a_fused_node_faces_the_sum_of_the_other_sides_layers(tmp_path):
    fused = layerprof.run(demo=True, shapes="1x1x32x32", runs=3)
    (tmp_path / "pytorch.txt").write_text(
        "Module | Self CPU total | CPU total\nESPCN | |\n"
        "├── conv1 | 1.000ms | 1.000ms\n├── relu1 | 500.000us | 500.000us\n"
        "├── conv2 | 4.000ms | 4.000ms\n└── relu2 | 250.000us | 250.000us\n"
    )
    changes = layerprof.compare(tmp_path / "pytorch.txt", fused).to_pandas("changes")
    conv2 = changes.set_index("path").loc["conv2"]
    assert (conv2["before_ms"], conv2["merged"], conv2["after_kernel"]) == (4.25, ["relu2"], "Conv")


def test_sweeps_are_compared_shape_by_shape(tmp_path):
    for name, batches in (("a", "1,2,3"), ("b", "3,1")):
        flags = (
            "--shape",
            "1x1x16x16",
            "--dim",
            f"batch={batches}",
            "-o",
            tmp_path / f"{name}.lprof",
        )
        output_of("run", "--demo", *QUICK, *flags)
    report = layerprof.compare(tmp_path / "a.lprof", tmp_path / "b.lprof").to_dict()
    assert [result["batch"] for result in report["results"]] == [1, 1, 3, 3]


def test_a_gate_fails_if_a_shape_no_longer_runs(tmp_path):
    graph = "g (float[n] x) => (float[?, ?] y) { folded = Reshape(x, size) y = Sin(folded) }"
    for name, width in (("old", 2), ("new", 4)):
        model = onnx_text.save(tmp_path / "a.onnx", graph, {"size": np.array([-1, width])})
        call("run", model, "--dim", "n=8,6", *QUICK, "-o", tmp_path / f"{name}.lprof")
    old, new = tmp_path / "old.lprof", tmp_path / "new.lprof"
    broken = call("compare", old, new, "--fail-above", "1e9")
    assert broken.returncode == 1
    assert "the gate fails: n=6 in new.lprof failed" in broken.stderr
    mended = call("compare", new, old, "--fail-above", "1e9")
    assert mended.returncode == 0
    assert "n=6 in new.lprof failed" in mended.stderr
    assert "n=6 in new.lprof failed" in output_of("compare", old, new, "--format", "json")


@pytest.mark.parametrize(
    ("reference_gflops", "status", "words"),
    [
        (90, 3, "surely more than 5% slower"),
        (62, 0, "machine itself was slower"),
        (None, 0, "tell"),
    ],
)
def test_a_gate_tells_the_model_from_the_machine(reference_gflops, status, words, tmp_path):
    def save(name, ms, speed):
        times = {f"block{index}": ms for index in range(20)}
        lines = made_profiles.network(times, reference_gflops=[speed] * 5 if speed else [])
        return made_profiles.save(tmp_path / name, lines)

    sides = save("old.lprof", 10.0, 90), save("new.lprof", 14.5, reference_gflops)
    finished = call("compare", *sides, "--fail-above", "5")
    assert finished.returncode == status
    assert words in finished.stderr
    assert ("cannot tell" in finished.stderr) == (status == 0)


def test_sides_that_cannot_be_compared(tmp_path):
    first, second = table(tmp_path / "a.csv", a=1, b=2), table(tmp_path / "b.csv", c=1, d=2)
    assert "in common" in refusal("compare", first, second)
    (tmp_path / "empty").mkdir()
    assert "no profiles" in refusal("compare", first, tmp_path / "empty")
    assert "percentage" in refusal("compare", first, first, "--fail-above", "much", status=2)
    with pytest.raises(layerprof.Error, match="in common"):
        layerprof.compare(first, second)
