#!/usr/bin/env python3
"""Checks the rules of doc/architecture.md on the files in lib/, and shows on small examples that each can fail."""

import re
import unittest
from collections import defaultdict
from pathlib import Path
from typing import Optional

LIBRARY = Path(__file__).resolve().parents[2] / "lib"
FOLDERS_FROM_THE_TOP = [
    "bindings",
    "api",
    "layers",
    "session",
    "group",
    "endpoint",
    "memory",
    "protocol",
    "transport",
    "net",
    "loop",
    "base",
]
# The folders from "endpoint" up give handles to the user's callbacks. Those below may use only these public headers.
PUBLIC_VALUE_TYPES = {"buffer.hpp", "callback.hpp", "error.hpp", "options.hpp", "payload.hpp", "remote_key.hpp"}
WITHOUT_INPUT_AND_OUTPUT = {"protocol", "base"}
# A layer has hooks in place of these.
TAKEN_OVER_BY_LAYER = re.compile(r"\b(on_close|start_timer)\(")
# It may include only public headers and its own, which it names without a folder.
PYTHON_BINDING = "bindings/python/native/"
# The second file implements <uvrdma/verbs.hpp>, whose whole purpose is one transport. The third translates the enum.
MAY_NAME_TRANSPORTS = {"transport/table.cpp", "api/verbs.cpp", PYTHON_BINDING + "convert.cpp"}
TRANSPORT_NAME = re.compile(r"verbs|software|iwarp|shm|ibv_|rdma_cm", re.I)
# The second file of Socket is that of its system.
CLASSES_WITH_TWO_SOURCE_FILES = {"Socket"}

Sources = dict[str, str]


def read_library() -> Sources:
    paths = LIBRARY.rglob("*.[ch]pp")
    return {path.relative_to(LIBRARY).as_posix(): path.read_text() for path in paths}


def folder_of(path: str) -> str:
    return path.split("/")[0]


def transport_of(path: str) -> Optional[str]:
    found = re.match(r"transport/(\w+)/", path)
    return found[1] if found else None


def is_above(folder: str, other: str) -> bool:
    return FOLDERS_FROM_THE_TOP.index(folder) < FOLDERS_FROM_THE_TOP.index(other)


def may_include_private(path: str, included: str) -> bool:
    if path.startswith(PYTHON_BINDING):
        return "/" not in included
    if folder_of(included) not in FOLDERS_FROM_THE_TOP or ".." in included:
        return False
    if transport_of(included) not in (None, transport_of(path)):
        return path in MAY_NAME_TRANSPORTS
    if folder_of(path) in WITHOUT_INPUT_AND_OUTPUT:
        return folder_of(included) in (folder_of(path), "base")
    return not is_above(folder_of(included), folder_of(path))


def may_include_public(path: str, included: str) -> bool:
    if included == "uv.h":
        return folder_of(path) not in WITHOUT_INPUT_AND_OUTPUT
    if included.startswith("uvrdma/") and is_above("endpoint", folder_of(path)):
        return included.removeprefix("uvrdma/") in PUBLIC_VALUE_TYPES
    return True


def wrong_includes(sources: Sources) -> list[str]:
    faults = []
    for path, text in sources.items():
        if folder_of(path) not in FOLDERS_FROM_THE_TOP:
            faults.append(f"{path} is in no known folder")
            continue
        for bracket, included in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, re.M):
            is_private = bracket == '"' or included in sources
            may_include = may_include_private if is_private else may_include_public
            if not may_include(path, included):
                faults.append(f"{path} includes {included}")
    return faults


def named_transports(sources: Sources) -> list[str]:
    """Comments are free to explain a rule by the transport that needs it."""
    faults = []
    for path, text in sources.items():
        found = TRANSPORT_NAME.search(re.sub(r"//.*", "", text))
        if found and not transport_of(path) and path not in MAY_NAME_TRANSPORTS:
            faults.append(f"{path} names {found[0]}")
    return faults


def scattered_classes(sources: Sources) -> list[str]:
    files_of_class = defaultdict(set)
    for path, text in sources.items():
        for name in re.findall(r"^(?=[\w\[]).*?\b([A-Z]\w+)::~?\w+\(", text, re.M):
            if path.endswith(".cpp"):
                # A build has only one file of each pair.
                files_of_class[name].add(path.replace("_windows", "_linux").replace("_disabled", ""))
    return [name for name, paths in files_of_class.items() if len(paths) > 1 + (name in CLASSES_WITH_TWO_SOURCE_FILES)]


def layers_without_hooks(sources: Sources) -> list[str]:
    return [path for path, text in sources.items() if folder_of(path) == "layers" and TAKEN_OVER_BY_LAYER.search(text)]


class LibraryTest(unittest.TestCase):
    def test_every_folder_is_read(self) -> None:
        self.assertEqual({folder_of(path) for path in read_library()}, set(FOLDERS_FROM_THE_TOP))

    def test_includes_point_down_only(self) -> None:
        self.assertEqual(wrong_includes(read_library()), [])

    def test_only_the_table_names_a_transport(self) -> None:
        self.assertEqual(named_transports(read_library()), [])

    def test_no_class_is_spread_over_many_files(self) -> None:
        self.assertEqual(scattered_classes(read_library()), [])

    def test_layers_use_their_hooks(self) -> None:
        self.assertEqual(layers_without_hooks(read_library()), [])


class CheckTest(unittest.TestCase):
    def test_a_wrong_include_is_noticed(self) -> None:
        for path, included in [
            ("endpoint/a.cpp", '"session/b.hpp"'),
            ("endpoint/a.cpp", '"endpoint/../session/b.hpp"'),
            ("endpoint/a.cpp", '"transport/verbs/b.hpp"'),
            ("transport/iwarp/a.cpp", '"transport/verbs/b.hpp"'),
            ("layers/calls/a.cpp", '"api/b.hpp"'),
            ("bindings/python/native/a.cpp", '"base/b.hpp"'),
            ("protocol/a.cpp", '"loop/b.hpp"'),
            ("base/a.cpp", "<uv.h>"),
            ("net/a.cpp", "<uvrdma/session.hpp>"),
            ("elsewhere/a.cpp", '"base/b.hpp"'),
        ]:
            with self.subTest(path=path, included=included):
                self.assertEqual(len(wrong_includes({path: f"#include {included}\n"})), 1)

    def test_a_named_transport_is_noticed(self) -> None:
        for code in ["use(Transport::software);", "bool is_iwarp;", 'log("not on verbs");']:
            with self.subTest(code):
                self.assertEqual(len(named_transports({"session/a.cpp": code})), 1)

    def test_a_class_in_one_file_too_many_is_noticed(self) -> None:
        for name, files in [("Connection", "ab"), ("Socket", "abc")]:
            sources = {f"endpoint/{file}.cpp": f"void {name}::{file}() {{}}\n" for file in files}
            self.assertEqual(scattered_classes(sources), [name])

    def test_a_layer_that_takes_on_close_over_is_noticed(self) -> None:
        self.assertEqual(layers_without_hooks({"layers/a.cpp": "endpoint_.on_close(hook);"}), ["layers/a.cpp"])


if __name__ == "__main__":
    unittest.main(verbosity=2)
