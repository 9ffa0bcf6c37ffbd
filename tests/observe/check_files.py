#!/usr/bin/env python3
"""Runs write_files, and reads its dumps with NumPy and its trace with Python's strict JSON parser."""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import numpy as np

INDICES = np.arange(24)
INTEGERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
REALS = "float16 float32 float32 float64 longdouble".split()  # The first float32 stands for bfloat16.
BUFFERS = [
    *((INDICES - 3).astype(name) for name in INTEGERS),
    *(((INDICES - 3) / 4).astype(name) for name in REALS),
    *((INDICES - 1j).astype(name) for name in ("complex64", "complex128")),
    np.array([bytes([index, 1, 2]) for index in INDICES], "V3"),
]
LAYOUTS = [((2, 3, 4), (12, 4, 1)), ((3, 2), (2, 9)), ((2, 3, 2), (0, 5, 0)), ((5,), (1,)), ((), ()),
           ((3, 0, 2), (2, 2, 1))]
LABELS = ['"},{"ph":"X\\', "\\x00\n\t\x1b\x7f", "\u00e9\u4e2d\U0001F600\u2028",
          r"\xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xe0\x80\x80\xe4\xb8", "", "x" * 1020 + "..."]


def check_dumps(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "trace.json")
    assert len(files) == len(BUFFERS) * len(LAYOUTS) + 1, len(files)
    for call, path in enumerate(files):
        assert path == folder / f"inner/dumps/run_0000/{call:06}.______escape.in0._etc____.npy", path

    arrays = (np.load(path) for path in files)
    for buffer in BUFFERS:
        for shape, strides in LAYOUTS:
            wanted = np.lib.stride_tricks.as_strided(buffer, shape, [s * buffer.itemsize for s in strides])
            got = next(arrays)
            assert got.dtype == wanted.dtype and np.array_equal(got, wanted), (got, wanted)
    assert np.array_equal(next(arrays).view("uint32"), np.arange(65536, dtype="uint32") << 16)


def check_trace(path):
    assert b"\x7f" not in path.read_bytes(), "Perfetto refuses a bare DEL"
    events = json.loads(path.read_bytes().decode("utf-8"), parse_float=Decimal)["traceEvents"]
    threads = {(event["pid"], event["tid"]) for event in events if event["name"] == "thread_name"}
    assert len({tid for _, tid in threads}) == 4, threads

    ends = defaultdict(list)
    timed = [event for event in events if event["ph"] != "M"]
    for event in timed:
        assert (event["pid"], event["tid"]) in threads and event["ts"] >= 0, event
        stack = ends[event["tid"]]
        while stack and stack[-1] <= event["ts"]:
            stack.pop()
        end = event["ts"] + event.get("dur", 0)
        assert not stack or end <= stack[-1], f"{event} does not nest"
        stack.append(end)
    assert [event["ts"] for event in timed] == sorted(event["ts"] for event in timed)

    def names(category):
        return [event["name"] for event in timed if event["cat"] == category]

    assert names("mark") == LABELS * 2, names("mark")
    assert names("range") == [*LABELS, "first", "second"] * 2, names("range")
    assert [event["args"]["bytes"] for event in timed if event["cat"] == "fill"] == [4096] * 6


with tempfile.TemporaryDirectory() as name:
    subprocess.run([sys.argv[1], name], check=True)
    check_dumps(Path(name))
    check_trace(Path(name) / "trace.json")
    print(f"NumPy {np.__version__} read every file")
