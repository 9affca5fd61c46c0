"""`layerprof cuda` as a command: it stands in for its program, and says what it could not trace."""

import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import time

import pytest
import skips
from cuda_support import DOUBLES, NVIDIA, counts_of, cuda, environment, program, traced
from program import output_of, refusal, results_of

WORK = """
    cuda = Cuda()
    with named("step"):
        cuda.launch("_Z3addPfi", 2500)
    cuda.synchronize()
    print(os.getpid())
"""


def start(*arguments, **options):
    command = ["layerprof", "cuda", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen(command, text=True, env=environment(), **pipes)


def test_the_report_is_nvprofs_and_the_rest_is_marked_as_no_row(tmp_path):
    command = program(
        tmp_path, WORK + "    for _ in range(30): cuda.download(4); cuda.synchronize()"
    )
    finished = cuda(*command, env=environment(DOUBLE_CONTEXT_MS=120))
    pid, lines = int(finished.stdout), finished.stderr.splitlines()
    assert lines[:4] == [
        f"=={pid}== NVPROF is profiling process {pid}, command: {' '.join(command)}",
        f"=={pid}== Profiling application: {' '.join(command)}",
        f"=={pid}== Profiling result:",
        "            Type  Time(%)      Time     Calls       Avg       Min       Max  Name",
    ]
    assert lines[4:6] == [
        " GPU activities:   92.34%  30.120us        30  1.0040us  1.0040us  1.0040us  "
        "[CUDA memcpy DtoH]",
        "                    7.66%  2.5000us         1  2.5000us  2.5000us  2.5000us  "
        "add(float*, int)",
    ]
    ours = lines[next(place for place, line in enumerate(lines) if ": busy for" in line) :]
    assert all(line.startswith(f"=={pid}== ") and len(line) <= 100 for line in ours if line)
    for said in ("Double A100 (0): busy for 32.6 µs", "Start-up: ", "─ step", "30 tiny results"):
        assert said in "\n".join(ours)


@pytest.mark.parametrize("flags", [[], ["--csv"], ["--csv", "--print-gpu-trace"], ["-u", "us"]])
def test_what_it_prints_can_be_read_back(flags, tmp_path):
    log = tmp_path / "log"
    finished = cuda(*flags, "--log-file", log, *program(tmp_path, WORK))
    assert finished.stderr == ""
    (result,) = results_of("show", log)
    assert [(row["name"], row["calls"], row["total_ms"]) for row in result["kernels"]] == [
        ("add(float*, int)", 1, 0.0025)
    ]
    assert result["lost"] == {}
    assert ("busy for" in log.read_text()) == ("--csv" not in flags)


def test_a_link_named_nvprof(tmp_path):
    (tmp_path / "nvprof").symlink_to(shutil.which("layerprof"))
    command = [tmp_path / "nvprof", "--unified-memory-profiling", "off", "--log-file", "%1"]
    output = subprocess.check_output([*command, *program(tmp_path, WORK)], env=environment())
    assert b"GPU activities:  100.00%  2.5000us" in output
    assert b"Warning" not in output


def test_input_output_arguments_and_status_pass_through(tmp_path):
    source = "Cuda(); print(input(), sys.argv[1:]); print('own', file=sys.stderr); sys.exit(7)"
    arguments = ["--csv", "-o", "", "--", "--metrics", "[1,2]"]
    finished = cuda("--quiet", *program(tmp_path, source), *arguments, input="typed\n")
    assert (finished.returncode, finished.stderr) == (7, "own\n")
    assert finished.stdout == f"typed {arguments}\n"


def test_the_program_starts_with_the_signals_and_files_that_it_would_have_had():
    for probe in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        assert cuda("--", *probe).stdout == subprocess.check_output(probe, text=True)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_program_which_may_handle_it(sent, tmp_path):
    source = f"""
        signal.pthread_sigmask(signal.SIG_BLOCK, [{sent}])
        cuda = Cuda()
        print("ready", flush=True)
        signal.sigwait([{sent}])
        cuda.upload(1)
        sys.exit(9)
    """
    with start(*program(tmp_path, source)) as process:
        process.stdout.readline()
        process.send_signal(sent)
        report = process.stderr.read()
    assert process.returncode == 9
    assert "[CUDA memcpy HtoD]" in report
    assert report.endswith("======== Error: Application returned non-zero code 9\n")


def test_a_key_at_the_terminal_interrupts_the_program_once(tmp_path):
    source = """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        Cuda()
        print("ready", flush=True)
        signal.sigwait([signal.SIGINT])
        sys.exit(1 if signal.sigtimedwait([signal.SIGINT], 0.3) else 0)
    """
    ours, theirs = pty.openpty()
    with_terminal = ["setsid", "--ctty", "--wait", "layerprof", "cuda", *program(tmp_path, source)]
    options = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(with_terminal, env=environment(), **options) as process:
        process.stdout.readline()
        os.write(ours, b"\x03")
        assert b"Profiling result" in process.stderr.read()
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0


def test_the_program_does_not_outlive_a_killed_layerprof(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with start(*program(tmp_path, "print(flush=True); time.sleep(30); print('alive')")) as process:
        process.stdout.readline()
        process.kill()
        assert process.stdout.read() == ""


def test_a_timeout_counts_from_the_start_of_cuda(tmp_path):
    source = "time.sleep(0.4); print('still running', flush=True); Cuda(); signal.pause()"
    finished = cuda("-t", "0.1", *program(tmp_path, source))
    assert (finished.returncode, finished.stdout) == (-signal.SIGTERM, "still running\n")


def test_a_timeout_loses_nothing_that_ran_before_it(tmp_path):
    source = """
        start = time.monotonic()
        Cuda().launch("work", 1)
        if time.monotonic() - start < {seconds} / 2:
            open("{folder}/in time", "w")
        signal.pause()
    """
    for seconds in (0.3, 1, 3, 10, 30):  # A busy machine may need longer for the launch.
        text = source.format(seconds=seconds, folder=tmp_path)
        result = traced(tmp_path, text, "-t", seconds, status=-signal.SIGTERM)
        if (tmp_path / "in time").exists():
            break
    assert (counts_of(result["kernels"]), result["lost"]) == ({"work": 1}, {})


def test_no_temporary_file_is_left(tmp_path):
    (tmp_path / "scratch").mkdir()
    env = environment(TMPDIR=tmp_path / "scratch")
    assert cuda(*program(tmp_path, "Cuda(); os.kill(os.getpid(), 9)"), env=env).returncode == -9
    assert "cannot run" in refusal("cuda", tmp_path / "absent", status=127, env=env)
    assert "Permission denied" in refusal("cuda", tmp_path / "app.py", status=126, env=env)
    assert list((tmp_path / "scratch").iterdir()) == []


def test_children_are_traced_only_if_asked_for(tmp_path):
    launcher = ["sh", "-c", '"$@"; "$@"; true', "-", *program(tmp_path, WORK)]
    (said,) = cuda(*launcher).stderr.splitlines()
    assert re.search("2 processes .* add --profile-child-processes", said)

    files = ["-o", tmp_path / "%p.lprof", "-o", tmp_path / "all", "--log-file", tmp_path / "%p.log"]
    pids = cuda("--profile-child-processes", "-s", *files, *launcher).stdout.split()
    assert len(pids) == len(results_of("show", tmp_path / "all")) == 2
    for pid in pids:
        (result,) = results_of("show", tmp_path / f"{pid}.lprof")
        assert counts_of(result["kernels"]) == {"add(float*, int)": 1}
        assert set(re.findall(r"==(\d+)==", (tmp_path / f"{pid}.log").read_text())) == {pid}

    cuda("--profile-child-processes", "--csv", "--log-file", tmp_path / "both.csv", *launcher)
    assert [len(result["kernels"]) for result in results_of("show", tmp_path / "both.csv")] == [
        1,
        1,
    ]


def test_a_child_that_outlives_the_program_is_flushed_and_left_running(tmp_path):
    source = f"""
        reading, writing = os.pipe()
        if os.fork() == 0:
            Cuda().launch("work", 1)
            os.closerange(0, 3)
            os.write(writing, b"!")
            while os.path.exists(os.environ["LAYERPROF_CUDA_FOLDER"]):
                time.sleep(0.01)
            open("{tmp_path}/alive", "w")
        else:
            os.read(reading, 1)
    """
    result = traced(tmp_path, source, "--profile-child-processes")
    assert (counts_of(result["kernels"]), result["lost"]) == ({"work": 1}, {})
    deadline = time.monotonic() + 300
    while not (tmp_path / "alive").exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_saving_silences_the_table_and_needs_leave_to_replace(tmp_path):
    command = program(tmp_path, WORK)
    pattern = tmp_path / "%h-%q{RANK}-100%%.nvvp"
    saved = tmp_path / f"{socket.gethostname()}-3-100%.nvvp"
    env = environment(RANK=3)
    lines = cuda("--export-profile", pattern, *command, env=env).stderr.splitlines()
    assert [line.split("== ")[1] for line in lines[1:]] == [f"Generated result file: {saved}"]
    assert "-f replaces it" in refusal("cuda", "-o", pattern, *command, env=env)

    live = cuda("-fo", pattern, "--print-gpu-trace", "--csv", *command, env=env).stderr
    again = cuda("-i", saved, "--print-gpu-trace", "--csv").stderr
    assert again.splitlines()[1:] == live.splitlines()[3:-1]
    assert str(tmp_path) not in subprocess.check_output(["zcat", saved], text=True)


def test_no_output_replaces_an_input_or_another_output(tmp_path):
    command = program(tmp_path, WORK)
    saved, link, data = tmp_path / "a.nvvp", tmp_path / "link", tmp_path / "data"
    for _ in range(2):  # An argument may happen to name an earlier output.
        assert cuda("-f", "-o", saved, *command, saved).returncode == 0
    link.symlink_to(saved)
    data.write_text("weights")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments in (
        ["-i", saved, "-f", "-o", link],
        ["-i", link, "--log-file", saved],
        ["--log-file", command[-1], *command],
        ["-f", "-o", data, *command, f"--weights={data}"],
        ["-o", tmp_path / "new", "--log-file", tmp_path / "new", *command],
    ):
        refusal("cuda", *arguments, status=2, env=environment())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_that_the_program_writes_is_kept_and_the_table_is_printed(tmp_path):
    command = program(tmp_path, WORK + "    open(sys.argv[1], 'w').write('result')")
    finished = cuda("--log-file", tmp_path / "out", *command, tmp_path / "out")
    assert (finished.returncode, (tmp_path / "out").read_text()) == (1, "result")
    assert "GPU activities" in finished.stderr


def test_a_profile_that_cannot_be_saved_is_printed(tmp_path):
    (tmp_path / "gone").mkdir()
    source = WORK + f"    os.rmdir('{tmp_path}/gone')"
    finished = cuda("-o", tmp_path / "gone" / "a.lprof", *program(tmp_path, source))
    assert finished.returncode == 1
    assert re.search("GPU activities.*layerprof: cannot write", finished.stderr, re.DOTALL)


def test_our_own_views(tmp_path):
    command = program(tmp_path, WORK)
    report = cuda("--view", "layers", "-o", tmp_path / "a.lprof", *command).stderr
    assert report == output_of("show", tmp_path / "a.lprof", "--view", "layers")
    assert "─ step" in report


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--metrics", "all", "true"], "Nsight Compute"),
        (["-m", "ipc", "true"], "Nsight Compute"),
        (["--events=all", "true"], "Nsight Compute"),
        (["--query-metrics"], "Nsight Compute"),
        (["--profile-all-processes"], "--profile-child-processes"),
        (["--frobnicate", "true"], "no flag --frobnicate"),
        ([], "give a program"),
        (["-o"], "--output"),
        (["-i", "a", "true"], "not both"),
        (["-s", "--print-gpu-trace", "true"], "a summary or a trace"),
        (["--csv", "--view", "api", "true"], "choose one"),
        (["-u", "minutes", "true"], "minutes"),
        (["--demangling", "yes", "true"], "yes"),
        (["-t", "soon", "true"], "seconds"),
        (["-o", "%x", "true"], "after %"),
        (["--log-file", "%q{NOT_SET}", "true"], "NOT_SET is not set"),
    ],
)
def test_wrong_usage(arguments, said):
    assert said in refusal("cuda", *arguments, status=2)


STARTS_CUDA = "ctypes.CDLL('libcuda.so.1').cuInit(0)"
SUBSCRIBES = "cupti({}).cuptiSubscribe(None, ctypes.CDLL(None).getpid, None); Cuda().upload(1)"


@pytest.mark.parametrize(
    ("source", "variables", "said"),
    [
        ("", {}, "the program made no CUDA calls"),
        ("nvtx.nvtxMarkA(b'only')", {}, "the program made no CUDA calls"),
        (STARTS_CUDA, {"CUDA_VISIBLE_DEVICES": ""}, "no GPU here: NVIDIA's driver finds none"),
        ("Cuda()", {"LAYERPROF_CUPTI_LIBRARY": "/absent.so"}, "libcupti cannot be loaded"),
        ("Cuda()", {"LAYERPROF_CUPTI_LIBRARY": "libm.so.6"}, "has no cuptiGetVersion"),
        ("Cuda()", {"DOUBLE_VERSION": 17}, "CUPTI version 17"),
        ("Cuda()", {"DOUBLE_VERSION": 140000}, "CUPTI version 140000"),
        ("Cuda()", {"DOUBLE_REFUSES": 12}, "cannot start (CUPTI_ERROR_NOT_INITIALIZED)"),
        (SUBSCRIBES.format(12), {}, "and another, such as Nsight"),
        (SUBSCRIBES.format(13), {"release": 13}, "and CUPTI for a rival has it"),
        ("Cuda()", {"CUDA_INJECTION64_PATH": "/opt/libTools.so"}, "/opt/libTools.so has it"),
        ("Cuda()", {"TMPDIR": "/absent"}, "cannot make a temporary folder"),
    ],
)
def test_whatever_prevents_tracing_the_program_runs(source, variables, said, tmp_path):
    command = program(tmp_path, f"{source}\nprint('ran')")
    finished = cuda(*command, env=environment(**variables))
    assert (finished.returncode, finished.stdout) == (0, "ran\n")
    (line,) = finished.stderr.splitlines()
    assert line.startswith("======== Warning: Nothing was profiled: ")
    assert said in line


def test_nvidias_own_libcupti_with_no_driver(tmp_path):
    if "libcuda.so.1 " in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
        pytest.skip(skips.HAS_GPU)
    env = environment(LD_LIBRARY_PATH="", LAYERPROF_CUPTI_LIBRARY=NVIDIA / "lib" / "libcupti.so.12")
    source = """
        with named("range"):
            ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()
        print("libcupti.so" in open("/proc/self/maps").read())
    """
    finished = cuda(*program(tmp_path, source), env=env)
    assert (finished.returncode, finished.stdout) == (0, "True\n")
    assert "no GPU here: NVIDIA's driver (libcuda.so.1) was not found" in finished.stderr


@pytest.mark.parametrize(
    ("first", "variables", "release"),
    [("", {}, "13"), ("cupti(12)", {}, "12"), ("", {"DOUBLE_REFUSES": 13}, "12")],
)
def test_which_libcupti_is_taken(first, variables, release, tmp_path):
    """The one that is loaded already; else the newest that the driver will have."""
    folders = os.pathsep.join(str(DOUBLES / name) for name in ("driver", "cuda12", "cuda13"))
    env = environment(LD_LIBRARY_PATH=folders, LAYERPROF_CUPTI_LIBRARY="", **variables)
    result = traced(tmp_path, f"{first}\nCuda().upload(1)", env=env)
    assert result["runtime_version"].split(".")[0] == release


def test_libcupti_is_found_beside_the_runtime_of_a_python_package(tmp_path):
    runtime, cupti = (tmp_path / "nvidia" / name / "lib" for name in ("cuda_runtime", "cuda_cupti"))
    for folder in (runtime, cupti):
        folder.mkdir(parents=True)
    shutil.copy(
        NVIDIA / "lib" / "libnvtx3interop.so.1", runtime / "libcudart.so.12"
    )  # Any will do.
    shutil.copy(DOUBLES / "cuda12" / "libcupti.so.12", cupti)
    env = environment(13, LAYERPROF_CUPTI_LIBRARY="")
    source = f"ctypes.CDLL('{runtime}/libcudart.so.12'); Cuda().upload(1)"
    assert traced(tmp_path, source, env=env)["runtime_version"] == "12"


@pytest.mark.parametrize(
    ("runtime", "releases", "taken"), [(12, [13, 12], 12), (13, [12, 13], 13), (13, [12], 12)]
)
def test_libcupti_is_matched_with_the_programs_runtime(runtime, releases, taken, tmp_path):
    library = shutil.copy(
        NVIDIA / "lib" / "libnvtx3interop.so.1", tmp_path / f"libcudart.so.{runtime}"
    )
    folders = [DOUBLES / "driver", *(DOUBLES / f"cuda{release}" for release in releases)]
    chosen = "" if len(releases) > 1 else folders[1] / f"libcupti.so.{taken}"
    env = environment(
        LD_LIBRARY_PATH=os.pathsep.join(map(str, folders)), LAYERPROF_CUPTI_LIBRARY=chosen
    )
    result = traced(tmp_path, f"ctypes.CDLL('{library}'); Cuda().upload(1)", env=env)
    assert result["runtime_version"].split(".")[0] == str(taken)
    is_warned = any("CUDA 13 runtime" in warning["text"] for warning in result["warnings"])
    assert is_warned == (taken < runtime)


def test_help_lists_it():
    assert "nvprof's flags" in output_of("--help")
    assert "--print-gpu-trace" in output_of("cuda", "--help")
