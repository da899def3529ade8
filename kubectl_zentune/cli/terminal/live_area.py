"""The foot of the terminal, redrawn in place. In a pipe it is left out."""

import contextlib
import sys
from collections.abc import Callable

from rich.console import Console
from rich.live import Live
from rich.text import Text

from kubectl_zentune.cli.terminal.output import say
from kubectl_zentune.model.masking import printable


class LiveArea:
    def __init__(self, render: Callable[[], str]) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False)
        self.is_live = sys.stderr.isatty() and not self._console.is_dumb_terminal
        self._render = render
        self._live: Live | None = None

    def start(self) -> None:
        if self.is_live:
            self._live = Live(
                console=self._console,
                transient=True,
                refresh_per_second=2,
                get_renderable=lambda: Text(printable(self._render())),
            )
            self._live.start()

    def print(self, text: str) -> None:
        """Add lasting lines above the live area."""
        if not self.is_live:
            return say(text)
        with contextlib.suppress(OSError):
            return self._console.print(Text(printable(text)), soft_wrap=True)

    def stop(self) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()
