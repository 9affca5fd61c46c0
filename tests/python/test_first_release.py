"""A program that was written against the first release still works."""

import hashlib
import subprocess
import sys

import cuda_support
import pytest
from cuda_support import ROOT

PROGRAM = ROOT / "tests" / "fixtures" / "first_release_program.py"
PROGRAM_SHA256 = "ac62102f2ea1db820fa21558b00e7d832fb515979d4dcb29a0b076cb63606dea"


def assert_runs(folder, *arguments, env=None):
    command = [sys.executable, PROGRAM, *arguments]
    finished = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    assert (finished.returncode, finished.stdout) == (0, "done\n"), finished.stderr


def test_the_program_has_not_been_edited():
    """If a change breaks the program, it breaks users' programs too: mend the change."""
    assert hashlib.sha256(PROGRAM.read_bytes()).hexdigest() == PROGRAM_SHA256


@pytest.mark.parametrize("part", ["commands", "package", "engine", "pytorch", "script"])
def test_a_part_of_the_program_works(part, tmp_path):
    assert_runs(tmp_path, part)


def test_its_cuda_part_works(tmp_path):
    source = """
        cuda = Cuda()
        with named("step"):
            cuda.launch("_Z3addPfi", 2500)
        cuda.synchronize()
    """
    traced = cuda_support.program(tmp_path, source)
    assert_runs(tmp_path, "cuda", *traced, env=cuda_support.environment())
