"""No name, however odd, costs a PyTorch profile."""

import json
import os
import subprocess
import sys
import tempfile

import pytest
import torch
from program import layers_of
from torch import nn
from torch_support import result_of

import layerprof

# Each name, and how a report spells it.
NAMES = {
    "stra\udcdfe": "stra\\xdfe",
    "caf\udce0": "caf\\xe0",
    "half\ud83d": "half\\ud83d",
    "nul\0": "nul\\x00",
    **{name: name for name in ('quo"te\\', "two\nlines", "\x1b[31m", "--flag", "층😀")},
}


@pytest.mark.parametrize("ops", [True, False])
def test_each_odd_module_keeps_a_row_of_its_own(ops):
    model = nn.Sequential()
    for name in NAMES:
        model.add_module(name, nn.Tanh())
    paths = [("Sequential", name) for name in NAMES]
    with layerprof.Profile(model, ops=ops, paths=paths) as block:
        model(torch.rand(2))
    calls = {path: row["calls"] for path, row in layers_of(result_of(block.report())).items()}
    assert calls == dict.fromkeys(["", *NAMES.values()], 1)
    assert block.display().count("| 1") >= len(NAMES)
    assert list(block.raw()[1]) == (paths if ops else [])


def test_an_odd_input_name_and_temporary_folder(tmp_path, monkeypatch):
    class Takes(nn.Module):
        def forward(self, **inputs):
            return sum(inputs.values())

    folder = tmp_path / "temp\udce9"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    result = result_of(layerprof.profile(Takes(), {"x\udce9": torch.rand(2)}, runs=2))
    assert result["inputs"] == {"x\\xe9": [2]}
    assert "aten::add" in {op["name"] for op in result["ops"]}


def test_odd_names_of_ranges_cost_no_layer_and_no_operator():
    model = nn.Sequential(nn.Tanh())
    names = ['quo"te', "back\\slash\\", "two\nlines\t", b"caf\xe9", '"}, {"', "]}"]
    with layerprof.Profile(model) as block:
        for name in names:
            with torch.profiler.record_function(name):
                model(torch.rand(2))
    result = result_of(block.report())
    assert layers_of(result)["0"]["calls"] == len(names)
    assert [op["calls"] for op in result["ops"] if op["name"] == "aten::tanh"] == [len(names)]


def test_an_odd_script_name_and_a_narrow_output_encoding(tmp_path):
    script = tmp_path / "tr\udce1in.py"
    script.write_text(
        "import torch\n"
        "for model in torch.nn.Linear(2, 2), torch.nn.Conv1d(2, 2, 1): model(torch.rand(2, 2))"
    )
    command = [sys.executable, "-m", "layerprof", "-o", tmp_path / "a.json", script]
    output = subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert "─ Linear" in output.decode()
    assert json.loads((tmp_path / "a.json").read_text())["results"][0]["label"] == "tr\\xe1in.py"
