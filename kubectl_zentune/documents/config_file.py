"""A training program's config file, in YAML, JSON or TOML: its values, and one of them changed in place."""

import json
import math
import posixpath
import re
import tomllib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

from kubectl_zentune.documents.nodes import MAX_DEPTH, MAX_NODES, Node, NodeError, parse, walk
from kubectl_zentune.documents.splice.splice import splice
from kubectl_zentune.documents.values import TAG_PREFIX, data_of, is_same, plain_value
from kubectl_zentune.documents.write import dump
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import copied
from kubectl_zentune.model.lines import BYTE_ORDER_MARK

KeyPath = tuple[str | int, ...]

EXTENSIONS = (".yaml", ".yml", ".json", ".toml")
_LONG_FILE = 10_000  # characters, which take a twentieth of a second to parse
_KEYS_A_PART = 64
_TOP_KEY = re.compile(r"^[A-Za-z_][\w.-]*:(?=\s)", re.MULTILINE)
_JOINS_PARTS = re.compile(r"^(?:\.\.\.|%)|\n---", re.MULTILINE)  # an alias to another part fails by itself


def is_config_name(path: str) -> bool:
    return path.lower().endswith(EXTENSIONS)


def _is_toml(path: str) -> bool:
    return path.lower().endswith(".toml")


@lru_cache(maxsize=512)
def read_config(text: str, path: str) -> Mapping[str, Any]:
    """The file's data, which callers share and must not change. Raises InputError if it holds no mapping."""
    if _is_toml(path):
        return _read_toml(text, path)
    parts = _parts(text, path)
    if parts:
        return {key: value for part in parts for key, value in read_config(part, path).items()}
    try:
        documents = [each for each in data_of(_parse(text)) if each is not None] or [{}]
    except NodeError as error:
        raise error.for_user(text, path) from None
    if len(documents) > 1 or not isinstance(documents[0], dict):
        raise InputError(f"{path} is not one mapping of keys to values.", "Check that it is the right file.")
    return dict(documents[0])


@lru_cache(maxsize=64)
def _parts(text: str, path: str) -> list[str]:
    """A long YAML file cut between its top keys, so that an edit is parsed with only its part of the file.

    Empty for a short one, or where a part means something else alone. The cuts depend on the keys, so an
    edit moves none.
    """
    may_pass_limit = sum(map(text.count, ":,-")) > MAX_NODES / 2  # which is for the whole file
    if len(text) < _LONG_FILE or may_pass_limit or _JOINS_PARTS.search(text):
        return []
    cuts = [
        each.start() for each in _TOP_KEY.finditer(text) if zlib.crc32(each[0].encode()) % _KEYS_A_PART == 0
    ]
    parts = [text[start:end] for start, end in pairwise([0, *cuts, len(text)]) if start < end]
    try:
        keys = [key for part in parts if len(parts) > 1 for key in read_config(part, path)]
    except InputError:
        return []  # the whole file's error has the right line
    return parts if keys and len(set(keys)) == len(keys) else []


def _read_toml(text: str, path: str) -> Mapping[str, Any]:
    try:
        data = tomllib.loads(text.removeprefix(BYTE_ORDER_MARK))
        depth = max((len(keys) for keys, _ in leaves(data)), default=0)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.", "Correct it there.") from None
    except RecursionError:
        depth = MAX_DEPTH + 1
    if depth > MAX_DEPTH:
        raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.", "Flatten it.")
    return data


def _parse(text: str) -> list[Node]:
    """Unlike kubectl, a program takes the key `n` or the value `y` for text, and allows `.inf`."""
    roots = parse(text)
    for node in walk(*roots):
        words = node.children[::2] if node.kind == "map" else []
        if node.kind == "scalar" and not node.style and _only_kubectl_minds(node.text):
            words.append(node)
        for word in words:
            word.tag = word.tag or f"{TAG_PREFIX}str"
    return roots


def _only_kubectl_minds(word: str) -> bool:
    value = plain_value(word)
    return word in ("y", "Y", "n", "N") or (isinstance(value, float) and not math.isfinite(value))


def leaves(data: Any, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each value that holds no other, with the keys and indexes that lead to it."""
    if isinstance(data, Mapping) and (data or not keys):
        for key, value in data.items():
            yield from leaves(value, (*keys, key))
    elif isinstance(data, list) and data:
        for index, value in enumerate(data):
            yield from leaves(value, (*keys, index))
    else:
        yield keys, data


def dotted(keys: Sequence[str | int]) -> str:
    return ".".join(map(str, keys))


def find_key(data: Any, name: str) -> tuple[KeyPath, Any] | None:
    """The keys that a dotted name stands for, and their value. A key may itself have dots."""
    members = enumerate(data) if isinstance(data, list) else data.items() if isinstance(data, Mapping) else ()
    for key, value in members:
        if name == str(key):
            return (key,), value
        inner = find_key(value, name[len(str(key)) + 1 :]) if name.startswith(f"{key}.") else None
        if inner:
            return (key, *inner[0]), inner[1]
    return None


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def typed_value(text: str, present: Any) -> Any:
    """What a knob's text means in a file: a number, a Boolean, null or other JSON, or else itself.

    A file that has a number or a Boolean in quotes there keeps getting text.
    """
    value = _as_json(text)
    if isinstance(present, str) and isinstance(_as_json(present), int | float) and not isinstance(value, str):
        return text
    return value


def _as_json(text: str) -> Any:
    if text in ("True", "False"):
        return text == "True"
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, float) and not math.isfinite(value) else value


def with_value(text: str, path: str, name: str, value: Any) -> str:
    """The file's text with this value under a dotted name, which is added if it is missing."""
    data = read_config(text, path)
    keys = _keys_for(data, name, path)
    wanted = copied(data)
    put(wanted, keys, value)
    if is_same(wanted, data):
        return text
    parts = [] if _is_toml(path) else _parts(text, path)
    if parts:
        at = next((at for at, part in enumerate(parts) if keys[0] in read_config(part, path)), -1)
        return "".join(with_value(part, path, name, value) if part is parts[at] else part for part in parts)
    with suppress(ValueError, TypeError, LookupError):  # also InputError, and tomlkit's own
        edited = _toml_with(text, keys, value) if _is_toml(path) else _yaml_with(text, path, wanted)
        if is_same(read_config(edited, path), wanted):
            return edited
    raise InputError(
        f"{posixpath.basename(path)} cannot be given {name} = {value_text(value)} with no other change.",
        f"Write {name} into the file as a plain value, and give values that its format can hold.",
    )


def _keys_for(data: Mapping[str, Any], name: str, path: str) -> KeyPath:
    parts = name.split(".")
    for count in range(len(parts), 0, -1):
        found = find_key(data, ".".join(parts[:count]))
        if not found:
            continue
        keys, value = found
        if count < len(parts) and not (value is None or isinstance(value, Mapping)):
            raise InputError(
                f"{name} cannot be added to {path}, where {dotted(keys)} holds no keys.", "Check the key."
            )
        return (*keys, *parts[count:])
    return tuple(parts)


def put(holder: Any, keys: Sequence[str | int], value: Any) -> None:
    """Makes the mappings that are missing on the way."""
    for key in keys[:-1]:
        if isinstance(key, str) and holder.get(key) is None:
            holder[key] = {}
        holder = holder[key]
    holder[keys[-1]] = value


def _yaml_with(text: str, path: str, wanted: dict[str, Any]) -> str:
    if not _parse(text):  # nothing but comments
        return text + ("\n" if text and not text.endswith("\n") else "") + dump(wanted)
    return splice(text, dict(read_config(text, path)), wanted, path, _parse)


def _toml_with(text: str, keys: KeyPath, value: Any) -> str:
    import tomlkit  # few jobs need it

    body = text.removeprefix(BYTE_ORDER_MARK)
    document = tomlkit.parse(body)
    put(document, keys, value)
    edited = document.as_string()
    if body.count("\n") == body.count("\r\n") > 0:  # a line that tomlkit adds ends in a bare line feed
        edited = edited.replace("\r\n", "\n").replace("\n", "\r\n")
    return text.removesuffix(body) + edited
