"""Small modules with known costs, and what must hold of every report on PyTorch.

A planted sleep gives a layer's time a lower bound, and no upper one: a busy machine can stretch any
layer. `result_of` checks that the layers add up to the run, so time that is given to the wrong
layer breaks the lower bound of the right one, and time that is counted twice breaks the sum.
"""

import time
from collections import Counter

import torch
from program import assert_adds_up
from torch import nn


def result_of(report):
    (result,) = report.to_dict()["results"]
    assert_adds_up(result)
    return result


def operator_calls_in_no_layer(result):
    """By the operator's name."""
    calls = Counter({row["name"]: row["calls"] for row in result["ops"]})
    for row in result["layer_ops"]:
        calls[row["name"]] -= row["calls"]
    return +calls


def ops_of(result, path, direction="forward"):
    rows = result["layer_ops"]
    return {row["name"]: row for row in rows if (row["layer"], row["pass"]) == (path, direction)}


def is_unpatched():
    patched = (
        vars(nn.Module)["_call_impl"],
        nn.Module.compile,
        nn.Module._replicate_for_data_parallel,
        torch.autograd._engine_run_backward,
    )
    is_own = [
        type(one).__name__ == "function" and one.__module__[:6] == "torch." for one in patched
    ]
    return all(is_own) and not torch.autograd.profiler._is_profiler_enabled


class Sleep(nn.Module):
    def __init__(self, ms):
        super().__init__()
        self.ms = ms

    def forward(self, x):
        time.sleep(self.ms / 1000)
        return x + 1


class SlowGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x, ms):
        context.ms = ms
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.ms / 1000)
        return gradient, None


class SleepInBackward(Sleep):
    def forward(self, x):
        return SlowGradient.apply(x, self.ms)


class Block(nn.Module):
    """Its addition is its own work, and its ReLU works in place and is called twice."""

    def __init__(self, width=16, own_ms=0):
        super().__init__()
        self.first = nn.Linear(width, width)
        self.relu = nn.ReLU(inplace=True)
        self.second = nn.Linear(width, width)
        self.own_ms = own_ms

    def forward(self, x):
        if self.own_ms:
            time.sleep(self.own_ms / 1000)
        return self.relu(x + self.second(self.relu(self.first(x))))
