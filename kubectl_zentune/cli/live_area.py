"""The foot of the terminal, redrawn in place. In a pipe it is left out."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable

from rich.console import Console
from rich.live import Live
from rich.text import Text

from kubectl_zentune.cli.output import say
from kubectl_zentune.model.text import printable


class LiveArea:
    def __init__(self, render: Callable[[], str]) -> None:
        console = Console(stderr=True, highlight=False, markup=False)
        self.is_live = sys.stderr.isatty() and not console.is_dumb_terminal
        self._render = render
        self._live = Live(console=console, transient=True, refresh_per_second=2, get_renderable=self._draw)

    def _draw(self) -> Text:
        return Text(printable(self._render()) if hasattr(self, "_live") else "")

    def start(self) -> None:
        if self.is_live:
            self._live.start()

    def print(self, text: str) -> None:
        """Add lasting lines above the live area."""
        if not self.is_live:
            return say(text)
        with contextlib.suppress(OSError):
            return self._live.console.print(Text(printable(text)), soft_wrap=True)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()
