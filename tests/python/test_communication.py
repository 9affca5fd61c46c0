"""A collective on a worker thread belongs to the pass that started it."""

import pytest
from made_profiles import Kineto
from program import layers_of, results_of


@pytest.mark.parametrize("worker", [0, 2], ids=["worker listed first", "worker listed last"])
@pytest.mark.parametrize("library", ["gloo", "mpi"])
def test_only_what_the_backward_pass_starts_is_backward_time(library, worker, tmp_path):
    trace = Kineto()
    link = {"Sequence number": 1, "Fwd thread id": 1}
    # DDP broadcasts the buffers before the forward pass.
    trace.add("cpu_op", "c10d::broadcast_", 0, 10)
    trace.add("user_annotation", f"{library}:broadcast", 20, 100, worker)
    trace.module("Net_0", 200, 100)
    # The backward pass reduces a bucket, a hook unpacks it, and DDP copies it to the gradients.
    trace.add("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 400, 100, **link)
    trace.add("cpu_op", "c10d::allreduce_", 450, 20)
    trace.add("user_annotation", f"{library}:all_reduce", 600, 2000, worker)
    trace.add("cpu_op", "c10d::allreduce_", 2650, 40, worker)
    trace.add("user_annotation", f"{library}:all_reduce", 2700, 300, worker)
    trace.add("cpu_op", "torch.distributed.ddp.reducer::copy_bucket_to_grad", 3100, 5)
    # The user averages the loss.
    trace.add("cpu_op", "c10d::allreduce_", 3200, 1)
    trace.add("user_annotation", f"{library}:all_reduce", 3300, 500, worker)
    trace.events.sort(key=lambda event: event["tid"])
    (result,) = results_of("show", trace.save(tmp_path / "trace.json"))
    row = layers_of(result)["(communication)"]
    assert row["backward_self_ms"] == pytest.approx((20 + 2000 + 40 + 300 + 5) / 1000)
    assert row["self_ms"] == pytest.approx((10 + 100 + 1 + 500) / 1000)
