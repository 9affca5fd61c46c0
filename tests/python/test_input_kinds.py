"""Inputs that random numbers do not suit: sequences, maps, strings, and a voice's settings.

Most of these models repeat a product as often as the data says, so the FLOPs show what was fed.
"""

import numpy as np
import onnx
import onnx_text
import pytest
from program import layers_of, profile, refusal, results_of

PRODUCT_FLOPS = 2 * 8 * 64 * 64
REPEAT = """
  y = Loop (trips, "", start) <body = body (int64 i, bool go, float[8, 64] a)
      => (bool on, float[8, 64] b) {
    on = Identity(go)
    ["product"] b = MatMul(a, w)
  }>
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(inputs, count, weights=None):
    """A model in which the nodes of `count` compute `trips` from the inputs."""
    graph = f"g ({inputs}) => (float[8, 64] y) {{ {count} {REPEAT}"
    path = onnx_text.save("m.onnx", graph, {"w": (64, 64), "start": (8, 64), **(weights or {})})
    model = onnx.load(path)
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    onnx.save(model, path)
    return path


def trips_of(result):
    (product,) = (row for path, row in layers_of(result).items() if path.endswith("product"))
    return product["flops"] / PRODUCT_FLOPS


def test_a_sequence_has_as_many_tensors_as_its_first_axis_says():
    model = save("seq(float[3, side]) images", "trips = SequenceLength(images)")
    result = profile(model)
    assert (result["inputs"], trips_of(result)) == ({"images": [4, 3, 128]}, 4)
    assert trips_of(profile(model, "--shape=7x3x5")) == 7
    sweep = results_of("run", model, "--runs=2", "--dim=images.items=1,6")
    assert [trips_of(result) for result in sweep] == [1, 6]


def test_a_sequence_is_split_from_the_users_array():
    count = "last = SequenceAt(items, two) trips = ReduceSum <keepdims = 0> (last)"
    model = save("seq(int64[2]) items", count, {"two": np.array(2)})
    np.save("items.npy", np.array([[0, 1], [2, 3], [4, 5]], np.int32))
    assert trips_of(profile(model, "--input=items.npy")) == 9


@pytest.mark.parametrize(
    ("key", "vocabulary"),
    [("string", 'string_vocabulary = ["z", "é", "a"]'), ("int64", "int64_vocabulary = [9, -4, 7]")],
)
def test_a_map_has_the_keys_that_the_model_looks_up(key, vocabulary):
    count = f"""row = ai.onnx.ml.DictVectorizer <{vocabulary}> (features)
      weighted = Mul(row, places)
      total = ReduceSum <keepdims = 0> (weighted)
      trips = Cast <to = 7> (total)"""
    model = save(f"map({key}, float) features", count, {"places": np.array([1, 3, 9], "f")})
    assert profile(model)["inputs"] == {"features": [3]}
    np.save("features.npy", np.array([2, 0, 1]))
    assert trips_of(profile(model, "--input=features.npy")) == 11


@pytest.mark.parametrize("saved_as", ["<U9", ">U9", "S12"])
def test_real_strings_reach_the_model(saved_as):
    count = """codes = ai.onnx.ml.LabelEncoder
        <keys_strings = ["naïve", "日本語", ""], values_int64s = [1, 3, 9],
         default_int64 = 0> (words)
      trips = ReduceSum <keepdims = 0> (codes)"""
    model = save("string[rows, columns] words", count)
    words = np.array([["naïve", "other"], ["日本語", ""], ["naïve", "naïve!"]])
    words = np.char.encode(words, "utf-8") if saved_as.startswith("S") else words
    np.savez("words.npz", words=np.asfortranarray(words.astype(saved_as)))
    assert trips_of(profile(model, "--input=words.npz")) == 14


def test_what_cannot_be_fed_is_named():
    nested = save("seq(map(int64, float)) rows", "trips = SequenceLength(rows)")
    assert "input 'rows' of m.onnx has sequences or maps inside" in refusal("run", nested)
    shapeless = save("seq(float[]) items", "trips = SequenceLength(items)")
    assert "the first size counts its tensors" in refusal("run", shapeless, status=2)
    assert trips_of(profile(shapeless, "--shape=items=3x2")) == 3
    np.save("x.npy", np.float32(1))
    assert "needs an axis for them" in refusal("run", shapeless, "--input=x.npy")


@pytest.mark.parametrize(
    ("setting", "thousandths"),
    [
        ("float[1] speed", [1000]),
        ("float[1] length_scale", [1000]),
        ("float[1] noise_scale", [0]),
        ("float[3] scales", [1000]),
        ("float[1, 256] style", range(90, 101)),
        ("int64[1] input_lengths", [7000]),
    ],
)
def test_a_voices_settings_get_values_that_give_ordinary_speech(setting, thousandths):
    """The product is repeated once, and again for each thousandth of the largest value."""
    count = f"""given = Cast <to = 1> ({setting.split()[-1]})  sizes = Abs(given)
        c = ReduceMax <keepdims = 0> (sizes)  d = Mul(c, thousand)  e = Cast <to = 7> (d)
        trips = Add(e, one)"""
    numbers = {"thousand": np.array(1000, np.float32), "one": np.array(1)}
    model = save(f"int64[1, phonemes] tokens, {setting}", count, numbers)
    assert trips_of(profile(model, "--dim=phonemes=7")) - 1 in thousandths
