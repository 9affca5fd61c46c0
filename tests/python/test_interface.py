"""The public interface. A release may add to it; to remove or rename anything here is a break."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from program import output_of

import layerprof

ROOT = Path(__file__).resolve().parents[2]

REPORT_FLAGS = "--view --depth --all --top --sort --filter --group-by-shape --format -o --output"
RUN_FLAGS = """--demo --shape --dim --input --backend --threads --warmup --runs --time --no-fuse
    --plan --precision --provider-option --session-option --custom-ops --events"""
FLAGS = {
    "run": f"{RUN_FLAGS} {REPORT_FLAGS}",
    "tune": f"{RUN_FLAGS} {REPORT_FLAGS} --trials",
    "show": f"{REPORT_FLAGS} --events --model --step --device",
    "compare": f"{REPORT_FLAGS} --events --model --step --device --fail-above",
    "info": "--threads --remeasure --format",
    "cuda": f"""{REPORT_FLAGS} --profile-api-trace --trace --profile-from-start --concurrent-kernels
        --profile-child-processes -t --timeout --device-buffer-size -s --print-summary
        --print-gpu-summary --print-api-summary --print-summary-per-gpu --print-gpu-trace
        --print-api-trace --csv -u --normalized-time-unit --demangling -i --import-profile
        --export-profile -f --force-overwrite --log-file --quiet""",
}
CHOICES = {
    "--view": "layers nodes ops kernels api",
    "--format": "text markdown csv json html trace",
    "--precision": "fp32 tf32 fp16",
}

SIGNATURES = {
    "Profile": "model, enabled=True, use_cuda=False, profile_memory=False, paths=None, *, ops=True",
    "Profile.display": "self, show_events=False",
    "Profile.raw": "self",
    "Profile.report": "self",
    "profile": """model, inputs=(), backward=False, runs=None, *, loss=None, optimizer=None,
        warmup=None, time=None, ops=True""",
    "run": """model=None, shapes=None, backends=None, *, demo=False, dims=None, inputs=None,
        threads=None, warmup=None, runs=None, time=None, fuse=True, plan=None, precision=None,
        provider_options=None, session_options=None, custom_ops=None""",
    "tune": "model=None, plan=None, *, trials=None, **options",
    "load": "path, *more_paths, model=None, step=None, device=None",
    "compare": "before, after",
    "Report.table": """self, view=None, *, depth=None, top=None, sort=None, filter=None,
        events=False, all=False, group_by_shape=False, format='text'""",
    "Report.to_dict": "self",
    "Report.to_pandas": "self, view='layers'",
    "Report.save": "self, path",
    "inference_session": "model, sess_options=None, plan=None, device='cpu', **provider_options",
    "plugin_path": "",
}

CALL_FIELDS = "name calls total_ms min_ms max_ms"
FIELDS = {
    "results": """label source backend runtime_version threads rank inputs runs error wall_ms
        load_ms first_run_ms peak_memory_bytes ceilings clock profiled_ms unattributed_ms device
        devices layers nodes ops kernels api findings warnings lost""",
    "results.wall_ms": "median mean stddev",
    "results.ceilings": "gflops gbytes_per_s",
    "results.device": "busy_ms span_ms unattributed_ms",
    "results.devices": "busy_ms span_ms unattributed_ms",
    "results.layers": """path type calls self_ms total_ms stddev_ms backward_self_ms backward_ms
        device_self_ms device_ms flops bytes allocated_bytes fused_into""",
    "results.nodes": """name op layer layers sources input_shapes provider kernel total_ms stddev_ms
        device_ms tuning_s""",
    "results.ops": "name input_shapes calls self_ms total_ms device_ms",
    "results.kernels": f"{CALL_FIELDS} kind",
    "results.api": CALL_FIELDS,
    "results.findings": "kind rows ms text",
    "results.warnings": "kind text",
    "changes": "path before_ms after_ms ratio ratio_low ratio_high verdict",
}
KINDS = """startup-cost unfused-elementwise tiny-calls layout-copies host-sync launch-bound
    device-idle below-roofline faster-kernel same-shape-differs no-batch-gain slow-rank
    double-counted damaged-input events-lost unmapped noisy overhead host-times-only no-layers"""


def flags_in(text):
    """Those that a help text defines, and not those that it only speaks of."""
    heads = re.findall(r"^ {2,10}(-[-\w]+(?:(?: [A-Z]+)?, +-[-\w]+)*)", text, re.MULTILINE)
    return {flag for head in heads for flag in re.findall(r"-[-\w]+", head)}


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(command):
    short = output_of(command, "--help")
    whole = output_of(command, "--help-all") if "--help-all" in short else short
    assert set(FLAGS[command].split()) - {"-h", "--help"} <= flags_in(whole)
    assert {flag for flag in flags_in(whole) if flag.startswith("--")} <= set(short.split())
    assert re.search(rf"^  {command} ", output_of("--help"), re.MULTILINE)


@pytest.mark.parametrize("command", [(), *zip(FLAGS)], ids=" ".join)
def test_a_help_fits_a_screen_and_ends_with_examples(command):
    text = output_of(*command, "--help")
    assert len(text.splitlines()) <= 36
    assert max(map(len, text.splitlines())) <= 100
    examples = text.partition("\nExamples:\n")[2].splitlines()
    assert examples[0].startswith(" ".join(("  layerprof", *command)))
    assert all(line.startswith("  layerprof ") for line in examples)


@pytest.mark.parametrize("flag", CHOICES)
def test_a_flag_keeps_its_choices(flag):
    listed = re.search(rf"\n  {flag} [^{{]*\{{(.*?)\}}", output_of("run", "--help-all"))[1]
    assert set(CHOICES[flag].split()) <= set(listed.split(","))


def test_the_script_runner_keeps_its_flags():
    text = subprocess.check_output([sys.executable, "-m", "layerprof", "--help"], text=True)
    named = set(re.findall(r"-[-\w]+", text))
    assert {*REPORT_FLAGS.split(), "--events", "--no-ops", "--memory", "--time"} <= named
    assert len(text.splitlines()) <= 36
    assert "python -m layerprof" in text.partition("Examples:")[2]


@pytest.mark.parametrize("name", SIGNATURES)
def test_every_call_that_worked_still_does(name):
    function = layerprof
    for part in name.split("."):
        function = getattr(function, part)
    promised = inspect.signature(eval(f"lambda {' '.join(SIGNATURES[name].split())}: None"))
    now = inspect.signature(function).parameters
    for place, old in enumerate(promised.parameters.values()):
        assert (now[old.name].kind, now[old.name].default) == (old.kind, old.default), old.name
        assert old.kind != old.POSITIONAL_OR_KEYWORD or list(now)[place] == old.name
    for added in now.keys() - promised.parameters.keys():
        assert now[added].default is not inspect.Parameter.empty, added
    assert name.partition(".")[0] in layerprof.__all__


def test_the_json_report_keeps_its_fields():
    """The reports that are stored beside the samples pin all the others."""
    samples = sorted(ROOT.glob("tests/fixtures/version_1/*.lprof"))
    report = json.loads(output_of("show", *samples, "--format", "json"))
    assert report["schema"] == 1
    for place, fields in FIELDS.items():
        rows = [report]
        for key in place.split("."):
            values = [row[key] for row in rows if row[key] is not None]
            rows = [row for one in values for row in (one if isinstance(one, list) else [one])]
        assert rows, place
        for row in rows:
            assert set(fields.split()) <= row.keys(), place


def test_findings_warnings_and_the_provider_keep_their_names():
    files = [*ROOT.glob("src/**/*.cpp"), *ROOT.glob("src/**/*.h"), *ROOT.glob("python/**/*.py")]
    texts = {text for file in files for text in re.findall(r'"([-\w]+)"', file.read_text())}
    assert {*KINDS.split(), "LayerprofExecutionProvider", "LAYERPROF_ORT_LIBRARY"} <= texts


def test_make_keeps_its_targets():
    targets = re.findall(r"^([-\w]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {"demo", "test", "test-quick", "lint", "check-all", "wheel", "bench"} <= set(targets)
