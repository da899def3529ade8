"""The training loop, in no framework's terms. Adapters say what happens, and meters and actions listen."""

from __future__ import annotations

import atexit
from _thread import get_ident
from collections import Counter
from collections.abc import Callable
from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.errors import guarded, report

_RETIRED_AFTER = 10  # steps of another optimizer with none of the leader's; a GAN's critic takes about 5
_READ_AHEAD = 1  # updates whose batches a framework may have drawn before


class Source:
    """Something that batches are drawn from."""

    def __init__(self) -> None:
        self.batches: int | None = None  # in an epoch
        self.drawn = 0  # in this epoch
        self.shards: int | None = None  # how many ranks share out its data, if it says so
        self.passed_at = 0  # the last backward pass before which it was drawn from, and then another source


class Draws:
    """Calls to one source in a row. They were for training if a backward pass follows them."""

    def __init__(self, source: Source, has_gradients: bool, began: float) -> None:
        self.source, self.has_gradients, self.began = source, has_gradients, began
        self.calls = self.samples = 0
        self.began_epoch = self.ended_epoch = False
        self.thread = get_ident()


class Listeners:
    """Functions that are called in turn. One that fails does not keep the rest from hearing."""

    def __init__(self) -> None:
        self._functions: list[Callable[..., None]] = []

    def add(self, function: Callable[..., None], first: bool = False) -> None:
        self._functions.insert(0 if first else len(self._functions), function)

    def remove(self, function: Callable[..., None]) -> None:
        self._functions = [each for each in self._functions if each != function]  # `tell` may be reading it

    def tell(self, *args: Any) -> None:
        for function in self._functions:
            try:
                function(*args)
            except Exception as error:
                report(error)


class Loop:
    def __init__(self) -> None:
        self.steps = self.samples = self.batches = self.skipped = 0  # of this rank
        self.updated_at = 0.0
        self.source: Source | None = None  # the one that training draws from
        self.has_optimizer = False
        self.thread = get_ident()  # the one that trains
        self.backwards = 0
        self.draws_a_batch = 1  # where a Trainer draws each batch several times, and takes a part of it
        self.rows = 0  # the samples of a backward pass, where no source tells
        self.untimed_steps = 0.0  # the first ones, in which the probe has other work
        self.is_in_backward: Callable[[], bool] = bool
        self.dry_wait: float | None = None  # on a device: the seconds of waiting in which it had no work
        self.compile_seconds = 0.0  # after the first update
        self.compiled_steps = self._compiled_at = 0

        # An adapter that knows better replaces these two. They are asked at each survey.
        self.find_ranks: Callable[[], tuple[int, int, int]] = lambda: (0, 1, 1)
        self.steps_left: Callable[[], int | None] = lambda: None
        self.rank, self.processes, self.data_parallel = self.find_ranks()
        self.total_steps: int | None = None

        # At the first step, when the program is done setting itself up; again as its source becomes known.
        self.on_survey = Listeners()
        self.on_step = Listeners()  # an update or a skipped one, with its optimizer or None
        self.on_evaluation = Listeners()  # with its start and its end
        self.on_batch = Listeners()  # with its source, itself, and its samples' indexes or None
        self.on_backward = Listeners()  # before the pass is counted, with its loss
        self.on_optimizer = Listeners()  # each step of any, before it is counted
        self.on_finish = Listeners()

        self._surveyed = 0  # how much was known at the last survey
        self._drawn_at = 0  # the step of the last draw
        self._wait = 0.0
        self._sees_wait = False
        self._draws: Draws | None = None
        self._passed: Counter[Source] = Counter()  # the samples of earlier draws since the last backward pass
        self._work = 0  # backward passes, and the training thread's draws
        self._work_at: dict[int, int] = {}  # at each optimizer's last step
        self._leader: int | None = None  # the optimizer whose steps are the updates
        self._others: dict[int, int] = {}  # the steps of the rest since the leader's last

    @property
    def wait(self) -> float | None:
        """Seconds that training has waited for data. None if another thread draws for it."""
        seconds = self._wait if self.dry_wait is None else self.dry_wait
        return round(seconds, 4) if self._sees_wait else None

    def began_epoch(self, source: Source, began: float, has_gradients: bool) -> None:
        source.drawn = 0
        self._called(source, began, has_gradients).began_epoch = True

    def drew(self, source: Source, began: float, has_gradients: bool, samples: int) -> None:
        draws = self._called(source, began, has_gradients)
        draws.ended_epoch = False
        draws.samples += samples // self.draws_a_batch
        source.drawn += 1
        self._drawn_at = self.steps
        self.batches += source is self.source and has_gradients
        self._work += draws.thread == self.thread

    def ended_epoch(self, source: Source, began: float, has_gradients: bool) -> None:
        self._called(source, began, has_gradients).ended_epoch = True

    def _called(self, source: Source, began: float, has_gradients: bool) -> Draws:
        draws = self._draws
        if draws is None or draws.source is not source or draws.has_gradients != has_gradients:
            self._end_other_draws(began)
            draws = self._draws = Draws(source, has_gradients, began)
        draws.calls += 1
        if draws.thread == self.thread:
            self._wait += clock() - began
        return draws

    def _end_other_draws(self, ended: float) -> None:
        draws, self._draws = self._draws, None
        # A single call is a second training loader's, as under `zip`.
        if draws and draws.calls > 1 and (draws.source is not self.source or not draws.has_gradients):
            self.on_evaluation.tell(draws.began, ended)
            self.milestone("evaluation", ended - draws.began)
        elif draws and draws.samples and (draws.has_gradients or self.source is None):
            self._passed[draws.source] += draws.samples

    def _take_draws(self) -> None:
        draws = self._draws
        if draws is None:
            return
        is_whole_pass = draws.began_epoch and draws.ended_epoch and draws.source.drawn > 1
        if not draws.has_gradients or (is_whole_pass and draws.source is not self.source):
            self._end_other_draws(clock())
            return
        if draws.began_epoch:
            self.milestone("epoch", 0.0)
        if draws.source is not self.source:
            self.batches += draws.source.drawn
        self.source, self._draws = draws.source, None
        self.samples += draws.samples
        self._sees_wait = draws.thread == self.thread

    def milestone(self, name: str, seconds: float, every: float | None = None) -> None:
        if self.steps and self.rank == 0:
            channel.send_once("milestone", name=name, seconds=round(seconds, 3), every=every)

    def compiled(self, began: float) -> None:
        if self.steps:
            self.compile_seconds += clock() - began
            self.compiled_steps += self._compiled_at != self.steps
            self._compiled_at = self.steps

    def backward(self, loss: Any = None) -> None:
        self.on_backward.tell(loss)
        self.thread = get_ident()
        self.backwards += 1
        self._work += 1
        self._take_draws()
        self.samples += self.rows * (self.source is None)
        while self._passed:  # another source is for training too if every pass draws from it
            source, samples = self._passed.popitem()
            self.samples += samples * (source is self.source or source.passed_at == self.backwards - 1)
            source.passed_at = self.backwards
        if not self.has_optimizer:
            self._update(None)

    def made_optimizer(self) -> None:
        self.has_optimizer, self._leader, self._others = True, None, {}  # a new round may bring a new one

    def stepped(self, optimizer: Any) -> None:
        self.on_optimizer.tell(optimizer)
        self.updated(id(optimizer), optimizer)

    def updated(self, key: int, optimizer: Any) -> None:
        """Several optimizers, and one that steps in parts as under ZeRO-3, make one update.

        A draw shows new work too, since a program may run its backward pass where no adapter sees it.
        """
        if self.backwards and self._work_at.get(key) == self._work:
            return
        self._work_at[key] = self._work
        self._others[key] = self._others.get(key, 0) + 1
        if self._leader in (None, key) or self._others[key] > _RETIRED_AFTER:
            self.steps += self._others[key] - 1
            self._leader, self._others = key, {}
            self._take_draws()
            self._update(optimizer)

    def skipped_step(self) -> None:
        self.skipped += 1
        self._end_step(None)

    def _update(self, optimizer: Any) -> None:
        source = self.source
        is_spent = source and self._sees_wait and source.drawn == source.batches
        if is_spent and self.steps - self._drawn_at > _READ_AHEAD:  # its batches are kept, as by `cycle`
            self.samples += round(self.samples / (self.steps - _READ_AHEAD))
        self.steps += 1
        self.updated_at = clock()
        self._end_step(optimizer)

    def _end_step(self, optimizer: Any) -> None:
        source = self.source
        known = 1 + (source is not None) + (source is not None and source.batches is not None)
        if known > self._surveyed:
            self._surveyed = known
            self._survey()
        self.on_step.tell(optimizer)

    def _survey(self) -> None:
        self.rank, self.processes, self.data_parallel = guarded(self.find_ranks)() or (0, 1, 1)
        left = guarded(self.steps_left)()  # with the step that is just ending
        self.total_steps = left and left + max(self.steps - 1, 0)
        self.on_survey.tell()

    def finish(self) -> None:
        if self.steps:
            self._end_other_draws(clock())
            self.on_finish.tell()


loop = Loop()
atexit.register(guarded(loop.finish))
