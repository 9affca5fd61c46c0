"""The only reasons for which a test, in Python or in C++, may skip. Any other skip is a failure.

A missing program or package is never a reason if `make test` installs it, and neither is a slow or
busy machine. To add a reason, add a constant and a row of `REASONS`.

    python3 tests/python/skips.py FOLDER

lists the skips in a folder of GoogleTest's JSON reports. skip_plugin.py does the same for pytest.
"""

import json
import platform
import sys
from collections import defaultdict
from pathlib import Path

# Real files that other tools wrote. We may not ship them, so they are kept beside the checkout.
CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"

NO_CORPUS = "there is no corpus beside the checkout"
NO_GPU = "it needs a GPU"
HAS_GPU = "it needs a machine with no GPU"
NO_TRITON = "this PyTorch came without Triton"
NO_TORCHVISION = "the newest PyTorch has no torchvision yet"
OLD_KINETO = "before PyTorch 2.7, Kineto records only one thread"
NO_MODEL_HUB = "Hugging Face cannot be reached"
NO_MOUNT = "this user may not mount a file system"
NO_CHILD_LIST = "this kernel does not list a process's children"
ONLY_PLUGIN = "only the plugin is built for Arm"

# Each reason, and whether it can be true here. Most can only be found out by the test itself.
REASONS = {
    NO_CORPUS: not CORPUS.exists(),
    NO_GPU: True,
    HAS_GPU: True,
    NO_TRITON: True,
    NO_TORCHVISION: Path(sys.prefix).name == "newest-torch",
    OLD_KINETO: True,
    NO_MODEL_HUB: True,
    NO_MOUNT: True,
    NO_CHILD_LIST: True,
    ONLY_PLUGIN: platform.machine() == "aarch64",
}


def objection_to(reason):
    """Why a test may not skip for this reason, or None if it may."""
    if reason not in REASONS:
        return f"it skipped, and tests/python/skips.py does not list its reason: {reason!r}"
    if not REASONS[reason]:
        return f"it skipped for a reason that is not true here: {reason!r}"
    return None


def listing(skipped):
    """Lines that group the (test, reason) pairs by reason."""
    tests_by_reason = defaultdict(list)
    for test, reason in skipped:
        tests_by_reason[reason].append(test)
    for reason, tests in tests_by_reason.items():
        yield f"Skipped because {reason}:"
        yield from (f"  {test}" for test in tests)


def googletest_skips(report):
    for suite in report["testsuites"]:
        for test in suite["testsuite"]:
            name = f"{suite['name']}.{test['name']}"
            if test["status"] == "NOTRUN":
                yield name, "its name starts with DISABLED_"
            elif test["result"] == "SKIPPED":
                # The first line of the message is the place in the source.
                yield name, test["skipped"][0]["message"].partition("\n")[2].strip()


def main(folder):
    reports = [json.loads(path.read_text()) for path in sorted(Path(folder).glob("*.json"))]
    if not reports:
        return f"there are no GoogleTest reports in {folder}"
    skipped = [skip for report in reports for skip in googletest_skips(report)]
    print(f"C++ tests: {sum(report['tests'] for report in reports)}, {len(skipped)} skipped")
    for line in listing(skip for skip in skipped if not objection_to(skip[1])):
        print(line)
    failures = [f"FAILED {test}: {objection_to(why)}" for test, why in skipped if objection_to(why)]
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
