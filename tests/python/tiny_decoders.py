"""Small language models in ONNX, laid out as Optimum and onnxruntime-genai export theirs."""

import json
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


@dataclass(frozen=True)
class Sizes:
    blocks: int = 3
    heads: int = 4
    head_size: int = 16
    hidden: int = 128  # Of the MLP.
    words: int = 200
    positions: int = 512
    odd_block: int = -1  # Its MLP is eight times as wide.

    @property
    def width(self):
        return self.heads * self.head_size

    def flops(self, tokens, keys):
        """Of the matrix products alone."""
        block = 4 * self.width**2 + 2 * self.width * self.hidden + 2 * keys * self.width
        return 2 * tokens * (self.blocks * block + self.width * self.words)


SMALL = Sizes()


def declare(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


class Builder:
    """Names its nodes as PyTorch's exporter does. `mark` keeps two branches' tensors apart."""

    def __init__(self, sizes, mark=""):
        self.sizes, self.mark = sizes, mark
        self.nodes, self.weights, self.inputs, self.outputs = [], {}, [], []

    def take(self, name, shape, kind=TensorProto.FLOAT):
        self.inputs.append(declare(name, shape, kind))
        return name

    def give(self, name, value, shape):
        self.nodes.append(helper.make_node("Identity", [value], [name + self.mark]))
        self.outputs.append(declare(name + self.mark, shape))

    def constant(self, name, values):
        self.weights[name] = numpy_helper.from_array(np.asarray(values), name)
        return name

    def weight(self, name, *shape):
        seed = sum(name.encode()) + len(self.weights)
        values = np.random.default_rng(seed).normal(0, 0.05, shape).astype(np.float32)
        return self.constant(f"{name}.weight", values)

    def add(self, scope, op, *inputs, outputs=None, **attributes):
        outputs = outputs or [f"t{len(self.nodes)}{self.mark}"]
        name = f"/{scope}/{op}_{len(self.nodes)}{self.mark}"
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return outputs[0]

    def linear(self, scope, value, inputs, outputs):
        weight = self.weight(scope.replace("/", "."), inputs, outputs)
        return self.add(scope, "MatMul", value, weight)

    def project(self, scope, value):
        return self.linear(scope, value, self.sizes.width, self.sizes.width)

    def heads_of(self, scope, name, value):
        shape = self.constant("heads", [0, 0, self.sizes.heads, self.sizes.head_size])
        split = self.add(scope, "Reshape", self.project(f"{scope}/{name}", value), shape)
        return self.add(scope, "Transpose", split, perm=[0, 2, 1, 3])

    def attend(self, scope, hidden, keys, values, mask):
        turned = self.add(scope, "Transpose", keys, perm=[0, 1, 3, 2])
        scores = self.add(scope, "MatMul", self.heads_of(scope, "q_proj", hidden), turned)
        shares = self.add(scope, "Softmax", self.add(scope, "Add", scores, mask))
        mixed = self.add(scope, "MatMul", shares, values)
        joined = self.add(scope, "Transpose", mixed, perm=[0, 2, 1, 3])
        flat = self.add(scope, "Reshape", joined, self.constant("flat", [0, 0, -1]))
        return self.add(scope, "Add", hidden, self.project(f"{scope}/o_proj", flat))

    def mask_from(self, name, length):
        mask = self.take(name, ["batch_size", length], TensorProto.INT64)
        floats = self.add("model", "Cast", mask, to=TensorProto.FLOAT)
        return self.add("model", "Unsqueeze", floats, self.constant("axes", [1, 2]))

    def embed(self):
        tokens = self.take("input_ids", ["batch_size", "sequence_length"], TensorProto.INT64)
        table = self.weight("model.embed", self.sizes.words, self.sizes.width)
        return self.add("model/embed", "Gather", table, tokens)

    def add_positions(self, hidden):
        places = self.take("position_ids", ["batch_size", "sequence_length"], TensorProto.INT64)
        table = self.weight("model.places", self.sizes.positions, self.sizes.width)
        return self.add("model", "Add", hidden, self.add("model/places", "Gather", table, places))

    def mlp(self, block, hidden):
        scope, width = f"model/layers.{block}/mlp", self.sizes.width
        inner = self.sizes.hidden * (8 if block == self.sizes.odd_block else 1)
        wide = self.add(scope, "Relu", self.linear(f"{scope}/up", hidden, width, inner))
        return self.add(scope, "Add", hidden, self.linear(f"{scope}/down", wide, inner, width))

    def score(self, hidden):
        logits = self.linear("lm_head", hidden, self.sizes.width, self.sizes.words)
        self.give("logits", logits, ["batch_size", "sequence_length", self.sizes.words])

    def cache_shape(self, length, head_size=None):
        return ["batch_size", self.sizes.heads, length, head_size or self.sizes.head_size]

    def save(self, path):
        graph = helper.make_graph(
            self.nodes, "tiny", self.inputs, self.outputs, self.weights.values()
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
        return path


def joining_decoder(sizes=SMALL, *, takes_past=True, gives_present=True, crosses=False, mark=""):
    """Its cache grows by Concat. With `crosses`, it also attends to an encoder."""
    net = Builder(sizes, mark)
    hidden = net.add_positions(net.embed())
    mask = net.mask_from("attention_mask", "past_sequence_length + 1")
    if crosses:
        encoder_mask = net.mask_from("encoder_attention_mask", "encoder_sequence_length")
    if crosses and not takes_past:
        net.take("encoder_hidden_states", ["batch_size", "encoder_sequence_length", sizes.width])
    for block in range(sizes.blocks):
        scope, pair = f"model/layers.{block}/self_attn", []
        for part in ("key", "value"):
            name = f"{block}.decoder.{part}" if crosses else f"{block}.{part}"
            pair.append(net.heads_of(scope, f"{part}_proj", hidden))
            if takes_past:
                past = net.take(f"past_key_values.{name}", net.cache_shape("past_sequence_length"))
                pair[-1] = net.add(scope, "Concat", past, pair[-1], axis=2)
            if gives_present:
                net.give(f"present.{name}", pair[-1], net.cache_shape("total_length"))
        hidden = net.attend(scope, hidden, *pair, mask)
        if crosses:
            scope = f"model/layers.{block}/cross_attn"
            pair = [
                cross_cache(net, scope, f"{block}.encoder.{part}", takes_past)
                for part in ("key", "value")
            ]
            hidden = net.attend(scope, hidden, *pair, encoder_mask)
        hidden = net.mlp(block, hidden)
    net.score(hidden)
    return net


def cross_cache(net, scope, name, takes_past):
    shape = net.cache_shape("encoder_sequence_length")
    if takes_past:
        return net.take(f"past_key_values.{name}", shape)
    value = net.heads_of(scope, name.rpartition(".")[2] + "_proj", "encoder_hidden_states")
    net.give(f"present.{name}", value, shape)
    return value


def merged_decoder(sizes=SMALL, *, crosses=False):
    """Both decoders under one If. After prefill it returns empty keys for the encoder."""
    first = joining_decoder(sizes, takes_past=False, crosses=crosses, mark="_first")
    later = joining_decoder(sizes, crosses=crosses, mark="_later")
    net = Builder(sizes)
    names = [output.name.removesuffix(first.mark) for output in first.outputs]
    for name in (name for name in names if ".encoder." in name):
        empty = later.constant("empty", np.zeros((0, sizes.heads, 1, sizes.head_size), np.float32))
        later.give(name, empty, None)
    branches = {}
    for key, branch in (("else_branch", first), ("then_branch", later)):
        outputs = [declare(name + branch.mark, None) for name in names]
        branches[key] = helper.make_graph(branch.nodes, key, [], outputs)
    net.weights = later.weights | first.weights
    net.inputs = list({one.name: one for one in (*first.inputs, *later.inputs)}.values())
    switch = net.take("use_cache_branch", [1], TensorProto.BOOL)
    net.nodes.append(helper.make_node("If", [switch], names, "optimum::if", **branches))
    net.outputs = [declare(name, None) for name in names]
    return net


def encoder(sizes=SMALL):
    net = Builder(sizes)
    hidden, mask = net.embed(), net.mask_from("attention_mask", "sequence_length")
    for block in range(sizes.blocks):
        scope = f"model/layers.{block}/self_attn"
        pair = [net.heads_of(scope, name, hidden) for name in ("key_proj", "value_proj")]
        hidden = net.mlp(block, net.attend(scope, hidden, *pair, mask))
    net.give("last_hidden_state", hidden, ["batch_size", "sequence_length", sizes.width])
    return net


def genai_decoder(sizes=SMALL):
    """GroupQueryAttention, with the size of a head left open."""
    net = Builder(sizes)
    hidden = net.embed()
    mask = net.take("attention_mask", ["batch_size", "total_sequence_length"], TensorProto.INT64)
    one = net.constant("one", [1])
    last = net.add("model", "Sub", net.add("model", "ReduceSum", mask, one), one)
    total = net.add("model", "Gather", net.add("model", "Shape", mask), net.constant("axis", 1))
    lengths = [net.add("model", "Cast", value, to=TensorProto.INT32) for value in (last, total)]
    for block in range(sizes.blocks):
        scope = f"model/layers.{block}/self_attn"
        projected = [net.project(f"{scope}/{part}_proj", hidden) for part in "qkv"]
        names = [f"{block}.key", f"{block}.value"]
        shape = net.cache_shape("past_sequence_length", "kv_cache_dim")
        pasts = [net.take(f"past_key_values.{name}", shape) for name in names]
        presents = [f"present.{name}" for name in names]
        net.outputs += [
            declare(name, net.cache_shape("total_sequence_length", "kv_cache_dim"))
            for name in presents
        ]
        settings = {
            "domain": "com.microsoft",
            "num_heads": sizes.heads,
            "kv_num_heads": sizes.heads,
        }
        outputs = [f"mixed{block}", *presents]
        mixed = net.add(
            scope, "GroupQueryAttention", *projected, *pasts, *lengths, outputs=outputs, **settings
        )
        hidden = net.mlp(
            block, net.add(scope, "Add", hidden, net.project(f"{scope}/o_proj", mixed))
        )
    net.score(hidden)
    return net


def export(layout, folder, sizes=SMALL):
    """Writes the files of a layout into the folder, and returns the folder."""
    crosses = layout.startswith("seq2seq")
    if crosses:
        encoder(sizes).save(folder / "encoder_model.onnx")
    if layout == "with-past":
        joining_decoder(sizes).save(folder / "model.onnx")
    if layout == "plain":
        joining_decoder(sizes, takes_past=False, gives_present=False).save(
            folder / "decoder_model.onnx"
        )
    if layout.endswith("split"):
        joining_decoder(sizes, takes_past=False, crosses=crosses).save(
            folder / "decoder_model.onnx"
        )
        joining_decoder(sizes, crosses=crosses).save(folder / "decoder_with_past_model.onnx")
    if layout.endswith("merged"):
        merged_decoder(sizes, crosses=crosses).save(folder / "onnx" / "decoder_model_merged.onnx")
        if crosses:
            (folder / "encoder_model.onnx").rename(folder / "onnx" / "encoder_model.onnx")
    if layout.startswith("genai"):
        genai_decoder(sizes).save(folder / "decoder.onnx")
        config = {
            "model": {"context_length": sizes.positions, "decoder": {"filename": "decoder.onnx"}},
            "search": {"past_present_share_buffer": layout == "genai"},
        }
        (folder / "genai_config.json").write_text(json.dumps(config))
    return folder


DECODERS = ("with-past", "split", "merged", "genai", "genai-copying")
ENCODER_DECODERS = ("seq2seq-split", "seq2seq-merged")


def record_generations(model, prompts, steps, *, shares_cache=False):
    """The runtime's own profile of a loop such as a user would write."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.profile_file_prefix = str(model.with_suffix(""))
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [one.name for one in session.get_inputs()]
    pasts = [name for name in names if name.startswith("past")]
    for prompt in prompts:
        empty = np.zeros((1, SMALL.heads, (prompt + steps) * shares_cache, SMALL.head_size), "f")
        cache, length = dict.fromkeys(pasts, empty), 0
        for tokens in [prompt] + [1] * steps:
            feeds = cache | {
                "input_ids": np.ones((1, tokens), np.int64),
                "position_ids": np.arange(length, length + tokens)[None],
                "attention_mask": np.ones((1, length + tokens), np.int64),
                "use_cache_branch": np.array([length > 0]),
            }
            presents = [name.replace("past_key_values", "present") for name in pasts]
            outputs = session.run(["logits", *presents], {name: feeds[name] for name in names})
            cache, length = dict(zip(pasts, outputs[1:])), length + tokens
    return session.end_profiling()
