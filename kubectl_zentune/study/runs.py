"""What the finished runs say about the whole job: the one view that all of a study's decisions read."""

import math
from collections.abc import Iterable, Sequence

from kubectl_zentune.model.cost import relative_price
from kubectl_zentune.model.expressions import guard_of
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import BLAMELESS, TrialRecord, has_ratios, reference_of
from kubectl_zentune.model.work import NOTABLE_SLOWDOWN, Lasting
from kubectl_zentune.study.significance import USUAL_SPREAD

RUNS_AHEAD = 10  # a job that is worth tuning is run again, or is like the next one
LEAST_TIMED_RUN = 10.0  # seconds; a shorter run's time is mostly its start-up's noise


class Runs:
    """It holds nothing but the plan and the stored trials, so a resumed study reads it as an unbroken one."""

    def __init__(self, plan: Plan, history: Sequence[TrialRecord]) -> None:
        self.plan = plan
        self.guards = [guard_of(each) for each in plan.guards]  # the user's own
        self.trials = history
        self.reference = reference_of(history)
        self.spent = sum(run.seconds for run in history)
        self.left = (plan.budget or math.inf) - self.spent
        self.unchanged = self.counted(run for run in history if run.is_unchanged_job)
        self.has_whole_run = any(not run.measured.cut_short for run in self.unchanged)
        self.is_ratio = has_ratios(plan.objective, history)
        self.training_seconds = self._training_seconds()
        # The run whose confirmation has begun, unless the search has gone on since.
        latest = next((run for run in reversed(history) if not run.is_unchanged_job), None)
        if latest and latest.goes_on and latest is history[-1]:
            latest = None  # it may yet be trimmed
        repeated = (run for run in history if latest and run.number == latest.order.repeats)
        self.confirming = next((run for run in repeated if run.reason not in BLAMELESS), None)

    @property
    def objective(self) -> Objective:
        """There is one once any run has a value."""
        assert self.plan.objective is not None
        return self.plan.objective

    @property
    def is_profiled(self) -> bool:
        """Whether the unchanged job's budget of time can guide the search."""
        plan, reference = self.plan, self.reference
        if not (reference and reference.is_unchanged_job and reference.measured.budget and self.is_ratio):
            return False
        return plan.sampler == "auto" and not (plan.cheapest or plan.open_ended or plan.is_scored_outside)

    def price_of_a_run(self, like: TrialRecord | None) -> float:
        """The share by which it must speed the job up, to save its own time over the runs ahead."""
        seconds = self.job_seconds(like) if like and self.objective.is_steady_speed else None
        return like.measured.short_seconds / (RUNS_AHEAD * seconds) if like and seconds else 0.0

    def having(self, role: str) -> list[TrialRecord]:
        return [run for run in self.trials if run.role == role]

    def other_hardware(self, run: TrialRecord) -> tuple[str, str] | None:
        """A part of its machine that differs from the reference's, and the reference's."""
        usual = self.reference.measured.machine if self.reference else {}
        parts = ((own, usual.get(key, own)) for key, own in run.measured.machine.items())
        return next((pair for pair in parts if pair[0] != pair[1]), None)

    def counted(self, runs: Iterable[TrialRecord]) -> list[TrialRecord]:
        return [run for run in runs if run.state == "complete" and not self.other_hardware(run)]

    def _training_seconds(self) -> float | None:
        """Of the unchanged job, at the reference's pace. None where the job's length is not known."""
        if not (self.reference and self.is_ratio and self.objective.is_steady_speed):
            return None
        complete = [run.measured for run in self.counted(self.trials)]
        for source, base in self.reference.measured.timings.items():
            timed = [
                (each.timings[source], each.step_size or 1.0) for each in complete if source in each.timings
            ]
            # The run that went furthest knows best: a total may turn out to be only an epoch's.
            furthest, size = max(timed, key=lambda pair: pair[0].steps * pair[1])
            if furthest.total_steps and base.step_seconds:
                return (base.total_steps or furthest.total_steps * size) * base.step_seconds
        return None

    def lead_seconds(self, run: TrialRecord) -> float:
        """Its start-up and warm-up. A run that no clock timed is taken to start as the reference did."""
        timing = run.measured.timing or (self.reference and self.reference.measured.timing)
        return max(timing.lead_seconds, 0.0) if timing else 0.0

    def job_seconds(self, run: TrialRecord, slowdown: float = 1.0) -> float | None:
        """Its start-up, plus the baseline's work at its pace."""
        value = run.measured.value
        if not self.objective.is_steady_speed:
            return None if run.measured.cut_short else run.measured.seconds
        if not (self.training_seconds and value and self.reference and self.reference.value):
            return None
        slowness = math.exp(self.objective.loss(math.log(value / self.reference.value)))
        return self.lead_seconds(run) + self.training_seconds * slowness * slowdown

    @property
    def by_own_times(self) -> bool:
        """A printed run time may leave the start-up out, so where it can, the runs' own time decides."""
        objective, reference = self.objective, self.reference
        if objective.kind != "run-time" or self.plan.is_scored_outside or objective.reduce == "steady":
            return False
        return objective.is_duration or bool(reference and reference.measured.seconds >= LEAST_TIMED_RUN)

    def time_loss(self, run: TrialRecord, slowdown: float = 1.0) -> float:
        """Of a run with a value. For a speed, the logarithm of the job's time, or of what stands for it."""
        value, objective = run.measured.value, self.objective
        assert value is not None
        if not self.is_ratio:
            return objective.loss(value)
        if objective.is_steady_speed or (self.by_own_times and not objective.is_duration):
            seconds = self.job_seconds(run, slowdown)
            if seconds:
                return math.log(seconds)
        return objective.loss(math.log(value)) + math.log(slowdown)

    def drift(self, side: Sequence[TrialRecord] = ()) -> tuple[float, float] | None:
        """The least and greatest value of these runs, or of the unchanged job's, if that is beyond noise."""
        values = [run.ranked_value for run in side or self.unchanged if run.ranked_value]
        if not (self.is_ratio and values) or math.log(max(values) / min(values)) <= USUAL_SPREAD:
            return None
        return min(values), max(values)

    @property
    def drifted_in_search(self) -> bool:
        """Whether the node may have ranked the trials. A cold baseline alone leaves them all alike."""
        searched = self.having("search")
        return bool(searched and self.drift() and self.drift(searched))

    def price(self, run: TrialRecord) -> float:
        return relative_price(self.plan.cheapest, run.order.requested)

    def loss(self, run: TrialRecord, slowdown: float = 1.0) -> float:
        """What the study minimises. In a study of cost, that is price times time."""
        return self.time_loss(run, slowdown) + math.log(self.price(run))


def departure(run: TrialRecord | None) -> Lasting | None:
    """A run's pace over its whole length, if that differs from the one in its window by more than noise."""
    if not (run and run.measured.lasting):
        return None
    lasting, error = run.measured.lasting, run.measured.error or 0.0
    change = abs(math.log(lasting.slowdown))
    # Beyond two standard errors, and by more than the second that a log's times may be off.
    return lasting if change > max(NOTABLE_SLOWDOWN, 2 * error) and change * lasting.seconds > 1 else None
