"""The options of a program whose parser is not known, by tracing the command's words to what it holds.

Whatever parsed `--batch-size 8` or `batch=8` has put it somewhere: in an object, a dictionary, a function's
parameters or the script's globals. The place that has most of the command's names, with their values, has the
program's other options too. They are spelled as the command's own are.
"""

from __future__ import annotations

import inspect
import linecache
import re
import sys
from collections.abc import Iterator
from typing import Any

from kubectl_zentune.probe.adapters.options import parsed_names
from kubectl_zentune.probe.hooks import callers, is_own, variables_of
from kubectl_zentune.probe.meters import settings
from kubectl_zentune.probe.redaction import plain

_WORD = r"(--|)([A-Za-z][\w.-]*)(=|$)(.*)"
_BOXES = ("__flags", "_fields", "_content", "_val", "_value")  # in which config libraries keep the real thing
_DEEPEST = 3  # levels of attributes down to the options, and of sections among them
_MOST_ENTRIES = 1000  # with more, it is data
_MOST_PLACES = 3000  # that are looked at, which takes some tens of milliseconds
_IN_GLOBALS, _ELSEWHERE = 0, 1  # globals hold the loop's variables as well, so they come last


def _key(name: str) -> str:
    return name.replace("-", "_")


def _words() -> dict[str, tuple[str, ...]]:
    """By its name as a variable: each option's dashes, its name as typed, any `=`, and its value."""
    words: dict[str, tuple[str, ...]] = {}
    argv = sys.argv[1:]
    for word, following in zip(argv, [*argv[1:], "--"]):
        match = re.fullmatch(_WORD, word, re.S)
        if match and (match[1] or match[3]):
            value = match[4] if match[3] or following.startswith("--") else following
            words[_key(match[2])] = (match[1], match[2], match[3], value)
    return words


def _unboxed(value: Any) -> Any:
    held = _attributes(value)
    return next((_unboxed(held[name]) for name in _BOXES if name in held), value)


def _attributes(value: Any) -> dict[Any, Any]:
    """It runs none of the program's code."""
    if issubclass(type(value), (type, type(sys))) or not type(value).__dictoffset__:
        return {}
    return dict(object.__getattribute__(value, "__dict__"))


def _entries(value: Any) -> dict[str, Any]:
    entries = value if issubclass(type(value), dict) else _attributes(value)
    named = dict.items(entries) if len(entries) <= _MOST_ENTRIES else ()
    return {key: _unboxed(each) for key, each in named if type(key) is str and not key.startswith("_")}


def _flattened(entries: dict[str, Any], depth: int = _DEEPEST) -> dict[str, Any]:
    flat = {}
    for key, value in entries.items():
        inner = _entries(value) if depth and not callable(value) else {}
        flat.update({f"{key}.{name}": each for name, each in _flattened(inner, depth - 1).items()})
        flat[key] = value
    return flat


def _places(frames: list[Any]) -> Iterator[tuple[int, dict[str, Any], Any]]:
    """Each with its entries, and the object that has them. The nearest to the stack come first."""
    values: list[Any] = []
    for frame in frames:
        code = frame.f_code
        variables = variables_of(frame, [*code.co_varnames, *code.co_cellvars, *code.co_freevars])
        values += variables.values()
        if is_own(code.co_filename):
            values += frame.f_globals.values()
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            yield _ELSEWHERE, {name: variables.get(name) for name in names}, None
    yield _IN_GLOBALS, _entries(vars(sys.modules["__main__"])), None
    for _ in range(_DEEPEST):
        holders = (each for each in map(_unboxed, values[:_MOST_PLACES]) if not callable(each))
        found = {id(each): (each, _entries(each)) for each in holders}
        values = [each for _, entries in found.values() for each in entries.values()]
        for holder, entries in found.values():
            if entries and not any(map(callable, entries.values())):  # as a loader or a Trainer has
                yield _ELSEWHERE, entries, holder


def _is_given(value: Any, text: str) -> bool:
    if isinstance(value, bool):
        return True  # in any of its spellings
    if type(value) in (int, float) and re.fullmatch(r"-?[\d.]+(e-?\d+)?", text):
        return bool(value == float(text))
    return type(value) is str and value == text


def _is_worked_out(name: str, value: Any, holder: Any, frames: list[Any]) -> bool:
    """As in `args.batch_size = args.num_envs * args.num_steps`, which no word of the command would change."""
    default = inspect.getattr_static(type(holder), name, value)
    files = {each.f_code.co_filename for each in frames}
    source = "".join(line for file in filter(is_own, files) for line in linecache.getlines(file))
    return default is not value and bool(re.search(rf"\w\.{re.escape(name)} = ", source))


def _best_place(words: dict[str, Any], frames: list[Any]) -> tuple[dict[str, Any], Any]:
    best: tuple[Any, dict[str, Any], Any] = ((), {}, None)
    # With `--config.batch_size`, the holder may be the config itself.
    prefixes = {"", *(name.partition(".")[0] + "." for name in words if "." in name)}
    for rank, entries, holder in _places(frames):
        for prefix in prefixes:
            if not any(name[len(prefix) :].partition(".")[0] in entries for name in words):
                continue
            flat = _flattened(entries, _DEEPEST if len(prefixes) > 1 or holder else 0)
            flat = {prefix + name: value for name, value in flat.items()}
            named = [name for name in words if name in flat]
            given = sum(_is_given(flat[name], words[name][-1]) for name in named)
            score = (len(named), rank, not prefix, len(entries))
            if 2 * len(named) >= len(words) and 2 * given >= len(named) and score > best[0]:
                best = score, flat, holder
    return best[1:]


def _options() -> dict[str, Any]:
    words, frames = _words(), callers()
    if not words or parsed_names().intersection(words):
        return {}
    values, holder = _best_place(words, frames)
    spelled = [word for name, word in words.items() if name in values]
    has_dashes = any(word[0] for word in spelled)
    has_hyphens = any("-" in word[1] for word in spelled)
    takes_switches = has_dashes and not all(word[2] for word in spelled)
    options = {}
    for name, value in values.items():
        told = plain(name, value) if isinstance(value, (int, float)) or type(value) is str else None
        if told is not None and (name in words or not _is_worked_out(name, value, holder, frames)):
            typed = words[name][1] if name in words else name.replace("_", "-" if has_hyphens else "_")
            is_switch = takes_switches and isinstance(value, bool) and not (name in words and words[name][2])
            options[name] = [told, f"--{typed}" if has_dashes else f"{typed}=", is_switch]
    if options:
        settings.adapters.add("options")
    return options


settings.describe("options", "held", _options)
