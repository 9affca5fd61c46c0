"""The tests run the installed `layerprof` command and package, as a user would."""

import ctypes
import os
import sys
from pathlib import Path

import pytest
import quick_plugin
import skip_plugin
import skips
from cuda_support import SIMULATOR

# ONNX Runtime reads it as it loads, which is when a test file imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption("--quick", type=float, metavar="SECONDS", help="as `make test-quick` does")


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    config.pluginmanager.register(skip_plugin)
    if hasattr(config, "cache"):  # `make gpu-check` turns it off.
        config.pluginmanager.register(quick_plugin.DurationRecorder(config.cache))
    if seconds := config.getoption("quick"):
        config.pluginmanager.register(quick_plugin.QuickRun(config, seconds))


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep the ceilings that the tests measure out of the user's cache, and set up PATH."""
    with pytest.MonkeyPatch.context() as patch:
        # The Hugging Face client uses XDG_CACHE_HOME too, and should keep its downloads.
        user_cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", f"{user_cache}/huggingface"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.delenv("LAYERPROF_ORT_LIBRARY", raising=False)
        patch.delenv("NO_COLOR", raising=False)
        yield


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A function from the name of an example network to its ONNX file, exported once."""
    folder = tmp_path_factory.mktemp("models")

    def path_of(name):
        import export

        path = folder / f"{name}.onnx"
        return path if path.exists() else export.export(name, folder)

    return path_of


@pytest.fixture(scope="session")
def downloaded():
    """A function from a Hugging Face repository and file to its path. Skips with no network."""

    def path_of(repository, name):
        import huggingface_hub

        try:
            return Path(huggingface_hub.hf_hub_download(repository, name))
        except huggingface_hub.errors.LocalEntryNotFoundError:
            pytest.skip(skips.NO_MODEL_HUB)

    return path_of


@pytest.fixture(scope="session")
def simulated_gpu():
    """Load the GPU simulator. This process then gets it whenever it loads NVIDIA's driver."""
    return ctypes.CDLL(str(SIMULATOR / "libcuda.so.1"))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("simulated_gpu")
    return request.param


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder, which must be empty when each test ends."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.chdir(tmp_path)
    yield folder
    assert list(folder.iterdir()) == []
    assert list(tmp_path.glob(".*")) == []
