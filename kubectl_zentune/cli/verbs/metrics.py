"""`metrics`: what can be read from a log."""

from __future__ import annotations

import codecs
import math
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say, show, show_table, wrap
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError, ZentuneError, unreadable
from kubectl_zentune.model.events import Reading, Sample
from kubectl_zentune.model.objective import DURATION
from kubectl_zentune.model.units import format_number

if TYPE_CHECKING:
    from kubectl_zentune.logs.survey import Survey

Logs = Iterable[Iterable[bytes]]  # in rank order, each in chunks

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
    The exit status is 1 if the log lacks it.

    \b
    Examples:
      kubectl zentune metrics job-training
      kubectl zentune metrics --log train.log --maximize it/s -o json
    """
    if bool(target) == bool(log):
        raise InputError("Name one log to read.", "Give a job's NAME, or --log FILE.")
    name, regex = objective["name"] or (objective["regex"] and "value"), objective["regex"]
    if objective["selector"] and not name:
        raise InputError("--reduce needs a metric.", "Add --minimize NAME or --maximize NAME.")
    logs = [_chunks(log)] if log else _pod_logs(str(target), connection)
    found = _show_values(logs, name, regex, output) if output else _show_overview(logs, name, objective)
    if name and not found.series:
        raise _missing(name, regex)


def _show_values(logs: Logs, name: str | None, regex: str | None, output: str) -> Survey:
    import tempfile

    from kubectl_zentune.cli.terminal.series import SeriesOutput
    from kubectl_zentune.logs.diagnosis import root_cause
    from kubectl_zentune.logs.survey import survey_logs

    with tempfile.TemporaryFile() as spool:
        series = SeriesOutput(spool, name)
        found = survey_logs(logs, name, regex, series.add)
        failure = root_cause(found.failures)
        series.show(failure.reason if failure else None, output)
    return found


def _show_overview(logs: Logs, name: str | None, objective: dict[str, Any]) -> Survey:
    from kubectl_zentune.logs.diagnosis import root_cause
    from kubectl_zentune.logs.survey import survey_logs
    from kubectl_zentune.model.metric import meaning_of

    value = _TrialValue(name, objective) if name else None
    found = survey_logs(logs, name, objective["regex"], value.add if value else None)
    rows = [
        [key, str(seen.count), *map(format_number, (seen.first, seen.last)), _KINDS[meaning_of(key).kind]]
        for key, seen in found.series.items()
    ]
    if rows:
        show_table([["METRIC", "COUNT", "FIRST", "LAST", "KIND"], *rows])
        if value:
            show(f"\n{value.describe()}")
    elif not name:
        say("No metric was found. Read one with --minimize NAME --regex PATTERN, or tune on 'duration'.")
    if failure := root_cause(found.failures):
        show("\n" * bool(rows) + wrap(failure.message, f"Failure ({failure.reason}): ", "  "))
    return found


def _missing(name: str, regex: str | None) -> ZentuneError:
    hint = "Leave the objective out to see the names that the log has."
    if regex:
        return ZentuneError(f"Nothing in the log matches the pattern {regex}", hint)
    if name == DURATION:
        return ZentuneError(f"'{name}' is the training container's run time, and is not in a log.", hint)
    return ZentuneError(f"The log has no metric '{name}'.", hint)


class _TrialValue:
    """What a trial would make of a series."""

    def __init__(self, name: str, given: dict[str, Any]) -> None:
        from kubectl_zentune.measurement.objectives import named_objective
        from kubectl_zentune.measurement.series import Series

        objective = named_objective(name, given["direction"] or "minimize", given["selector"], given["regex"])
        self._series = Series(objective, "")
        self._epochs: list[tuple[int, float]] = []  # each one's steps and seconds, by its bar

    def add(self, readings: list[Reading]) -> None:
        for reading in readings:
            self._series.add(Sample("", "", 0.0, reading))  # a saved log does not say when its lines came
            if reading.name == "it/s" and reading.step and reading.elapsed is not None and reading.value > 0:
                self._add_bar(reading.step, reading.elapsed, reading.value)

    def _add_bar(self, step: int, elapsed: float, rate: float) -> None:
        if self._epochs and step >= self._epochs[-1][0]:
            self._epochs.pop()
        # A bar's clock counts whole seconds. Where its rate is the epoch's average, that gives the fraction.
        self._epochs.append((step, step / rate if int(step / rate) == elapsed else elapsed))

    def describe(self) -> str:
        from kubectl_zentune.logs.diagnosis import only_zeros

        value, _ = self._series.final()
        if not self._series.count:
            return only_zeros(self._series.objective)
        if not math.isfinite(value):
            return "The series ends in NaN or infinity, so a trial would fail as not-finite."
        words = f"{self._series.objective.reduce}: {format_number(value)}"
        warm = self._epochs[1:-1] or self._epochs  # the first warms up, and the last may be cut short
        steps, seconds = sum(steps for steps, _ in warm), sum(seconds for _, seconds in warm)
        if seconds and self._series.is_steady:
            words += f"\nSteps a second by the bar's clock, with its pauses: {format_number(steps / seconds)}"
        return words


def _chunks(path: Path) -> Iterator[bytes]:
    try:
        with sys.stdin.buffer if path == options.STDIN else path.open("rb") as file:
            first = file.read(_CHUNK)
            chunks = chain([first], iter(lambda: file.read(_CHUNK), b""))
            is_wide = first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # from PowerShell's >
            yield from map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace")) if is_wide else chunks
    except OSError as error:
        raise unreadable(path, error) from error


def _pod_logs(target: str, connection: ConnectionOptions) -> Logs:
    from kubectl_zentune.cli.job_source import connect_to, live_job
    from kubectl_zentune.lookup.live_job import read_logs

    cluster = connect_to(connection)
    count = 0
    for _, chunks in read_logs(cluster, live_job(cluster, target)):
        count += 1
        yield chunks
    if not count:
        raise InputError(
            f"The job '{target}' has no pod with a log.", "Wait until it runs, or use --log FILE."
        )
