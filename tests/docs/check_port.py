#!/usr/bin/env python3
"""Checks that the diff in doc/c.md is the one between the two samples that it names."""

import difflib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def code_of(sample: str) -> list[str]:
    """Leaves out the first line, which says what the sample is."""
    return (ROOT / "sample_app" / sample).read_text().splitlines(keepends=True)[1:]


def main() -> int:
    before = code_of("tcp_echo.c")
    changes = difflib.unified_diff(before, code_of("stream_echo.c"), n=len(before))
    expected = "".join(line if line.strip() else line.lstrip(" ") for line in list(changes)[3:])
    if re.findall(r"^```diff\n(.*?)^```", (ROOT / "doc/c.md").read_text(), re.S | re.M) == [expected]:
        return 0
    print(f"doc/c.md must have this diff:\n{expected}", end="")
    return 1


if __name__ == "__main__":
    sys.exit(main())
