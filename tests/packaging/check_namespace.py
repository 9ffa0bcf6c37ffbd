"""Fails if anything of cannpp lies outside its versioned namespace: check_namespace.py HEADERS OBJECT..."""

import pathlib
import re
import subprocess
import sys

NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\n|[^\n])*|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])'""",
    re.DOTALL | re.MULTILINE)

# These define nothing: they name another library's functions.
C_PROTOTYPES = re.compile(r'extern "C" \{(?:[^{}=;]*\);)*\s*\}')

# A specialisation for one of our types has the version in its name, too.
ALLOWED = re.compile(r"namespace [\w:]+::inline CANNPP_ABI\b[\w:]*\s*\{\}|template <[^{]*<cannpp::[^{]*\{\};"
                     r"|static_assert\([^;]*;|HWY_(BEFORE|AFTER)_NAMESPACE\(\);")


def file_scope(header):
    """The header's code, with every pair of braces emptied."""
    kept, depth = [], 0
    for piece in re.split(r"([{}])", NOT_CODE.sub("", C_PROTOTYPES.sub("", header.read_text()))):
        depth -= piece == "}"
        if depth == 0:
            kept.append(piece)
        depth += piece == "{"
    return "".join(kept)


headers = [path for path in pathlib.Path(sys.argv[1]).rglob("*") if path.is_file()]
strays = [f"{header}: {rest}" for header in headers if (rest := ALLOWED.sub("", file_scope(header)).strip())]

symbols = subprocess.check_output(["nm", "--defined-only", *sys.argv[2:]], text=True).split()
ours = [symbol for symbol in symbols if "N6cannpp" in symbol or "NK6cannpp" in symbol]
strays += [symbol for symbol in ours if re.search(r"NK?6cannpp(?!\d+v\d+_\d+_\d+)", symbol)]

if strays or not headers or not ours:
    sys.exit("outside the versioned namespace:\n" + "\n".join(strays))
print(f"{len(headers)} headers and {len(ours)} symbols are versioned")
