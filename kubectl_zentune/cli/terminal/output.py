"""Results go to standard output and all else to standard error, with no control character from a log."""

import contextlib
import json
import os
import shlex
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from kubectl_zentune.model.masking import masked, masked_data, printable

_NO_BREAK = "\u00a0"
LABEL_WIDTH = 13  # the longest label and a gap


def width() -> int:
    return max(40, min(shutil.get_terminal_size().columns, 120))


def wrap(text: str, first: str = "", rest: str | None = None) -> str:
    """Fold each line at the terminal's width, under the given prefixes."""
    rest = " " * len(first) if rest is None else rest
    folder = textwrap.TextWrapper(
        width(), subsequent_indent=rest, break_on_hyphens=False, break_long_words=False
    )
    folded = []
    for index, line in enumerate(masked(text).split("\n")):
        folder.initial_indent = rest if index else first
        folded.append(folder.fill(line) or folder.initial_indent.rstrip())
    return "\n".join(folded).replace(_NO_BREAK, " ")


def labelled(texts: Mapping[str, str], indent: str = "") -> str:
    """Each text that is not empty, folded beside its label."""
    return "\n".join(wrap(text, indent + label.ljust(LABEL_WIDTH)) for label, text in texts.items() if text)


def unbroken(text: str) -> str:
    """Keeps `text` on one line in `wrap`."""
    return text.replace(" ", _NO_BREAK)


def short_path(path: str | Path) -> str:
    """A path as the user would type it here."""
    return shlex.quote(min(os.path.abspath(path), os.path.relpath(path), key=len))


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not end a study before its clean-up
        click.echo(printable(text), err=True)


def as_warning(text: str) -> str:
    return wrap(text, "warning: ", "  ")


def warn(text: str) -> None:
    say(as_warning(text))


def show(text: str = "", **style: Any) -> None:
    text = printable(text)
    click.echo(click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text)


def show_diff(diff: str, indent: str = "") -> None:
    for line in masked(diff).splitlines():
        colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1])
        show(indent + line, **({"fg": colour} if colour else {}))


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def show_table(rows: Sequence[Sequence[str]]) -> None:
    show("\n".join(table_lines(rows)))


def show_data(data: Any, form: str) -> None:
    data = masked_data(data)
    if form == "json":
        click.echo(json.dumps(data, indent=2))
    else:
        from kubectl_zentune.documents.write import dump

        click.echo(dump(data), nl=False)
