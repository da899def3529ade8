"""On the host: the modules that one trial needs, as one compressed `sitecustomize.py`."""

from __future__ import annotations

import ast
import base64
import bz2
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files

from kubectl_zentune.probe.minify import minified
from kubectl_zentune.probe.protocol import CODE_NAME
from kubectl_zentune.probe.sitecustomize import DIGITS
from kubectl_zentune.probe.watched import AT_START, ON_ORDER, WATCHED

FILE = "sitecustomize.py"
# Python looks in PYTHONUSERBASE by its own version, which an image does not tell.
USER_FILES = tuple(f"lib/python3.{minor}/site-packages/usercustomize.py" for minor in range(8, 17))

_HERE = "kubectl_zentune.probe"
_IN_A_TRIAL = CODE_NAME.replace("-", "_")  # another name, since the plugin may be installed there too


def bundle(settings: Mapping[str, object]) -> str:
    """The text of FILE, for a trial with these settings."""
    watching = {entry.partition(":")[0] for entries in (AT_START, *WATCHED.values()) for entry in entries}
    ordered = {module for key, module in ON_ORDER.items() if settings.get(key)}

    def is_wanted(module: str) -> bool:
        parts = {part for part in ON_ORDER.values() if f"{module}.".startswith(f"{part}.")}
        return parts <= ordered if parts else bool(settings.get("meters", True))

    return _bundle_of(frozenset({"boot", *filter(is_wanted, watching), *ordered}))


@cache
def _bundle_of(modules: frozenset[str]) -> str:
    needed: set[str] = set()
    waiting = {file for module in modules for file in _files_for(module)}
    while waiting:
        file = waiting.pop()
        needed.add(file)
        waiting |= _imported_by(file) - needed
    text = "\0".join(f"{file}\0{_stripped(file)}" for file in sorted(needed))
    stub = re.sub("\n+", "\n", _stripped(FILE)).replace('PACKAGE=""', f'PACKAGE="{_IN_A_TRIAL}"')
    stub = stub.replace('CODE_FOLDER=""', f'CODE_FOLDER="/{CODE_NAME}"')
    return stub.replace('PACKED=b""', f'PACKED=b"{_packed(text)}"')


def _files_for(name: str) -> Iterator[str]:
    """Those that Python runs to import this name, which is relative to the probe and may not be a module."""
    parts = name.split(".")
    paths = ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
    possible = ["__init__.py", *(path + ending for path in paths for ending in (".py", "/__init__.py"))]
    return (file for file in possible if files(_HERE).joinpath(file).is_file())


@cache
def _source(file: str) -> str:
    return files(_HERE).joinpath(file).read_text(encoding="utf-8")


@cache
def _imported_by(file: str) -> set[str]:
    imports = (node for node in ast.walk(ast.parse(_source(file))) if isinstance(node, ast.ImportFrom))
    names = (f"{node.module}.{alias.name}" for node in imports for alias in node.names)
    own = (name.removeprefix(f"{_HERE}.") for name in names if name.startswith(f"{_HERE}."))
    return {each for name in own for each in _files_for(name)}


@cache
def _stripped(file: str) -> str:
    return minified(_source(file)).replace(_HERE, _IN_A_TRIAL)


def _packed(text: str) -> str:
    """In base 85, with digits of its own: some standard ones take six bytes each in the API's JSON."""
    standard = base64.a85encode(bz2.compress(text.encode()), pad=True).replace(b"z", b"!!!!!")
    return standard.translate(bytes.maketrans(bytes(range(ord("!"), ord("u") + 1)), DIGITS)).decode()
