"""How much work a trial's step holds, as a multiple of the baseline's. Times compare only for the same work.

The evidence is the samples and real tokens that the probe counted, the job's own length in steps, and a
printed rate of samples or tokens set against the clock.
"""

from kubectl_zentune.model.work import Timing

SAME_LENGTH = 1.02  # a last batch that is dropped or padded changes a job's length by less than this factor
LONGER = 1.15  # a step that holds more work takes at least this much longer, which noise does not
FULLER = 1.25  # tokens are counted in only some batches, so their mean is known no better
MUCH_SLOWER = 0.75  # a rate that only leaves out the wait for data does not fall this far when the wait ends


def step_size(own: Timing, base: Timing, may_resize: bool, rate_gain: float | None) -> float | None:
    """None if a knob may resize the steps and nothing shows by how much.

    `rate_gain` is the ratio of the two runs' printed rates, where those count samples or tokens.
    """
    slowdown = _ratio(own.step_seconds, base.step_seconds)
    counted = _ratio(own.step_samples, base.step_samples)
    printed = rate_gain and slowdown and rate_gain * slowdown
    by_length = _ratio(base.length, own.length) or 1.0
    if by_length < 1 / SAME_LENGTH:
        return min(by_length, counted or 1.0)  # more steps are always more time
    if by_length > SAME_LENGTH:
        # Fewer steps may be less work. Each must be seen to hold more: in tokens, or else by its time.
        if counted and (fuller := packing(own, base)):
            return by_length if counted * fuller * FULLER > by_length else counted * fuller
        if printed and not counted:
            return min(by_length, max(printed, 1.0))
        if (slowdown or 0.0) > LONGER * (counted or 1.0) or (may_resize and not counted):
            return by_length
        return min(by_length, counted or 1.0)
    if counted:
        return counted
    if printed and rate_gain and (may_resize or (printed < 1 and rate_gain < MUCH_SLOWER)):
        return printed  # only then, since a wait that the rate leaves out looks like a larger step
    return None if may_resize and not (own.epoch_steps and base.epoch_steps) else 1.0


def packing(own: Timing, base: Timing) -> float | None:
    """How many times as many real tokens a sample has, if it clearly has more."""
    ratio = _ratio(own.sample_tokens, base.sample_tokens)
    return ratio if ratio and ratio > FULLER else None


def _ratio(one: float | None, other: float | None) -> float | None:
    return one / other if one and other else None
