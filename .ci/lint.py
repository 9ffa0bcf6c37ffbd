#!/usr/bin/env python3
"""Runs clang-tidy on all code of a configured build: lint.py BUILD [PATTERN]

Most of its time goes into the headers, once per unit. So each file is read once, the conformance suite as it is
built for Cpu, and the portable examples together as they are built for the double, which spares Highway's headers.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

build = Path(sys.argv[1]).resolve()
pattern = sys.argv[2] if len(sys.argv) > 2 else ""


def joined(examples):
    """One unit of several programs, each in a namespace of its own below all that they include."""
    sources = [Path(entry["file"]) for entry in examples]
    includes = [line for source in sources for line in source.read_text().splitlines() if line.startswith("#include")]
    programs = [f'namespace {source.stem}_example {{\nnamespace {{\n'
                f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n}}\n}}' for source in sources]
    unit = build / "examples.cpp"
    unit.write_text("\n".join([*dict.fromkeys(includes), *programs, ""]))

    flags = ["-std=c++23", "-Wno-return-type", *(f"-I{source.parent}" for source in sources)]
    for entry in examples:
        flags += shlex.split(" ".join(re.findall(r" (?:-[DI]|-isystem |--gcc-install-dir)\S+", entry["command"])))
    return {"directory": str(build), "file": str(unit), "arguments": ["clang++", *flags, str(unit)]}


def lint(file):
    result = subprocess.run(["clang-tidy-22", "-p", build / "lint", "--quiet", file], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


entries = json.loads((build / "compile_commands.json").read_text())
entries.sort(key=lambda entry: "EXAMPLE_ON_ASCEND" in entry["command"])
units = {e["file"]: e for e in entries if not re.search(r"/_deps/|ascend_conformance.dir/Unity", e["file"])}
examples = joined([units.pop(file) for file in list(units) if "EXAMPLE_ON_ASCEND" in units[file]["command"]])
units[examples["file"]] = examples

(build / "lint").mkdir(exist_ok=True)
(build / "lint/compile_commands.json").write_text(json.dumps(list(units.values())))
largest_first = sorted(units, key=lambda file: not Path(file).is_relative_to(build))
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    passed = list(pool.map(lint, [file for file in largest_first if re.search(pattern, file)]))
sys.exit(0 if passed and all(passed) else 1)
