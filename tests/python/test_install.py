"""The product, installed where there is nothing else."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent


def run_demo(program, home):
    """With an empty environment, so that nothing of the build can help."""
    flags = ["--shape", "1x1x32x32", "--runs", "2", "--format", "json"]
    report = subprocess.check_output([program, "run", "--demo", *flags], env={}, cwd=home)
    (result,) = json.loads(report)["results"]
    assert result["layers"][1]["path"] == "conv1"
    return result


def install(folder, *packages):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
    return folder / "bin" / "layerprof"


@pytest.fixture
def wheel():
    (path,) = (ROOT / "dist").glob("layerprof-*.whl")
    return path


def test_the_wheel_is_small_and_needs_nothing_else(wheel, tmp_path):
    assert wheel.stat().st_size < 40e6
    assert run_demo(install(tmp_path, wheel), tmp_path)["runtime_version"] == "1.24.2"
    (program,) = tmp_path.glob("lib/*/site-packages/layerprof/_native/bin/layerprof")
    libraries = subprocess.check_output(["ldd", program], text=True)
    assert "not found" not in libraries
    assert str(ROOT / ".env") not in libraries


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["onnxruntime", "onnxruntime==1.20.1"])
def test_beside_another_onnxruntime_that_one_is_measured(runtime, wheel, tmp_path):
    program = install(tmp_path, wheel, runtime)
    script = "import onnxruntime; print(onnxruntime.__version__, end='')"
    version = subprocess.check_output([tmp_path / "bin" / "python", "-c", script], text=True)
    result = run_demo(program, tmp_path)
    assert result["runtime_version"] == version
    assert not any(result["lost"].values())


@pytest.mark.slow
def test_pip_builds_it_from_git(tmp_path):
    run_demo(install(tmp_path, f"git+file://{ROOT}"), tmp_path)
