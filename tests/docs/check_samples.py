#!/usr/bin/env python3
"""Checks the manual: each C++ sample stands in a file that is compiled, and each link leads somewhere.

A sample may differ from its source in comments, white space and the place of its #include lines.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [path for folder in ("examples", "tests") for suffix in ("cpp", "hpp", "cu")
           for path in (ROOT / folder).rglob(f"*.{suffix}")]

STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*')
INCLUDE = re.compile(r"^\s*#include\s*(\S+).*$", re.MULTILINE)


def parts(code):
    """The included headers, and the other code without comments and white space."""
    bare = STRING_OR_COMMENT.sub(lambda match: match[1] or "", INCLUDE.sub("", code))
    return set(INCLUDE.findall(code)), "".join(bare.split())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def problems():
    sources = [parts(path.read_text()) for path in SOURCES]
    for page in PAGES:
        text = page.read_text()

        def place(match):
            return f"{page.relative_to(ROOT)}:{text.count(chr(10), 0, match.start()) + 1}"

        for sample in re.finditer(r"```cpp\n(.*?)```", text, re.DOTALL):
            headers, code = parts(sample[1])
            if not any(headers <= known and code in source for known, source in sources):
                yield f"{place(sample)}: no file under examples/ or tests/ has this sample"

        prose = re.sub(r"```.*?```|`[^`\n]*`", lambda code: re.sub(r".", " ", code[0]), text, flags=re.DOTALL)
        for link in re.finditer(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
            target = page.parent / link[1] if link[1] else page
            if not target.exists() or (link[2] and link[2] not in anchors(target)):
                yield f"{place(link)}: the link {link[0][1:]} leads nowhere"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)
