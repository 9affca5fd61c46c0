"""Our tables against those of the real nvprof, which needs no GPU to print a saved profile."""

import random
import re
import sqlite3
import struct
import subprocess

import pytest
from cuda_support import NVIDIA
from program import call, refusal
from skips import CORPUS, NO_CORPUS

needs_corpus = pytest.mark.skipif(not CORPUS.exists(), reason=NO_CORPUS)

CALL = "cbid start end processId threadId correlationId returnValue"
# The columns that nvprof asks its tables for.
TABLES = {
    "DEVICE": "flags globalMemoryBandwidth globalMemorySize constantMemorySize l2CacheSize "
    "numThreadsPerWarp coreClockRate numMemcpyEngines numMultiprocessors maxIPC "
    "maxWarpsPerMultiprocessor maxBlocksPerMultiprocessor maxSharedMemoryPerMultiprocessor "
    "maxRegistersPerMultiprocessor maxRegistersPerBlock maxSharedMemoryPerBlock maxThreadsPerBlock "
    "maxBlockDimX maxBlockDimY maxBlockDimZ maxGridDimX maxGridDimY maxGridDimZ "
    "computeCapabilityMajor computeCapabilityMinor id eccEnabled uuid name",
    "CONTEXT": "contextId deviceId computeApiKind nullStreamId",
    "CONCURRENT_KERNEL": "cacheConfig sharedMemoryConfig registersPerThread "
    "partitionedGlobalCacheRequested partitionedGlobalCacheExecuted start end completed deviceId "
    "contextId streamId gridX gridY gridZ blockX blockY blockZ staticSharedMemory "
    "dynamicSharedMemory localMemoryPerThread localMemoryTotal correlationId gridId name queued "
    "submitted launchType isSharedMemoryCarveoutRequested sharedMemoryCarveoutRequested "
    "sharedMemoryExecuted graphNodeId shmemLimitConfig graphId",
    "MEMCPY": "copyKind srcKind dstKind flags bytes start end deviceId contextId streamId "
    "correlationId runtimeCorrelationId graphNodeId graphId",
    "MEMCPY2": "copyKind srcKind dstKind flags bytes start end deviceId contextId streamId "
    "srcDeviceId srcContextId dstDeviceId dstContextId correlationId graphNodeId graphId",
    "MEMSET": "value bytes start end deviceId contextId streamId correlationId flags memoryKind "
    "graphNodeId graphId",
    "RUNTIME": CALL,
    "DRIVER": CALL,
    "MARKER": "flags timestamp id objectKind objectId name domain",
}


class Database:
    """A file such as `nvprof -o` writes, with seeded activity of every size."""

    def __init__(self, path, seed):
        self.random = random.Random(seed)
        self.connection = sqlite3.connect(path)
        self.connection.executescript("""
            create table Version(version); insert into Version values(14);
            create table StringTable(_id_ integer primary key, value unique);
            insert into StringTable values(0, '-- null --');""")
        for table, columns in TABLES.items():
            listed = ", ".join(f"{column} default 0" for column in columns.split())
            self.connection.execute(
                f"create table CUPTI_ACTIVITY_KIND_{table}(_id_ integer primary key, {listed})"
            )
        self.now, self.last_id = 10**18, 0
        self.digits = self.random.randint(3, 11)
        self.kinds = self.random.sample(["kernel", "copy", "fill", "peer", "call"], seed % 5 + 1)
        for gpu, name in enumerate(["Tesla V100-PCIE-16GB", "T4"]):
            self.add("DEVICE", id=gpu, name=self.text(name), uuid=bytes(16))
            self.add("CONTEXT", contextId=gpu + 1, deviceId=gpu, computeApiKind=1)
        for _ in range(12):
            self.add_anything(self.random.choice([11, 5]), depth=0 if seed % 2 else 2)
        self.connection.commit()
        self.connection.close()

    def add(self, table, **row):
        marks = ", ".join("?" * len(row))
        statement = f"insert into CUPTI_ACTIVITY_KIND_{table}({', '.join(row)}) values({marks})"
        self.connection.execute(statement, list(row.values()))

    def text(self, value):
        self.connection.execute("insert or ignore into StringTable(value) values(?)", [value])
        found = self.connection.execute("select _id_ from StringTable where value = ?", [value])
        return found.fetchone()[0]

    def amount(self, digits):
        return int(10 ** self.random.uniform(max(digits - 4, 1.5), digits))

    def interval(self):
        start = self.now + self.amount(self.digits)
        self.now = start + self.amount(self.digits)
        return {"start": start, "end": self.now}

    def add_marker(self, flags, number, thread, name, domain):
        self.now += 1
        self.add(
            "MARKER", flags=flags, timestamp=self.now, id=number, objectKind=2, name=name,
            objectId=struct.pack("III", 99, thread, 0), domain=domain,
        )  # fmt: skip

    def add_anything(self, thread, depth):
        self.last_id += 1
        number, choose = self.last_id, self.random.choice
        if depth < 2 and self.random.random() < 0.5:
            name, domain = self.text(choose(["r", "load", "step"])), choose([0, self.text("dom")])
            self.add_marker(1, number + 10**6, thread, name, domain)
            self.add_marker(2, number, thread, name, domain)
            for _ in range(self.random.randint(0, 3)):
                self.add_anything(thread, depth + 1)
            self.add_marker(4, number, thread, 0, domain)
            return
        kind = choose(self.kinds)
        table, function = {
            "kernel": choose([("RUNTIME", 211), ("DRIVER", 307)]),
            "call": choose([("RUNTIME", 20), ("DRIVER", 9)]),
        }.get(kind, ("RUNTIME", 41))
        made = {"processId": 99, "threadId": thread, "correlationId": number, **self.interval()}
        self.add(table, cbid=function, **made)
        if kind != "call":
            self.add_work(kind, number)

    def add_work(self, kind, number):
        choose = self.random.choice
        gpu = choose([0, 1])
        row = {"deviceId": gpu, "contextId": gpu + 1, "streamId": choose([7, 21])}
        row.update(correlationId=number, **self.interval())
        size = self.amount(self.random.randint(2, 10))
        if kind == "kernel":
            self.add(
                "CONCURRENT_KERNEL", **row, name=self.text(choose(["k", "_Z3addPfi", "gemm_nn"])),
                gridX=self.amount(5), gridY=2, gridZ=1, blockX=256, blockY=1, blockZ=3,
                registersPerThread=40, staticSharedMemory=choose([0, 16, 4096]),
                dynamicSharedMemory=choose([0, 1000]), cacheConfig=bytes(1),
            )  # fmt: skip
        elif kind == "fill":
            self.add("MEMSET", **row, bytes=size, memoryKind=3)
        elif kind == "copy":
            memories = {"srcKind": choose(range(6)), "dstKind": choose(range(6))}
            self.add("MEMCPY", **row, bytes=size, copyKind=choose([1, 2, 8]), **memories)
        else:
            self.add(
                "MEMCPY2", **row, bytes=size, copyKind=10, srcKind=3, dstKind=3, srcDeviceId=gpu,
                srcContextId=gpu + 1, dstDeviceId=1 - gpu, dstContextId=2 - gpu,
            )  # fmt: skip


def printed_by_nvprof(*arguments):
    command = [NVIDIA / "bin" / "nvprof", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr.rstrip()


def printed_by_us(*arguments):
    """Up to our own remarks."""
    finished = call("cuda", *arguments)
    assert (finished.returncode, finished.stdout) == (0, ""), finished.stderr
    remarks = r"\n\n======== (?!Device \"|NVTX result|  +(Thread|Domain|Range) \")"
    return re.split(remarks, finished.stderr)[0].rstrip()


def assert_same(ours, theirs):
    """But that in a figure with an exponent, nvprof rounds an exact half now up and now down."""
    exponent = re.compile(r"\d\.\d\de[-+]\d\d")
    assert exponent.sub("#", ours).splitlines() == exponent.sub("#", theirs).splitlines()
    for one, other in zip(exponent.findall(ours), exponent.findall(theirs), strict=True):
        assert abs(float(one) - float(other)) < 0.011 * float("1" + other[4:])


TABLE_FLAGS = [
    "",
    "--print-gpu-summary",
    "--print-api-summary",
    "--print-summary-per-gpu",
    "--print-gpu-trace",
    "--print-api-trace",
    "--print-gpu-trace --print-api-trace",
]
FORM_FLAGS = ["", "--csv", "-u col", "-u ns", "-u us --csv", "-u ms", "-u s --demangling off"]


@pytest.mark.parametrize(
    "seed", [0, 3, 9, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 40))]
)
def test_every_table_is_nvprofs(seed, tmp_path):
    Database(tmp_path / "a.nvvp", seed)
    for table in TABLE_FLAGS:
        for form in FORM_FLAGS:
            arguments = ["-i", tmp_path / "a.nvvp", *table.split(), *form.split()]
            ours, theirs = printed_by_us(*arguments), printed_by_nvprof(*arguments)
            assert_same(ours, theirs)


@pytest.mark.parametrize("form", ["", "--csv"])
def test_nvprofs_own_summary_is_printed_again_as_it_was(form, tmp_path):
    Database(tmp_path / "a.nvvp", seed=9)
    theirs = printed_by_nvprof("-i", tmp_path / "a.nvvp", *form.split())
    (tmp_path / "log").write_text(theirs)
    ours = printed_by_us("-i", tmp_path / "log", *form.split())
    assert ours == theirs.partition("\n\n======== NVTX")[0]
    assert "only totals" in refusal("cuda", "-i", tmp_path / "log", "--print-gpu-trace")


def test_a_csv_with_a_damaged_unit_is_refused(tmp_path):
    lines = ["Type,Time(%),Time,Calls,Avg,Min,Max,Name", ",%,ms.,,ms,ms,ms,", "API,100,2,1,2,2,2,f"]
    (tmp_path / "log").write_text("\n".join(["output", "==1== Profiling result:", *lines]))
    assert "line 4: 'ms.' is no unit" in refusal("cuda", "-i", tmp_path / "log")


def test_a_csv_trace_that_has_been_through_pandas(tmp_path):
    Database(tmp_path / "a.nvvp", seed=9)
    flags = ["--print-gpu-trace", "--print-api-trace", "--csv", "-u", "ns"]
    trace = printed_by_nvprof("-i", tmp_path / "a.nvvp", *flags)
    (tmp_path / "log").write_text(re.sub(r'"(\d+)"', r"\1.0", trace))
    summary = printed_by_nvprof("-i", tmp_path / "a.nvvp").partition("\n\n")[0]
    # The rows of ranges do not say which thread they are on.
    warning, count, *table = printed_by_us("-i", tmp_path / "log").splitlines()
    assert "[Range start], [Range end]" in warning
    assert count.endswith(f"unread rows {trace.count('[Range ')}.")
    assert table == summary.splitlines()


@needs_corpus
@pytest.mark.parametrize("table", ["", "--print-gpu-trace", "--print-api-trace"])
@pytest.mark.parametrize("form", ["", "--csv"])
def test_a_real_recording(table, form):
    arguments = ["-i", CORPUS / "nvprof/with_markers.nvvp", "--demangling", "off"]
    arguments += [*table.split(), *form.split()]
    ours, theirs = printed_by_us(*arguments), printed_by_nvprof(*arguments)
    assert sorted(ours.splitlines()) == sorted(theirs.splitlines())  # Equal times may swap.


@needs_corpus
@pytest.mark.parametrize(
    ("name", "rows"), [("printed/nvprof_wavelets.txt", 49), ("nvprof/summary.txt", 37)]
)
def test_a_pasted_table_gives_the_same_rows_and_figures(name, rows):
    def rows_in(text):
        lines = [" ".join(line.strip("| ").split()) for line in text.splitlines()]
        return [line for line in lines if re.search(r"\d\.\d\d% ", line)]

    pasted = rows_in((CORPUS / name).read_text())[:rows]
    again = rows_in(call("cuda", "-i", CORPUS / name).stderr)[:rows]
    assert (again, len(again)) == (pasted, rows)
