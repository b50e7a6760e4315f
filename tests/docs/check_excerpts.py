#!/usr/bin/env python3
"""Checks that each block of code in the docs is an excerpt of a file that the tests compile or run."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = {"cpp": ".cpp", "c": ".c", "csharp": ".cs", "js": ".js", "python": ".py"}


def without_layout(code: str) -> str:
    return "\n".join(line.strip() for line in code.splitlines() if line.strip())


def main() -> int:
    sources = [path for folder in ("sample_app", "tests/docs") for path in (ROOT / folder).rglob("*")]
    sources.append(ROOT / "tests/python/test_python_manual.py")
    checked = 0
    strays = 0
    for page in [ROOT / "README", *sorted((ROOT / "doc").glob("*.md"))]:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
            if language not in SUFFIXES:
                continue
            checked += 1
            compiled = (without_layout(path.read_text()) for path in sources if path.suffix == SUFFIXES[language])
            if not any(without_layout(block) in source for source in compiled):
                strays += 1
                print(f"{page.relative_to(ROOT)}: no compiled file has this code:\n{block}")
    print(f"{checked} excerpts checked")
    return 1 if strays or not checked else 0


if __name__ == "__main__":
    sys.exit(main())
