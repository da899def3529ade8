"""The `kubectl-zentune` executable."""

from __future__ import annotations

import signal
import sys

from kubectl_zentune.cli.group import zentune
from kubectl_zentune.cli.terminal.output import say
from kubectl_zentune.cli.verbs.completion import HIDDEN_VERB
from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.study.signals import ending_signals


def _exit_on(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def main() -> None:
    if sys.argv[1:2] == [HIDDEN_VERB]:
        from kubectl_zentune.cli import complete

        complete.main(sys.argv[2:])
        return
    for number in ending_signals():
        signal.signal(number, _exit_on)
    try:
        zentune(prog_name="kubectl zentune")
    except ZentuneError as error:
        say(f"error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        say(f"error: {error}\nCheck that path, its permissions and the free space.")
        sys.exit(1)
