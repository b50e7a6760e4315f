#!/usr/bin/env python3
"""Prints what abidw finds in a library's public interface, without the insides of private and foreign types.

    describe_abi.py LIBRARY

The library needs debug information. doc/testing.md says how first-release.abi was made with this.
"""

import re
import subprocess
import sys
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

ABIDW = [
    "abidw",
    "--exported-interfaces-only",
    "--load-all-types",  # today's Counters cross the border as bytes, so no symbol leads to them
    "--drop-undefined-syms",
    "--no-comp-dir-path",
    "--no-corpus-path",
    "--no-elf-needed",
    "--no-parameter-names",
    "--no-show-locs",
    "--no-write-default-sizes",
]
RECORDS = ("class-decl", "union-decl")
SCOPES = ("abi-instr", "namespace-decl")


def find_struct(corpus: Element, name: str) -> Element:
    """The definition of one of uvrdma's C or C++ structs."""
    scopes = ("abi-instr", "abi-instr/namespace-decl[@name='uvrdma']")
    found = [each for scope in scopes for each in corpus.findall(f"{scope}/class-decl[@name='{name}'][data-member]")]
    if len(found) != 1:
        raise LookupError(f"{name} has {len(found)} definitions, not 1. Does the library have debug information?")
    return found[0]


def return_real_counters(corpus: Element) -> None:
    """The first release's counters() is declared again with a stand-in, which holds the first bytes of Counters."""
    counters = find_struct(corpus, "Counters")
    for function in corpus.iter("function-decl"):
        if function.get("elf-symbol-id", "").startswith("_ZNK6uvrdma8Endpoint8countersEv"):
            function.findall("return")[0].set("type-id", counters.attrib["id"])


def hide_private_types(corpus: Element) -> None:
    """Leaves a bare declaration of each type that the headers only declare: those of `detail`, and the C handles.

    With --drop-private-types, abidw would also drop Session, which a source file of the library declares again.
    """
    details = corpus.findall("abi-instr/namespace-decl[@name='uvrdma']/namespace-decl[@name='detail']/class-decl")
    c_structs = corpus.findall("abi-instr/class-decl")
    c_handles = [each for each in c_structs if re.fullmatch(r"uvrdma_\w+_s", each.attrib["name"])]
    for record in details + c_handles:
        record.attrib = {"name": record.attrib["name"], "is-declaration-only": "yes", "id": record.attrib["id"]}
        record[:] = []


def empty_foreign_types(corpus: Element) -> None:
    """Their names and sizes stay. Their members would be most of the file, and change with each system update."""
    for unit in corpus.findall("abi-instr"):
        for entry in unit:
            if entry.get("name", "").startswith("uvrdma"):
                continue
            for record in [each for each in entry.iter() if each.tag in RECORDS]:
                record[:] = record.findall("member-type")


def references_of(entry: Element) -> set[str]:
    """The types that `entry` is made of. Those that are merely declared inside it do not count."""
    references = {value for key, value in entry.attrib.items() if re.fullmatch(r"(type|.*-typedef|.*-class)-id", key)}
    return references.union(*(references_of(child) for child in entry if child.tag != "member-type"))


def used_types(corpus: Element) -> set[str]:
    references: dict[str, set[str]] = {}
    for entry in corpus.iterfind(".//*[@id]"):
        references.setdefault(entry.attrib["id"], set()).update(references_of(entry))
    used: set[str] = set()
    found = used.union(*(references_of(exported) for exported in corpus.iterfind(".//*[@elf-symbol-id]")))
    while found:
        used |= found
        found = {reference for each in found for reference in references[each]} - used
    return used


def drop_unused(scope: Element, used: set[str]) -> None:
    def is_needed(entry: Element) -> bool:
        return any(each.get("id") in used or each.get("elf-symbol-id") for each in entry.iter())

    for entry in list(scope):
        is_optional = scope.tag in SCOPES or entry.tag in ("abi-instr", "member-type", "member-function")
        if is_optional and not is_needed(entry):
            scope.remove(entry)
        else:
            drop_unused(entry, used)


def describe(library: str) -> Element:
    corpus = ElementTree.fromstring(subprocess.run([*ABIDW, library], stdout=subprocess.PIPE, check=True).stdout)
    return_real_counters(corpus)
    hide_private_types(corpus)
    empty_foreign_types(corpus)
    drop_unused(corpus, used_types(corpus))
    corpus.attrib.pop("tracking-non-reachable-types", None)
    for entry in corpus.iter():
        entry.attrib.pop("is-non-reachable", None)
    return corpus


def to_text(corpus: Element) -> str:
    ElementTree.indent(corpus, space=" ")
    return ElementTree.tostring(corpus, encoding="unicode") + "\n"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.stdout.write(to_text(describe(sys.argv[1])))
