#!/usr/bin/env python3
"""Copies today's source, and adds a field to the end of each struct that may grow, as a later release would.

    grow_structs.py TARGET

It fails if one of its patterns does not match exactly once.
"""

import os
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
COPIED_FOLDERS = ["doc", "include", "lib", "sample_app"]
COPIED_FILES = ["meson.build", "meson_options.txt"]

OPTIONS = ["SessionOptions", "Options", "GroupOptions"]
C_OPTIONS = ["uvrdma_session_options_t", "uvrdma_options_t", "uvrdma_group_options_t"]
FIELD = "later_field"
# Lines up to the first that begins with a closing brace.
BODY = r"(?:(?!\}).*\n)*?"


def replace_once(path: Path, pattern: str, replacement: str) -> None:
    text, count = re.subn(pattern, replacement, path.read_text(), flags=re.MULTILINE)
    if count != 1:
        sys.exit(f"{__file__} is out of date: {path.name} has {count} matches, not 1, for {pattern}")
    # The file is no newer than what it was made from, so a second run compiles nothing.
    made_at = max(path.stat().st_mtime, Path(__file__).stat().st_mtime)
    path.write_text(text)
    os.utime(path, (made_at, made_at))


def add_cpp_field(header: Path, struct: str) -> None:
    field = f"    alignas(8) std::uint64_t {FIELD} = 0;\n"
    replace_once(header, rf"^(struct {struct} \{{\n{BODY})(?=\}};)", rf"\1{field}")


def grow_options(tree: Path, struct: str) -> None:
    header = tree / "include/uvrdma/options.hpp"
    add_cpp_field(header, struct)
    end_of_fields = rf"(end_of_fields\(const {struct}& options\).*\n *return end_offset\(options, options\.)\w+"
    replace_once(header, end_of_fields, rf"\g<1>{FIELD}")
    end_of_list = rf"(&{struct}::\w+),?(?=\s*\}};)"
    replace_once(tree / "lib/api/layouts.hpp", end_of_list, rf"\1, &{struct}::{FIELD},")


def grow_counters(tree: Path) -> None:
    header = tree / "include/uvrdma/endpoint.hpp"
    add_cpp_field(header, "Counters")
    replace_once(header, r"(fill_counters\(&now, detail::end_offset\(now, now\.)\w+", rf"\g<1>{FIELD}")


def grow_c_options(tree: Path, struct: str) -> None:
    # That is alignas(8), in a spelling that serves both C and C++.
    field = f"    uint64_t {FIELD} __attribute__((aligned(8)));\n"
    replace_once(tree / "include/uvrdma/c/options.h", rf"^(?=\}} {struct};)", field)


def main(tree: Path) -> None:
    for name in COPIED_FOLDERS:
        shutil.rmtree(tree / name, ignore_errors=True)
        shutil.copytree(ROOT / name, tree / name)
    for name in COPIED_FILES:
        shutil.copy2(ROOT / name, tree / name)
    for struct in OPTIONS:
        grow_options(tree, struct)
    grow_counters(tree)
    for struct in C_OPTIONS:
        grow_c_options(tree, struct)
    replace_once(tree / "include/uvrdma/export.hpp", r'abi_tag\("layout\d+"\)', 'abi_tag("later_layout")')


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
