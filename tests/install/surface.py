#!/usr/bin/env python3
"""Prints all that a program may rely on in an installed tree, a fact a line.

usage: surface.py PREFIX LIBRARY     with CC in the environment

surface.txt holds what has been promised. A release may add lines to it, and grow the last number
of a struct's own line, but no other line may change.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2] / "python/ptxgen"


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def without_comments(header):
    """Of the preprocessor's lines, only the definitions of numbers stay."""
    noise = r"/\*.*?\*/|^#(?!define \w+ \d).*?$"
    return " ".join(re.sub(noise, "", header.read_text(), flags=re.S | re.M).split())


def declarations(text):
    yield from re.findall(r"PTX(?:_SIM)?_API (.*?\))(?: __attribute__.*?)?;", text)
    yield from re.findall(r"static inline (.*?\)) \{", text)
    yield from re.findall(r"typedef [^;{]*?\(\*\w+\)\(.*?\)", text)


def measurements(text):
    """Pairs of a label and a C expression."""
    yield from ((name, name) for name in re.findall(r"#define (\w+)", text))
    for body in re.findall(r"enum (?:\w+ )?\{(.*?)\}", text):
        yield from ((name, name) for name in re.findall(r"(?:^|,) *(PTX_\w+)", body))
    for body, struct in re.findall(r"typedef struct [^{;]*\{(.*?)\} (\w+);", text):
        yield f"sizeof {struct}", f"sizeof({struct})"
        members = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", re.sub(r"\[.*?\]", "", body))
        for member in re.findall(r"(\w+) *[,;]", members):
            yield f"offset {struct}.{member}", f"offsetof({struct}, {member})"


def measure(prefix, text):
    prints = "".join(
        f'printf("{label} %lld\\n", (long long){value});\n' for label, value in measurements(text)
    )
    includes = "#include <ptxgen/ptxgen.h>\n#include <ptxgen/sim.h>\n#include <stdio.h>\n"
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch, "measure.c"), Path(scratch, "measure")
        source.write_text(f"{includes}int main(void) {{\n{prints}}}\n")
        output_of(os.environ["CC"], f"-I{prefix}/include", source, "-o", program)
        return output_of(program).splitlines()


def python_names(package, name):
    """A package's __init__.py imports just its public names from its own private modules."""
    for node in ast.parse((package / "__init__.py").read_text()).body:
        if not isinstance(node, ast.ImportFrom) or not node.module.startswith(f"{name}._"):
            continue
        module = ast.parse((package / f"{node.module.rpartition('.')[2]}.py").read_text())
        signatures = {
            each.name: f"({ast.unparse(each.args)})"
            for each in module.body
            if isinstance(each, ast.FunctionDef)
        }
        yield from (f"python {name}.{a.name}{signatures.get(a.name, '')}" for a in node.names)
        public = {a.name for a in node.names}
        for each in module.body:
            if isinstance(each, ast.ClassDef) and each.name in public:
                fields = (line.target.id for line in each.body if isinstance(line, ast.AnnAssign))
                yield from (f"python {name}.{each.name}.{field}" for field in fields)


def main(prefix, library):
    text = " ".join(map(without_comments, sorted(Path(prefix, "include/ptxgen").glob("*.h"))))
    symbols = re.findall(r" (ptx_\w+)", output_of("nm", "--dynamic", "--defined-only", library))
    usage = output_of(f"{prefix}/bin/ptxgen", "--help")
    lines = [
        *sorted(f"symbol {symbol}" for symbol in symbols),
        *declarations(text),
        *measure(prefix, text),
        *sorted({f"command {word}" for word in re.findall(r"--[a-z][a-z-]*|PTXGEN_\w+", usage)}),
        *python_names(PACKAGE, "ptxgen"),
        *python_names(PACKAGE / "torch", "ptxgen.torch"),
    ]
    print("\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
