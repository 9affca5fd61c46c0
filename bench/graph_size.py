"""How the time of `layerprof run` grows with the graph, beside a bare InferenceSession.

The bare session loads the same file and runs it as often. No profiler that reports the model's load
time can take less than that. Both are timed by the CPU time of a fresh process.
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import onnxruntime
from turns import print_heading, print_row

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "python"))

import large_models  # type: ignore[import-not-found]

BARE = """
import sys, time, numpy, onnxruntime
start = time.process_time()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
for _ in range(3):
    session.run(None, {"input": numpy.ones((1, 8, 4, 4), numpy.float32)})
del session
print(time.process_time() - start)
"""

GRAPHS = {
    "chain": (large_models.chain, 40_000),
    "nameless": (large_models.nameless_chain, 40_000),
    "weights": (large_models.weighted_chain, 20_000),
    "residual": (large_models.residual_blocks, 20_000),
    "wide": (large_models.parallel_branches, 4000),
}


def seconds_of_layerprof(model: Path) -> float:
    def children_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    script = "from layerprof._program import main; main()"
    flags = ["--runs=2", "--warmup=0", "--threads=1"]
    start = children_seconds()
    subprocess.check_output([sys.executable, "-c", script, "run", str(model), *flags])
    return children_seconds() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS))
    parser.add_argument("--nodes", type=int, help="the larger size; the smaller is a quarter")
    arguments = parser.parse_args()
    print(f"ONNX Runtime {onnxruntime.__version__}\n")
    print_heading("Graph", "Nodes", "`run`, s", "Bare session, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        seconds_of_layerprof(large_models.chain(path, 2))  # This measures the ceilings, if need be.
        for name in arguments.graphs:
            make, most_nodes = GRAPHS[name]
            most_nodes = arguments.nodes or most_nodes
            for nodes in (most_nodes // 4, most_nodes):
                ours = seconds_of_layerprof(make(path, nodes))
                bare = float(subprocess.check_output([sys.executable, "-c", BARE, str(path)]))
                print_row(name, f"{nodes:,}", f"{ours:.2f}", f"{bare:.2f}", f"{ours / bare:.2f}")


if __name__ == "__main__":
    main()
