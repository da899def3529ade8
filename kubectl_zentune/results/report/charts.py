"""The report's charts. Each is None where the study has too little to draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kubectl_zentune.model.knob import format_params
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import format_duration, format_number
from kubectl_zentune.results.report.canvas import RING, Canvas, Scale
from kubectl_zentune.results.report.effects import Effects, KnobAxis
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.study.ranking import Ranking

MOST_KNOBS = 12
_MOST_CURVES = 24
_BANDS = 7
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400)
_STYLES = {
    "unchanged": "unchanged job", "winner": "winner", "other": "other settings", "stopped": "stopped early",
    "failed": "failed",
}  # fmt: skip


def _clock(seconds: float) -> str:
    return format_duration(seconds).replace(".0s", "s")


def _percent(share: float) -> str:
    return f"{round(100 * share, 3):g}%"


def _with_values(trials: Sequence[TrialRecord]) -> list[tuple[TrialRecord, float]]:
    pairs = [(trial, trial.ranked_value) for trial in trials]
    return [(trial, value) for trial, value in pairs if value is not None]


class Charts:
    """`detail` is the most trials that one chart draws, which bounds the page's size."""

    def __init__(self, findings: StudyResult, objective: Objective, detail: int) -> None:
        self._objective = objective
        self._verdict = findings.verdict
        self._findings = findings
        self.trials = self._thinned(findings.trials, detail)
        self.effects = Effects(self.trials)

    def _thinned(self, trials: Sequence[TrialRecord], most: int) -> list[TrialRecord]:
        others = [trial.number for trial in trials if self.style(trial) not in ("unchanged", "winner")]
        stride = max(math.ceil(len(others) / most), 1)
        dropped = set(others) - set(others[::stride])
        return [trial for trial in trials if trial.number not in dropped]

    def style(self, trial: TrialRecord) -> str:
        if trial.state in ("failed", "stopped"):
            return trial.state
        if trial.is_unchanged_job:
            return "unchanged"
        return "winner" if self._verdict.params and trial.params == self._verdict.params else "other"

    def _canvas(self, title: str, note: str, trials: Sequence[TrialRecord]) -> Canvas:
        used = {self.style(trial) for trial in trials}
        return Canvas(title, note, [(style, text) for style, text in _STYLES.items() if style in used])

    def _tip(self, trial: TrialRecord) -> str:
        value = trial.ranked_value
        result = (trial.reason or trial.state) if value is None else format_number(value)
        return f"#{trial.number}: {result} {format_params(trial.params)}"[:120]

    @property
    def _better(self) -> str:
        return "Lower is better." if self._objective.direction == "minimize" else "Higher is better."

    def history(self) -> Canvas | None:
        points = _with_values(self.trials)
        if not points:
            return None
        note = f"The line is the best so far. {self._better}{self._why_not_the_best(points)}"
        canvas = self._canvas("History", note, [trial for trial, _ in points])
        x, y = Scale(t.number for t in self.trials), Scale(value for _, value in points)
        canvas.axes(x.ticks((1,)), y.ticks(), "trial", self._objective.name)
        steps: list[tuple[int, float]] = []
        for trial, value in points:
            is_best = not steps or self._objective.loss(value) < self._objective.loss(steps[-1][1])
            if trial.role != "confirm" and trial.state == "complete" and is_best:
                earlier_best = steps[-1][1] if steps else value
                steps += [(trial.number, earlier_best), (trial.number, value)]
        if steps:
            steps.append((self.trials[-1].number, steps[-1][1]))
        canvas.line([(x(number), y(value)) for number, value in steps], "guide")
        for trial, value in points:
            canvas.dot((x(trial.number), y(value)), self.style(trial), self._tip(trial))
        return canvas

    def _why_not_the_best(self, points: Sequence[tuple[TrialRecord, float]]) -> str:
        runs, params = self._findings.runs, self._verdict.params
        losses = ((trial, self._objective.loss(value)) for trial, value in points if trial.is_candidate)
        best, _ = min(losses, key=lambda pair: pair[1], default=(None, 0.0))
        if best is None or not params or best.params == params:
            return ""
        why = "its lead is within the noise, or is gone once its start-up counts"
        if any(fall.winner.params.items() <= best.params.items() for fall in runs.falls.values()):
            why = "it did not hold up in fresh runs"
        elif best.reason == "guard":
            why = "it broke a guard"
        elif runs.plan.cheapest:
            why = "it is not the cheapest"
        elif params.items() <= best.params.items():
            why = "the winner is as fast with fewer changes"
        return f" Trial {best.number} has the best value and did not win: {why}."

    def cost_against_time(self) -> Canvas | None:
        plan = self._findings.facts.plan
        every_point = trade_offs(self._findings.runs)
        if plan.cheapest is None or len(every_point) < 2:
            return None
        front = pareto_front(every_point)
        drawn = {trial.number for trial in self.trials}
        points = [each for each in every_point if each.trial.number in drawn or each in front]
        limit = 1 + plan.cheapest.max_slowdown
        note = "Both are for a whole run, against the first baseline. The dashed line is the slowdown limit."
        canvas = self._canvas("Cost against time", note, [each.trial for each in points])
        canvas.legend = [*canvas.legend, ("front", "no other is both cheaper and faster")]
        x = Scale([0.98, limit, *(each.time for each in points)], label=_percent)
        y = Scale([0, *(each.cost for each in points)], label=_percent)
        canvas.axes(x.ticks(), y.ticks(), "time", "cost")
        canvas.line([(x(limit), 0), (x(limit), 1)], "failed dashed")
        canvas.line([(x(each.time), y(each.cost)) for each in front], "guide")
        for each in front:
            canvas.dot((x(each.time), y(each.cost)), "front", radius=RING)
        for each in sorted(points, key=lambda each: self.style(each.trial) == "winner"):
            trial = each.trial
            tip = f"#{trial.number}: cost {each.cost:.0%}, time {each.time:.0%} {format_params(trial.params)}"
            canvas.dot((x(each.time), y(each.cost)), self.style(trial), tip[:120])
        return canvas

    def effect(self, axis: KnobAxis) -> Canvas:
        points = _with_values(self.effects.scored)
        baseline = self._verdict.baseline
        values, note = [value for _, value in points], self._better
        if baseline:
            values.append(baseline.value)
            note = f"The dashed line is the unchanged job. {note}"
        y = Scale(values)
        canvas = self._canvas(axis.name, note, self.effects.scored)
        canvas.axes(axis.ticks(), y.ticks(), axis.name, self._objective.name)
        if baseline:
            canvas.line([(0, y(baseline.value)), (1, y(baseline.value))], "unchanged dashed")
        for trial, value in points:
            if axis.name in trial.params:
                canvas.dot((axis.position(trial), y(value)), self.style(trial), self._tip(trial))
        return canvas

    def contour(self) -> Canvas | None:
        pair = self.effects.leading_pair()
        if pair is None:
            return None
        across, up = pair
        cells = self.effects.cells(across, up)
        if not cells:
            return None
        edges = np.linspace(min(cells.values()), max(cells.values()), _BANDS + 1)
        bands, ends = np.digitize(list(cells.values()), edges[1:-1]), [edges[0], edges[-1]]
        if self._objective.direction == "minimize":
            bands, ends = _BANDS - 1 - bands, ends[::-1]
        note = "The dots are the trials. An empty cell was not measured."
        worse, better = map(format_number, ends)
        legend = [("band0", f"worse, {worse}"), ("band6", f"better, {better}")]
        canvas = Canvas("The two knobs that matter most", note, legend)
        canvas.axes(across.ticks(), up.ticks(), across.name, up.name)
        for (column, row), band in zip(cells, bands, strict=True):
            low, high = (((column + end) / across.levels, (row + end) / up.levels) for end in (0, 1))
            canvas.box(low, high, f"band{band}")
        for trial in self.effects.searched:
            if across.name in trial.params and up.name in trial.params:
                canvas.dot((across.position(trial), up.position(trial)), self.style(trial), self._tip(trial))
        return canvas

    def timeline(self) -> Canvas | None:
        spans = [(t, t.started_at, t.measured.seconds) for t in self.trials if t.started_at is not None]
        if not spans:
            return None
        first = min(start for _, start, _ in spans)
        canvas = self._canvas("Timeline", "Gaps are start-up and waiting.", [span[0] for span in spans])
        x = Scale([0, *(start - first + length for _, start, length in spans)], label=_clock)
        row = 1 / len(spans)
        ticks = [(1 - (index + 0.5) * row, str(span[0].number)) for index, span in enumerate(spans)]
        stride = math.ceil(len(ticks) / 8)
        canvas.axes(x.ticks(_TIME_STEPS), ticks[::stride], "since the first trial began", "trial")
        for index, (trial, start, length) in enumerate(spans):
            low = (x(start - first), 1 - (index + 0.85) * row)
            high = (x(start - first + length), 1 - (index + 0.15) * row)
            canvas.box(low, high, self.style(trial), self._tip(trial))
        return canvas

    def curves(self) -> Canvas | None:
        drawn = self._thinned([trial for trial in self.trials if len(trial.measured.curve) > 1], _MOST_CURVES)
        if not drawn:
            return None
        note = ""
        if any(trial.measured.window for trial in drawn):
            note = "The thick bar spans the measured window, at the level that was found."
        title = "Speed during each trial" if self._objective.is_speed else "Each trial's curve"
        canvas = self._canvas(title, note, drawn)
        values = np.array([value for trial in drawn for _, value in trial.measured.curve])
        levels = [value for _, value in _with_values(drawn)]
        # One compile step can be a hundred times the others, and would flatten them.
        y = Scale([*np.quantile(values, [0.02, 0.98]).tolist(), *levels])
        x = Scale([0, *(trial.measured.curve[-1][0] for trial in drawn)], label=_clock)
        canvas.axes(x.ticks(_TIME_STEPS), y.ticks(), "since the trial began", self._objective.name)
        for trial in sorted(drawn, key=lambda trial: self.style(trial) in ("unchanged", "winner")):
            style, level, tip = self.style(trial), trial.ranked_value, self._tip(trial)
            canvas.line([(x(at), y(value)) for at, value in trial.measured.curve], f"{style} curve", tip)
            if trial.measured.window and level is not None:
                canvas.line([(x(at), y(level)) for at in trial.measured.window], f"{style} window", tip)
        return canvas


@dataclass(frozen=True)
class TradeOff:
    """A trial's time and cost. Both are for the whole job, as multiples of the baseline's."""

    trial: TrialRecord
    time: float
    cost: float
    is_usable: bool  # False if it failed for another reason than being too slow


def trade_offs(runs: Ranking) -> list[TradeOff]:
    cheapest, reference = runs.plan.cheapest, runs.reference
    if not (cheapest and reference and runs.is_ratio):
        return []
    unusable = [fall.winner.params for fall in runs.falls.values() if fall.reason != "guard"]
    points = []
    for trial in runs.judged:
        if trial.ranked_value and not runs.other_hardware(trial):
            time = math.exp(runs.time_loss(trial) - runs.time_loss(reference))
            is_too_slow = time > 1 + cheapest.max_slowdown
            is_usable = trial.params not in unusable and (trial.state != "failed" or is_too_slow)
            points.append(TradeOff(trial, time, time * runs.price(trial), is_usable))
    return points


def pareto_front(points: Sequence[TradeOff]) -> list[TradeOff]:
    """The trials that no other beats on both, from the fastest to the cheapest."""
    rivals = (each for each in points if each.is_usable)
    front: list[TradeOff] = []
    for point in sorted(rivals, key=lambda each: (each.time, each.cost)):
        if not front or point.cost < front[-1].cost:
            front.append(point)
    return front
