"""The three ways to install the product, each in an otherwise empty environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENTS = (ROOT / ".env").resolve()
SHIPPED_RUNTIME = "1.24.2"
SYSTEM_PATH = "/usr/bin:/bin"
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}

# Everything in one process, as a user would have it.
BESIDE_OTHERS = """
import torch  # First, since that of conda-forge needs a newer libstdc++ than the system may have.
import json, layerprof, onnxruntime
report = layerprof.profile(torch.nn.Sequential(torch.nn.Linear(8, 4)), torch.ones(2, 8), runs=2)
print(json.dumps({
    "package": layerprof.__file__,
    "onnxruntime": onnxruntime.__version__,
    "torch": torch.__version__,
    "result": report.to_dict()["results"][0],
}))
"""


def run_demo(program, home, *flags):
    """With an empty environment, so that nothing of the build can help."""
    flags = [*flags, "--shape", "1x1x32x32", "--runs", "2", "--format", "json"]
    report = subprocess.check_output([program, "run", "--demo", *flags], env={}, cwd=home)
    (result,) = json.loads(report)["results"]
    assert result["layers"][1]["path"] == "conv1"
    assert not any(result["lost"].values())
    return result


def assert_needs_nothing_else(prefix):
    """`prefix` holds `bin` and `lib`."""
    files = [prefix / "bin" / "layerprof", *prefix.glob("lib/*.so")]
    files += prefix.glob("lib/layerprof/libonnxruntime.so*")
    assert len(files) >= 5  # The program, its three guests and the runtime.
    for file in files:
        libraries = subprocess.check_output(["ldd", file], env={"PATH": SYSTEM_PATH}, text=True)
        assert "not found" not in libraries, file
        assert str(ENVIRONMENTS) not in libraries, file
    assert "onnxruntime" in (prefix / "share/layerprof/licenses/README.txt").read_text()


def assert_runs_alone(program, home):
    assert run_demo(program, home)["runtime_version"] == SHIPPED_RUNTIME
    nodes = run_demo(program, home, "--backend", "native")["nodes"]
    assert "LayerprofExecutionProvider" in [node["provider"] for node in nodes]


class Venv:
    """A virtual environment that sees none of the packages of the Python that it is made from."""

    def __init__(self, folder, python=sys.executable):
        subprocess.run([python, "-m", "venv", folder], check=True)
        self.folder = folder
        self.program = folder / "bin" / "layerprof"

    def install(self, *packages):
        """pip keeps its index settings, and cannot see any of our build tools."""
        ours = ("PYTHON", "CONDA_PREFIX", "CMAKE_", "LD_LIBRARY_PATH", "LAYERPROF_")
        variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        variables["PATH"] = f"{self.folder / 'bin'}:{SYSTEM_PATH}"
        command = [self.folder / "bin" / "pip", "install", "--quiet", *packages]
        subprocess.run(command, env=variables, cwd=self.folder, check=True)

    def python(self, script):
        command = [self.folder / "bin" / "python", "-c", script]
        return subprocess.check_output(command, env=NO_TELEMETRY, cwd=self.folder, text=True)

    def assert_stands_alone(self):
        (prefix,) = self.folder.glob("lib/*/site-packages/layerprof/_native")
        assert_needs_nothing_else(prefix)
        assert_runs_alone(self.program, self.folder)

    def assert_works_beside_others(self):
        """Adds PyPI's newest onnxruntime, and the PyTorch of the Python that it is made from."""
        import torch

        self.install("onnxruntime")
        settings = self.folder / "pyvenv.cfg"
        settings.write_text(settings.read_text().replace("packages = false", "packages = true"))
        seen = json.loads(self.python(BESIDE_OTHERS))
        assert Path(seen["package"]).is_relative_to(self.folder)
        assert seen["result"]["runtime_version"] == seen["torch"] != torch.__version__
        assert seen["result"]["layers"][1]["flops"] == 2 * 2 * 8 * 4
        assert run_demo(self.program, self.folder)["runtime_version"] == seen["onnxruntime"]


def python_with_torch(age):
    python = ENVIRONMENTS / f"{age}-torch" / "bin" / "python"
    assert python.exists(), "run `make test-other-pytorch` first"
    return python


@pytest.fixture
def wheel():
    (path,) = (ROOT / "dist").glob("layerprof-*.whl")
    return path


def test_the_wheel_is_small_and_needs_nothing_else(wheel, tmp_path):
    assert wheel.stat().st_size < 40e6
    venv = Venv(tmp_path)
    venv.install(wheel)
    venv.assert_stands_alone()


@pytest.mark.slow
@pytest.mark.parametrize("age", ["oldest", "newest"])
def test_the_wheel_beside_the_newest_onnxruntime_and_another_pytorch(age, wheel, tmp_path):
    venv = Venv(tmp_path, python_with_torch(age))
    venv.install(wheel)
    venv.assert_works_beside_others()
    if age == "newest":  # The oldest Python's runtime is too old for the plugin.
        run_demo(venv.program, tmp_path, "--backend", "native")


@pytest.mark.slow
def test_beside_an_old_onnxruntime_that_one_is_measured(wheel, tmp_path):
    venv = Venv(tmp_path)
    venv.install(wheel, "onnxruntime==1.20.1")
    assert run_demo(venv.program, tmp_path)["runtime_version"] == "1.20.1"


@pytest.mark.slow
def test_pip_builds_it_from_git(tmp_path):
    """It builds what is committed, and fetches a compiler and libraries of its own to do so."""
    venv = Venv(tmp_path, python_with_torch("newest"))
    venv.install(f"git+{ROOT.as_uri()}")
    venv.assert_stands_alone()
    venv.assert_works_beside_others()


def test_cmake_installs_it_for_those_with_no_python(tmp_path):
    cmake = ENVIRONMENTS / "build" / "bin" / "cmake"
    command = [cmake, "--install", ROOT / "build" / "release", "--prefix", tmp_path / "first"]
    subprocess.run(command, env={"PATH": SYSTEM_PATH}, stdout=subprocess.DEVNULL, check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "moved since")
    assert_needs_nothing_else(prefix)
    assert_runs_alone(prefix / "bin" / "layerprof", tmp_path)
