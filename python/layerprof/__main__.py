"""Profile the modules that a PyTorch script calls, without editing it."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import tempfile
import threading
import traceback
import types
from pathlib import Path
from typing import TYPE_CHECKING, Union

from layerprof import _program
from layerprof._import_hook import ImportHook
from layerprof._report import (
    Report,
    name_for_rank,
    protection_flags,
    rank_from_environment,
    real_paths,
)

if TYPE_CHECKING:
    from layerprof._torch.script import ScriptRecording

Status = Union[int, str, None]

EXAMPLES = """\
Examples:
  python -m layerprof train.py --epochs 1
  python -m layerprof --no-ops -o whole_run.lprof train.py
  python -m layerprof --steps --view memory train.py
  python -m layerprof --phases chat.py
  torchrun --nproc-per-node 4 -m layerprof -o step.lprof train.py"""
WRONG_USAGE = 2  # The program's exit status.
REPORT_VALUES = ("view", "depth", "top", "sort", "filter", "format")
REPORT_SWITCHES = ("events", "all", "group-by-shape")


def parse_arguments() -> argparse.Namespace:
    more = " ".join(f"--{name}" for name in (*REPORT_VALUES, *REPORT_SWITCHES))
    parser = argparse.ArgumentParser(
        prog="python -m layerprof",
        usage="%(prog)s [FLAGS] SCRIPT.py [ARGUMENTS]",
        description=__doc__,
        epilog=f"More flags, which `layerprof show --help-all` explains:\n  {more}\n\n{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--no-ops", action="store_true", help="only layer times, for the whole run")
    parser.add_argument("--memory", action="store_true", help="record who holds the memory")
    parser.add_argument(
        "--phases", action="store_true", help="split a generation into prefill and decode"
    )
    parser.add_argument("--steps", action="store_true", help="make each warm training step a run")
    parser.add_argument(
        "--time",
        type=float,
        metavar="SECONDS",
        help="record for this long, apart from compiling; default: 10 s or 20,000 layer calls",
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="also save to a file, by its ending: .lprof, .html, .json ...",
    )
    unlisted = argparse.SUPPRESS
    for name in REPORT_VALUES:
        parser.add_argument(f"--{name}", help=unlisted)
    for name in REPORT_SWITCHES:
        parser.add_argument(f"--{name}", dest=name, action="store_true", help=unlisted)
    parser.add_argument("script", type=Path, metavar="SCRIPT.py", help=unlisted)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENTS", help=unlisted)
    options = parser.parse_args()
    if sys.argv[-len(options.arguments) - 1] == "--":  # argparse drops it, and it is the script's.
        options.arguments.insert(0, "--")
    if not options.script.is_file():
        parser.error(f"there is no script {options.script}; for other commands run `layerprof`")
    options.memory = options.memory or options.view == "memory"
    if options.memory and options.no_ops:
        parser.error("memory is recorded with the operators; leave out --no-ops")
    for name in ("phases", "steps"):
        if getattr(options, name) and options.no_ops:
            parser.error(f"{name} are found by their operators; leave out --no-ops")
    if options.phases and options.steps:
        parser.error("give --phases for a generation or --steps for training, not both")
    if options.time is not None and not options.time > 0:
        parser.error("--time: give a number of seconds above 0")
    # Any argument may name a file that the script reads or writes, alone or as in --data=FILE.
    words = [*options.arguments, *(word.partition("=")[2] for word in options.arguments)]
    options.script_files = real_paths([options.script, "/dev/stdin", *words])
    return options


def report_flags(options: argparse.Namespace, outputs: list[Path]) -> list[str]:
    given = vars(options)
    return [
        *(f"--{name}={given[name]}" for name in REPORT_VALUES if given[name] is not None),
        *(f"--{name}" for name in REPORT_SWITCHES if given[name]),
        *(f"--output={path}" for path in outputs),
        *protection_flags(path for path in options.script_files if os.path.isfile(path)),  # noqa: PTH113
    ]


def run_script(script: Path, arguments: list[str]) -> tuple[Status, BaseException | None]:
    """Run it as `python SCRIPT` would. Returns what it would exit with, and any error."""
    sys.argv = [str(script), *arguments]
    sys.path[0] = str(script.resolve().parent)
    # It stays the main module to the end, since its exit handlers may pickle its classes.
    main_module = types.ModuleType("__main__")
    main_module.__file__ = path = str(script.absolute())
    sys.modules["layerprof.__main__"] = sys.modules["__main__"]
    sys.modules["__main__"] = main_module
    try:
        exec(compile(script.read_bytes(), path, "exec", dont_inherit=True), vars(main_module))
    except SystemExit as request:
        return request.code, None
    except BaseException as error:
        ours = error.__traceback__
        traceback.print_exception(type(error), error, ours and ours.tb_next)
        return (130 if isinstance(error, KeyboardInterrupt) else 1), error
    finally:
        vars(threading)["_shutdown"]()  # Python's own way to wait for a program's threads.
    return None, None


def output_names(options: argparse.Namespace, rank: int | None) -> list[Path]:
    names = options.output or ([] if rank is None else [f"{options.script.stem}.lprof"])
    return [name_for_rank(name, rank) for name in names]


def rescue(report: Report, folder: Path) -> Path:
    """Save the profile under a new name."""
    descriptor, name = tempfile.mkstemp(prefix="profile-", suffix=".lprof", dir=folder)
    with os.fdopen(descriptor, "wb") as file:
        file.write(report._profile)
    return Path(name)


def present_parts(report: Report, options: argparse.Namespace, folder: Path) -> None:
    """If the script did not generate or train, its profile is still shown and saved whole."""
    try:
        parts = report._split(phases=options.phases, steps=options.steps)
    except _program.Error:
        present(report, options, folder)
        raise
    present(parts, options, folder)


def present(report: Report, options: argparse.Namespace, folder: Path) -> None:
    """Each rank of a job saves a file of its own, and only the first prints."""
    rank = report._rank
    outputs = [folder / name for name in output_names(options, rank)]
    result = _program.call(["show", *report_flags(options, outputs), "-"], report._profile)
    if result.returncode == WRONG_USAGE:  # As when the script has itself written the output file.
        raise _program.Error(
            f"{_program.failure(result)}. The profile is saved as {rescue(report, folder)}"
        )
    try:
        if not sys.stdout.closed:
            sys.stdout.flush()
        if not rank:
            # As bytes, like the `layerprof` command: the script's encoding may lack a character.
            with open(1, "wb", closefd=False) as standard_output:
                standard_output.write(result.stdout)
    except BrokenPipeError:  # The reader has gone. Python would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if result.returncode != 0:
        raise _program.failure(result)
    for path in outputs if rank is not None else ():
        print(f"layerprof: rank {rank} saved {path.name}", file=sys.stderr)


def main() -> Status:
    options = parse_arguments()
    folder, process = Path.cwd(), os.getpid()  # The script may change directory, or fork.
    # Find a wrong flag now, rather than after hours of training.
    outputs = output_names(options, rank_from_environment())
    trial = _program.call(["torch", "check", *report_flags(options, outputs)])
    if trial.returncode != 0:
        sys.stderr.write(trial.stderr.decode(errors="replace"))
        return trial.returncode

    recordings: list[ScriptRecording] = []

    def start(_: object) -> None:
        from layerprof._torch.script import ScriptRecording

        recordings.append(
            ScriptRecording(ops=not options.no_ops, memory=options.memory, seconds=options.time)
        )

    def finish(failure: BaseException | None = None) -> bool:
        if os.getpid() != process:
            return True
        try:
            report = recordings.pop().end(options.script.name, failure) if recordings else None
            if report is None:
                raise _program.Error(
                    f"{options.script} called no PyTorch module in its own process"
                )
            present_parts(report, options, folder)
        except _program.Error as error:
            print(f"layerprof: {error}", file=sys.stderr)
            return False
        return True

    def finish_and_die(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            finish()
        finally:
            signal.raise_signal(number)

    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:  # Job schedulers stop a job with it.
        signal.signal(signal.SIGTERM, finish_and_die)
    ImportHook("torch", start)  # The script may first set variables that torch reads as it loads.
    status, failure = run_script(options.script, options.arguments)
    return status if finish(failure) else status or 1


if __name__ == "__main__":
    sys.exit(main())
