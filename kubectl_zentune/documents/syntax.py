"""ruamel.yaml's parser, adjusted to accept what kubectl accepts and to mark where each value stands.

kubectl reads YAML 1.1 with a Go port of libyaml. The classes here replace the few steps in which ruamel.yaml
differs from that, and those in which it would take a character at a time through a long value. They reach
into its internals, which is why setup.cfg pins its minor version.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.docinfo import DocInfo
from ruamel.yaml.parser import Parser
from ruamel.yaml.reader import Reader
from ruamel.yaml.scanner import Scanner, ScannerError
from ruamel.yaml.tokens import ScalarToken, ValueToken

YAML_VERSION = (1, 1)

_BAD_ESCAPE = "found an escape that is no Unicode character"
_MAX_KEY_LENGTH = 1024  # YAML's own limit on a key that has no `?`
_BREAKS = "\r\n\x85\u2028\u2029"
_ENDS_WORD = rf"\0 \t{_BREAKS}"
_LINE_BREAK = re.compile(rf"\r\n|[{_BREAKS}]")
_BLANKS = re.compile(r"[ \t]*")
_SPACES_AND_COMMENT = re.compile(rf" *(?:#[^\0{_BREAKS}]*)?")
_BLANKS_AND_COMMENT = re.compile(rf"[ \t]*(?:#[^\0{_BREAKS}]*)?")
_ANCHOR = re.compile(rf"[&*][\w-]+(?=[{_ENDS_WORD}?:,\]}}%@`])", re.ASCII)
_BLOCK_HEADER = re.compile(r"(?:[+-][1-9]?|[1-9][+-]?)?[ \t]*")
_QUOTED_WORDS = re.compile(rf"(?:[ \t]*+[^{_ENDS_WORD}'\"\\]++)*+")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _plain_line(also_ends_word: str) -> re.Pattern[str]:
    """One line of a scalar without quotes. It ends before `: ` and before ` #`."""
    word = rf"(?:[^{_ENDS_WORD}:{also_ends_word}]++|:(?![{_ENDS_WORD}]))++"
    return re.compile(rf"(?:(?!#){word}(?:[ \t]++(?!#){word})*+)?")


_PLAIN_IN_BLOCK = _plain_line("")
_PLAIN_IN_FLOW = _plain_line(r",\[\]{}")


def events(text: str) -> Iterator[Any]:
    """Raises ruamel.yaml's MarkedYAMLError."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Reader, yaml.Scanner, yaml.Parser = _Reader, _Scanner, _Parser
    yaml.doc_infos.append(DocInfo())
    _, parser = yaml.get_constructor_parser(text)
    try:
        while parser.check_event():
            yield parser.get_event()
    except (ValueError, OverflowError):  # from a tag's or a string's escapes
        raise ScannerError(None, None, _BAD_ESCAPE, yaml.reader.get_mark()) from None


class _Reader(Reader):
    """For a text that is in memory as a whole."""

    def forward(self, length: int = 1) -> None:
        start, end = self.index, self.index + length
        self.index = self.pointer = end
        self.column += length
        for line_break in _LINE_BREAK.finditer(self.buffer, start, end):
            self.line += 1
            self.column = end - line_break.end()

    def take(self, pattern: re.Pattern[str]) -> str:
        """Moves past what `pattern` matches here, which must lie within a line."""
        found = pattern.match(self.buffer, self.index)
        if found is None:
            return ""
        self.column += found.end() - self.index
        self.index = self.pointer = found.end()
        return found[0]


class _Scanner(Scanner):
    ESCAPE_REPLACEMENTS = Scanner.ESCAPE_REPLACEMENTS | {"'": "'"}
    scanner_processing_version = YAML_VERSION
    _ready = -1  # the number of the last token that was known to be complete

    @cached_property
    def reader(self) -> Any:
        return self.loader.reader

    def _error(self, problem: str, mark: Any = None) -> ScannerError:
        return ScannerError(None, None, problem, mark or self.reader.get_mark())

    def need_more_tokens(self) -> bool:
        """The parser asks about ten times for each token, and a no holds until that token is taken."""
        if self._ready == self.tokens_taken:
            return False
        if super().need_more_tokens():
            return True
        self._ready = self.tokens_taken
        return False

    def next_possible_simple_key(self) -> int | None:
        """Candidates for a key are kept from the oldest on, so the deeper levels need no look."""
        for key in self.possible_simple_keys.values():
            return int(key.token_number)
        return None

    def stale_possible_simple_keys(self) -> None:
        """While the oldest candidate is fresh, all are."""
        for key in self.possible_simple_keys.values():
            if key.line != self.reader.line or self.reader.index - key.index > _MAX_KEY_LENGTH:
                super().stale_possible_simple_keys()
            return

    def scan_to_next_token(self) -> None:
        """A tab is a blank, except where it would be indentation."""
        while True:
            may_indent = self.allow_simple_key and not self.flow_context
            self.reader.take(_SPACES_AND_COMMENT if may_indent else _BLANKS_AND_COMMENT)
            if not self.scan_line_break():
                return
            if not self.flow_context:
                self.allow_simple_key = True

    def scan_plain(self) -> ScalarToken:
        reader = self.reader
        pattern = _PLAIN_IN_FLOW if self.flow_context else _PLAIN_IN_BLOCK
        start = reader.get_mark()
        parts = [reader.take(pattern)]
        end = reader.get_mark()
        while True:
            fold = self._scan_fold()
            is_outdented = not self.flow_context and reader.column <= self.indent
            if not fold or is_outdented or self.check_document_start() or self.check_document_end():
                break
            line = reader.take(pattern)
            if not line:
                break
            parts += [fold, line]
            end = reader.get_mark()
            self.allow_simple_key = False
        return ScalarToken("".join(parts), True, start, end)

    def _scan_fold(self) -> str:
        """Moves to the next line of a plain scalar, and returns what the line breaks stand for."""
        reader = self.reader
        breaks = []
        reader.take(_BLANKS)
        while reader.peek() in _BREAKS:
            breaks.append(self.scan_line_break())
            self.allow_simple_key = True
            start = reader.index
            tab = reader.take(_BLANKS).find("\t")
            if 0 <= tab <= self.indent:
                mark = SimpleNamespace(index=start + tab)
                raise self._error("found a tab character that violates indentation", mark)
        if breaks == ["\n"]:
            return " "
        return "".join(breaks).removeprefix("\n")

    def scan_anchor(self, TokenClass: Any) -> Any:
        """A name ends before a colon, so that an alias can be a key."""
        start = self.reader.get_mark()
        name = self.reader.take(_ANCHOR)[1:]
        if not name:
            raise self._error("the name after & or * may hold only letters, digits, - and _")
        return TokenClass(name, start, self.reader.get_mark())

    def scan_block_scalar_indicators(self, start_mark: Any) -> tuple[bool | None, int | None]:
        """A tab may follow them."""
        header = self.reader.take(_BLOCK_HEADER)
        keeps_breaks = None
        if "+" in header or "-" in header:
            keeps_breaks = "+" in header
        digit = header.strip("+- \t")
        return keeps_breaks, int(digit) if digit else None

    def scan_block_scalar_indentation(self) -> tuple[list[str], int, Any]:
        """A blank first line may be indented less than the text."""
        reader = self.reader
        breaks: list[str] = []
        deepest, end = 0, reader.get_mark()
        while True:
            while reader.peek() == " ":
                reader.forward()
            deepest = max(deepest, reader.column)
            if reader.peek() == "\t":
                raise self._error("found a tab character where an indentation space is expected")
            if reader.peek() not in _BREAKS:
                return breaks, deepest, end
            breaks.append(self.scan_line_break())
            end = reader.get_mark()

    def scan_flow_scalar(self, style: Any) -> Any:
        token = super().scan_flow_scalar(style)
        if _SURROGATE.search(token.value):
            raise self._error(_BAD_ESCAPE, token.start_mark)
        return token

    def scan_flow_scalar_non_spaces(self, double: Any, start_mark: Any) -> list[str]:
        """The words up to a quote, an escape or the line's end are taken in one step."""
        words = self.reader.take(_QUOTED_WORDS)
        return [words, *super().scan_flow_scalar_non_spaces(double, start_mark)]

    def scan_yaml_directive_value(self, start_mark: Any) -> tuple[int, int]:
        if self.reader.take(re.compile(r"[ \t]+1\.[12]\b")):
            return YAML_VERSION
        raise self._error("found an unknown YAML version")


class _Parser(Parser):
    resolver = SimpleNamespace(processing_version=YAML_VERSION)

    @cached_property
    def scanner(self) -> Any:
        return self.loader.scanner

    def parse_block_mapping_value(self) -> Any:
        """An empty value stands right after its colon, and not at the next key."""
        colon = self.scanner.peek_token()
        event = super().parse_block_mapping_value()
        is_empty = getattr(event, "value", None) == "" and event.start_mark is event.end_mark
        if is_empty and isinstance(colon, ValueToken):
            event.start_mark = event.end_mark = colon.end_mark
        return event
