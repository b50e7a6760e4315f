#!/usr/bin/env python3
"""Checks that each ordinary slip works, or that the compiler's first lines show the right form.

    check_slips.py COMPILER ARGUMENT...
"""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
import slips  # noqa: E402

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
COMPILER = sys.argv[1:]
SKIPPED = 77
FIRST_LINES = 10
WARNINGS = ["-Wall", "-Wextra", "-pedantic-errors", "-Werror", "-Wno-unused-command-line-argument"]


def compile_text(text: str, language: str, *options: str) -> list[str]:
    """The lines of the compiler's messages."""
    command = [*COMPILER, *options, "-fsyntax-only", f"-I{INCLUDE}", "-x", language, "-"]
    result = subprocess.run(command, input=text, text=True, capture_output=True)
    return result.stderr.splitlines() if result.returncode else []


def errors_in(lines: list[str]) -> list[str]:
    return [line for line in lines if " error: " in line]


def gcc_version() -> int:
    """It is 0 for Clang."""
    command = [*COMPILER, "-E", "-P", "-x", "c++", "-"]
    words = subprocess.run(command, input="__clang__ __GNUC__", text=True, capture_output=True, check=True).stdout
    clang, gcc = words.split()
    return int(gcc) if clang == "__clang__" else 0


class StatementTest(unittest.TestCase):
    prelude: str

    @classmethod
    def setUpClass(cls) -> None:
        folder = tempfile.mkdtemp()
        cls.addClassCleanup(shutil.rmtree, folder)
        cls.prelude = f"{folder}/prelude.hpp"
        Path(cls.prelude).write_text(f'#include "{HERE}/prelude.hpp"\n')
        # Both compilers take this file in place of the header, which makes each statement many times as quick.
        precompile = ["-c", "-x", "c++-header", cls.prelude, "-o", cls.prelude + ".gch"]
        subprocess.run([*COMPILER, "-std=c++20", *WARNINGS, f"-I{INCLUDE}", *precompile], check=True)

    def compile(self, statements: list[str], *options: str) -> list[str]:
        """Each statement has a function of its own."""
        text = "using namespace uvrdma;\n"
        for number, statement in enumerate(statements):
            result, end = ("coro::Task<>", "co_return") if "co_await" in statement else ("void", "return")
            text += f"{result} slip_{number}() {{ {statement}; {end}; }}\n"
        return compile_text(text, "c++", "-std=c++20", *WARNINGS, *options, "-include", self.prelude)

    def test_what_is_plain_works(self) -> None:
        self.assertEqual(self.compile(slips.WORKING), [])

    def test_the_first_error_has_the_advice(self) -> None:
        for advice, statements in slips.ADVISED.items():
            for statement in statements:
                with self.subTest(statement):
                    # To stop at the first error saves nearly all of the time.
                    errors = errors_in(self.compile([statement], "-Wfatal-errors")[:FIRST_LINES])
                    self.assertIn(advice, errors[0] if errors else "no error in the first lines")

    def test_no_other_error_follows_the_advice(self) -> None:
        statements = [statement for each in slips.ADVISED.values() for statement in each]
        errors = errors_in(self.compile(statements, *([] if gcc_version() else ["-ferror-limit=0"])))
        self.assertEqual(len(errors), len(statements), "\n".join(errors))

    def test_a_constant_array_is_not_taken_for_a_literal(self) -> None:
        for statement in slips.CONSTANT_ARRAYS:
            with self.subTest(statement):
                self.assertIn("pass_std_span_of_it", "\n".join(self.compile([statement])[:FIRST_LINES]))

    def test_temporaries_inside_co_await(self) -> None:
        lines = self.compile(slips.TEMPORARIES_INSIDE_CO_AWAIT)
        refusals = [error for error in errors_in(lines) if "static assertion failed: GCC 12 would" in error]
        self.assertEqual(errors_in(lines), refusals)
        self.assertEqual(len(refusals), len(slips.TEMPORARIES_INSIDE_CO_AWAIT) if gcc_version() == 12 else 0)


class StandardTest(unittest.TestCase):
    def check_stops_at(self, advice: str, lines: list[str]) -> None:
        first, stop = errors_in(lines)
        self.assertIn(first, lines[:FIRST_LINES])
        self.assertIn(advice, first)
        self.assertIn("fatal error", stop)

    def test_an_older_standard_gets_one_error_and_stops(self) -> None:
        for standard in "c++14", "c++17":
            with self.subTest(standard):
                text = f'#include "{HERE}/prelude.hpp"\n'
                self.check_stops_at("-std=c++20", compile_text(text, "c++", f"-std={standard}"))

    def test_each_header_asks_for_cpp20(self) -> None:
        for header in sorted(INCLUDE.glob("uvrdma/*.hpp")):
            with self.subTest(header.name):
                text = f"#include <uvrdma/{header.name}>\n"
                self.check_stops_at("-std=c++20", compile_text(text, "c++", "-std=c++17", "-E"))

    def compile_c(self, standard: str, *headers: str) -> list[str]:
        text = "".join(f"#include <{header}>\n" for header in headers)
        text += "int main(void) { return uv_run(uv_default_loop(), UV_RUN_DEFAULT); }\n"
        return compile_text(text, "c", f"-std={standard}", *WARNINGS)

    def test_strict_c_works_before_and_behind_other_headers(self) -> None:
        others = ["stdio.h", "stdlib.h", "string.h", "signal.h", "time.h", "unistd.h", "sys/types.h", "sys/socket.h"]
        for standard in "c99", "c11", "c17":
            with self.subTest(standard):
                self.assertEqual(self.compile_c(standard, "uvrdma/uvrdma.h", *others, "pthread.h"), [])
                self.assertEqual(self.compile_c(standard, *others, "uvrdma/uvrdma.h"), [])

    def test_strict_c_behind_pthread_h_asks_for_posix_and_stops(self) -> None:
        self.check_stops_at("-D_POSIX_C_SOURCE=200809L", self.compile_c("c11", "pthread.h", "uvrdma/uvrdma.h"))


if __name__ == "__main__":
    if not shutil.which(COMPILER[0]):
        print(f"skipped: {COMPILER[0]} is missing; run tests/install-packages build test")
        sys.exit(SKIPPED)
    unittest.main(argv=sys.argv[:1])
