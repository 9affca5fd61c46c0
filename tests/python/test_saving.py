"""Nothing that Python saves may replace a file that the report was made from."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx_text
import pytest

import layerprof

TABLE = "layer,time (ms)\nstem,1.5\nhead,2.5\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_refused(report, path):
    before = Path(path).read_bytes()
    with pytest.raises(layerprof.Error, match="overwrite"):
        report.save(path)
    assert Path(path).read_bytes() == before


def test_a_loaded_file_is_safe_under_any_name(monkeypatch):
    Path("times.csv").write_text(TABLE)
    report = layerprof.load("times.csv")
    Path("soft.json").symlink_to("times.csv")
    os.link("times.csv", "hard.md")
    Path("below").mkdir()
    monkeypatch.chdir("below")
    for path in ("../times.csv", "../soft.json", "../hard.md"):
        assert_refused(report, path)
    for _ in range(2):  # It has the input's name, and is another file.
        report.save("times.csv")


def test_the_files_of_a_folder_and_both_sides_of_a_comparison_are_safe():
    Path("repeats").mkdir()
    for name in ("repeats/1.csv", "repeats/2.csv", "after.csv"):
        Path(name).write_text(TABLE)
    assert_refused(layerprof.load("repeats"), "repeats/2.csv")
    comparison = layerprof.compare("repeats", layerprof.load("after.csv"))
    for path in ("repeats/1.csv", "after.csv"):
        assert_refused(comparison, path)


def test_a_model_and_its_data_are_safe():
    onnx_text.chain(Path("net.onnx"), 2)
    np.save("x.npy", np.ones((1, 4), np.float32))
    report = layerprof.run("net.onnx", inputs={"t0": "x.npy"}, runs=2, warmup=0, threads=1)
    for name, target in {"model.json": "net.onnx", "data.json": "x.npy"}.items():
        Path(name).symlink_to(target)
        assert_refused(report, name)


@pytest.mark.parametrize(
    ("output", "arguments", "variables"),
    [
        ("link.txt", [], {}),
        ("data.json", ["data.json"], {}),
        ("./data.json", ["--config=data.json"], {}),
        ("data{rank}.json", ["data1.json"], {"RANK": "1", "WORLD_SIZE": "2"}),
    ],
)
def test_a_script_and_its_arguments_are_safe_and_it_does_not_start(output, arguments, variables):
    files = {"train.py": "print('ran')", "data.json": "{}", "data1.json": "{}"}
    for name, text in files.items():
        Path(name).write_text(text)
    Path("link.txt").symlink_to("train.py")
    command = [sys.executable, "-m", "layerprof", "-o", output, "train.py", *arguments]
    finished = subprocess.run(
        command, env={**os.environ, **variables}, capture_output=True, text=True, check=False
    )
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "overwrite" in finished.stderr
    assert {name: Path(name).read_text() for name in files} == files


def test_a_file_that_the_script_writes_is_kept_and_so_is_the_profile():
    Path("train.py").write_text(
        "import sys, torch\n"
        "torch.nn.Linear(2, 2)(torch.rand(2))\n"
        "open(sys.argv[1], 'w').write('accuracy')"
    )
    command = [sys.executable, "-m", "layerprof", "--no-ops", "-o", "a.json", "train.py", "a.json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (finished.returncode, Path("a.json").read_text()) == (1, "accuracy")
    assert "Linear" in str(layerprof.load(finished.stderr.split()[-1]))
