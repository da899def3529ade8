"""Training programs as the logs that they print, for studies in simulated time."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from kubectl_zentune.model.events import Failure, Reading
from tests.support.simulated import Script

FORMS = {
    "rate": "step {step}/{total} loss={loss} samples_per_second={rate:.1f}\n",
    "rate, no total": "step {step} loss={loss} samples_per_second={rate:.1f}\n",
    "rate, no counter": "loss={loss} samples_per_second={rate:.1f}\n",
    "time": "step {step}/{total} loss={loss} step_time={took:.4f}\n",
    "counter": "step {step}/{total} loss={loss}\n",
    "bar": "\r 50%|#| {step}/{total} [{clock}<00:01, {steps_a_second:.2f}it/s, loss={loss}]\r",
}


def nothing(step):
    return 0.0


@dataclass(frozen=True)
class Program:
    """The functions are of a step's number. The printed speed covers `step_seconds` and `drag` alone."""

    step_seconds: float = 0.1
    total: int = 5000
    batch: int = 32
    start_up: float = 1.0
    drag: Callable = nothing  # seconds more inside the step
    stall: Callable = nothing  # seconds before the step
    says: Callable = lambda step: ""  # text, a Reading of the probe's, or a Failure, after the step
    loss: Callable = lambda step: 0.5
    ends_at: int | None = None  # short of its total
    form: str = "rate"
    log_every: int = 1
    noise: float = 0.02

    def whole_seconds(self):
        """Of a run without noise."""
        extra = sum(self.drag(step) + self.stall(step) for step in range(1, self.total + 1))
        return self.start_up + self.total * self.step_seconds + extra

    def script(self, seed=0, slowness=1.0):
        return Script(0, lines=self._lines(random.Random(seed), slowness))

    def _lines(self, rng, slowness):
        now = began = self.start_up * slowness
        for step in range(1, (self.ends_at or self.total) + 1):
            took = (self.step_seconds + self.drag(step)) * slowness * rng.lognormvariate(0, self.noise)
            now += self.stall(step) * slowness + took
            if step % self.log_every == 0:
                clock = "{:02}:{:02}".format(*divmod(int(now - began), 60))
                figures = {
                    "rate": self.batch / took,
                    "took": took,
                    "steps_a_second": 1 / took,
                    "clock": clock,
                }
                yield (
                    now,
                    FORMS[self.form].format(step=step, total=self.total, loss=self.loss(step), **figures),
                )
            yield now, self._progress(step, now)
            said = self.says(step)
            if said:
                yield now, said

    def _progress(self, step, now):
        """As the probe sends it. It knows the job's length where the job's own lines do."""
        total = self.total if "{total}" in FORMS[self.form] else None
        counts = {"steps": step, "batches": step, "samples": step * self.batch, "total_steps": total}
        return {
            "v": 2,
            "kind": "progress",
            "sender": "1",
            "clock": now,
            "ago": 0,
            "skipped": 0,
            "wait": 0,
        } | counts


def every(period, seconds):
    """A stall after each `period` steps."""
    return lambda step: seconds if step > 1 and step % period == 1 else 0.0


def crash_at(last, reason="oom-gpu"):
    return lambda step: Failure(reason, "It ran out of memory.") if step == last else ""


def memory(used):
    """Reports `used(step)` bytes, as the probe does."""
    return lambda step: Reading("memory" if step % 10 else "peak_memory", used(step)) if step % 5 == 0 else ""
