"""What the tests of attention share."""

import numpy as np
from plugin_support import (
    engine_steps,
)

LOWEST = np.finfo(np.float32).min


def fused_attentions(model, feeds):
    return sum("_attention_" in kernel for _, kernel in engine_steps(model, feeds))


def exact_attention(queries, keys, values, added):
    repeats = queries.shape[1] // keys.shape[1]
    keys, values = (np.repeat(one, repeats, 1).astype(np.float64) for one in (keys, values))
    scores = queries @ keys.swapaxes(2, 3) / np.sqrt(queries.shape[3]) + added
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ values).astype(np.float32)


def plain_attention(net, queries, keys, values, mask=None, *, zeroes_nans=False):
    scores = net.add("MatMul", queries, net.add("Transpose", keys, perm=[0, 1, 3, 2]))
    scores = net.add("Mul", scores, np.float32(0.25))
    weights = net.add("Softmax", scores if mask is None else net.add("Add", scores, mask))
    if zeroes_nans:
        weights = net.add("Where", net.add("IsNaN", weights), np.float32(0), weights)
    return net.add("MatMul", weights, values)


def rotary_tables(net, positions, pairs):
    angles = net.floats(positions, pairs, scale=3)
    return np.cos(angles), np.sin(angles)
