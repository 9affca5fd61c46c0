"""Runs CUDA programs on the doubles of the driver and of libcupti, which tests/cupti builds."""

import json
import os
import sys
import textwrap
from pathlib import Path

from program import assert_adds_up, call

ROOT = Path(__file__).resolve().parents[2]
DOUBLES = ROOT / "build" / "release" / "tests" / "cupti"
SIMULATOR = ROOT / "build" / "release" / "tests" / "engine" / "cuda" / "simulator"
NVIDIA = ROOT / ".env" / "cuda12"

# What each program starts with. `nvtx` is NVIDIA's own library.
PREAMBLE = f"""
import contextlib, ctypes, os, signal, sys, threading, time
sys.path.insert(0, {str(ROOT / "tests" / "gpu")!r})
from driver import Cuda
US, MS = 1000, 1000000
nvtx = ctypes.CDLL({str(NVIDIA / "lib" / "libnvtx3interop.so.1")!r})

def cupti(release=12):
    return ctypes.CDLL(f"libcupti.so.{{release}}")

@contextlib.contextmanager
def named(name):
    nvtx.nvtxRangePushA(name.encode())
    yield
    nvtx.nvtxRangePop()

def wait_for_flush():
    '''Until the recorder's file holds a kernel's name.'''
    folder = os.environ["LAYERPROF_CUDA_FOLDER"]
    def has_it(name):
        with open(f"{{folder}}/{{name}}", "rb") as file:
            return name.startswith(f"{{os.getpid()}}-") and b"flushed" in file.read()[4096:]
    while not any(map(has_it, os.listdir(folder))):
        time.sleep(0.01)
"""


def environment(release=12, **variables):
    """One in which the only driver and the first libcupti to be found are the doubles."""
    folders = [DOUBLES / "driver", DOUBLES / f"cuda{release}"]
    assert all(folder.exists() for folder in folders), "run `make cuda-doubles` first"
    inherited = {name: value for name, value in os.environ.items() if "CUDA" not in name}
    search_path = os.pathsep.join(map(str, folders))
    chosen = {"LAYERPROF_CUPTI_LIBRARY": folders[1] / f"libcupti.so.{release}", **variables}
    return {**inherited, "LD_LIBRARY_PATH": search_path, **{k: str(v) for k, v in chosen.items()}}


def simulated(**variables):
    """One in which the driver is the simulator, which runs the engine's kernels."""
    inherited = {name: value for name, value in os.environ.items() if "CUDA" not in name}
    chosen = {"LD_LIBRARY_PATH": SIMULATOR, **variables}
    return {**inherited, **{name: str(value) for name, value in chosen.items()}}


def program(folder, source):
    """The command that runs `source`."""
    script = folder / "app.py"
    script.write_text(PREAMBLE + textwrap.dedent(source))
    return [sys.executable, "-S", str(script)]


def cuda(*arguments, env=None, **options):
    return call("cuda", *arguments, env=env or environment(), timeout=600, **options)


def traced(folder, source, *flags, env=None, status=0):
    """The one result of tracing `source`."""
    log = folder / "report.json"
    command = program(folder, source)
    finished = cuda("--format", "json", "--log-file", log, *flags, *command, env=env)
    assert finished.returncode == status, finished.stderr
    assert log.exists(), finished.stderr
    (result,) = json.loads(log.read_text())["results"]
    assert_adds_up(result)
    return result


def counts_of(rows):
    return {row["name"]: row["calls"] for row in rows}


def times_of(rows):
    """In nanoseconds."""
    return {row["name"]: round(row["total_ms"] * 1e6) for row in rows}
