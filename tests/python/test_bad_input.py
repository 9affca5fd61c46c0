"""Each mistake gets one message that names the cause, and leaves nothing behind."""

import random
import resource
import signal
import subprocess
import time
import zipfile

import numpy as np
import onnx_text
import pytest
from program import QUICK, call, refusal

RESHAPE = """g (float[n] x) => (float[2, 3] y) { ["fold"] y = Reshape(x, size) }"""

pytestmark = pytest.mark.usefixtures("scratch")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"just some words\n", "is not an ONNX model"),
        (b"PK\x03\x04checkpoint", "torch.onnx.export"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x14\x00\x00\x00ORTM\x00\x00", ".ort format"),
    ],
)
def test_a_file_that_is_no_model(content, cause, tmp_path):
    (tmp_path / "a.onnx").write_bytes(content)
    assert cause in refusal("run", "a.onnx")


def test_no_file(tmp_path):
    assert "absent.onnx: No such file" in refusal("run", "absent.onnx")
    assert "is a folder" in refusal("run", tmp_path)


@pytest.mark.parametrize("kept", [2, 100, 100_000, -4])
def test_a_truncated_model(kept, exported, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(exported("espcn").read_bytes()[:kept])
    assert "cut off" in refusal("run", "cut.onnx")


def test_one_file_over_two_gigabytes(tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(3 << 30)
    assert "external data" in refusal("run", "huge.onnx")


def test_no_damage_to_a_model_crashes_the_program(tmp_path):
    graph = """g (float[1, 2, h, 4] x, int64[n] ids) => (float[?, ?] y) {
      c = Conv <pads = [1, 1, 1, 1], strides = [1, 1]> (x, w)
      p = MaxPool <kernel_shape = [2, 2]> (c)
      r = Reshape(p, size)
      y = Gather <axis = 1> (r, ids)
    }"""
    weights = {"w": (1, 2, 1, 1), "size": np.array([1, -1])}
    whole = onnx_text.parse(graph, weights).SerializeToString()
    chance = random.Random(0)
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.choice([0, 1, 2, 127, chance.randrange(256)])
        (tmp_path / "damaged.onnx").write_bytes(damaged)
        finished = call("run", "damaged.onnx", "--runs", "1", "--warmup", "0")
        assert finished.returncode in (0, 1, 2), damaged
        assert len(finished.stderr.splitlines()) == min(finished.returncode, 1), damaged


@pytest.mark.parametrize("op", ["Frobnicate", "acme.Frobnicate"])
def test_an_unsupported_operator(op):
    onnx_text.save("a.onnx", f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}", domains=["acme"])
    message = refusal("run", "a.onnx")
    assert "Frobnicate" in message
    assert "--custom-ops" in message


def test_an_opset_from_the_future():
    onnx_text.save("a.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }", opset=99)
    assert "newer onnxruntime" in refusal("run", "a.onnx")


def test_a_shape_that_the_model_rejects():
    onnx_text.save("a.onnx", RESHAPE, {"size": np.array([2, 3])})
    message = refusal("run", "a.onnx", "--shape", "7")
    assert all(part in message for part in ("at 7", "'fold'", "cannot be reshaped", "--shape"))
    assert "onnxruntime::" not in message


def test_a_shape_that_cannot_fit_in_memory():
    assert "needs at least" in refusal("run", "--demo", "--shape", "100000x1x4096x4096")
    assert "needs at least" in refusal("run", "--demo", "--shape", f"{2**62}x1x{2**62}x9")


def test_memory_that_runs_out_on_the_way(tmp_path):
    graph = "g (int64[1] size) => (float[?] y) { filled = ConstantOfShape(size) y = Sin(filled) }"
    np.save(tmp_path / "size.npy", np.array([2**38]))
    message = refusal("run", onnx_text.save("a.onnx", graph), "--input", "size.npy")
    assert "does not fit in memory" in message


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--shape", "image=1x1x8x8"], 2, "no input 'image'; it has 'input'"),
        (["--shape", "1x3x8x8"], 1, "batch x 1 x height x width"),
        (["--shape", "1xfourx8"], 2, "is not a shape"),
        (["--dim", "depth=2"], 2, "it has batch, height, width"),
        (["--backend", "ort:cuda"], 1, "onnxruntime-gpu"),
        (["--backend", "tvm"], 2, "no such back end"),
        (["--precision", "fp16"], 2, "convert the model"),
        (["--provider-option", "a=b"], 2, "--session-option"),
        (["--custom-ops", "absent.so"], 1, "--custom-ops absent.so"),
        (["--input", "absent.npy"], 1, "absent.npy: No such file"),
        (["--sort", "colour"], 2, "total_ms"),
    ],
)
def test_a_wrong_flag(flags, status, cause):
    assert cause in refusal("run", "--demo", *flags, status=status)


def test_wrong_data(tmp_path):
    model = onnx_text.save("a.onnx", "g (int32[n] x) => (int32[n] y) { y = Abs(x) }")
    for values in ([0.5], [2**40], [np.nan]):
        np.save("x.npy", np.array(values))
        assert "do not fit input 'x'" in refusal("run", model, "--input", "x.npy")
    np.save("x.npy", np.array(["words"]))
    assert "holds string values that do not fit" in refusal("run", model, "--input", "x.npy")
    np.save("x.npy", np.array(["words", 1], dtype=object))
    assert "save plain numbers" in refusal("run", model, "--input", "x.npy")
    np.save("x.npy", np.arange(100))
    assert "two shapes" in refusal("run", model, "--input", "x.npy", "--shape", "3", status=2)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-8])
    assert "cut off" in refusal("run", model, "--input", "x.npy")
    with zipfile.ZipFile("x.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    assert "numpy.savez" in refusal("run", model, "--input", "x.pt")


def test_a_runtime_that_is_not_one_is_never_swapped(monkeypatch):
    monkeypatch.setenv("LAYERPROF_ORT_LIBRARY", "libm.so.6")
    assert "libm.so.6 is not ONNX Runtime" in refusal("run", "--demo")


def test_the_output_is_checked_before_anything_is_measured():
    forever = ("run", "--demo", "--runs", "100000000")
    assert "there is no folder absent" in refusal(*forever, "-o", "absent/a.lprof", timeout=60)
    assert "cannot write /proc/a.json" in refusal(*forever, "-o", "/proc/a.json", timeout=60)
    assert ".lprof" in refusal(*forever, "-o", "a.xlsx", status=2, timeout=60)


def test_a_full_disk_costs_neither_the_report_nor_the_other_files(tmp_path):
    (tmp_path / "full.json").symlink_to("/dev/full")
    finished = call("run", "--demo", "--shape", "1x1x8x8", *QUICK, "-o", "full.json", "-o", "a.csv")
    assert finished.returncode == 1
    assert "No space left" in finished.stderr
    assert "conv1" in finished.stdout
    assert "conv1" in (tmp_path / "a.csv").read_text()


def test_no_room_for_the_runtimes_own_profile():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    message = refusal("run", "--demo", "--shape", "1x1x8x8", *QUICK, preexec_fn=limit_files)
    assert "TMPDIR" in message


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(number, scratch, tmp_path):
    (tmp_path / "a.lprof").write_text("precious")
    command = ["layerprof", "run", "--demo", "--runs", "100000000", "-o", "a.lprof"]

    def undo_inherited_ignore():
        signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen(command, preexec_fn=undo_inherited_ignore) as process:
        while not any(scratch.iterdir()) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode == -number
    assert (tmp_path / "a.lprof").read_text() == "precious"
