#!/usr/bin/env python3
"""Checks the versions of the library's symbols, and that the project's version is the same everywhere.

    test_versions.py BUILD_FOLDER
"""

import ctypes
import json
import re
import subprocess
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

VERSION_HEADER = Path(__file__).resolve().parents[3] / "include/uvrdma/version.h"
FIRST_RELEASE = Path(__file__).with_name("first-release.abi")


def version_in_header() -> list[int]:
    text = VERSION_HEADER.read_text()
    return [int(re.findall(rf"#define UVRDMA_VERSION_{part} (\d+)", text)[0]) for part in ("MAJOR", "MINOR", "PATCH")]


class VersionsTest(unittest.TestCase):
    build_folder: Path

    def setUp(self) -> None:
        self.library = str(self.build_folder / "lib/libuvrdma.so")

    def exported_symbols(self) -> list[str]:
        """Each is NAME@@VERSION for a default version, NAME@VERSION for another, or else a bare NAME."""
        command = ["nm", "--dynamic", "--defined-only", "--with-symbol-versions", self.library]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
        # The versions themselves are listed too, with the type A.
        symbols = [name for _, kind, name in map(str.split, lines) if kind != "A"]
        self.assertTrue(symbols)
        return symbols

    def test_every_symbol_has_a_version(self) -> None:
        unversioned = [name for name in self.exported_symbols() if not re.search(r"@UVRDMA_\d+\.\d+$", name)]
        self.assertEqual(unversioned, [])

    def test_the_first_version_has_the_symbols_of_the_first_release_and_no_others(self) -> None:
        released = {symbol.attrib["name"] for symbol in ElementTree.parse(FIRST_RELEASE).iter("elf-symbol")}
        in_first_version = {name.split("@")[0] for name in self.exported_symbols() if name.endswith("@UVRDMA_0.1")}
        self.assertSetEqual(in_first_version, released)

    def test_meson_has_the_version_of_the_header(self) -> None:
        project = json.loads((self.build_folder / "meson-info/intro-projectinfo.json").read_text())
        self.assertEqual(project["version"], ".".join(map(str, version_in_header())))

    def test_the_running_library_has_the_version_of_the_header(self) -> None:
        major, minor, patch = version_in_header()
        library = ctypes.CDLL(self.library)
        library.uvrdma_version_string.restype = ctypes.c_char_p
        self.assertEqual(library.uvrdma_version(), major << 16 | minor << 8 | patch)
        self.assertEqual(library.uvrdma_version_string().decode(), f"{major}.{minor}.{patch}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    VersionsTest.build_folder = Path(sys.argv[1]).resolve()
    unittest.main(argv=sys.argv[:1], verbosity=2)
