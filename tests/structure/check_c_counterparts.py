#!/usr/bin/env python3
"""Checks that each public C++ call, option and value has a counterpart in C, which the library exports.

A counterpart has the C++ name behind its class's prefix, unless OTHER_NAMES says otherwise.

    check_c_counterparts.py LIBRARY
"""

import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

ROOT = Path(__file__).resolve().parents[2]
HEADERS = ROOT / "include/uvrdma"
SKIPPED = 77
EXEMPT_HEADERS = re.compile(r"(coro.*|verbs|buffer|payload|callback)\.hpp")
FUNCTION_PREFIXES = {"": "", "Endpoint": "", "Session": "session_", "SessionTimer": "timer_"}
UNITS = ["", "_ms", "_us"]

# A name with overloads has one counterpart for each, in the order of its header.
OTHER_NAMES = {
    "Session::Session": ["uvrdma_session_open"],
    "Session::~Session": ["uvrdma_session_destroy"],
    "Session::listen": ["uvrdma_listen"],
    "Session::share": ["uvrdma_share"],
    "Session::connect": ["uvrdma_connect_ex"],
    "Session::keep_connected": ["uvrdma_keep_connected"],
    "Session::join": ["uvrdma_join"],
    "Session::expose": ["uvrdma_expose"] * 2,
    "Session::allocate": ["uvrdma_allocate"],
    "Session::endpoints": ["uvrdma_session_walk"],
    "SessionOptions::secret": ["uvrdma_session_open_with_secret"],
    "Options::protocol": ["uvrdma_options_t::plain"],
    "Protocol::framed": ["uvrdma_options_t::plain"],
    "Protocol::plain": ["uvrdma_options_t::plain"],
    "Request::accept": ["uvrdma_request_accept"] * 3,
    "Endpoint::send": ["uvrdma_send", "uvrdma_send", "uvrdma_sendv"],
    "Endpoint::recv": ["uvrdma_recv_start"],
    "Endpoint::recv_into": ["uvrdma_recv_into_start"],
    "Endpoint::pause": ["uvrdma_recv_stop"],
    "Endpoint::resume": ["uvrdma_recv_start"],
    "Endpoint::write": ["uvrdma_write", "uvrdma_write", "uvrdma_writev"],
    "Endpoint::write_and_notify": ["uvrdma_write_and_notify"] * 2,
    "Endpoint::read": ["uvrdma_read"] * 2,
    "Endpoint::protocol": ["uvrdma_is_plain"],
    "gather::gather": ["uvrdma_sendv"],
    "gather< List >::gather": ["uvrdma_sendv"],
    "Gather::parts": ["uvrdma_sendv"],
    "Region::Region": ["uvrdma_expose"],
    "Region::~Region": ["uvrdma_region_close"],
    "Region::key": ["uvrdma_region_key", "uvrdma_region_key_for_request", "uvrdma_region_key_for_source"],
    "RemoteKey::RemoteKey": ["uvrdma_remote_key_t"],
    **{f"RemoteKey::{part}": [f"uvrdma_remote_key_t::{part}"] for part in ("address", "rkey", "size", "access")},
    "Group::on_join": ["uvrdma_join"],
    "Group::send": ["uvrdma_group_send"] * 2,
    "Group::recv": ["uvrdma_group_recv_start"],
    "Stream::Stream": ["uvrdma_stream_init"],
    "Stream::write": ["uvrdma_stream_write"] * 2,
    "Stream::abort": ["uvrdma_abort"],
    "Stream::on_close": ["uvrdma_on_close"],
    "Stream::endpoint": ["uvrdma_stream_t::endpoint"],
    "Calls::Calls": ["uvrdma_calls_init"],
    "Calls::close": ["uvrdma_close"],
    "Calls::abort": ["uvrdma_abort"],
    "Calls::on_close": ["uvrdma_on_close"],
    "Calls::endpoint": ["uvrdma_endpoint_t"],
    "::start_timer": ["uvrdma_start_timer", "uvrdma_endpoint_session"],
    "::to_string": ["uvrdma_transport_name"],
    "::operator<<": ["uvrdma_error_message", "uvrdma_transport_name", "uvrdma_is_plain"],
    # In C, an error is a status, and these two tell the rest.
    "::make_error_code": ["uvrdma_error_errc"],
    "Error::Error": ["uvrdma_error_errc"] * 2,
    "Error::code": ["uvrdma_error_errc"],
    "Error::operator bool": ["uvrdma_error_errc"],
    "Error::operator==": ["uvrdma_error_errc"] * 2,
    "Error::what": ["uvrdma_error_message"],
}


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def parse(headers: Path) -> list[Element]:
    """Doxygen's description of each class, struct, namespace and file."""
    with tempfile.TemporaryDirectory() as output:
        settings = f"""
            INPUT = "{headers}"
            RECURSIVE = YES
            OUTPUT_DIRECTORY = "{output}"
            GENERATE_XML = YES
            GENERATE_HTML = NO
            GENERATE_LATEX = NO
            XML_PROGRAMLISTING = NO
            EXTRACT_ALL = YES
            MACRO_EXPANSION = YES
            EXPAND_ONLY_PREDEF = YES
            PREDEFINED = UVRDMA_API= UVRDMA_INLINE_COROUTINE=
            EXCLUDE_SYMBOLS = uvrdma::detail uvrdma::layering std
            QUIET = YES"""
        subprocess.run(["doxygen", "-"], input=settings, text=True, check=True)
        return [each for path in Path(output).rglob("*.xml") for each in ElementTree.parse(path).iter("compounddef")]


def needs_counterpart(member: Element) -> bool:
    """What is deleted or defaulted, and a move, only states how the C++ type behaves as a value."""
    header = Path(member.findall("location")[0].attrib["file"]).name
    is_value_semantics = re.search(r"=\s*(delete|default)$|^\(\w+ &&other\)", member.findtext("argsstring", ""))
    is_wanted_kind = member.get("kind") in ("function", "variable", "enum")
    is_public = member.get("prot") == "public"
    return is_wanted_kind and is_public and not is_value_semantics and not EXEMPT_HEADERS.fullmatch(header)


class Api:
    def __init__(self, headers: Path) -> None:
        self.overloads: Counter[str] = Counter()
        self.usual_names: dict[str, list[str]] = {}
        self.c_names: set[str] = set()
        self.c_functions: set[str] = set()
        for compound in parse(headers):
            scope = compound.findtext("compoundname", "")
            for member in compound.iter("memberdef"):
                if scope.endswith((".h", "_t")):
                    self.add_c(scope, member)
                elif scope.split("::")[0] == "uvrdma" and needs_counterpart(member):
                    self.add_cpp(scope.removeprefix("uvrdma").removeprefix("::"), member)

    def add_c(self, scope: str, member: Element) -> None:
        name = member.findtext("name", "")
        self.c_names |= {scope, f"{scope}::{name}" if scope.endswith("_t") else name}
        self.c_names |= {value.findtext("name", "") for value in member.iter("enumvalue")}
        if member.get("kind") == "function":
            self.c_functions.add(name)

    def add_cpp(self, scope: str, member: Element) -> None:
        name = member.findtext("name", "")
        if member.get("kind") == "enum":
            for value in (each.findtext("name", "") for each in member.iter("enumvalue")):
                self.expect(f"{name}::{value}", f"uvrdma_{snake_case(name)}_{value}".upper())
        elif member.get("kind") == "variable":
            self.expect(f"{scope}::{name}", f"uvrdma_{snake_case(scope)}_t::{name}")
        else:
            self.expect(f"{scope}::{name}", "uvrdma_" + FUNCTION_PREFIXES.get(scope, snake_case(scope) + "_") + name)

    def expect(self, cpp_name: str, c_name: str) -> None:
        self.overloads[cpp_name] += 1
        self.usual_names[cpp_name] = [c_name]

    def without_counterpart(self) -> set[str]:
        def has_counterparts(cpp_name: str) -> bool:
            names = OTHER_NAMES.get(cpp_name, self.usual_names[cpp_name])
            exist = all(any(name + unit in self.c_names for unit in UNITS) for name in names)
            return exist and len(names) == self.overloads[cpp_name]

        return {name for name in self.overloads if not has_counterparts(name)}


class CounterpartsTest(unittest.TestCase):
    api: Api

    @classmethod
    def setUpClass(cls) -> None:
        cls.api = Api(HEADERS)

    def test_everything_has_a_counterpart(self) -> None:
        self.assertEqual(self.api.without_counterpart(), set())

    def test_the_table_has_only_names_that_exist(self) -> None:
        self.assertEqual(OTHER_NAMES.keys() - self.api.overloads.keys(), set())

    def test_each_c_function_is_exported(self) -> None:
        symbols = subprocess.check_output(["nm", "--defined-only", "--extern-only", sys.argv[1]], text=True)
        exported = set(re.findall(r" T (uvrdma_\w+)$", symbols, re.M))
        self.assertEqual(self.api.c_functions, exported)

    def test_each_kind_of_gap_is_noticed(self) -> None:
        changes = {
            "Endpoint::novel": ("endpoint.hpp", "void pause() const;", "void pause() const; void novel() const;"),
            "Endpoint::flush": ("endpoint.hpp", "void resume() const;", "void resume() const; void flush() const;"),
            "GroupOptions::novel": ("options.hpp", "bool send_only = false;", "bool send_only = false; int novel = 0;"),
            "Transport::novel": ("options.hpp", "enum class Transport {", "enum class Transport { novel,"),
            "Novel::start": ("timer.hpp", "namespace detail {", "struct Novel { void start(); }; namespace detail {"),
            "::novel": ("stream.hpp", "namespace detail {", "void novel(); namespace detail {"),
            "Ticket::cancel": ("c/calls.h", "uvrdma_ticket_cancel(", "uvrdma_ticket_gone("),
            "Options::crc": ("c/options.h", "int crc;", "int gone;"),
        }
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(HEADERS, Path(folder, "uvrdma"))
            for header, before, after in changes.values():
                (copy / header).write_text((copy / header).read_text().replace(before, after))
            self.assertEqual(Api(copy).without_counterpart(), set(changes))


if __name__ == "__main__":
    if not shutil.which("doxygen"):
        print("skipped: doxygen is missing; run tests/install-packages test")
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1], verbosity=2)
