"""Run clang-format and clang-tidy over the project's C++, or over the files that are named."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".env" / "lint" / "bin"
BUILD = ROOT / "build" / "release"
FOLDERS = ("src", "tests", "bench")

# Parsing these headers takes most of a file's time, so they are precompiled. That hides a missing
# include from clang-tidy, but the build still finds it.
COMMON_HEADERS = (
    *("algorithm", "array", "chrono", "cmath", "filesystem", "functional", "map", "memory"),
    *("mutex", "optional", "set", "span", "string", "unordered_map", "variant"),
    *("vector", "fmt/format.h", "fmt/ranges.h"),
)

ANALYZER_CHECKS = "-*,clang-analyzer-core.*,clang-analyzer-cplusplus.*,clang-analyzer-deadcode.*"
# Left alone, the analyser spends its time inside the standard library, and 225,000 steps on each
# function that has a loop.
ANALYZER_LIMITS = "c++-stdlib-inlining=false,max-nodes=30000"


def sources_in(folders: tuple[str, ...]) -> list[Path]:
    patterns = ("*.h", "*.cpp", "*.cu")
    return sorted(
        path
        for folder in folders
        for pattern in patterns
        for path in (ROOT / folder).rglob(pattern)
    )


def compiler_flags() -> list[str]:
    """Point clang at the standard library that the build uses, and not at the system's."""
    command = json.loads((BUILD / "compile_commands.json").read_text())[0]["command"]
    compiler = command.split()[0]

    def ask(flag: str) -> Path:
        return Path(subprocess.check_output([compiler, flag], text=True).strip()).resolve()

    gcc = ask("-print-libgcc-file-name").parent
    return [
        f"--sysroot={ask('-print-sysroot')}",
        f"--gcc-install-dir={gcc}",
        "-Wno-unknown-warning-option",
        "-Wno-ignored-optimization-argument",
    ]


def precompile_headers(flags: list[str], folder: Path) -> list[str]:
    """Parse the common headers once, and return the flags with which a file uses the result."""
    # A file must agree with the precompiled header on these, so they replace its own.
    dialect = ["-std=c++20", "-O2", "-fPIC", "-fno-wrapv"]
    dialect += ["-fvisibility=hidden", "-fvisibility-inlines-hidden"]
    header, precompiled = folder / "common.h", folder / "common.pch"
    header.write_text("".join(f"#include <{name}>\n" for name in COMMON_HEADERS))
    (clang,) = TOOLS.glob("clang++-*")
    libraries = f"-isystem{ROOT / '.env' / 'build' / 'include'}"
    making = ["-fpch-instantiate-templates", "-xc++-header", str(header), "-o", str(precompiled)]
    subprocess.run([clang, *flags, *dialect, libraries, *making], check=True)
    return [*flags, *dialect, "-include-pch", str(precompiled)]


def write_commands(folder: Path) -> None:
    """The build compiles a folder's files as one. Give each of them that command, for itself."""
    commands = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        is_joined = unit.parent.name == "Unity"
        files = re.findall(r'#include "(.+)"', unit.read_text()) if is_joined else [str(unit)]
        for file in files:
            commands.append(
                entry | {"file": file, "command": entry["command"].replace(str(unit), file)}
            )
    (folder / "compile_commands.json").write_text(json.dumps(commands))


def tidy(sources: list[Path], options: list[str], flags: list[str], jobs: int) -> bool:
    command = [str(TOOLS / "clang-tidy"), "--quiet", *options]
    command += [f"--extra-arg={flag}" for flag in flags]

    def check(source: Path) -> bool:
        result = subprocess.run([*command, source], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(jobs) as pool:
        verdicts = list(pool.map(check, sources))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--format", action="store_true", help="reformat, and check nothing")
    parser.add_argument("--analyze", action="store_true", help="run the static analyser on src/")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    sources: list[Path] = arguments.files or sources_in(("src",) if arguments.analyze else FOLDERS)

    mode = ["-i"] if arguments.format else ["--dry-run", "--Werror"]
    formatted = subprocess.call([TOOLS / "clang-format", *mode, *sources]) == 0
    if arguments.format:
        return 0 if formatted else 1
    with tempfile.TemporaryDirectory() as folder:
        write_commands(Path(folder))
        options, flags = ["-p", folder], precompile_headers(compiler_flags(), Path(folder))
        if arguments.analyze:
            options.append(f"--checks={ANALYZER_CHECKS}")
            flags += ["-Xclang", "-analyzer-config", "-Xclang", ANALYZER_LIMITS]
        units = [path for path in sources if path.suffix == ".cpp"]
        clean = tidy(units, options, flags, arguments.jobs)
    return 0 if formatted and clean else 1


if __name__ == "__main__":
    sys.exit(main())
