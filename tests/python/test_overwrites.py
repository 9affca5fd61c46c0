"""No output replaces an input or another output, and our own reports are never taken for input."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx_text
import pytest
from program import QUICK, output_of, refusal, results_of

import layerprof

TABLE = "layer,time (ms)\nconv,1.5\nfc,2.5\n"
PRODUCT = "g (float[8, 64] x) => (float[8, 64] y) { y = MatMul(x, w) }"


@pytest.fixture(autouse=True)
def _files(scratch):
    Path("traces").mkdir()
    for name in ("a.csv", "b.csv", "traces/a.csv", "traces/b.csv"):
        Path(name).write_text(TABLE)
    model = onnx_text.parse(PRODUCT, {"w": (64, 64)})
    onnx.save(model, "net.onnx", save_as_external_data=True, location="weights.txt")
    np.save("x.npy", np.ones((8, 64), np.float32))
    Path("net.json").write_text("a plan")
    Path("profile.json").write_text(
        '[{"cat":"Node","pid":1,"tid":1,"dur":9,"ts":1,"ph":"X","name":"MatMul_0_kernel_time",'
        '"args":{"op_name":"MatMul"}}]'
    )
    for name in ("a.csv", "net.onnx", "x.npy"):
        Path(f"soft-{name}.md").symlink_to(name)
        os.link(name, f"hard-{name}.md")
    Path("dangling.json").symlink_to("new.md")
    Path("here").symlink_to(".")


def contents():
    files = [path for path in Path().glob("*") if path.is_file()] + list(Path("traces").iterdir())
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    "line",
    [
        "show a.csv -o a.csv",
        "show b.csv a.csv -o traces/../a.csv",
        "show a.csv -o here/a.csv",
        "show a.csv -o soft-a.csv.md",
        "show soft-a.csv.md -o a.csv",
        "show a.csv -o hard-a.csv.md",
        "show - -o a.csv < a.csv",
        "show /dev/stdin -o a.csv < a.csv",
        "show a.csv >> a.csv",
        "show traces -o traces/b.csv",
        "show profile.json --model net.onnx -o soft-net.onnx.md",
        "show profile.json --model net.onnx -o weights.txt",
        "compare a.csv b.csv -o a.csv",
        "compare a.csv traces -o traces/a.csv",
        "run net.onnx -o hard-net.onnx.md",
        "run net.onnx -o weights.txt",
        "run net.onnx --input x=x.npy -o soft-x.npy.md",
        "run net.onnx --backend native --plan net.json -o net.json",
        "run net.onnx --custom-ops a.csv -o a.csv",
        "tune net.onnx --plan net.onnx",
        "tune net.onnx --plan weights.txt",
        "tune net.onnx --input x.npy --plan x.npy",
        "tune net.onnx --plan new.json -o new.json",
        "show a.csv -o new.md -o ./new.md",
        "show a.csv -o new.md -o dangling.json",
        "show a.csv -o b.csv >> b.csv",
    ],
)
def test_a_file_is_never_overwritten_by_the_command_that_needs_it(line):
    before = contents()
    finished = subprocess.run(
        f"layerprof {line}", shell=True, capture_output=True, text=True, check=False
    )
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "would overwrite" in finished.stderr or "the same file" in finished.stderr
    assert contents() == before


def test_other_files_may_be_replaced_and_a_device_named_twice():
    for name in ("null.md", "null.json"):
        Path(name).symlink_to("/dev/null")
    output_of("show", "a.csv", "-o", "b.csv", "-o", "null.md", "-o", "null.json")
    assert Path("b.csv").read_text() != TABLE


def test_reports_in_a_folder_of_profiles_are_passed_over():
    endings = ("html", "json", "csv", "md", "txt")
    expected = results_of("show", "traces")
    for _ in range(2):
        output_of("show", "traces", *(f"--output=traces/report.{one}" for one in endings))
        output_of("compare", "a.csv", "traces", *(f"-otraces/changes.{one}" for one in endings))
        subprocess.run("layerprof show traces > traces/printed", shell=True, check=True)
    output_of("run", "net.onnx", *QUICK, *(f"--output=traces/run.{one}" for one in endings))
    assert results_of("show", "traces") == expected
    assert "2 and 2 repeats" in str(layerprof.compare("traces", "traces"))

    for name in ("a.csv", "b.csv"):
        Path("traces", name).unlink()
    assert "no profiles" in refusal("show", "traces")
