"""A profile on one screen: the job's figures, a bar of its budget, then the findings."""

import itertools
import os

import click

from kubectl_zentune.cli.terminal.output import LABEL_WIDTH, labelled, show, unbroken, width, wrap
from kubectl_zentune.model.profile import Profile
from kubectl_zentune.results.profile import describe_figures, heading_of, shown_phases
from kubectl_zentune.results.result import StudyResult

MOST_FINDINGS = 4  # which one screen has room for
# Each phase has a letter too, so that the bar can be read without colour.
_LOOKS = {
    "startup": ("s", "white"), "input": ("i", "yellow"), "forward": ("f", "blue"), "backward": ("b", "cyan"),
    "optimizer": ("o", "green"), "communication": ("c", "magenta"), "evaluation": ("e", "bright_yellow"),
    "checkpoint": ("k", "bright_red"), "other": (".", "red"),
}  # fmt: skip


def show_profile(result: StudyResult, profile: Profile) -> None:
    show(f"\n{labelled(describe_figures(result))}")
    if profile.time:
        click.echo("Time".ljust(LABEL_WIDTH) + _bar(profile.time))
        shares = shown_phases(profile.time).items()
        keys = (unbroken(f"{_LOOKS[phase][0]}={phase} {share:.0%}") for phase, share in shares)
        show(wrap("  ".join(keys), " " * LABEL_WIDTH))
    if profile.findings:
        show()
    for finding in profile.findings[:MOST_FINDINGS]:
        show(wrap(heading_of(finding), f"{finding.share:4.0%}  "), bold=True)
        show(wrap(finding.advice, " " * len("100%  ")))
    if len(profile.findings) > MOST_FINDINGS:
        show(f"The report has {len(profile.findings) - MOST_FINDINGS} more.")
    show()


def _bar(time: dict[str, float]) -> str:
    columns = width() - LABEL_WIDTH
    ends = [round(total * columns) for total in itertools.accumulate(time.values(), initial=0)]
    bar = ""
    for phase, (start, end) in zip(time, itertools.pairwise(ends), strict=True):
        letter, colour = _LOOKS[phase]
        part = letter * (end - start)
        bar += part if os.environ.get("NO_COLOR") else click.style(part, fg="black", bg=colour)
    return bar
