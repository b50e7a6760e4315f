#!/usr/bin/env python3
"""Checks that each option of the C++ library is a keyword in Python, with the same name and default."""

import ast
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "lib/bindings/python/uvrdma"
HEADERS = "".join((ROOT / "include/uvrdma" / name).read_text() for name in ("options.hpp", "calls.hpp"))
FIELD = re.compile(r"((?: *///.*\n)*) *(\S+) (\w+)(?: = (.*)|\{(.*)\});")


def default_in_python(kind: str, initializer: str) -> object:
    if kind.startswith(("std::optional", "Callback")):
        return None
    if kind == "std::string" or initializer in ("true", "false"):
        return {"": "", "true": True, "false": False}[initializer]
    if found := re.fullmatch(r"std::chrono::seconds\((\d+)\)|(\d+)", initializer):
        return int(found[1] or found[2])
    if found := re.fullmatch(r"\S+\{(\d+)\} << (\d+)", initializer):
        return int(found[1]) << int(found[2])
    return initializer.replace("::", ".")


def fields_of(struct: str, without_those_only_for: str = "") -> dict[str, object]:
    body = re.findall(rf"^struct {struct} {{\n(.*?)^}};", HEADERS, re.S | re.M)[0]
    fields = FIELD.findall(body)
    assert len(fields) == re.sub(r"//.*", "", body).count(";"), f"{struct} has a field that this check cannot read"
    return {name: default_in_python(kind, assigned or braced) for comment, kind, name, assigned, braced in fields
            if not re.search(rf"For `{without_those_only_for}`[^.]* only", comment)}


def value_of(default: ast.expr | None) -> object:
    assert default, "an option needs a default"
    if isinstance(default, ast.BinOp) and isinstance(default.op, ast.LShift):
        return ast.literal_eval(default.left) << ast.literal_eval(default.right)
    if isinstance(default, ast.Constant):
        return default.value.decode() if isinstance(default.value, bytes) else default.value
    return ast.unparse(default)


def class_in(file: str, name: str) -> ast.ClassDef:
    module = ast.parse((PACKAGE / file).read_text())
    return next(node for node in module.body if isinstance(node, ast.ClassDef) and node.name == name)


def arguments_of(class_name: str, method: str) -> ast.arguments:
    return next(node.args for node in class_in(f"_{class_name.lower()}.py", class_name).body
                if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name == method)


def types_in(options: str) -> dict[str, str]:
    """The fields of a TypedDict, with those of its base."""
    node = class_in("_options.py", options)
    base = ast.unparse(node.bases[0])
    own = {ast.unparse(field.target): ast.unparse(field.annotation)
           for field in node.body if isinstance(field, ast.AnnAssign)}
    return own if base == "TypedDict" else types_in(base) | own


def keywords_of(class_name: str, method: str) -> dict[str, object]:
    arguments = arguments_of(class_name, method)
    return {keyword.arg: value_of(default) for keyword, default in zip(arguments.kwonlyargs, arguments.kw_defaults)}


class OptionsTest(unittest.TestCase):
    maxDiff = None

    def test_session(self) -> None:
        self.assertEqual(keywords_of("Session", "__init__"), fields_of("SessionOptions"))

    def test_keep_connected(self) -> None:
        self.assertEqual(keywords_of("Session", "keep_connected"), keywords_of("Session", "connect"))

    def test_connect(self) -> None:
        self.assertEqual(keywords_of("Session", "connect"), fields_of("Options", without_those_only_for="listen"))

    def test_listen(self) -> None:
        in_cpp = fields_of("Options", without_those_only_for="connect")
        self.assertEqual(keywords_of("Session", "listen"), {"on_request": None, **in_cpp})

    def test_the_layers_pass_each_keyword_on_with_its_type(self) -> None:
        for options, class_name, method in [
            ("SessionOptions", "Session", "__init__"), ("ConnectOptions", "Session", "connect"),
            ("ListenOptions", "Session", "listen"), ("GroupOptions", "Session", "join"),
            ("CallLimits", "Calls", "__init__"),
        ]:
            types = {keyword.arg: ast.unparse(keyword.annotation or keyword)
                     for keyword in arguments_of(class_name, method).kwonlyargs
                     if keyword.arg not in ("timeout", "on_request")}
            self.assertEqual(types_in(options), types)

    def test_join(self) -> None:
        self.assertEqual(keywords_of("Session", "join"), fields_of("GroupOptions"))

    def test_calls(self) -> None:
        self.assertEqual(keywords_of("Calls", "__init__"), fields_of("CallLimits"))
        self.assertEqual(keywords_of("Calls", "call"), fields_of("CallOptions"))


if __name__ == "__main__":
    unittest.main(verbosity=2)
