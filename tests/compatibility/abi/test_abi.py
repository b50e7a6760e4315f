#!/usr/bin/env python3
"""Compares today's library with the stored description of the first release.

    test_abi.py LIBRARY
"""

import copy
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from describe_abi import describe, find_struct, to_text

FIRST_RELEASE = Path(__file__).with_name("first-release.abi")
GROWABLE_STRUCTS = [
    "SessionOptions",
    "Options",
    "GroupOptions",
    "Counters",
    "uvrdma_session_options_t",
    "uvrdma_options_t",
    "uvrdma_group_options_t",
]
FIXED_CLASSES = [
    "Attempt",
    "Buffer",
    "Callback<void()>",
    "Endpoint",
    "Error",
    "Group",
    "Listener",
    "Payload",
    "Region",
    "RemoteKey",
    "Request",
    "Session",
    "Stream",
]
OFFSET = "layout-offset-in-bits"
SIZE = "size-in-bits"
ABIDIFF = [
    "abidiff",
    "--no-added-syms",
    "--no-default-suppression",
    "--redundant",  # without it, a change that many functions share can go unreported for all of them
]
ABIDIFF_FOUND_A_CHANGE = 4


def without_later_fields(corpus: Element) -> Element:
    """Leaves out the one change that is allowed: fields that lie past a growable struct's released size.

    A suppression cannot say this. With has_data_member_inserted_at, abidiff also overlooks the struct's other changes.
    """
    first_release = ElementTree.parse(FIRST_RELEASE).getroot()
    corpus = copy.deepcopy(corpus)
    for name in GROWABLE_STRUCTS:
        released_size = find_struct(first_release, name).attrib[SIZE]
        struct = find_struct(corpus, name)
        for field in struct.findall("data-member"):
            if int(field.attrib[OFFSET]) >= int(released_size):
                struct.remove(field)
                struct.set(SIZE, released_size)
    return corpus


def without_first_version(description: str) -> str:
    """The first release had no symbol versions, and the loader binds its programs to UVRDMA_0.1.

    abidiff compares the types of two functions only if their versions are the same.
    """
    return description.replace("@@UVRDMA_0.1", "").replace(' version="UVRDMA_0.1" is-default-version="yes"', "")


def run_abidiff(corpus: Element) -> "subprocess.CompletedProcess[str]":
    with tempfile.NamedTemporaryFile("w", suffix=".abi") as today:
        today.write(without_first_version(to_text(without_later_fields(corpus))))
        today.flush()
        command = [*ABIDIFF, str(FIRST_RELEASE), today.name]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def undescribed_functions(corpus: Element) -> list[str]:
    described = {entry.attrib["elf-symbol-id"].split("@")[0] for entry in corpus.iterfind(".//*[@elf-symbol-id]")}
    symbols = corpus.findall("elf-function-symbols/elf-symbol")
    # A constructor or a destructor has two symbols and one declaration.
    aliases = {alias.split("@")[0] for symbol in symbols for alias in symbol.get("alias", "").split(",")}
    return sorted({symbol.attrib["name"] for symbol in symbols} - described - aliases)


def add_field(struct: Element, offset: int) -> None:
    """Adds a copy of the last field."""
    field = copy.deepcopy(struct.findall("data-member")[-1])
    field.set(OFFSET, str(offset))
    field[0].set("name", "added_field")
    struct.append(field)


class AbiTest(unittest.TestCase):
    """The first two tests are the check itself. The others change today's description, to show what it notices."""

    today: Element

    def setUp(self) -> None:
        self.corpus = copy.deepcopy(self.today)

    def check_passes(self) -> None:
        result = run_abidiff(self.corpus)
        self.assertEqual(result.returncode, 0, "\n" + result.stdout)

    def check_reports(self, subject: str) -> None:
        result = run_abidiff(self.corpus)
        self.assertTrue(result.returncode & ABIDIFF_FOUND_A_CHANGE, result.stdout)
        self.assertIn(subject, result.stdout)

    def test_the_library_keeps_the_interface_of_the_first_release(self) -> None:
        self.check_passes()

    def test_every_function_is_described(self) -> None:
        # Of a function that lacks its declaration, abidiff silently compares only the name.
        self.assertEqual(undescribed_functions(ElementTree.parse(FIRST_RELEASE).getroot()), [])
        self.assertEqual(undescribed_functions(self.corpus), [])

    def test_a_growable_struct_may_grow(self) -> None:
        for name in GROWABLE_STRUCTS:
            struct = find_struct(self.corpus, name)
            size = int(struct.attrib[SIZE])
            add_field(struct, size)
            struct.set(SIZE, str(size + 64))
        self.check_passes()

    def test_a_removed_symbol_is_noticed(self) -> None:
        for scope in list(self.corpus.iter()):
            scope[:] = [entry for entry in scope if entry.get("name") != "uvrdma_flush"]
        self.check_reports("uvrdma_flush")

    def test_a_removed_parameter_is_noticed(self) -> None:
        for function in self.corpus.iterfind(".//function-decl[@name='uvrdma_flush']"):
            function.remove(function.findall("parameter")[-1])
        self.check_reports("uvrdma_flush")

    def test_a_renumbered_enumerator_is_noticed(self) -> None:
        for enumerator in self.corpus.iterfind(".//enum-decl[@name='Errc']/enumerator[@name='closed']"):
            enumerator.set("value", "1000")
        self.check_reports("Errc::closed")

    def test_the_growth_of_another_struct_is_noticed(self) -> None:
        key = find_struct(self.corpus, "uvrdma_remote_key_t")
        add_field(key, 192)
        key.set(SIZE, "256")
        self.check_reports("added_field")

    def test_a_change_to_a_class_of_fixed_layout_is_noticed(self) -> None:
        for name in FIXED_CLASSES:
            with self.subTest(name):
                self.setUp()
                for record in self.corpus.iterfind(f".//namespace-decl[@name='uvrdma']/class-decl[@name='{name}']"):
                    record.set(SIZE, "4096")
                self.check_reports("to 4096")

    def test_a_field_in_the_released_padding_is_noticed(self) -> None:
        options = find_struct(self.corpus, "Options")
        last_released = options.findall("data-member/var-decl[@name='peer_to_peer']/..")[0]
        add_field(options, int(last_released.attrib[OFFSET]) + 8)
        self.check_reports("added_field")

    def test_fields_that_change_places_are_noticed(self) -> None:
        for name in GROWABLE_STRUCTS:
            with self.subTest(name):
                self.setUp()
                first, second = find_struct(self.corpus, name).findall("data-member")[:2]
                first.attrib[OFFSET], second.attrib[OFFSET] = second.attrib[OFFSET], first.attrib[OFFSET]
                self.check_reports(first[0].attrib["name"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    AbiTest.today = describe(sys.argv[1])
    unittest.main(argv=sys.argv[:1], verbosity=2)
