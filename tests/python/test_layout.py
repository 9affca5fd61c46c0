"""The includes under src/, against the table of folders in docs/architecture.md.

The linker sees only part of this: a header's inline code, or a library that comes with another, can
be used from anywhere.
"""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "src"

# How a vendor's headers start, and the folders that adapt them.
VENDORS = {
    "absl/": ("import/", "report/"),
    "CLI/": ("cli/",),
    "Python.h": ("collect/torch/extension/",),
    "cuda": ("engine/cuda/",),
    "cute/": ("engine/cuda/",),
    "cutlass/": ("engine/cuda/",),
    "cupti": (),  # collect/cupti/abi.h stands in for them.
    "google/protobuf": ("collect/onnx/",),
    "hwy/": ("engine/cpu/", "measure/"),
    "onnx/": ("collect/onnx/",),
    "onnxruntime": ("collect/onnx/", "ort_plugin/"),
    "simdjson": ("profile/", "import/", "collect/torch/", "collect/onnx/generation/"),
    "sqlite3": ("import/",),
    "uniconv": ("platform/",),
    "utf8proc": ("platform/",),
    "zlib": ("profile/",),
}


def table_of_folders():
    """What each folder may use, in the order of the table."""
    page = (ROOT / "docs" / "architecture.md").read_text()
    section = page.partition("## Folders")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| `([\w/]+/)` \|.*\|(.*)\|$", section)
    return {folder: re.findall(r"[\w/.]+", uses) for folder, uses in rows}


def includes(brackets):
    pattern = re.compile(rf"(?m)^#include {brackets[0]}(.+?){brackets[1]}")
    for path in SOURCE.rglob("*"):
        if path.suffix in (".h", ".cpp", ".cu", ".cuh"):
            for header in pattern.findall(path.read_text()):
                yield str(path.relative_to(SOURCE)), header


def test_a_folder_uses_only_those_above_it_in_the_table():
    above = []
    for folder, uses in table_of_folders().items():
        assert [use for use in uses if not f"{use}/".startswith(tuple(above))] == [], folder
        above.append(folder)
    assert above


def test_each_include_is_one_that_the_table_allows():
    table = table_of_folders()
    strays = []
    for file, header in includes('""'):
        (folder,) = (folder for folder in table if file.startswith(folder))
        allowed = (folder, "platform/", *(f"{use}/" for use in table[folder]))
        if (SOURCE / header).exists() and not f"{header}/".startswith(allowed):
            strays.append(f"{file} includes {header}")
    assert strays == []


def test_a_vendors_headers_stay_in_the_folder_that_adapts_them():
    strays = [
        f"{file} includes {header}"
        for file, header in includes("<>")
        for start, folders in VENDORS.items()
        if header.startswith(start) and not file.startswith(folders)
    ]
    assert strays == []
