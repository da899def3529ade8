"""Chunks of bytes to whole lines, with no colours."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

MAX_LINE_BYTES = 64 * 1024
CURSOR_UP = "\x1b[A"  # left in place, since it marks a progress bar that is nested in another

_ESCAPE = re.compile(rb"\x1b(?:\[(?!A)[0-?]*[@-~]|\][^\x07\x1b\r\n]*(?:\x07|\x1b\\)|\([A-Z])")
_LINE_END = re.compile(rb"[\r\n]")


class LineBlocks:
    """Both a newline and a carriage return end a line. What passes MAX_LINE_BYTES is dropped."""

    def __init__(self) -> None:
        self._open = b""

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Blocks of whole lines. Only a block's first line can be longer than the piece it ends in."""
        for start in range(0, len(chunk), MAX_LINE_BYTES):
            piece = chunk[start : start + MAX_LINE_BYTES]
            first_end = _LINE_END.search(piece)
            head = piece[: first_end.start()] if first_end else piece
            self._open += head[: MAX_LINE_BYTES + 1 - len(self._open)]
            if first_end:
                last_end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
                block = self._take() + piece[first_end.start() : last_end]
                self._open = piece[last_end:]
                yield _ESCAPE.sub(b"", block) if b"\x1b" in block else block

    def close(self) -> bytes:
        return _ESCAPE.sub(b"", self._take())

    def _take(self) -> bytes:
        line, self._open = self._open.removeprefix(BOM_UTF8), b""
        if len(line) > MAX_LINE_BYTES:  # a number that the cut splits would be read as another number
            return line[:MAX_LINE_BYTES].rstrip(b"0123456789.,:+-eE=")
        return line


def readable(line: bytes) -> str:
    return line.decode(errors="replace").replace(CURSOR_UP, "").rstrip()
