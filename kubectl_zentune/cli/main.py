"""The `kubectl-zentune` executable."""

import gc
import signal
import sys

from kubectl_zentune.cli.group import zentune
from kubectl_zentune.cli.terminal.output import say
from kubectl_zentune.cli.verbs.completion import HIDDEN_VERB
from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.study.signals import ending_signals

# Imports and parsers make many objects that last. At Python's 700, looking for cycles takes a sixth of a run.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_COLLECTIONS_BETWEEN_DEEPER_ONES = 2  # so that a watcher's garbage still goes soon


def _exit_on(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *[_COLLECTIONS_BETWEEN_DEEPER_ONES] * 2)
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
