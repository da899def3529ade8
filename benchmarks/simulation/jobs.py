"""Turns a model of training speed into noisy runs."""

import dataclasses
import itertools
import math
from collections.abc import Callable

from kubectl_zentune.model.events import Failure, Reading
from tests.support.simulated import Script

FLAG = [False, True]
NEAR = 1.05
START_UP_NOISE = 0.1


@dataclasses.dataclass(frozen=True)
class Landscape:
    """What `Job` reads of a model. Both kinds of noise are the sigma of a lognormal factor."""

    space: dict  # each knob's values
    default: dict
    seconds_per_sample: Callable  # of a point, or None where it runs out of memory
    startup_seconds: float
    samples: float
    steps: float  # with the default settings
    run_noise: float
    step_noise: float
    warmup_steps: int = 5
    warmup_slowdown: float = 3.0


def powers(low, high):
    """`low`, and its doublings up to `high`."""
    return [low << shift for shift in range((high // low).bit_length())]


def landscape(pace, start_up, noise, **knobs):
    """Knobs are (default, values). The default settings train for 15 minutes, in 3,000 steps."""
    default = {name: own for name, (own, _) in knobs.items()}
    space = {name: list(values) for name, (_, values) in knobs.items()}
    return Landscape(space, default, pace, start_up, round(900 / pace(default)), 3000, noise, 0.08)


class Job:
    """`log_every` steps make one line of the log. The very first run is `cold` times slower."""

    def __init__(self, model, log_every=1, cold=1.0):
        self.model, self.log_every, self.cold = model, log_every, cold
        self.shorter = None  # the job that this one begins as
        points = (
            dict(zip(model.space, values, strict=True)) for values in itertools.product(*model.space.values())
        )
        self.best = min(filter(None, map(model.seconds_per_sample, points)))

    def lasting(self, seconds):
        """The same job with so many steps that the default settings train for `seconds`."""
        model = self.model
        factor = seconds / (model.samples * model.seconds_per_sample(model.default))
        job = Job(dataclasses.replace(model, samples=model.samples * factor, steps=model.steps * factor))
        job.shorter = self if factor >= 1 else None
        return job

    def is_near_best(self, params):
        """By the noise-free model. A knob that is left out stays as the job has it."""
        pace = self.model.seconds_per_sample(self.model.default | (params or {}))
        return pace is not None and pace <= NEAR * self.best

    def _samples_per_step(self, params):
        model = self.model
        growth = math.prod(params[n] / model.default[n] for n in ("batch", "replicas") if n in params)
        return model.samples / model.steps * growth

    def run(self, params, rng, *, prints_speed, is_first=False):
        """It prints either its samples per second as it goes, or its training time at the end."""
        model, params = self.model, self.model.default | params
        start_up = model.startup_seconds * rng.lognormvariate(0, START_UP_NOISE)
        pace = model.seconds_per_sample(params)
        if pace is None:
            return Script(start_up, failure=Failure("oom-gpu", "CUDA out of memory."))
        work = self._samples_per_step(params)
        step = work * pace * rng.lognormvariate(0, model.run_noise) * (self.cold if is_first else 1)
        steps = max(1, round(model.samples / work))
        if prints_speed:
            script = Script(math.inf)
            script.samples = self._lines(script, start_up, step, steps, work, rng)
            return script
        warm_up = min(steps, model.warmup_steps) * (model.warmup_slowdown - 1)
        training = step * (model.samples / work + warm_up + rng.gauss(0, model.step_noise * math.sqrt(steps)))
        return Script(start_up + training, [(start_up + training, training)])

    def _lines(self, script, now, step, steps, work, rng):
        model, lap = self.model, now
        for number in range(1, steps + 1):
            slowdown = model.warmup_slowdown if number <= model.warmup_steps else 1
            now += step * slowdown * rng.lognormvariate(0, model.step_noise)
            if number % self.log_every == 0:
                yield now, Reading("samples_per_second", self.log_every * work / (now - lap), number)
                lap = now
        script.seconds = now
