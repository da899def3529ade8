"""Where two manifests differ, and which of those places a dotted path covers."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

FieldPath = tuple[str, ...]


class Item(str):
    """A step into a list: the item's name where all have their own, else its position."""

    position: int


def leaves(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from leaves(inner, (*path, str(key)))
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        names = [item.get("name") for item in value]
        is_named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
        for position, item in enumerate(value):
            step = Item(names[position] if is_named else position)
            step.position = position
            yield from leaves(item, (*path, step))
    elif value is not None:
        yield path, value


def changes(before: Any, after: Any) -> dict[FieldPath, Any]:
    """Each leaf that differs, with its new value, or None where it is gone."""
    old, new = dict(leaves(before)), dict(leaves(after))
    # An empty mapping that got content is no leaf any more, but it is not gone.
    filled = {path[:length] for path in new for length in range(len(path))}
    gone = {path: None for path in old if path not in new and not (path in filled and not old[path])}
    return {path: value for path, value in new.items() if old.get(path) != value} | gone


def is_covered(path: FieldPath, patterns: Iterable[str]) -> bool:
    """A pattern covers all below it. `*` stands for one step; a list item goes by name or by position."""
    return any(_starts(path, re.sub(r"\[([^\]]*)\]", r".\1", pattern) + ".") for pattern in patterns)


def _starts(path: FieldPath, pattern: str) -> bool:
    if not pattern or not path:
        return not pattern
    step = path[0]
    spellings = ["*", step, *([str(step.position)] if isinstance(step, Item) else [])]
    return any(
        pattern.startswith(f"{word}.") and _starts(path[1:], pattern[len(word) + 1 :]) for word in spellings
    )
