#!/usr/bin/env python3
"""Checks that what would lose a byte or crash does not compile, and that the compiler's message shows the right form.

    check_refusals.py COMPILER ARGUMENT...
"""

import subprocess
import sys
import unittest
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
COMPILER = sys.argv[1:]
PRELUDE = """
#include <uvrdma/coro_calls.hpp>
using namespace uvrdma;
struct Record { char digest[4]; };
const char table[] = {1, 2, 0};
const char8_t utf8_table[] = {1, 2, 0};
constexpr char magic[] = {127, 0, 0, 0};
constexpr char greeting[] = "hello";
#line 1 "slips"
"""


def compile_lines(lines: list[str]) -> str:
    """The compiler's messages. Those about a line have `slips:NUMBER:` in them."""
    command = [*COMPILER, "-std=c++20", "-fsyntax-only", f"-I{INCLUDE}", "-x", "c++", "-"]
    return subprocess.run(command, input=PRELUDE + "\n".join(lines), text=True, capture_output=True).stderr


def is_gcc_12() -> bool:
    command = [*COMPILER, "-E", "-P", "-x", "c++", "-"]
    words = subprocess.run(command, input="__clang__ __GNUC__", text=True, capture_output=True, check=True).stdout
    return words.split() == ["__clang__", "12"]


class RefusalTest(unittest.TestCase):
    def check_each_is_refused(self, lines: list[str]) -> str:
        messages = compile_lines(lines)
        for number, line in enumerate(lines, 1):
            self.assertIn(f"slips:{number}:", messages, line)
        return messages

    def test_constant_array(self) -> None:
        messages = self.check_each_is_refused([
            "void a(Endpoint peer) { peer.send(table); }",
            "void b(Endpoint peer) { peer.send(utf8_table); }",
            "void c(Endpoint peer, const Record& record) { peer.send(record.digest); }",
            "void d(Endpoint peer, RemoteKey key) { const Record record{}; peer.write(key, record.digest); }",
            'void e(Endpoint peer) { peer.send(gather("head", table)); }',
            "void f(Stream stream) { stream.write(table); }",
            "void g(Call call) { call.reply(table); }",
            "void h(Group group) { group.send(table); }",
            "void i(Endpoint peer) { peer.send(magic); }",
            "void j(Endpoint peer) { peer.send(greeting); }",
        ])
        self.assertIn("pass_std_span_of_it", messages)

    def test_temporaries_inside_co_await(self) -> None:
        start = "coro::Task<> {}(Session& s, coro::Calls calls, std::string text) {{ co_await {}; }}"
        lines = [
            start.format("a", 'coro::connect(s, "a:1", Options{.private_data = text})'),
            start.format("b", 'coro::connect(s, "a:1", {}, [text](const KeySource&) { return text; })'),
            start.format("c", 'calls.call(1, "", {.on_settled = [text] {}})'),
            start.format("d", "coro::Pending<>([text](auto done) { done(Error()); })"),
        ]
        if is_gcc_12():
            self.assertEqual(self.check_each_is_refused(lines).count("static assertion failed: GCC 12 would"), 4)
        else:
            self.assertNotIn("error", compile_lines(lines))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
