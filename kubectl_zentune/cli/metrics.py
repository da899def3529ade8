"""`metrics`: what can be read from a log."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.output import say, show, show_data, show_table, wrap
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.objective import DURATION, Direction, Reduce
from kubectl_zentune.model.pods import ConnectionOptions
from kubectl_zentune.model.text import format_number

if TYPE_CHECKING:
    from kubectl_zentune.metrics.survey import Seen
    from kubectl_zentune.model.events import Reading

_CHUNK = 1 << 20
_KINDS = {"rate": "speed", "step-time": "step time", "run-time": "run time", "other": ""}


@click.command("metrics", cls=options.KubectlCommand, short_help="Show what can be read from a log.")
@click.argument("target", metavar="[[KIND/]NAME]", required=False)
@click.option(
    "--log", type=options.file_path, metavar="FILE", help="A log file, in place of a job; - is stdin."
)
@options.objective_options
@options.output_option
@options.connection_options
def command(
    target: str | None,
    log: Path | None,
    objective: dict[str, Any],
    output: str | None,
    connection: ConnectionOptions,
) -> None:
    """Show the metrics in a live job's log or in a file, and the cause of a failure if the log shows one.

    With an objective option, show that series alone, as a trial would read it.

    \b
    Examples:
      kubectl zentune metrics job-training
      kubectl zentune metrics --log train.log --maximize it/s -o json
    """
    from kubectl_zentune.backends.replica_log import root_cause
    from kubectl_zentune.metrics.survey import survey_logs

    if bool(target) == bool(log):
        raise InputError("Name one log to read.", "Give a job's NAME, or --log FILE.")
    name, regex = objective["name"] or (objective["regex"] and "value"), objective["regex"]
    if objective["selector"] and not name:
        raise InputError("--reduce needs a metric.", "Add --minimize NAME or --maximize NAME.")
    reduce = None if output or not name else _reduction(name, objective)
    steady = _Steady(name) if reduce == "steady" else None
    found = survey_logs(
        [_chunks(log)] if log else _pod_logs(str(target), connection),
        name,
        regex,
        keep_values=output is not None,
        reduce="last" if steady else reduce,
        on_reading=steady.add if steady else None,
    )
    failure = root_cause(found.failures)
    if output:
        # JSON has no NaN or infinity.
        series = {key: [v if math.isfinite(v) else None for v in s.values] for key, s in found.series.items()}
        metrics = series or ({name: []} if name else {})
        return show_data({"metrics": metrics, "failure": failure and failure.reason}, output)
    _show_series(found.series, name, regex)
    if (seen := found.series.get(name)) and seen.reducer and (value := seen.reducer.value) is not None:
        if not math.isfinite(value):
            show("\nThe series ends in NaN or infinity, so a trial would fail as not-finite.")
        else:
            show(f"\n{reduce}: {format_number(steady.level(value) if steady else value)}")
    if failure:
        show("\n" * bool(found.series) + wrap(failure.message, f"Failure ({failure.reason}): ", "  "))
    return None


def _reduction(name: str, objective: dict[str, Any]) -> Reduce:
    from kubectl_zentune.tuning.objectives import named_objective

    direction: Direction = objective["direction"] or "minimize"
    return named_objective(name, direction, objective["selector"], objective["regex"]).reduce


class _Steady:
    """A saved log does not say when its lines came, so each step counts as one second."""

    def __init__(self, name: str) -> None:
        from kubectl_zentune.tuning.objectives import speed_objective
        from kubectl_zentune.tuning.steady import SteadyWindow

        self._window = SteadyWindow(speed_objective(name))
        self._at = 0.0
        self._step: int | None = None

    def add(self, reading: Reading) -> None:
        if reading.elapsed is None and (reading.step is None or reading.step != self._step):
            self._at += 1
        self._step = reading.step
        if math.isfinite(reading.value):
            self._window.add(self._at, reading)

    def level(self, last: float) -> float:
        return level.value if (level := self._window.final()) else last


def _show_series(series: dict[str, Seen], name: str | None, regex: str | None) -> None:
    from kubectl_zentune.metrics.kinds import classify

    rows = [
        [
            key,
            str(seen.count),
            format_number(seen.first),
            format_number(seen.last),
            _KINDS[classify(key).kind],
        ]
        for key, seen in series.items()
    ]
    if rows:
        show_table([["METRIC", "COUNT", "FIRST", "LAST", "KIND"], *rows])
    elif regex:
        say(f"Nothing in the log matches the pattern {regex}")
    elif name == DURATION:
        say(f"'{DURATION}' is the training container's run time. It is not read from the log.")
    elif name:
        say(f"The log has no metric '{name}'. Leave the objective out to see the names that it has.")
    else:
        say("No metric was found. Read one with --minimize NAME --regex PATTERN, or tune on 'duration'.")


def _chunks(path: Path) -> Iterator[bytes]:
    try:
        with sys.stdin.buffer if path == options.STDIN else path.open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK), b"")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the file's name.") from error


def _pod_logs(target: str, connection: ConnectionOptions) -> Iterator[Iterable[bytes]]:
    from kubectl_zentune.backends.kubernetes.source import read_logs
    from kubectl_zentune.cli.sources import connect_to, live_job

    cluster = connect_to(connection)
    count = 0
    for _, chunks in read_logs(cluster, live_job(cluster, target)):
        count += 1
        yield chunks
    if not count:
        raise InputError(
            f"The job '{target}' has no pod with a log.", "Wait until it runs, or use --log FILE."
        )
