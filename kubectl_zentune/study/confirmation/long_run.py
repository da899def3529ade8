"""Plans the one long run that a winner must last through, and the unchanged job's where it needs one too."""

from __future__ import annotations

import math
import re

from kubectl_zentune.measurement.memory import lowers_limit
from kubectl_zentune.model.guard import guard_of
from kubectl_zentune.model.metric import PEAKS
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.work import LongRun
from kubectl_zentune.study.confirmation.comparison import Comparison, departs

LEAST_SECONDS = 90.0
LEAST_WINDOWS = 5
EXTRA = 2.5  # times its least length, to learn whether a stall comes again
STUDY_SHARE = 0.1  # of one run of the job; with no budget, a long run waits for nothing beyond this
USUAL_ALLOWANCE = 300.0  # seconds, where there is no budget and the job's length is not known
MOST_ALLOWANCE = 1800.0
MINOR_CHANGE = 0.15  # of the winner's pace in its long run, if that is also under a quarter of its gain

_INTERVAL = re.compile(
    r"(eval|val|valid|validation|test|save|ckpt|checkpoint)\w*_(steps|interval|every\w*|freq\w*)"
)


def needs_long_run(case: Comparison) -> bool:
    """A winner that ran to the job's end has shown all there is."""
    return case.objective.is_steady_speed and case.long_winner is None


def least_seconds(winner: TrialRecord) -> float:
    window = winner.window[1] - winner.window[0] if winner.window else 0.0
    return max(LEAST_SECONDS, LEAST_WINDOWS * window)


def expected_seconds(winner: TrialRecord) -> float:
    """What its long run costs if all goes well."""
    seconds = _startup(winner) + least_seconds(winner)
    return min(seconds, winner.projected_seconds or math.inf)


def for_winner(case: Comparison, inspection: Inspection | None, left: float) -> LongRun | None:
    """`left` is what remains of the budget. None if that or the limit for a trial is too little."""
    winner, reference = case.winner, case.whole.reference
    assert winner is not None
    return _order(
        case, inspection, left, awaits_checkpoint=bool(reference and lowers_limit(winner, reference))
    )


def to_checkpoint(case: Comparison, inspection: Inspection | None, left: float) -> LongRun | None:
    """For the unchanged job in the winner's place, to see its peak of memory."""
    return _order(case, inspection, left, awaits_checkpoint=True)


def _order(
    case: Comparison, inspection: Inspection | None, left: float, *, awaits_checkpoint: bool
) -> LongRun | None:
    winner, reference = case.winner, case.whole.reference
    assert winner is not None
    # The unchanged job still has to run beside it.
    room = _room(case, left - (1.1 * reference.last_attempt_seconds if reference else 0.0), winner)
    least = least_seconds(winner)
    if room < expected_seconds(winner) - _startup(winner):
        return None
    # A winner with less memory goes through all that the unchanged job was seen to.
    saved = [run for run in case.earlier if awaits_checkpoint and "checkpoint" in run.milestones]
    allowance = min(
        max(least, _allowance(case, left), *(1.5 * run.last_attempt_seconds for run in saved)), room
    )
    timing = winner.timing
    step_seconds = (timing and timing.step_seconds) or math.inf
    due = [steps for steps in _due_steps(winner, inspection) if steps * step_seconds <= allowance]
    until = 1.02 * max(due) + 2 if due else 0.0
    until = max([until, *(run.timing.steps for run in saved if run.timing and winner.step_size == 1)])
    most = max(EXTRA * least, 1.5 * until * step_seconds if until else 0.0)
    return LongRun(
        least,
        min(max(most, allowance) if awaits_checkpoint else most, room),
        until,
        awaits_checkpoint,
        _bring_forward_at(winner, inspection, least / 2),
    )


def for_baseline(case: Comparison, inspection: Inspection | None, left: float) -> LongRun | None:
    """Where the winner's pace changed or its run ended, the unchanged job goes as far, to compare."""
    longest, reference = case.long_winner, case.whole.reference
    if not (longest and longest.lasting and reference and reference.cut_short):
        return None
    if not (_departs_notably(case, longest, reference) or case.has_unchecked_end or _compares_peaks(case)):
        return None
    if case.long_baseline and case.long_baseline.has_lasted and not case.long_baseline.cut_short:
        return None
    if any(run.long_run for run in case.baselines):
        return None
    room = _room(case, left, reference)
    most = min(max(EXTRA * LEAST_SECONDS, _allowance(case, left)), room)
    own, base = longest.timing, reference.timing
    if not (own and base and base.step_seconds):
        return LongRun(min(longest.lasting.seconds, most), most) if most > 0 else None
    forward_at = _bring_forward_at(reference, inspection, 0.0) if longest.lasting.brought_forward else None
    steps = longest.lasting.stall_step or (0.0 if forward_at else own.steps)
    until = max(1.02 * steps * max(longest.step_size or 1.0, 1.0) + 2, (forward_at or 0) + 12)
    if not longest.cut_short:
        until = math.ceil(1.15 * max(until, base.total_steps or 0))  # to its end, as the winner went
    needed = min(until, base.total_steps or math.inf) * base.step_seconds
    if needed > most and (longest.lasting.stall_step or not longest.cut_short):
        return None  # it would not get there. Leaving its stalls out can only make the gain look smaller
    return LongRun(0.0, most, until, bring_forward_at=forward_at) if most > 0 else None


def _compares_peaks(case: Comparison) -> bool:
    """A longer run has more chances of a peak, so a guard on one needs a long run on both sides."""
    guards = map(guard_of, case.plan.guards)
    return any(guard.uses_baseline and guard.metric in PEAKS for guard in guards)


def _departs_notably(case: Comparison, longest: TrialRecord, reference: TrialRecord) -> bool:
    """A minor change is only ever counted against the winner, and is not worth a long run of the slow job."""
    assert longest.lasting
    gain = case.time_loss(reference) - case.time_loss(longest)
    return departs(longest) and abs(math.log(longest.lasting.slowdown)) > min(MINOR_CHANGE, gain / 4)


def _startup(record: TrialRecord) -> float:
    return record.startup_seconds or (record.window[0] if record.window else 0.0)


def _room(case: Comparison, left: float, like: TrialRecord) -> float:
    """The seconds of training that the limits leave for a run that starts like another."""
    return 0.97 * min(left, case.plan.timeout_per_trial) - 1.1 * _startup(like)


def _allowance(case: Comparison, left: float) -> float:
    """The seconds that may be spent on waiting for an evaluation, a checkpoint or the end of an epoch."""
    reference = case.whole.reference
    if case.plan.budget:
        return min(left / 2, MOST_ALLOWANCE)
    if reference is None or reference.projected_seconds is None:
        return USUAL_ALLOWANCE
    spent = sum(record.seconds for record in case.history) + 4 * reference.last_attempt_seconds
    return min(STUDY_SHARE * reference.projected_seconds - spent, MOST_ALLOWANCE)


def _due_steps(winner: TrialRecord, inspection: Inspection | None) -> list[float]:
    """The steps at which the job is known to end an epoch, evaluate or save."""
    timing = winner.timing
    due = [timing.epoch_steps] if timing and timing.epoch_steps else []
    if inspection is None:
        return due
    loader = inspection.loader
    batch = loader.arguments.get("batch_size") if loader else None
    if loader and loader.batches and isinstance(batch, int) and timing and timing.step_samples:
        due.append(loader.batches * batch * (inspection.data_parallel or 1) / timing.step_samples)
    if inspection.framework != "transformers":  # whose own are brought forward
        for name, option in inspection.options.items():
            is_count = isinstance(option.value, int) and not isinstance(option.value, bool)
            if is_count and _INTERVAL.fullmatch(name.rpartition(".")[2].lower()):
                due.append(float(option.value or 0))
    return [steps for steps in due if steps > 0]


def _bring_forward_at(like: TrialRecord, inspection: Inspection | None, seconds: float) -> int | None:
    """A step that comes after the window. It is a step and not a time, so that all ranks agree on it."""
    timing = like.timings.get("probe")
    if not (inspection and inspection.framework == "transformers" and timing and timing.step_seconds):
        return None
    return math.ceil(max(1.5 * timing.steps, seconds / timing.step_seconds))
