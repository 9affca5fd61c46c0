"""A pytest plugin that lists every skip, and fails those that skips.py does not allow."""

import pytest
import skips


def reason_of(report):
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    _path, _line, message = report.longrepr
    return message.removeprefix("Skipped: ")


def fail_unless_allowed(report):
    if report.skipped and (objection := skips.objection_to(reason_of(report))):
        vars(report).pop("wasxfail", None)
        report.outcome, report.longrepr = "failed", objection
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unless_allowed((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    """For a file that skips as it is imported."""
    return fail_unless_allowed((yield))


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("skipped", [])
    for line in skips.listing((report.nodeid, reason_of(report)) for report in reports):
        terminalreporter.write_line(line)
    deselected = terminalreporter.stats.get("deselected", [])
    if slow := sum(1 for test in deselected if test.get_closest_marker("slow")):
        terminalreporter.write_line(f"Marked slow, and left to `make check-all`: {slow} tests")
