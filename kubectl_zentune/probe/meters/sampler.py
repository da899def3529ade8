"""Where the time goes. A thread looks at the training thread's stack, and at the device's queue.

While the device has work, the time is that of the phase which it works on. Only while it has none does the
host's stack count. Each record has the time since the last, so a lost one only makes the sample smaller.
"""

from __future__ import annotations

import gc
import os
from collections import Counter
from collections.abc import Callable
from time import monotonic as clock
from time import sleep
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import gauges, stacks
from kubectl_zentune.probe.meters.threads import start_thread
from kubectl_zentune.probe.protocol import LOOK_EVERY

_GOLDEN = 0.618034  # spreads the looks within their intervals, so that they keep in time with no loop
_MOST_WAITING = 20_000  # samples with no update, in a process that does not train or no longer does
_COUNTED = ("evaluation", "checkpoint")  # in how many steps they come
_NOT_EVALUATION = ("checkpoint", "garbage-collection", "recompiling")


class Sampler:
    def __init__(self) -> None:
        # Adapters set these.
        self.device_phase: Callable[[str], str | None] = lambda _label: None  # None while it has no work
        self.is_exchanging = False  # the backward pass has its gradients, and waits for the other ranks'
        self.on_look: Callable[[], None] = lambda: None
        self.counts: Any = Counter()  # since the last record
        self.facts: dict[str, Any] = {}  # which each record repeats

        self._waiting: list[list[Any]] = []  # samples, since an evaluation is known only at its end
        self._spent: Any = Counter()
        self._began, self._steps = clock(), 0
        self._process = 0

    def start(self, *_args: Any) -> None:
        if self._process != os.getpid():  # a forked rank has no threads
            self._process = os.getpid()
            start_thread(self._run)

    def _run(self) -> None:
        origin = due = clock()
        looks, look = 0, guarded(self._look)
        while True:
            sleep(max(due - clock(), 0))
            # A call that holds the interpreter's lock makes this late, and is charged for each missed look.
            now, before = clock(), looks
            while due <= now:
                looks += 1
                due = origin + LOOK_EVERY * (looks + looks * _GOLDEN % 1)
            look(now, LOOK_EVERY * (looks - before))

    def _look(self, now: float, seconds: float) -> None:
        label, call, place, caller = stacks.read(loop.thread)
        if label == "backward" and self.is_exchanging:
            label = "communication"
        phase = self.device_phase(label)
        if phase:
            self.counts["busy"] += seconds
            if call != "host-sync":
                call, place = "", caller if phase == label else None
        elif label == "input" and loop.source:
            if loop.source.drawn in (0, loop.source.batches):
                call = "epoch-start"
            if loop.dry_wait is not None:
                loop.dry_wait += seconds
        self.on_look()
        self._waiting.append([now, seconds, phase or label, call, place, caller, loop.steps])
        if len(self._waiting) > _MOST_WAITING:
            self._settle()

    def evaluated(self, began: float, ended: float) -> None:
        for sample in self._waiting:
            if began <= sample[0] <= ended and sample[2] not in _NOT_EVALUATION:
                sample[2:5] = "evaluation", "", sample[5]

    def _settle(self) -> None:
        samples, self._waiting = self._waiting, []
        for _, seconds, label, call, place, *_ in samples:
            self._spent[label, call, place] += seconds
        self.counts.update(
            label for label, _ in {(each[2], each[6]) for each in samples} if label in _COUNTED
        )

    def send(self) -> None:
        """The first record is of the start-up."""
        if _collecting not in gc.callbacks:  # in the start-up, a collection is part of what it interrupts
            gc.callbacks.append(_collecting)
        self._settle()
        spots: list[list[Any]] = []
        rest: Any = Counter()
        room = channel.FIELD_BYTES * 2 // 3
        for (label, call, place), seconds in self._spent.most_common():
            spot = [label, call, *stacks.shown(place), round(seconds, 3)]
            room -= len(channel.to_json(spot))
            if room > 0:
                spots.append(spot)
            else:
                rest[label] += seconds
        spots += [[label, "", None, None, round(seconds, 3)] for label, seconds in rest.items()]
        now, is_startup = clock(), not self._steps
        fields: dict[str, Any] = {"rank": loop.rank, "seconds": round(now - self._began, 3), "spots": spots}
        fields.update(counts={**self.counts, "steps": loop.steps - self._steps}, facts=self.facts)
        if (is_startup and loop.rank) or channel.send_total("time", is_startup=is_startup, **fields):
            self._began, self._steps = now, loop.steps
            self._spent.clear()
            self.counts.clear()


def _collecting(_phase: str, _info: Any) -> None:
    """A collection holds the interpreter's lock, so a look that waited for it finds this frame."""


sampler = Sampler()
stacks.label_function(_collecting.__code__, "garbage-collection")
loop.on_survey.add(sampler.start)
loop.on_evaluation.add(sampler.evaluated)
gauges.on_report.add(sampler.send)
sampler.start()
