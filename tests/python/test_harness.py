"""No skip can hide, and `--quick` leaves out only the tests that it says it does."""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import quick_plugin
import skips

HERE = Path(__file__).resolve().parent
BUILD_TOOLS = HERE.parents[1] / ".env" / "build"


def run_pytest(folder, *flags, **files):
    """Runs the given test files under our conftest.py. Returns the status and the output."""
    for name, source in files.items():
        (folder / f"{name}.py").write_text("import pytest, skips\n" + textwrap.dedent(source))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "conftest", *flags, folder]
    finished = subprocess.run(
        command, cwd=folder, env={"PYTHONPATH": HERE}, capture_output=True, text=True, check=False
    )
    return finished.returncode, finished.stdout + finished.stderr


def test_an_allowed_skip_passes_and_is_listed_with_its_reason(tmp_path):
    status, output = run_pytest(
        tmp_path,
        test_one="def test_it(): pytest.skip(skips.NO_GPU)",
        test_whole="pytest.skip(skips.NO_GPU, allow_module_level=True)",
    )
    assert status == 0, output
    assert "Skipped because it needs a GPU:\n  test_whole.py\n  test_one.py::test_it\n" in output


def test_every_other_way_to_skip_fails(tmp_path):
    source = """
        @pytest.fixture
        def absent(): pytest.skip("no tool")
        def test_in_a_fixture(absent): pass
        def test_in_the_body(): pytest.skip("the machine is busy")
        def test_of_a_package(): pytest.importorskip("no_such_package")
        def test_untrue(): pytest.skip(skips.NO_TORCHVISION)
        @pytest.mark.skipif(True, reason="later")
        def test_marked(): pass
        @pytest.mark.xfail
        def test_expected_to_fail(): assert False
        @pytest.mark.parametrize("case", [])
        def test_of_no_cases(case): pass
    """
    whole = "pytest.skip('later', allow_module_level=True)"
    flag = "--continue-on-collection-errors"
    status, output = run_pytest(tmp_path, flag, test_each=source, test_whole=whole)
    assert status == 1
    assert output.splitlines()[-1].startswith("4 failed, 4 errors in"), output


def test_the_corpus_is_a_reason_to_skip_only_where_it_is_absent():
    assert (skips.objection_to(skips.NO_CORPUS) is None) == (not skips.CORPUS.exists())


def test_a_quick_run_leaves_out_what_needs_a_heavy_module_and_hides_no_other_failure(tmp_path):
    source = """
        import subprocess, sys
        @pytest.fixture(scope="module")
        def browser(): import playwright.sync_api
        def test_first_user(browser): pass
        def test_second_user(browser): pass
        def test_here(): import torch.nn
        def test_in_a_child(): subprocess.run([sys.executable, "-m", "venv", "-h"], check=True)
        def test_broken(): assert False
        def test_light(): pass
    """
    status, output = run_pytest(
        tmp_path, "--quick=1000", test_each=source, test_whole="import torch"
    )
    assert status == 1
    assert "4 tests and 1 whole files" in output
    assert re.findall(r"FAILED (\S+)", output) == ["test_each.py::test_broken"]
    assert output.splitlines()[-1].startswith("1 failed, 1 passed")


def test_a_quick_run_leaves_out_the_slowest_tests_and_never_a_new_or_failing_one(tmp_path):
    source = "def test_short(): pass\ndef test_long(): pass\ndef test_new(): assert False"
    run_pytest(tmp_path, "-k", "short", test_each=source)
    cache = tmp_path / ".pytest_cache" / "v" / quick_plugin.DURATIONS_KEY
    durations = json.loads(cache.read_text())
    assert list(durations) == ["test_each.py::test_short"]
    cache.write_text(json.dumps({**durations, "test_each.py::test_long": 5000}))
    for _ in range(2):
        _, output = run_pytest(tmp_path, "--quick=1000")
        assert "1 tests that did not fit" in output
        assert output.splitlines()[-1].startswith("1 failed, 1 passed")
    assert "3 tests that did not fit" in run_pytest(tmp_path, "--quick=1e-9", "--cache-clear")[1]


@pytest.mark.slow
def test_the_skips_of_a_real_googletest_program_are_listed_or_fail(tmp_path):
    (tmp_path / "a.cpp").write_text(f"""#include <gtest/gtest.h>
        TEST(Good, Skips) {{ GTEST_SKIP() << "{skips.NO_GPU}"; }}
        TEST(Good, Passes) {{}}
        TEST(Bad, Skips) {{ GTEST_SKIP(); }}
        TEST(Bad, DISABLED_Test) {{}}""")
    (compiler,) = BUILD_TOOLS.glob("bin/*-conda-linux-gnu-g++")
    flags = [f"-I{BUILD_TOOLS}/include", f"-L{BUILD_TOOLS}/lib", "-lgtest", "-lgtest_main"]
    subprocess.run([compiler, "a.cpp", "-pthread", *flags], cwd=tmp_path, check=True)

    def listed(suite):
        run = ["./a.out", f"--gtest_filter={suite}.*", f"--gtest_output=json:{suite}/"]
        subprocess.run(run, cwd=tmp_path, check=True, capture_output=True)
        command = [sys.executable, HERE / "skips.py", tmp_path / suite]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    good, bad = listed("Good"), listed("Bad")
    assert good.returncode == 0, good.stderr
    assert good.stdout.endswith("1 skipped\nSkipped because it needs a GPU:\n  Good.Skips\n")
    assert bad.returncode == 1
    assert re.findall(r"FAILED (\S+):", bad.stderr) == ["Bad.Skips", "Bad.DISABLED_Test"]
