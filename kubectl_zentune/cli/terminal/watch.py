"""Shows a watcher: a line for each event, on a terminal a live table under them, and a summary at the end."""

import shutil
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Self

from kubectl_zentune.cli.terminal.live_area import LiveArea
from kubectl_zentune.cli.terminal.output import say, show, show_data, show_table, wrap
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.watch.dry_run import Prospect
from kubectl_zentune.watch.status import Listener, Overview, Summary

_SUMMARY_JOBS = 20
_DAY = 86400


class WatchView(Listener):
    def __init__(self) -> None:
        self._now = Overview()
        self._area = LiveArea(lambda: render(self._now, *shutil.get_terminal_size()))

    def __enter__(self) -> Self:
        self._area.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._area.stop()

    def event(self, word: str, job: str, text: str) -> None:
        stamp = time.strftime("%H:%M:%S" if self._area.is_live else "%Y-%m-%dT%H:%M:%S%z")
        self._area.print(f"{stamp} {word:<8} {job + ': ' if job else ''}{' '.join(text.split())}")

    def overview(self, now: Overview) -> None:
        self._now = now


def render(now: Overview, width: int, height: int) -> str:
    counts = f"{now.running} running, {now.waiting} queued, {now.ended} ended."
    if not now.rows:
        return f"\n{counts} Waiting for jobs."
    rows = now.rows[: max(height - 6, 1)]
    size = min(max(len("JOB"), *(len(row.job) for row in rows)), max(width // 2, 20))
    lines = [f"{'JOB':<{size}}  {'STATE':<7}  {'RUNS':>7}  {'LEFT':>6}"]
    for row in rows:
        job = row.job if len(row.job) <= size else f"…{row.job[1 - size :]}"
        runs, left = f"{row.trials_done}/{row.trials}", format_duration(row.seconds_left)
        lines.append(f"{job:<{size}}  {row.state:<7}  {runs:>7}  {left:>6}  {' '.join(row.note.split())}")
    if hidden := now.running + now.waiting - len(rows):
        lines.append(f"and {hidden} more")
    form = "%H:%M" if now.seconds_left < _DAY / 2 else "%b %d, %H:%M"
    end = time.strftime(form, time.localtime(time.time() + min(now.seconds_left, 36500 * _DAY)))
    lines += ["", f"{counts} About {format_duration(now.seconds_left)} left, until {end}."]
    return "\n".join(["", *(line[:width].rstrip() for line in lines)])


def show_watch_summary(summary: Summary) -> None:
    document = summary.document()
    counts, memory, errors = document["counts"], document["out_of_memory"], document["estimate_error"]
    show(summary.headline())
    order = ("failed", "finished", "skipped")
    troubled_first = sorted(summary.jobs, key=lambda job: order.index(job["status"]))
    for job in troubled_first[:_SUMMARY_JOBS]:
        show(wrap(f"{job['job']}: {' '.join(job['message'].split())}", f"  {job['status']:<9}"))
    if (more := summary.counts.total() - counts["left"] - _SUMMARY_JOBS) > 0:
        show(f"  and {more} more. `kubectl zentune list` has all studies.")
    if not summary.trials:
        return
    reasons = ", ".join(f"{count} {reason}" for reason, count in summary.failures.most_common())
    why = f" ({reasons})" if reasons else ""
    show(f"Trials: {summary.trials} run, {summary.failures.total()} failed{why}.")
    show(f"Out of memory: {memory['cpu']} on the CPU, {memory['gpu']} on a GPU.")
    if misses := [f"{_miss(error)} for a {name}" for name, error in errors.items() if error is not None]:
        show(f"Time estimates were off by a median of {' and '.join(misses)}.")
    else:
        show("Time estimates were not checked: they were default guesses, or no trial finished.")


def _miss(error: float) -> str:
    """An error above 100% is an estimate that was too long, and reads better as a factor."""
    return f"{error:.0%}" if error < 1 else f"{1 + error:.1f}x (too long)"


def show_preview(prospects: Iterable[Prospect], kinds: list[str], output: str | None) -> None:
    if output:
        show_data({"version": 1, "jobs": list(map(asdict, prospects))}, output)
        return
    rows = [[p.job, str(p.rule or "-"), p.action, " ".join(p.message.split())] for p in prospects]
    if rows:
        show_table([["JOB", "RULE", "ACTION", "DETAIL"], *rows])
    else:
        say("There is no job to look at.")
    say(f"The rules cover {', '.join(kinds)}. A rule's job_filter names other kinds in `kinds`.")
