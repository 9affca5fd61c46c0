"""`layerprof compare`, as a function."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Union

from layerprof import _program
from layerprof._program import StrPath
from layerprof._report import Report, load

Side = Union[Report, StrPath, Sequence[Union[Report, StrPath]]]


class Comparison(Report):
    """A report on two sides, each of which is one profile or several repeats."""

    def __init__(self, before: list[Report], after: list[Report]) -> None:
        self._sides = {"before": before, "after": after}
        self._files_read = tuple(path for one in (*before, *after) for path in one._files_read)

    def _show(self, *flags: StrPath) -> str:
        with _program.TemporaryFolder() as folder:
            for name, repeats in self._sides.items():
                Path(folder, name).mkdir()
                for index, report in enumerate(repeats):
                    Path(folder, name, f"{index:04}.lprof").write_bytes(report._profile)
            sides = [Path(folder, name) for name in self._sides]
            return _program.output_of(["compare", *flags, *sides])


def _repeats(side: Side) -> list[Report]:
    if isinstance(side, Report):
        return [side]
    if not isinstance(side, str) and isinstance(side, Sequence):
        return [report for repeat in side for report in _repeats(repeat)]
    files = _program.bytes_from(["repeats", "--", side]).split(b"\0")[:-1]
    return [load(os.fsdecode(file)) for file in files]


def compare(before: Side, after: Side) -> Report:
    """What changed. A side is a report, a file, or a folder or list of repeats."""
    comparison = Comparison(_repeats(before), _repeats(after))
    comparison.table()  # Sides that cannot be compared raise here, and not when it is printed.
    return comparison
