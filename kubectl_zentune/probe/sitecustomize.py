"""The file that Python loads at start-up. `bundle` puts the probe's modules into it, and it imports them."""

from __future__ import annotations

import sys
from typing import Any

# `bundle` fills these in.
PACKAGE = ""
CODE_FOLDER = ""
PACKED = b""

DIGITS = bytes(range(ord("'"), 127)).translate(None, b"<>\\")  # 85 that JSON writes as they are


def unpacked() -> str:
    from _bz2 import BZ2Decompressor  # to import `bz2` takes longer than all of this

    digits = iter(PACKED.translate(bytes.maketrans(DIGITS, bytes(range(85)))))
    words = [(((a * 85 + b) * 85 + c) * 85 + d) * 85 + e for a, b, c, d, e in zip(*[digits] * 5)]
    return BZ2Decompressor().decompress(b"".join([word.to_bytes(4, "big") for word in words])).decode()


class BundleImporter:
    """Compiles a module only once it is asked for."""

    def __init__(self) -> None:
        parts = unpacked().split("\0")
        self.files = dict(zip(parts[::2], parts[1::2]))
        self.compiled: dict[str, Any] = {}

    def file_of(self, name: str) -> str | None:
        package, *parts = name.split(".")
        if package != PACKAGE:
            return None
        files = ("/".join(parts) + ".py", "/".join([*parts, "__init__.py"]))
        return next((file for file in files if file in self.files), None)

    def code_of(self, file: str) -> Any:
        if file not in self.compiled:
            self.compiled[file] = compile(self.files[file], f"{CODE_FOLDER}/{file}", "exec")
        return self.compiled[file]

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> Any:
        file = self.file_of(name)
        if file is None:
            return None
        module_spec: Any = type(sys.__spec__)  # importing `importlib` would take longer than all of this
        return module_spec(name, self, loader_state=file, is_package=file.endswith("__init__.py"))

    def create_module(self, _spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(self.code_of(module.__spec__.loader_state), vars(module))


def run_hidden_module() -> None:
    """The program's own module of this name, which this one stands in front of."""
    this = sys.modules.pop(__name__)
    try:
        finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(__name__, None) for finder in finders)), None)
        if spec and spec.origin != __file__:
            __import__(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ in ("sitecustomize", "usercustomize"):
    try:
        if PACKAGE not in sys.modules:  # Python may load this file under both names
            sys.meta_path.append(BundleImporter())
            __import__(f"{PACKAGE}.boot").boot.start(__file__)
    except ImportError as error:
        import os

        if '"fence"' in os.environ.get("ZENTUNE_PROBE", ""):  # unfenced, it might change the user's buckets
            os.write(2, f"zentune cannot hold back writes: {error}. Pass --allow-writes '*'.\n".encode())
            os._exit(1)
    finally:
        run_hidden_module()
