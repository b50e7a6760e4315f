#!/usr/bin/env python3
"""Checks that the samples stay short, and need no word of verbs."""

import re
import sys
from pathlib import Path

SAMPLES = Path(__file__).resolve().parents[2] / "sample_app"
MOST_LINES = {
    ("echo_server.cpp", "echo_client.cpp"): 70,
    ("memory_server.cpp", "memory_client.cpp"): 70,
    ("coro_client.cpp",): 15,
    ("cache_server.cpp",): 40,
    ("cache_client.cpp",): 40,
    ("key_value.cpp",): 150,
    ("python/echo_server.py", "python/echo_client.py"): 25,
    ("python/publish_model.py", "python/fetch_model.py"): 20,
}
JARGON = re.compile(r"queue.?pair|completion.?queue|regist|\b(qp|cq|mr|pd)\b|\bibv_|\brdma_", re.I)


def main() -> int:
    faults = 0
    for names, most in MOST_LINES.items():
        text = "".join((SAMPLES / name).read_text() for name in names)
        lines = len(text.splitlines())
        jargon = JARGON.search(text)
        print(f"{' + '.join(names)}: {lines} lines of at most {most}", f"; names {jargon[0]}" if jargon else "")
        faults += lines > most or jargon is not None
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
