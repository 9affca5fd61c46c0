"""Under strain: full disks, a read-only home, interrupts, closed pipes, and rival tunings.

Whatever happens, files that were there are whole afterwards, and nothing else is left behind.
"""

import contextlib
import fcntl
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import large_models
import made_profiles
import pytest
import skips
from program import QUICK, output_of, refusal, results_of, warnings_of

SMALL = ("--demo", "--shape", "1x1x16x16", "--threads", "1", *QUICK)
ENDLESS = ("--demo", "--shape", "1x1x64x64", "--threads", "1", "--runs", "100000000")
PRECIOUS = "what was there before"

pytestmark = pytest.mark.usefixtures("scratch")


@pytest.fixture
def saved(tmp_path):
    times = {f"block{index}.conv": 1.0 for index in range(300)}
    return made_profiles.save(tmp_path / "saved.lprof", made_profiles.network(times))


def command_line(*arguments):
    return shlex.join(["layerprof", *map(str, arguments)])


def with_a_disk(options, script):
    """Runs a shell script for which alone the folder `disk` is a file system in memory."""
    Path("disk").mkdir(exist_ok=True)
    isolated = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    mount = f"mount -t tmpfs -o {options} none disk"
    try:
        subprocess.run([*isolated, "sh", "-c", mount], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(skips.NO_MOUNT)
    command = [*isolated, "sh", "-c", f"{mount} && {script}"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


FILL = "{ cat /dev/zero > disk/filler; } 2> /dev/null"


def files_after(line):
    """A script that runs the line, copies the disk to `after`, and has the line's status."""
    return f"{line}; status=$?; rm -f disk/filler; cp -a disk after; exit $status"


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


@contextlib.contextmanager
def started(command, **options):
    def undo_inherited_ignore():  # Tests that were started in the background ignore these.
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)

    command = list(map(str, command))
    with subprocess.Popen(command, preexec_fn=undo_inherited_ignore, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def has_ended(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("ending", ["lprof", "json", "html", "trace.json"])
def test_a_full_disk_leaves_the_old_output_and_prints_the_report(ending, saved):
    line = command_line("show", saved, "-o", f"disk/a.{ending}", "-o", "b.csv")
    script = f"printf '{PRECIOUS}' > disk/a.{ending}; {FILL}; {files_after(line)}"
    finished = with_a_disk("size=64k", script)
    assert finished.returncode == 1
    assert finished.stderr == f"layerprof: cannot write disk/a.{ending}: No space left on device\n"
    assert "block0" in finished.stdout
    assert "block299" in Path("b.csv").read_text()
    assert listing("after") == [f"a.{ending}"]
    assert Path(f"after/a.{ending}").read_text() == PRECIOUS


def test_the_profile_gets_the_last_room_on_a_disk(saved):
    output_of("show", saved, "-o", "a.json")
    room = Path("a.json").stat().st_size
    line = command_line("show", saved, "-o", "disk/a.json", "-o", "disk/a.lprof")
    assert with_a_disk(f"size={room}", files_after(line)).returncode == 1
    assert listing("after") == ["a.lprof"]


def test_a_full_standard_output_costs_no_file_and_hides_no_other_failure(saved):
    Path("full.csv").symlink_to("/dev/full")
    line = command_line("show", saved, "-o", "full.csv", "-o", "a.lprof") + " > /dev/full"
    finished = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
    assert finished.returncode == 1
    assert re.findall("cannot write (.*): No", finished.stderr) == [
        "full.csv",
        "to standard output",
    ]
    assert results_of("show", "a.lprof") == results_of("show", saved)


@pytest.mark.parametrize("backend", ["ort", "native"])
def test_a_temporary_folder_too_small_for_the_weights_loses_nothing_unsaid(backend):
    line = command_line("run", *SMALL, "--backend", backend, "-o", "a.lprof")
    finished = with_a_disk("size=128k", files_after(f"TMPDIR=disk {line}"))
    assert (finished.returncode, listing("after")) == (0, [])
    (result,) = results_of("show", "a.lprof")
    is_whole = ["/conv2/Conv", "/relu2/Relu"] in [node["sources"] for node in result["nodes"]]
    assert is_whole or "TMPDIR" in warnings_of(result)["unmapped"]


@pytest.mark.parametrize("command", ["run", "tune"])
def test_a_full_temporary_folder_is_named_as_the_cause(command):
    line = command_line(command, *SMALL, *(["--trials=1"] if command == "tune" else []))
    finished = with_a_disk("size=4k", f"{FILL}; {files_after(f'TMPDIR=disk {line}')}")
    assert (finished.returncode, listing("after")) == (1, [])
    assert "TMPDIR" in finished.stderr


def test_a_full_disk_leaves_the_old_plan():
    output_of("tune", *SMALL, "--trials", "1", "--plan", "a.plan")
    line = command_line("tune", *SMALL, "--trials", "2", "--plan", "disk/a.plan")
    finished = with_a_disk("size=64k", f"cp a.plan disk; {FILL}; {files_after(line)}")
    assert finished.returncode == 1
    assert finished.stderr == "layerprof: cannot write disk/a.plan: No space left on device\n"
    assert listing("after") == ["a.plan"]
    assert Path("after/a.plan").read_text() == Path("a.plan").read_text()


@pytest.mark.parametrize(
    ("options", "preparation", "left"), [("ro", "true", []), ("size=4k", FILL, ["layerprof"])]
)
def test_a_home_that_is_read_only_or_full_costs_nothing(options, preparation, left):
    line = command_line("run", *SMALL, "-o", "a.lprof")
    script = f'{preparation}; export HOME="$PWD/disk" XDG_CACHE_HOME="$PWD/disk"; '
    finished = with_a_disk(options, script + files_after(line))
    assert (finished.returncode, finished.stderr) == (0, "")
    assert results_of("show", "a.lprof")[0]["ceilings"]["gflops"] > 0
    assert set(listing("after")) <= set(left)


def test_a_plan_in_a_read_only_folder_is_refused_before_the_search():
    finished = with_a_disk("ro", f"cd disk && {command_line('tune', *ENDLESS)}")
    assert finished.returncode == 1
    assert "Read-only file system; --plan names another file" in finished.stderr


def interrupt_at(stage, *arguments):
    """Presses Ctrl-C when the line of progress names the stage."""
    ours, theirs = pty.openpty()
    options = {"stdout": subprocess.DEVNULL, "stderr": theirs}
    environment = {**os.environ, "TERM": "xterm"}
    with started(["layerprof", *arguments], env=environment, **options) as process:
        os.close(theirs)
        shown = b""
        while stage.encode() not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
            while block := os.read(ours, 4096):
                shown += block
        assert process.wait() == -signal.SIGINT
    os.close(ours)
    assert b"layerprof:" not in shown


def never_read(name):
    """An output that keeps a command from ending, however late an interrupt comes."""
    os.mkfifo(name)
    return ("-o", name)


def assert_old_or_whole(path):
    assert Path(path).read_bytes() == PRECIOUS.encode() or results_of("show", path)


@pytest.mark.parametrize(
    "stage",
    [
        "reading the model",
        "loading",
        "warming up",
        "comparing outputs",
        "finding shapes",
        "loading for the profiler",
        "measuring",
        "reading the profile",
        "finding this machine's ceilings",
        "adding up",
    ],
)
def test_ctrl_c_at_each_stage_of_a_run(stage):
    Path("a.lprof").write_text(PRECIOUS)
    flags = ("--backend", "ort", "--backend", "native", "-o", "a.lprof", *never_read("b.txt"))
    interrupt_at(stage, "run", *SMALL, *flags)
    assert_old_or_whole("a.lprof")


@pytest.mark.parametrize("stage", ["listing", "tuning", "confirming: loading", "confirming: meas"])
def test_ctrl_c_at_each_stage_of_a_tuning(stage):
    interrupt_at(stage, "tune", *SMALL, "--trials", "2", *never_read("b.txt"))
    assert Path("espcn.plan").exists() or stage == "listing"
    results = results_of("tune", *SMALL, "--trials", "2")
    assert "damaged-input" not in [warning["kind"] for warning in results[1]["warnings"]]
    assert results[1]["tuning"]["trials"] == 0 or not stage.startswith("confirming")


@pytest.mark.parametrize("command", ["show", "compare"])
def test_ctrl_c_while_files_are_added_up(command, saved):
    interrupt_at("adding up", command, saved, saved, "-o", "a.html", *never_read("b.txt"))
    assert not Path("a.html").exists() or Path("a.html").read_text().endswith("</html>\n")


@pytest.mark.parametrize("command", [["show", "-"], ["cuda", "-i", "-"]])
def test_ctrl_c_while_a_database_is_copied(command, scratch):
    with started(["layerprof", *command], stdin=subprocess.PIPE) as process:
        process.stdin.write(b"SQLite format 3\0".ljust(1 << 22, b"\0"))
        process.stdin.flush()
        wait_until(lambda: any(scratch.iterdir()))
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT


def test_ctrl_c_while_the_ceilings_are_measured(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    reader, writer = os.pipe()  # It is full, so the command cannot end before it is interrupted.
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with started(["layerprof", "info"], stdout=writer) as process:
        wait_until(lambda: len(list(Path(f"/proc/{process.pid}/task").iterdir())) > 1)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    os.close(reader)
    os.close(writer)
    assert list(tmp_path.glob("cache/layerprof/.*")) == []


@pytest.mark.parametrize("function", ["run", "tune"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_program_does_not_outlive_python(number, function, scratch):
    options = "demo=True, shapes=(1, 1, 16, 16), threads=1, warmup=10**9"
    options += ", trials=1" if function == "tune" else ""
    script = f"import layerprof; layerprof.{function}({options})"
    with started([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        if not children.exists():
            pytest.skip(skips.NO_CHILD_LIST)
        wait_until(lambda: any(scratch.iterdir()) and children.read_text())
        (child,) = children.read_text().split()
        wait_until(lambda: "libonnxruntime" in Path(f"/proc/{child}/maps").read_text())
        process.send_signal(number)
        assert process.wait() == -number
        wait_until(lambda: has_ended(child))
        assert process.stderr.read().endswith("KeyboardInterrupt\n") == (number == signal.SIGINT)
    assert any(scratch.iterdir()) == (number != signal.SIGINT)
    output_of("run", *SMALL)  # It removes what Python could not.


TRAINING = """
import pathlib, torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
x = torch.rand(8, 4)
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_script_that_is_interrupted_is_still_reported(number):
    loop = "while True:\n    model(x)\n    pathlib.Path('running').touch()\n"
    Path("train.py").write_text(TRAINING + loop)
    command = [sys.executable, "-m", "layerprof", "-o", "a.lprof", "train.py"]
    with started(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(Path("running").exists)
        process.send_signal(number)
        assert "Linear" in process.stdout.read()
        assert process.wait() in (-number, 128 + number)
    assert results_of("show", "a.lprof")[0]["layers"][0]["calls"] >= 1


@pytest.mark.slow
def test_a_scripts_profile_is_saved_though_its_reader_has_gone():
    Path("train.py").write_text(TRAINING + "model(x)")
    command = [sys.executable, "-m", "layerprof", "-o", "a.lprof", "train.py"]
    with started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.close()
        assert ("Error" in process.stderr.read(), process.wait()) == (False, 0)
    assert results_of("show", "a.lprof")


@pytest.mark.slow
def test_ctrl_c_at_any_moment_of_profiling_leaves_pytorch_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    script = """
import signal, layerprof
layerprof.profile(model, x, runs=1)
call, weights = torch.nn.Module._call_impl, repr(model.state_dict())
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
optimizer = torch.optim.SGD(model.parameters(), lr=1)
for moment in range(1, 60):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005 * moment)
        layerprof.profile(model, x, optimizer=optimizer, runs=10**9)
    except KeyboardInterrupt:
        pass
    assert torch.nn.Module._call_impl is call, moment
    assert repr(model.state_dict()) == weights, moment
assert "Linear" in str(layerprof.profile(model, x, runs=1))
"""
    subprocess.run([sys.executable, "-c", TRAINING + script], check=True, timeout=120)


@pytest.mark.slow
@pytest.mark.parametrize("preparation", ["true", FILL], ids=["small", "full"])
def test_pytorch_with_no_room_for_its_trace_still_gives_the_layers(preparation):
    """The home folder is on the same disk."""
    profile = "import layerprof; layerprof.profile(model, x, runs=200).save('a.lprof')"
    Path("train.py").write_text(TRAINING + profile)
    places = " ".join(f'{name}="$PWD/disk"' for name in ("HOME", "XDG_CACHE_HOME", "TMPDIR"))
    line = f"{places} {shlex.quote(sys.executable)} train.py"
    finished = with_a_disk("size=16k", f"{preparation}; {files_after(line)}")
    assert finished.returncode == 0, finished.stderr
    assert list(Path("after").glob("layerprof-*")) == []
    (result,) = results_of("show", "a.lprof")
    assert [layer["calls"] for layer in result["layers"]] == [1, 1, 1]
    assert result["ops"] or "events-lost" in warnings_of(result)


def test_a_killed_runs_folder_is_removed_by_the_next_run_and_no_other_is(scratch):
    lookalike = scratch / "layerprof-0123abcd"
    lookalike.mkdir()
    with started(["layerprof", "run", *ENDLESS]) as alive:
        wait_until(lambda: any(scratch.glob("*/events*")))
        (in_use,) = {file.parent for file in scratch.glob("*/events*")}
        with started(["layerprof", "run", *ENDLESS]):
            wait_until(lambda: {file.parent for file in scratch.glob("*/events*")} - {in_use})
        assert len(list(scratch.iterdir())) > 2
        alive.send_signal(signal.SIGSTOP)
        output_of("run", *SMALL)
        assert {in_use, lookalike} <= set(scratch.iterdir())
        assert {file.parent for file in scratch.glob("*/events*")} == {in_use}
    output_of("run", *SMALL)
    lookalike.rmdir()


def test_pythons_folder_outlasts_a_run_and_a_forked_child():
    script = """if True:
        import os, sys, layerprof
        folder = layerprof._program.TemporaryFolder()
        if os.fork() == 0:
            sys.exit()
        os.wait()
        layerprof.run(demo=True, shapes=(1, 1, 8, 8), runs=1, threads=1)
        assert folder.path.exists()
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "saved.lprof", "--format", "json"],
        ["compare", "saved.lprof", "saved.lprof", "--all"],
        ["tune", *SMALL, "--trials", "1"],
        ["cuda", "-i", "saved.lprof", "--log-file", "%1", "--all"],
        ["info", "--threads", "1"],
        ["--help"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_closed_pipe_is_no_error(arguments, saved):
    reader, writer = os.pipe()
    os.close(reader)
    command = ["layerprof", *arguments]
    finished = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (0, b"")


def test_a_closed_pipe_does_not_hide_that_a_run_is_slower(tmp_path):
    for name, ms in (("before", 10.0), ("after", 30.0)):
        made_profiles.save(tmp_path / f"{name}.lprof", made_profiles.network({"conv": ms}))
    reader, writer = os.pipe()
    os.close(reader)
    command = ["layerprof", "compare", "before.lprof", "after.lprof", "--fail-above", "5"]
    assert subprocess.run(command, stdout=writer, stderr=writer, check=False).returncode == 3
    os.close(writer)


def test_closed_standard_streams_put_nothing_into_a_file():
    """The first files that are opened then get their descriptors."""
    line = command_line("run", *SMALL, "-o", "a.lprof") + " <&- >&- 2>&-"
    assert subprocess.run(line, shell=True, check=False).returncode == 1
    assert results_of("show", "a.lprof")


def test_tunings_that_share_a_plan_keep_all_of_each_others_work(tmp_path):
    model = large_models.residual_blocks(tmp_path / "a.onnx", 4)
    flags = ("--threads", "1", "--trials", "4", "--plan", "shared.plan", *QUICK)
    commands = [("tune", model, "--dim", f"batch={batch}", *flags) for batch in (1, 2, 3, 4)]
    with contextlib.ExitStack() as stack:
        quiet = {"stdout": subprocess.DEVNULL}
        rivals = [stack.enter_context(started(["layerprof", *one], **quiet)) for one in commands]
        assert [rival.wait() for rival in rivals] == [0] * 4
    batches = re.findall(r"^conv \| f32 (\d+)x", Path("shared.plan").read_text(), re.MULTILINE)
    assert batches == ["1", "2", "3", "4"]


def test_a_folder_with_no_profiles_is_refused_alike_by_python(tmp_path, saved):
    import layerprof

    (tmp_path / "empty").mkdir()
    with pytest.raises(layerprof.Error) as error:
        layerprof.compare(saved, "empty")
    assert refusal("compare", saved, "empty") == f"layerprof: {error.value}"
