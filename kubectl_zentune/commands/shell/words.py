"""Reads one simple shell command: its words, the quoting of each part, its redirects and its heredocs."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kubectl_zentune.commands.source_text import Quoting
from kubectl_zentune.model.lines import line_at

_BLANKS = re.compile(r"(?:[ \t]|\\\n|\\\Z)*")
_ARRAY_BLANKS = re.compile(r"(?:\s|\\\n|#[^\n]*)*")
_REDIRECT = re.compile(r"(\d*|&)(<<<|<<-?|>>|>&|<&|>\||<>|[<>](?!\())")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_ARRAY_START = re.compile(r"[A-Za-z_]\w*\+?=\(", re.ASCII)
_SINGLE_QUOTED = re.compile(r"'[^']*'")
_ANSI_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_BACKTICKED = re.compile(r"`(?:[^`\\]|\\.)*`", re.DOTALL)
_PLAIN = {
    "bare": re.compile(r"[^ \t\n;&|()<>'\"\\$`]+"),
    "double": re.compile(r'[^"\\$`]+'),
    "heredoc": re.compile(r"[^\\$`]+"),
}
_ESCAPABLE = {"double": '"\\$`\n', "heredoc": "\\$`\n"}


class ShellSyntaxError(Exception):
    def __init__(self, script: str, position: int) -> None:
        super().__init__(f"line {line_at(script, position)} of its script is not valid shell")


@dataclass(frozen=True)
class Part:
    kind: Literal["text", "escape", "variable", "computed", "process"]
    start: int
    end: int
    quoting: Quoting
    text: str = ""  # for a variable: what stands between its braces


@dataclass
class RawWord:
    start: int
    end: int
    parts: list[Part]
    items: list[RawWord] | None = None  # for NAME=(...)


class Redirect(NamedTuple):
    descriptor: str  # as written: a number, `&`, or nothing
    sign: str
    word: RawWord


@dataclass
class Command:
    start: int
    end: int = 0
    words: list[RawWord] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    heredoc: list[Part] | None = None
    background: bool = False
    piped: bool = False  # it runs in a subshell, so what it assigns is lost


def read_command(script: str, start: int) -> Command:
    command = Command(start)
    position = start
    while True:
        position = _skip(_BLANKS, script, position)
        redirect = _REDIRECT.match(script, position)
        if redirect:
            word = read_word(script, _skip(_BLANKS, script, redirect.end()))
            if not word.parts:
                raise ShellSyntaxError(script, position)
            command.redirects.append(Redirect(redirect[1], redirect[2], word))
        elif script.startswith("#", position):
            break
        else:
            word = read_word(script, position)
            if not word.parts:
                break
            command.words.append(word)
        position = word.end
    command.end = position
    command.background = script.startswith("&", position) and not script.startswith("&&", position)
    return command


def read_word(script: str, start: int) -> RawWord:
    array = _ARRAY_START.match(script, start)
    if array:
        return _read_array(script, start, array.end())
    parts: list[Part] = []
    position = start
    while position < len(script):
        character = script[position]
        if character == "'":
            end = _skip(_SINGLE_QUOTED, script, position)
            parts.append(Part("text", position + 1, end - 1, "single", script[position + 1 : end - 1]))
        elif character == '"':
            inner = read_parts(script, position + 1, len(script), "double")
            end = (inner[-1].end if inner else position + 1) + 1
            if end > len(script):
                raise ShellSyntaxError(script, position)
            parts += inner or [Part("text", end - 1, end - 1, "double")]
        elif script.startswith(("<(", ">("), position):
            end = _closing(script, position + 2, ")")
            parts.append(Part("process", position, end, "bare"))
        elif character in " \t\n;&|()<>" or script[position : position + 2] == "\\":
            break
        elif script.startswith("\\\n", position):
            following = _skip(re.compile(r"(?:\\\n)+"), script, position)
            if script[following : following + 1] in " \t\n;&|()<>":
                break
            end = following
        else:
            parts.append(_read_part(script, position, len(script), "bare"))
            end = parts[-1].end
        position = end
    return RawWord(start, position, parts)


def read_parts(script: str, start: int, limit: int, quoting: Quoting) -> list[Part]:
    """The parts of a heredoc's body, or of a double-quoted string up to its closing quote."""
    parts: list[Part] = []
    while start < limit and not (quoting == "double" and script[start] == '"'):
        parts.append(_read_part(script, start, limit, quoting))
        start = parts[-1].end
    return parts


def _read_part(script: str, start: int, limit: int, quoting: Quoting) -> Part:
    plain = _PLAIN[quoting].match(script, start, limit)
    if plain:
        return Part("text", start, plain.end(), quoting, plain[0])
    first, second = script[start], script[start + 1 : start + 2]
    if first == "\\" and second and (quoting == "bare" or second in _ESCAPABLE[quoting]):
        return Part("escape", start, start + 2, quoting, second.strip("\n"))
    if first == "`":
        return Part("computed", start, _skip(_BACKTICKED, script, start), quoting)
    if first == "$" and second == "(":
        return Part("computed", start, _closing(script, start + 2, ")"), quoting)
    if first == "$" and second == "{":
        end = _closing(script, start + 2, "}")
        return Part("variable", start, end, quoting, script[start + 2 : end - 1])
    name = _NAME.match(script, start + 1) if first == "$" else None
    if name:
        return Part("variable", start, name.end(), quoting, name[0])
    ansi = _ANSI_QUOTED.match(script, start) if quoting == "bare" else None
    if ansi:
        text = re.sub(r"\\(.)", lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), ansi[1])
        return Part("escape", start, ansi.end(), quoting, text)
    return Part("text", start, start + 1, quoting, first)


def _read_array(script: str, start: int, position: int) -> RawWord:
    name = Part("text", start, position - 1, "bare", script[start : position - 1])
    items = []
    while True:
        position = _skip(_ARRAY_BLANKS, script, position)
        if script.startswith(")", position):
            break
        item = read_word(script, position)
        if not item.parts:
            raise ShellSyntaxError(script, position)
        items.append(item)
        position = item.end
    return RawWord(start, position + 1, [name], items)


def _closing(script: str, start: int, closer: str) -> int:
    """The position after the bracket that closes the one before `start`."""
    position = start
    while position < len(script):
        character = script[position]
        if character == closer:
            return position + 1
        if character == "(" and closer == ")":
            position = _closing(script, position + 1, ")")
        elif character == '"':
            inner = read_parts(script, position + 1, len(script), "double")
            position = (inner[-1].end if inner else position + 1) + 1
        elif _SINGLE_QUOTED.match(script, position):
            position = _skip(_SINGLE_QUOTED, script, position)
        elif character in "\\$`":
            position = _read_part(script, position, len(script), "bare").end
        else:
            position += 1
    raise ShellSyntaxError(script, start)


def _skip(pattern: re.Pattern[str], script: str, position: int) -> int:
    found = pattern.match(script, position)
    if not found:
        raise ShellSyntaxError(script, position)
    return found.end()
