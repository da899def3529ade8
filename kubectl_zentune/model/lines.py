"""Places in a text: their lines and columns, and where two texts differ."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

BYTE_ORDER_MARK = "\ufeff"
LINE_BREAK = re.compile(r"\r\n?|\n")


def line_at(text: str, index: int) -> int:
    """The number, from 1, of the line that holds `index`."""
    return text.count("\n", 0, index) + 1


def line_start(text: str, index: int) -> int:
    return max(text.rfind("\n", 0, index), text.rfind("\r", 0, index)) + 1


def line_end(text: str, index: int) -> int:
    found = LINE_BREAK.search(text, index)
    return found.start() if found else len(text)


def break_at(text: str, index: int) -> str:
    """What ends the line that holds `index`, as a file may mix line ends."""
    found = LINE_BREAK.search(text, index) or LINE_BREAK.search(text)
    return found[0] if found else "\n"


def column(text: str, index: int) -> int:
    return index - line_start(text, index)


def margin(text: str, index: int) -> str:
    """The indentation of the line that holds `index`."""
    line = text[line_start(text, index) : index]
    return line[: len(line) - len(line.lstrip())]


def end_of(pattern: re.Pattern[str], text: str, index: int) -> int:
    """Where a pattern ends that is known to match at `index`."""
    found = pattern.match(text, index)
    assert found
    return found.end()


def hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int, int]]:
    """Each slice of `old` that differs, and the slice of `new` that takes its place."""
    # The matcher is quadratic, and most edits leave both ends alone.
    shared = min(len(old), len(new))
    head = next((at for at in range(shared) if old[at] != new[at]), shared)
    tail = next((at for at in range(shared - head) if old[-1 - at] != new[-1 - at]), shared - head)
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    for verb, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if verb != "equal":
            yield head + old_start, head + old_end, head + new_start, head + new_end
