"""A pytest plugin for `make test-quick`. Two rules choose the tests, so there is no list to keep.

1. A test is left out if it turns out to need one of `HEAVY_MODULES`, in its own process or in one
   that it starts. Those modules are replaced by ones that create a marker file and refuse to load.
2. Of the others it runs as many as fit in the time given, going by how long each took when it last
   ran. New tests, and those that failed last time, are always chosen. The slowest are left out.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import pytest

# PyTorch, the browser, new environments, and downloaded models.
HEAVY_MODULES = ("torch", "playwright", "venv", "huggingface_hub")
REPLACEMENT = """
open({marker!r}, "w").close()
raise ImportError("`make test-quick` runs without " + __name__)
"""
DURATIONS_KEY = "layerprof/durations"
SHARE_FOR_TEST_BODIES = 0.75  # The rest of the time goes to imports and fixtures.


class DurationRecorder:
    """Keeps each passing test's duration in pytest's cache. It is on in every run."""

    def __init__(self, cache):
        self.cache = cache
        self.seconds = cache.get(DURATIONS_KEY, {})

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.seconds.pop(report.nodeid, None)
        elif report.when == "call" and report.passed:
            self.seconds[report.nodeid] = report.duration

    def pytest_sessionfinish(self):
        self.cache.set(DURATIONS_KEY, self.seconds)


class QuickRun:
    def __init__(self, config, seconds):
        folder = tempfile.TemporaryDirectory(prefix="quick-tests-")
        self.marker = Path(folder.name, "marker")
        for name in HEAVY_MODULES:
            Path(folder.name, f"{name}.py").write_text(REPLACEMENT.format(marker=str(self.marker)))
        patch = pytest.MonkeyPatch()
        patch.setattr(sys, "path", [folder.name, *sys.path])
        patch.setenv("PYTHONPATH", folder.name, prepend=os.pathsep)
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(patch.undo)
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds
        self.errors = []  # A shared fixture runs once, and raises the same error for each test.
        self.heavy_files = self.over_time = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        self.marker.unlink(missing_ok=True)
        report = yield
        if report.failed and self.marker.exists():
            self.heavy_files += 1
            report.outcome, report.longrepr, report.result = "passed", None, []
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        durations = config.cache.get(DURATIONS_KEY, {})
        chosen, seconds_left = set(), SHARE_FOR_TEST_BODIES * self.seconds
        for test in sorted(items, key=lambda test: durations.get(test.nodeid, 0)):
            seconds_left -= durations.get(test.nodeid, 0)
            if seconds_left >= 0:
                chosen.add(test)
        self.over_time = len(items) - len(chosen)
        items[:] = [test for test in items if test in chosen]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self):
        """Returning True keeps pytest from running the test."""
        self.marker.unlink(missing_ok=True)
        if time.monotonic() < self.deadline:
            return None
        self.over_time += 1
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call):
        report = yield
        error = call.excinfo and call.excinfo.value
        if report.failed and (self.marker.exists() or (error and error in self.errors)):
            self.errors.append(error)
            report.outcome, report.longrepr = "left out", None
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report):
        return ("left out", "-", "LEFT OUT") if report.outcome == "left out" else None

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.write_line(
            f"Left to `make test`:\n  {len(self.errors)} tests and {self.heavy_files} whole files "
            f"that import one of {', '.join(HEAVY_MODULES)}\n"
            f"  {self.over_time} tests that did not fit in {self.seconds:g} s; "
            "`make test-quick QUICK_SECONDS=1000` runs them too"
        )
