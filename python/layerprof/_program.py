"""Finds and starts the `layerprof` program."""

from __future__ import annotations

import contextlib
import fcntl
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, Union

StrPath = Union[str, "os.PathLike[str]"]

NATIVE = Path(__file__).parent / "_native"
PROGRAM = NATIVE / "bin" / "layerprof"
ORT_VARIABLE = "LAYERPROF_ORT_LIBRARY"


class Error(RuntimeError):
    """Bad input or a failed run. The message gives the cause and what to do about it."""


class TemporaryFolder:
    """A private folder, removed at the latest when Python ends.

    It holds the same marker file as the program's own folders (see src/platform/cleanup.cpp), so if
    Python is killed, a later run of the program removes it.
    """

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="layerprof-"))
        descriptors: list[int] = []
        self.remove = weakref.finalize(self, self._remove, self.path, os.getpid(), descriptors)
        with contextlib.suppress(OSError):  # The folder is still usable without the marker.
            draft = self.path / ".mark"
            descriptors.append(os.open(draft, os.O_RDWR | os.O_CREAT, 0o600))
            fcntl.flock(descriptors[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.rename(self.path / f".layerprof-owner@{os.uname().nodename}")

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *exception: object) -> None:
        self.remove()

    @staticmethod
    def _remove(path: Path, owner: int, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.close(descriptor)
        if os.getpid() == owner:  # A forked child must not remove it.
            shutil.rmtree(path, ignore_errors=True)


def find_onnxruntime() -> Path | None:
    """The library in this environment's `onnxruntime` package, which is not imported."""
    package = importlib.util.find_spec("onnxruntime")
    for folder in (package and package.submodule_search_locations) or ():
        for library in sorted(Path(folder, "capi").glob("libonnxruntime.so*")):
            return library
    return None


def environment() -> dict[str, str]:
    variables = dict(os.environ)
    if ORT_VARIABLE not in variables and (library := find_onnxruntime()):
        variables[ORT_VARIABLE] = str(library)
    return variables


def call(
    arguments: Sequence[StrPath], given: bytes = b"", folder: Path | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run the program with `given` as its standard input, and collect what it writes."""
    command = [PROGRAM, *arguments]
    pipe = subprocess.PIPE
    variables = {**environment(), "LAYERPROF_CALLER": str(os.getpid())}  # It exits if we die.
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, cwd=folder
    ) as process:
        try:
            output, errors = process.communicate(given)
        except BaseException:
            process.terminate()  # Unlike kill(), this lets it remove its temporary files.
            process.wait()
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def failure(result: subprocess.CompletedProcess[bytes]) -> Error:
    lines = result.stderr.decode(errors="replace").strip().splitlines()
    message = "\n".join(line.removeprefix("layerprof: ") for line in lines)
    if result.returncode < 0:
        cause = signal.strsignal(-result.returncode)
        hint = "; it may have run out of memory" if -result.returncode == signal.SIGKILL else ""
        message = f"{message}\nthe layerprof program was ended by a signal ({cause}){hint}".strip()
    return Error(message or f"the layerprof program ended with status {result.returncode}")


def bytes_from(
    arguments: Sequence[StrPath], given: bytes = b"", folder: Path | None = None
) -> bytes:
    result = call(arguments, given, folder)
    if result.returncode != 0:
        raise failure(result)
    return result.stdout


def output_of(arguments: Sequence[StrPath], given: bytes = b"") -> str:
    return bytes_from(arguments, given).decode(errors="replace")


def profile_from(command: str, arguments: Sequence[StrPath], given: bytes = b"") -> bytes:
    """The .lprof that a command saves. A sweep saves one even if some of its shapes fail."""
    with TemporaryFolder() as folder:
        saved = folder / "profile.lprof"
        result = call([command, "-o", saved, *arguments], given)
        if not saved.exists():
            raise failure(result)
        return saved.read_bytes()


def main() -> NoReturn:
    """The `layerprof` command. The program is told its name, which may be `nvprof`."""
    os.execve(PROGRAM, sys.argv, environment())
