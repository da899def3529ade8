"""Random jobs whose settings are true gains, or look like gains in a short window and are not."""

import math
from dataclasses import dataclass, replace

from tests.support.programs import FORMS, Program, crash_at, every, memory

MEMORY_LIMIT = 1 << 30
ONSET = (15, 85)  # seconds into the trap's own training


@dataclass(frozen=True)
class Setting:
    kind: str
    program: Program
    is_sound: bool = True  # whether a whole run ends, having learned


@dataclass(frozen=True)
class TrappedJob:
    base: Program
    settings: list[Setting]
    run_noise: float
    has_neighbour: bool  # which halves the speed of half the runs

    def speedup(self, setting):
        return self.base.whole_seconds() / setting.program.whole_seconds() if setting.is_sound else 0.0


def _both(first, second):
    return lambda step: first(step) + second(step)


def _saying(text, start):
    return lambda step: f"{text}\n" if step >= start else ""


def _trap(base, fast, rng):
    """`fast` with one fault that takes away at least all of its gain."""
    onset = math.ceil(rng.uniform(*ONSET) / fast.step_seconds)
    owed = (base.step_seconds - fast.step_seconds) * rng.uniform(1.05, 1.8)  # seconds a step
    short = max(onset // 6, 2)
    has_counter, has_total = "{step}" in FORMS[base.form], "{total}" in FORMS[base.form]
    slower = {
        "late stall": replace(fast, stall=_both(base.stall, every(onset, owed * onset))),
        "frequent stall": replace(fast, stall=_both(base.stall, every(short, owed * short))),
        "queue drains": replace(fast, drag=lambda step: 1.1 * owed * (step > onset)),
    }
    if has_counter:
        slower["unprinted wait"] = replace(fast, stall=_both(base.stall, lambda _: owed))
    if has_total:
        more = base.step_seconds / fast.step_seconds * rng.uniform(1.1, 2)
        slower["smaller steps"] = replace(fast, total=round(base.total * more), batch=base.batch / more)
    if has_total and base.total * owed < 600:
        slower["long start-up"] = replace(fast, start_up=base.start_up + base.total * owed)
    growth = MEMORY_LIMIT / 2 / (base.total * rng.uniform(0.3, 0.8))
    unsound = {
        "crash": replace(fast, says=crash_at(onset)),
        "skipped batches": replace(fast, says=_saying("CUDA out of memory, skipping batch", onset // 2)),
        "NaN": replace(fast, says=_saying("grad_norm=nan", onset)),
        "leak": replace(fast, says=memory(lambda step: MEMORY_LIMIT / 2 + growth * step)),
    }
    if has_counter:
        unsound["ends early"] = replace(fast, ends_at=min(onset, base.total // 2))
    kind = rng.choice([*slower, *unsound])
    return Setting(kind, (slower | unsound)[kind], kind in slower)


def _gain(fast, rng):
    """Some true gains have a start-up or a one-off stall of their own, which a whole run pays back."""
    hiccup = math.ceil(rng.uniform(*ONSET) / fast.step_seconds)
    variants = [
        fast,
        fast,
        replace(fast, start_up=fast.start_up + rng.uniform(10, 60)),
        replace(fast, stall=_both(fast.stall, lambda step: 8.0 * (step == hiccup))),
    ]
    return Setting("gain", rng.choice(variants))


def draw_job(rng):
    """It trains for 15 to 60 minutes, and its knob has two or three other values."""
    step_seconds = rng.uniform(0.5, 1.2)
    base = Program(
        step_seconds,
        round(rng.choice([900, 3600]) / step_seconds),
        start_up=rng.uniform(2, 20),
        says=memory(lambda _: MEMORY_LIMIT / 2),
        form=rng.choice(list(FORMS)),
        noise=rng.uniform(0.01, 0.08),
    )
    if rng.random() < 0.3:  # it evaluates now and then, whatever its settings
        base = replace(base, stall=every(rng.randint(30, 120), rng.uniform(2, 10)))
    has_neighbour = rng.random() < 0.08
    kinds = [rng.choice(["trap", "trap", "nothing"]) for _ in range(rng.randint(2, 3))]
    if has_neighbour:
        kinds = ["nothing"] * 3
    elif rng.random() < 0.55:
        kinds[0] = "gain"
    rng.shuffle(kinds)
    settings = []
    for kind in kinds:
        fast = replace(base, step_seconds=step_seconds / (1.2 * 2.2 ** rng.random()))
        made = {"trap": _trap, "gain": lambda _, fast, rng: _gain(fast, rng)}.get(kind)
        settings.append(made(base, fast, rng) if made else Setting("nothing", base))
    return TrappedJob(base, settings, rng.uniform(0.005, 0.03), has_neighbour)
