"""Any model that ONNX Runtime can run: control flow, odd inputs, odd names, odd storage."""

import os

import numpy as np
import onnx
import onnx_text
import pytest
from program import QUICK, layers_of, output_of, profile, refusal, results_of, warnings_of

PRODUCT_FLOPS = 2 * 8 * 64 * 64
LOOP = """g (float[8, 64] x, int64 trips) => (float[8, 64] y) {
  y = Loop (trips, "", x) <body = body (int64 i, bool go, float[8, 64] a) => (bool on, float[8, 64] c) {
    on = Identity(go)
    b = MatMul(a, w)
    c = Tanh(b)
  }>
}"""  # noqa: E501
IF = """g (float[8, 64] x, bool flag) => (float[8, 64] y) {
  a = MatMul(x, w)
  y = If (flag) <
    then_branch = yes () => (float[8, 64] out) { ["product"] out = MatMul(a, w) },
    else_branch = no () => (float[8, 64] out) { ["product"] out = Sin(a) }>
}"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_a_loops_body_is_counted_once_for_each_iteration(path, tmp_path):
    np.save(tmp_path / "trips.npy", np.array(25))
    onnx_text.save(path, LOOP, {"w": (64, 64)})
    result = profile(path, "--input", f"trips={tmp_path / 'trips.npy'}")
    layers = layers_of(result)
    assert (layers["Loop_0"]["calls"], layers["MatMul_2"]["calls"]) == (1, 25)
    assert layers["MatMul_2"]["flops"] == 25 * PRODUCT_FLOPS
    loop = next(node for node in result["nodes"] if node["op"] == "Loop")
    assert loop["total_ms"] == pytest.approx(layers["Loop_0"]["total_ms"])
    assert loop["self_ms"] < loop["total_ms"] <= result["profiled_ms"]


@pytest.mark.parametrize("flag", [True, False])
def test_only_the_branch_that_is_taken_has_time_and_work(flag, path, tmp_path):
    np.savez(tmp_path / "inputs.npz", flag=np.array(flag))
    result = profile(onnx_text.save(path, IF, {"w": (64, 64)}), "--input", tmp_path / "inputs.npz")
    layers = layers_of(result)
    assert (layers["product"]["calls"], layers["product_3"]["calls"]) == (flag, not flag)
    assert layers[""]["flops"] == PRODUCT_FLOPS + (PRODUCT_FLOPS if flag else 8 * 64)


def test_a_branch_that_the_runtime_inlines_is_still_mapped(path):
    constant_if = IF.replace(", bool flag", "")
    result = profile(onnx_text.save(path, constant_if, {"w": (64, 64), "flag": np.array(True)}))
    assert layers_of(result)[""]["flops"] == 2 * PRODUCT_FLOPS
    assert layers_of(result)["product"]["self_ms"] > 0


def test_generated_integers_index_within_a_tiny_table(path):
    graph = """g (int32[b, n] ids, bool[b, n] keep, uint8[b, 3] pixels, string[2] words)
        => (float[b, n, 4] y, float[b, 3] z, string[2] same) {
      wide = Cast <to = 7> (ids)
      rows = Gather(table, wide)
      weights = Cast <to = 1> (keep)
      column = Unsqueeze(weights, last)
      y = Mul(rows, column)
      z = Cast <to = 1> (pixels)
      same = Identity(words)
    }"""
    result = profile(onnx_text.save(path, graph, {"table": (1, 4), "last": np.array([-1])}))
    assert result["inputs"] == {"ids": [1, 128], "keep": [1, 128], "pixels": [1, 3], "words": [2]}


def test_shapes_that_depend_on_data_are_observed(path):
    graph = """g (float[8, 64] x, bool[8] mask) => (float[?, 64] y) {
      kept = Compress <axis = 0> (x, mask)
      y = MatMul(kept, w)
    }"""
    result = profile(onnx_text.save(path, graph, {"w": (64, 64)}))
    assert layers_of(result)["MatMul_1"]["flops"] == PRODUCT_FLOPS


def test_sizes_that_change_from_run_to_run_are_said(path):
    graph = """g (float[512, 256] x) => (float[?, 256] y) {
      draw = RandomUniform <shape = [512]> ()
      mask = Greater(draw, least)
      kept = Compress <axis = 0> (x, mask)
      y = MatMul(kept, w)
    }"""

    def warnings_at(least):
        weights = {"w": (256, 256), "least": np.array(least, np.float32)}
        return warnings_of(profile(onnx_text.save(path, graph, weights)))

    assert "shapes-vary" in warnings_at(0.5)
    assert "shapes-vary" not in warnings_at(-1)


def test_transposes_that_the_runtime_cancels_leave_all_mapped_and_nothing_fused(path):
    graph = """g (float[2, n, 8] x) => (float[2, n, 8] y, int64[3] sizes) {
      ["/first/Sin"] a = Sin(x)
      ["/first/Transpose"] b = Transpose <perm = [0, 2, 1]> (a)
      ["/first/Shape"] sizes = Shape(b)
      ["/second/Cos"] c = Cos(b)
      ["/second/Transpose"] y = Transpose <perm = [0, 2, 1]> (c)
    }"""
    result = profile(onnx_text.save(path, graph))
    assert sorted(node["op"] for node in result["nodes"]) == ["Cos", "Gather", "Shape", "Sin"]
    assert all(node["sources"] for node in result["nodes"])
    assert [layer["fused_into"] for layer in result["layers"]] == [[], [], []]


def test_parts_that_the_runtime_takes_with_one_split_stay_in_their_layer(path):
    graph = """g (float[2, 3, 8] x) => (float[2, 8] y) {
      ["/first/Sin"] a = Sin(x)
      ["/parts/Gather"] b = Gather <axis = 1> (a, zero)
      ["/parts/Gather_1"] c = Gather <axis = 1> (a, one)
      ["/parts/Gather_2"] d = Gather <axis = 1> (a, two)
      ["/last/Sum"] y = Sum(b, c, d)
    }"""
    places = {"zero": np.array(0), "one": np.array(1), "two": np.array(2)}
    result = profile(onnx_text.save(path, graph, places))
    (split,) = (node for node in result["nodes"] if node["op"] == "Split")
    assert split["layer"] == "parts"


def test_work_that_cannot_be_counted_is_null_and_said(path):
    graph = "g (float[64, 32, 32] x) => (float[64] y) { y = Det(x) }"
    result = profile(onnx_text.save(path, graph))
    assert layers_of(result)["Det_0"]["flops"] is None
    assert "Det" in warnings_of(result)["flops-unknown"]


def test_half_precision_casts_are_shown_as_inserted(path):
    graph = "g (float16[1, 8, 16, 16] x) => (float16[1, 8, 16, 16] y) { c = Conv(x, w) y = Elu(c) }"
    result = profile(onnx_text.save(path, graph, {"w": np.ones((8, 8, 1, 1), np.float16)}))
    assert [node["sources"] for node in result["nodes"] if node["op"] != "Cast" and node["sources"]]
    assert {node["layer"] for node in result["nodes"] if node["op"] == "Cast"} == {"(inserted)"}
    assert layers_of(result)["Conv_0"]["flops"] == 2 * 8 * 8 * 16 * 16


def test_each_call_of_a_function_is_a_layer(path):
    graph = """g (float[8, 64] x) => (float[8, 64] y) {
      ["first"] a = local.Dense(x, w)
      ["second"] y = local.Dense(a, w)
    }
    <domain: "local", opset_import: ["" : 18]>
    Dense (input, weight) => (output) { product = MatMul(input, weight) output = Sin(product) }"""
    layers = layers_of(profile(onnx_text.save(path, graph, {"w": (64, 64)}, domains=["local"])))
    assert layers["first"]["flops"] == layers["second"]["flops"] == PRODUCT_FLOPS + 8 * 64


def test_unsorted_nodes(path):
    graph = "g (float[8, 64] x) => (float[8, 64] y) { y = Sin(a) a = MatMul(x, w) }"
    result = profile(onnx_text.save(path, graph, {"w": (64, 64)}))
    assert [node["layer"] for node in result["nodes"]] == ["MatMul_1", "Sin_0"]


def test_names_that_break_the_runtimes_json_come_through(path):
    names = ['say "hi"', "back\\slash\\u12", "two\nlines", '","args" : {', "\x1b[31m層"]
    model = onnx.load(onnx_text.chain(path, len(names)))
    for node, name in zip(model.graph.node, names):
        node.name = name
    onnx.save(model, path)
    result = profile(path)
    assert [node["layer"] for node in result["nodes"]] == names
    assert "\x1b" not in output_of("run", path, *QUICK)


ODD_NAMES = [
    b"caf\xe9",
    b"nul\0inside",
    b'","args" : {',
    b'}},\n{"ph" : "X","name" :"',
    b"ends in \\",
    b"{0} %s %n",
    b"/..//(inserted)/",
    b"x_kernel_time",
    b"long" * 5000,
]


@pytest.mark.parametrize("backend", ["ort", "native"])
@pytest.mark.parametrize("name", ODD_NAMES, ids=range(len(ODD_NAMES)))
def test_an_odd_name_of_any_node_or_tensor_costs_nothing(name, backend, path):
    """Python's protobuf takes only UTF-8, so the names are put into the file's bytes."""
    mark = "Q" * len(name)
    graph = f"""g (float[batch{mark}, 16, 8, 8] {mark}x) => (float[?, 16, 8, 8] {mark}y) {{
      ["{mark}1"] {mark}t = Conv({mark}x, {mark}w)
      ["{mark}2"] {mark}y = Sin({mark}t)
    }}"""
    model = onnx_text.parse(graph, {f"{mark}w": (16, 16, 1, 1)})
    path.write_bytes(model.SerializeToString().replace(mark.encode(), name))
    saved = path.with_suffix(".lprof")
    result = profile(path, "--backend", backend, "--threads", "1", "-o", saved)
    assert layers_of(result)[""]["flops"] == (2 * 16 + 1) * 16 * 8 * 8
    assert not any(result["lost"].values())
    assert results_of("show", saved) == [result]


@pytest.mark.parametrize("name", [b"caf\xe9", b'two\nlines "{}" %p', b"n" * 240])
def test_an_odd_name_of_a_file_or_folder_costs_nothing(name, tmp_path, monkeypatch):
    folder = tmp_path / os.fsdecode(name)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    model, saved = (folder / f"{folder.name}.{ending}" for ending in ("onnx", "lprof"))
    model.write_bytes(onnx_text.chain(tmp_path / "plain.onnx", 2).read_bytes())
    result = profile(model, "-o", saved)
    model.unlink()
    assert results_of("show", folder) == [result]
    assert "No sure change" in output_of("compare", saved, folder)


def save_with_external_data(path, name):
    graph = f'g (float[8, 64] x) => (float[8, 64] y) {{ ["{name}"] y = MatMul(x, w) }}'
    model = onnx_text.parse(graph, {"w": (64, 64)})
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")


@pytest.mark.parametrize("name", ["product", ""])
def test_external_data(name, path):
    save_with_external_data(path, name)
    assert layers_of(profile(path))[name or "MatMul_0"]["flops"] == PRODUCT_FLOPS


@pytest.mark.parametrize("name", ["product", ""])
@pytest.mark.parametrize(
    "places",
    [
        {"model.onnx": "blobs/1", "weights.bin": "blobs/2"},
        {"model.onnx": "blobs/a/1", "weights.bin": "blobs/b/2"},
        {"weights.bin": "another disk/2"},
    ],
    ids=["one folder", "two folders", "only the weights"],
)
def test_external_data_behind_links(places, name, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    save_with_external_data(snapshot / "model.onnx", name)
    for link, place in places.items():
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / link).rename(tmp_path / place)
        (snapshot / link).symlink_to(f"../{place}")
    flags = ("--backend", "ort", "--backend", "native", *QUICK)
    for result in results_of("run", snapshot / "model.onnx", *flags):
        assert layers_of(result)[name or "MatMul_0"]["flops"] == PRODUCT_FLOPS
        assert "unmapped" not in warnings_of(result)


def test_a_bad_session_option_is_not_blamed_on_the_model():
    option = "session.intra_op_thread_affinities=nonsense"
    message = refusal("run", "--demo", "--threads", "2", "--session-option", option)
    assert "it works without --session-option" in message


def test_external_data_that_is_missing_or_short_is_named(path, tmp_path):
    save_with_external_data(path, "product")
    (tmp_path / "weights.bin").write_bytes(b"short")
    assert "cut off at 5 of 16384 bytes" in refusal("run", path)
    (tmp_path / "weights.bin").unlink()
    assert "weights.bin, which is missing" in refusal("run", path)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i8", ">i4", "u1", "f8"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_real_data_reaches_the_model_in_any_form(save, dtype, order, path, tmp_path):
    """The second element of the first row sets a size, so a wrong value shows in the FLOPs."""
    graph = """g (int64[a, b] counts) => (float[?] y) {
      flat = Flatten <axis = 0> (counts)
      size = Gather <axis = 1> (flat, one)
      filled = ConstantOfShape(size)
      y = Sin(filled)
    }"""
    save(tmp_path / "in.npz", np.array([[1, 77, 3], [4, 5, 6]], dtype=dtype, order=order))
    onnx_text.save(path, graph, {"one": np.array(1)})
    result = profile(path, "--input", tmp_path / "in.npz")
    assert (result["inputs"], result["layers"][0]["flops"]) == ({"counts": [2, 3]}, 77)


@pytest.mark.slow
def test_a_model_of_three_gigabytes(path, tmp_path):
    side, count = 8192, 12
    nodes = " ".join(f"t{index + 1} = MatMul(t{index}, w{index})" for index in range(count))
    model = onnx_text.parse(f"g (float[1, {side}] t0) => (float[1, {side}] t{count}) {{ {nodes} }}")
    weight = np.full((side, side), 1 / side, np.float32)
    with (tmp_path / "weights.bin").open("wb") as file:
        for index in range(count):
            tensor = model.graph.initializer.add(name=f"w{index}", data_type=1, dims=[side, side])
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": "weights.bin", "offset": file.tell(), "length": weight.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            (weight / (index + 1)).tofile(file)  # Equal weights would share their memory.
    onnx.save(model, path)
    try:
        result = profile(path)
    finally:
        (tmp_path / "weights.bin").unlink()
    assert result["layers"][0]["flops"] == 2 * count * side * side
    assert result["peak_memory_bytes"] > 3e9
