"""The report as one HTML file, with no script and nothing to fetch."""

import time
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jinja2

from kubectl_zentune.model.budget import PHASES
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.masking import printable, without_controls
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.results.profile import (
    describe_figures,
    describe_job,
    format_bytes,
    heading_of,
    profile_headline,
    shown_phases,
)
from kubectl_zentune.results.report.charts import MOST_KNOBS, Charts
from kubectl_zentune.results.result import StudyResult

MAX_BYTES = 1_000_000
# A chart's trials and a table cell's letters: less of both, until a large study fits.
_DETAIL = ((400, 2000), (150, 200), (60, 60), (30, 20))
_DIFF_LETTERS = 40_000
HOT_LINES = 12
MOST_RANKS = 512  # and the straggler; more would make the page too large to mail


def render_page(findings: StudyResult, without: Collection[str] = ()) -> str:
    """`without` may name the charts `contour`, `importances`, `history` and `timeline`."""
    if profile_headline(findings):  # one run has no history
        without = (*without, "history", "timeline")
    for trials, letters in _DETAIL:
        page = _render(findings, without, trials, letters)
        if len(page.encode()) < MAX_BYTES:
            break
    return page


def write_report(findings: StudyResult, text: str, path: Path | None = None) -> Path:
    path = path or findings.folder / "report.html"
    try:
        path.write_text(without_controls(text), encoding="utf-8")
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}."
        raise InputError(message, "Name another file with --file.") from error
    return path


def _plain(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _profile(findings: StudyResult) -> dict[str, str]:
    """The page's head has the speed and the length from fresh runs, and one figure for each is enough."""
    in_the_head = ("Speed", "Whole run") if findings.verdict.params else ()
    return {label: text for label, text in describe_figures(findings).items() if label not in in_the_head}


def _render(findings: StudyResult, without: Collection[str], trials: int, letters: int) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kubectl_zentune.results.report", "templates"),
        autoescape=True,
        finalize=_plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": format_duration, "params": findings.facts.plan.shown}
    objective = findings.facts.plan.objective or Objective("value", "minimize")
    charts = Charts(findings, objective, trials)
    wanted = {"history": charts.history, "curves": charts.curves, "timeline": charts.timeline}
    drawn = [draw() for name, draw in wanted.items() if name not in without]
    shares = charts.effects.shares if "importances" not in without else {}
    knob_charts = [charts.effect(axis) for axis in charts.effects.axes[:MOST_KNOBS]]
    contour = charts.contour() if "contour" not in without else None
    return environment.get_template("page.html.j2").render(
        findings=findings,
        verdict=findings.verdict,
        job=describe_job(findings) | _profile(findings),
        spent=_time_spent(findings),
        profile_headline=profile_headline(findings),
        objective=objective,
        date=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(findings.facts.created_at)),
        diff=printable(findings.diff())[:_DIFF_LETTERS].splitlines(),
        cost_chart=charts.cost_against_time(),
        run_charts=[chart for chart in drawn if chart],
        knob_charts=[contour, *knob_charts] if contour else knob_charts,
        shares=[(axis.name, shares[axis.name]) for axis in charts.effects.axes if axis.name in shares],
        drawn=len(charts.trials),
        style=charts.style,
        letters=letters,
    )


def _time_spent(result: StudyResult) -> dict[str, Any] | None:
    """The budget before and after, findings, hot lines and ranks. None if the probe saw no training."""
    before = result.runs.reference and result.runs.reference.measured
    if not (before and before.budget and result.profile):
        return None
    params, projected = result.verdict.params, result.verdict.projected
    tuned = [run.measured for run in result.trials if params and run.params == params and run.is_ranked]
    bars = [("As it is", before.budget.time, projected.baseline_seconds if projected else None, 1.0)]
    for after in [each.budget for each in tuned if each.budget][-1:]:
        seconds = projected.best_seconds if projected else None
        bars.append(("Tuned", after.time, seconds, 1 / (result.verdict.speedup or 1.0)))
    lines: dict[tuple[str, str], float] = defaultdict(float)
    for spot, share in before.budget.spots:
        if spot.file:
            lines[f"{spot.file}:{spot.line}", spot.label] += share
    straggler = before.budget.straggler and before.budget.straggler[0]
    return {
        "bars": bars,
        "longest": max(length for *_, length in bars),
        "phases": [phase for phase in PHASES if any(phase in shown_phases(time) for _, time, *_ in bars)],
        "findings": [(heading_of(each), each) for each in result.profile.findings],
        "lines": sorted(lines.items(), key=lambda pair: -pair[1])[:HOT_LINES],
        "ranks": [each for each in before.budget.ranks if each.rank < MOST_RANKS or each.rank == straggler],
        "straggler": straggler,
        "shown": shown_phases,
        "format_bytes": format_bytes,
    }
