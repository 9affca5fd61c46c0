"""Repeated blocks as one row, on profiles with planted times."""

import json

import pytest
from made_profiles import blocks, network, save
from program import output_of, results_of


def groups_of(path):
    (result,) = results_of("show", path)
    return {group["path"]: group for group in result["groups"]}


def test_the_same_layer_of_each_block_is_summed(tmp_path):
    saved = save(tmp_path / "a.lprof", blocks(30))
    groups = groups_of(saved)
    assert {path: (one["count"], one["total_ms"]) for path, one in groups.items()} == {
        "model.layers.*": (30, pytest.approx(90)),
        "model.layers.*.attn": (30, pytest.approx(30)),
        "model.layers.*.mlp": (30, pytest.approx(60)),
    }
    assert groups["model.layers.*.mlp"]["flops"] == 30 * 2e7
    assert groups["model.layers.*"]["odd_members"] == []
    first_screen = output_of("show", saved)
    assert "more like" not in first_screen
    assert "layers.*" in first_screen
    (mlp,) = (line for line in first_screen.splitlines() if " mlp " in line)
    assert "60.0" in mlp
    assert len(first_screen.splitlines()) < 25


def test_a_block_that_differs_is_pointed_out(tmp_path):
    saved = save(tmp_path / "a.lprof", blocks(8, {"model.layers.5.mlp": 9.0}))
    assert groups_of(saved)["model.layers.*"]["odd_members"] == ["model.layers.5"]
    text = " ".join(output_of("show", saved).split())
    assert "model.layers.5 differs from its siblings: it takes 10.0 ms where they take 3.00" in text
    assert "Most of the difference is in model.layers.5.mlp" in text


def test_numbered_layers_that_are_unlike_are_no_group(tmp_path):
    times = {"net.0.conv": 1.0, "net.1.pool": 1.0, "net.2.dense": 1.0}
    assert groups_of(save(tmp_path / "a.lprof", network(times))) == {}


def test_a_change_to_every_block_is_one_row_of_a_comparison(tmp_path):
    slower = {f"model.layers.{block}.attn": 2.0 for block in range(30)}
    sides = save(tmp_path / "a.lprof", blocks(30)), save(tmp_path / "b.lprof", blocks(30, slower))
    changes = json.loads(output_of("compare", *sides, "--format=json"))["group_changes"]
    verdicts = {change["path"]: (change["verdict"], change["after_ms"]) for change in changes}
    assert verdicts["model.layers.*.attn"] == ("slower", pytest.approx(60))
    assert verdicts["model.layers.*.mlp"] == ("same", pytest.approx(60))
    text = output_of("compare", *sides)
    assert "model.layers.*.attn" in text
    assert "model.layers.7.attn" not in text


def test_a_layer_that_every_block_has_lost_is_one_row(tmp_path):
    gates = {f"model.layers.{block}.gate": 1.0 for block in range(30)}
    sides = save(tmp_path / "a.lprof", blocks(30, gates)), save(tmp_path / "b.lprof", blocks(30))
    (removed,) = (line for line in output_of("compare", *sides).splitlines() if "removed" in line)
    assert removed.startswith("model.layers.*.gate")


def test_a_change_to_one_block_is_named(tmp_path):
    before = save(tmp_path / "a.lprof", blocks(30))
    after = save(tmp_path / "b.lprof", blocks(30, {"model.layers.7.attn": 5.0}))
    assert "model.layers.7.attn" in output_of("compare", before, after)
