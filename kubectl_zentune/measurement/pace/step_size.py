"""How much work a trial's step holds, as a multiple of the baseline's.

Times compare only for the same work. The evidence, best first: samples that the probe counted, the printed
total of steps, a printed rate of samples or tokens, and last the knobs themselves.
"""

from __future__ import annotations

from kubectl_zentune.model.work import KnobChanges, Timing

SAME_LENGTH = 1.02  # factors within which two figures are the same
SAME_SIZE = 1.1
LONGER = 1.15  # a step that holds more work takes at least this much longer
MUCH_SLOWER = 0.75


def step_size(own: Timing, base: Timing, changes: KnobChanges, printed_gain: float | None) -> float | None:
    """None if the steps may differ and nothing says by how much.

    `printed_gain` is the ratio of the two runs' printed rates, where those count samples or tokens.
    """
    slowdown = own.step_seconds / base.step_seconds if own.step_seconds and base.step_seconds else None
    printed = printed_gain * slowdown if printed_gain and slowdown else None
    counted = own.step_samples / base.step_samples if own.step_samples and base.step_samples else None
    by_length = base.length / own.length if own.length and base.length else None
    if by_length and not _near(by_length, 1.0, SAME_LENGTH):
        return _with_other_length(by_length, counted, printed, slowdown, changes)
    if counted:
        return counted
    if printed and printed_gain:
        # Such a rate may leave stalls out, so it shows other steps only if something else points that way.
        is_smaller = printed < 1 and printed_gain < MUCH_SLOWER
        may_differ = changes.resizes or changes.by_hook or _is_a_knob(printed, changes)
        return printed if may_differ or is_smaller else 1.0
    if not changes.resizes or (own.epoch_steps and base.epoch_steps):
        return 1.0
    ratio = changes.size_ratio
    return ratio if ratio and (ratio < 1 or (slowdown or 0) > LONGER) else None


def _with_other_length(
    by_length: float,
    counted: float | None,
    printed: float | None,
    slowdown: float | None,
    changes: KnobChanges,
) -> float:
    """More steps are always more time. Fewer are a gain only if each is seen to hold more."""
    if by_length < 1:
        return min(by_length, counted or 1.0)
    if counted:
        is_packed = (slowdown or 0) > LONGER * counted and not _is_a_knob(1 / by_length, changes, SAME_LENGTH)
        return by_length if is_packed else min(by_length, counted)
    if _is_a_knob(by_length, changes):
        return by_length
    if printed:
        return by_length if printed * SAME_SIZE > by_length else max(printed, 1.0)
    if _is_a_knob(1 / by_length, changes, SAME_LENGTH) and not changes.resizes:
        return 1.0  # a knob sets the number of steps
    return by_length if changes.resizes or (slowdown or 0) > LONGER else 1.0


def _is_a_knob(size: float, changes: KnobChanges, factor: float = SAME_SIZE) -> bool:
    """Whether some knob, of whatever name, has changed by just this much."""
    return not _near(size, 1.0, SAME_SIZE) and any(_near(size, ratio, factor) for ratio in changes.ratios)


def _near(one: float, other: float, factor: float) -> bool:
    return other / factor <= one <= other * factor
