"""Gives native code the path at which a file really is. A writer that is not listed fails on the read-only
volume, and the host then makes that place writable for the next attempt."""

from __future__ import annotations

import os
from typing import Any

from kubectl_zentune.probe.actions.files import overlay
from kubectl_zentune.probe.actions.files.calls import stand_in

_LARGEST_COPIED = 1 << 28  # bytes; a larger database or array is taken for a data set

# By module: a function, the position and the keyword of its path, and the mode in which it opens that.
# With no mode here, the next argument has it.
_TAKE_A_PATH: dict[str, list[Any]] = {
    "torch.serialization": [("save", 1, "f", "w"), ("load", 0, "f", "r")],
    "safetensors": [("serialize_file", 1, "filename", "w"), ("safe_open", 0, "filename", "r")],
    "tokenizers": [("Tokenizer.save", 1, "path", "w"), ("Tokenizer.from_file", 0, "path", "r")],
    "pyarrow": [("memory_map", 0, "path", None), ("OSFile", 0, "path", None)],
    "pyarrow.parquet.core": [
        ("ParquetWriter.__init__", 1, "where", "w"),
        ("ParquetFile.__init__", 1, "source", "r"),
        ("read_table", 0, "source", "r"),
    ],
    "torch.jit._script": [("ScriptModule.save", 1, "f", "w"), ("RecursiveScriptModule.save", 1, "f", "w")],
    "torch.jit._serialization": [("load", 0, "f", "r")],
    "cv2": [("imwrite", 0, "filename", "w"), ("imread", 0, "filename", "r")],  # these fail in silence
    "h5py._hl.files": [("make_fid", 0, "name", None)],
    "sqlite3.dbapi2": [("connect", 0, "database", "database")],
}


def _real_path(given: Any, mode: str) -> Any:
    is_path = isinstance(given, (str, bytes, os.PathLike)) and given != ":memory:" and "://" not in str(given)
    if (
        is_path
        and mode == "r"
        and not overlay.may_have_changed(given)
        and overlay.real.access(given, os.F_OK)
    ):
        return given  # as nearly all reads do
    path = overlay.resolve(given) if is_path else None
    if path is None:
        return given
    found = overlay.located(path)
    if mode == "database" and not os.fsdecode(given).startswith("file:"):
        mode = "r" if found == path and os.path.getsize(path) > _LARGEST_COPIED else "r+"
    if mode in ("x", "w-"):
        found = overlay.for_creating(path)
    elif mode not in ("r", "rb", "database"):
        found = overlay.for_writing(path, keeps_content=not mode.startswith("w"))
    elif not overlay.mode_of(found):
        return given
    if found == path:
        return given
    return os.fsencode(found) if isinstance(given, bytes) else found


def _redirected(original: Any, position: int, keyword: str, mode: str | None) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        system = kwargs.get("filesystem")
        if system is not None and type(system).__name__ != "LocalFileSystem":
            return original(*args, **kwargs)  # the path is a bucket's
        how = mode or (args[position + 1] if len(args) > position + 1 else kwargs.get("mode", "r"))
        if len(args) > position:
            args = (*args[:position], _real_path(args[position], how), *args[position + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = _real_path(kwargs[keyword], how)
        return original(*args, **kwargs)

    if not hasattr(original, "__get__"):
        return stand_in(original, call)
    return __import__("functools").update_wrapper(call, original)


def redirect(module: Any) -> None:
    for dotted, *argument in _TAKE_A_PATH[module.__name__]:
        owner, _, name = dotted.rpartition(".")
        holder = getattr(module, owner) if owner else module
        if hasattr(holder, name):  # not so with TorchScript switched off
            setattr(holder, name, _redirected(getattr(holder, name), *argument))


def map_privately(numpy: Any) -> None:
    """`memmap` opens for writing by default. A large file's changes stay in memory, which spares the copy."""
    original = numpy.memmap.__new__

    def new(
        cls: Any, filename: Any, dtype: Any = "uint8", mode: str = "r+", *args: Any, **kwargs: Any
    ) -> Any:
        is_path = isinstance(filename, (str, bytes, os.PathLike))
        path = overlay.resolve(filename) if is_path and mode in ("r+", "readwrite") else None
        if path and overlay.located(path) == path and os.path.getsize(path) > _LARGEST_COPIED:
            mode = "c" if overlay.is_overlaid(path) else mode
        return original(cls, filename, dtype, mode, *args, **kwargs)

    numpy.memmap.__new__ = staticmethod(new)


def redirect_children(module: Any) -> None:
    """A child program is given the files that were written for it, and can start in a new folder."""
    original = module.Popen.__init__

    def start(self: Any, args: Any, *more: Any, **kwargs: Any) -> None:
        if kwargs.get("cwd"):
            kwargs["cwd"] = _real_path(kwargs["cwd"], "r")
        if isinstance(args, (list, tuple)):
            args = [
                _real_path(word, "r") if _is_file_name(word, kwargs.get("cwd")) else word for word in args
            ]
        original(self, args, *more, **kwargs)

    module.Popen.__init__ = __import__("functools").update_wrapper(start, original)


def _is_file_name(word: Any, folder: Any) -> bool:
    """A bare word may be a verb, though a folder has its name."""
    text = os.fsdecode(word)
    return text.startswith("/") or (not folder and ("/" in text or "." in text))
