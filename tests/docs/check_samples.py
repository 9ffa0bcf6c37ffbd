#!/usr/bin/env python3
"""Checks the manual: each link leads somewhere, and each sample is what its fence says.

cpp    stands in a file that is compiled, apart from comments, white space and the place of its #include lines.
cmake  has commands that the packaging test's consumer project runs, in that order. A <placeholder> is any argument.
sh     parses, and names only presets, targets, CANNPP_ settings and files that exist.
text   is output, and no code.
"""

import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
CONSUMER = "tests/packaging/consumer/CMakeLists.txt"

FENCE = re.compile(r"^ *(?P<fence>`{3,}|~{3,})(?P<language>[^\n]*)\n(?P<code>.*?)^ *(?P=fence)$", re.M | re.S)
STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*')
INCLUDE = re.compile(r"^\s*#include\s*(\S+).*$", re.M)


@cache
def texts(*patterns):
    return [path.read_text() for pattern in patterns for path in ROOT.glob(pattern)]


@cache
def cpp_parts(code):
    """The included headers, and the other code without comments and white space."""
    bare = STRING_OR_COMMENT.sub(lambda match: match[1] or "", INCLUDE.sub("", code))
    return set(INCLUDE.findall(code)), "".join(bare.split())


def check_cpp(sample):
    headers, code = cpp_parts(sample)
    sources = texts(*(f"{folder}/**/*.{suffix}" for folder in ("examples", "tests") for suffix in ("cpp", "hpp", "cu")))
    if not any(headers <= known and code in source for known, source in map(cpp_parts, sources)):
        yield "no file under examples/ or tests/ has this sample"


def cmake_lines(code):
    return [line for line in (" ".join(line.partition("#")[0].split()) for line in code.splitlines()) if line]


def check_cmake(sample):
    major, minor, _ = re.findall(r"#define CANNPP_VERSION_\w+ (\d+)", *texts("include/cannpp/core/version.hpp"))
    project = (ROOT / CONSUMER).read_text().replace("${VERSION}", f"{major}.{minor}").replace("../app.cpp", "app.cpp")
    later_lines = iter(cmake_lines(project))
    for line in cmake_lines(sample):
        pattern = r"\S+".join(map(re.escape, re.split(r"<[^>]+>", line)))
        if not any(re.fullmatch(pattern, known) for known in later_lines):
            yield f"{CONSUMER} does not have {line} at this point"
            return


def check_sh(sample):
    if complaint := subprocess.run(["bash", "-n"], input=sample, text=True, capture_output=True).stderr:
        yield complaint.strip()
    presets = json.loads(*texts("CMakePresets.json"))
    build = "".join(texts("CMakeLists.txt", "cmake/*", *(f"{top}/**/CMakeLists.txt" for top in
                                                         ("benchmarks", "examples", "tests"))))
    kinds = {
        r"--workflow --preset (\S+)": lambda name: any(one["name"] == name for one in presets["workflowPresets"]),
        r"cmake --preset (\S+)": lambda name: any(one["name"] == name for one in presets["configurePresets"]),
        r"--target ([\w ]+)": lambda name: re.search(rf"add_\w+\({name}[ )]", build),
        r"-D(CANNPP_\w+)": lambda name: f"option({name} " in build,
        r"(?<!\S)(CANNPP_\w+)=": lambda name: any(f'"{name}"' in header for header in texts("include/**/*.hpp")),
        r"(?<!\S)((?:benchmarks|docs|examples|tests|tools)/\S+)": lambda name: (ROOT / name).exists(),
    }
    for pattern, exists in kinds.items():
        for name in " ".join(re.findall(pattern, sample)).split():
            if not exists(name):
                yield f"the project has no {name}"


CHECKS = {"cpp": check_cpp, "cmake": check_cmake, "sh": check_sh, "text": lambda output: ()}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def problems_in(page, text):
    """Each with the match at which it lies."""
    for sample in FENCE.finditer(text):
        if check := CHECKS.get(sample["language"]):
            yield from ((sample, problem) for problem in check(sample["code"]))
        else:
            yield sample, f"a fence must say one of {', '.join(CHECKS)}"

    def blank(code):
        return re.sub(r".", " ", code[0])

    prose = FENCE.sub(blank, text)
    for stray in re.finditer(r"```|~~~", prose):
        yield stray, "this fence is not closed, or not on a line of its own"
    for link in re.finditer(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", re.sub(r"`[^`\n]*`", blank, prose)):
        target = page.parent / link[1] if link[1] else page
        if not target.exists() or (link[2] and link[2] not in anchors(target)):
            yield link, f"the link {link[0][1:]} leads nowhere"


def problems():
    for page in PAGES:
        text = page.read_text()
        for match, problem in problems_in(page, text):
            yield f"{page.relative_to(ROOT)}:{text.count(chr(10), 0, match.start()) + 1}: {problem}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)
