"""`metrics`: what can be read from a log."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.output import say, show, show_table, wrap
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.objective import DURATION, Direction
from kubectl_zentune.model.pods import ConnectionOptions
from kubectl_zentune.model.text import format_number

if TYPE_CHECKING:
    from kubectl_zentune.metrics.survey import Seen
    from kubectl_zentune.model.events import Reading

_CHUNK = 1 << 18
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
    import tempfile

    from kubectl_zentune.cli.series_output import SeriesOutput
    from kubectl_zentune.metrics.failures import root_cause
    from kubectl_zentune.metrics.survey import survey_logs

    if bool(target) == bool(log):
        raise InputError("Name one log to read.", "Give a job's NAME, or --log FILE.")
    name, regex = objective["name"] or (objective["regex"] and "value"), objective["regex"]
    if objective["selector"] and not name:
        raise InputError("--reduce needs a metric.", "Add --minimize NAME or --maximize NAME.")
    logs = [_chunks(log)] if log else _pod_logs(str(target), connection)
    if output:
        with tempfile.TemporaryFile() as spool:
            series = SeriesOutput(spool, name)
            failure = root_cause(survey_logs(logs, name, regex, series.add).failures)
            series.show(failure.reason if failure else None, output)
        return
    value = _TrialValue(name, objective) if name else None
    found = survey_logs(logs, name, regex, value.add if value else None)
    _show_series(found.series, name, regex)
    if value and found.series:
        show(f"\n{value.describe()}")
    if failure := root_cause(found.failures):
        show("\n" * bool(found.series) + wrap(failure.message, f"Failure ({failure.reason}): ", "  "))


class _TrialValue:
    """What a trial would make of a series."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        from kubectl_zentune.metrics.reduce import Reducer
        from kubectl_zentune.tuning.objectives import named_objective

        direction: Direction = options["direction"] or "minimize"
        objective = named_objective(name, direction, options["selector"], options["regex"])
        self._reduce = objective.reduce
        self._reducer = Reducer("last" if objective.reduce == "steady" else objective.reduce)
        self._window = None
        self._at = 0.0
        self._step: int | None = None
        if objective.reduce == "steady":
            from kubectl_zentune.tuning.steady import SteadyWindow

            self._window = SteadyWindow(objective)

    def add(self, readings: list[Reading]) -> None:
        for reading in readings:
            self._reducer.add(reading.value)
            if self._window and math.isfinite(reading.value):
                # A saved log does not say when its lines came, so each step counts as one second.
                self._at += reading.elapsed is None and (reading.step is None or reading.step != self._step)
                self._step = reading.step
                self._window.add(self._at, reading)

    def describe(self) -> str:
        value = self._reducer.value
        if value is None or not math.isfinite(value):
            return "The series ends in NaN or infinity, so a trial would fail as not-finite."
        level = self._window.final() if self._window else None
        return f"{self._reduce}: {format_number(level.value if level else value)}"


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
