"""Has the Hugging Face Trainer evaluate and save early, so that a long run sees what those cost."""

from __future__ import annotations

import os
from typing import Any

from kubectl_zentune.probe.actions.answers import answer
from kubectl_zentune.probe.adapters.trainers import while_alive
from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.orders import order
from kubectl_zentune.probe.protocol import SAVE_AFTER

_SOON = 2  # times the steps so far; what is due by then need not be brought forward
_MILESTONES = {"eval": "evaluation", "save": "checkpoint"}


class Schedule:
    def __init__(self) -> None:
        self._order = order("bring_forward")
        self._due = {self._order["at"]: "eval", self._order["at"] + SAVE_AFTER: "save"}
        self._asked: tuple[str, float, float] | None = None  # its kind, its usual interval, and when

    def stepped(self, trainer: Any) -> None:
        if self._asked:
            kind, every, asked_at = self._asked
            if loop.updated_at == asked_at:
                return  # a skipped step
            loop.milestone(_MILESTONES[kind], loop.updated_at - asked_at, every)
            self._asked = None
        if loop.steps in self._due:
            self._ask(trainer, self._due.pop(loop.steps))

    def _ask(self, trainer: Any, kind: str) -> None:
        every = _interval(trainer, kind)
        if every is None or every <= _SOON * loop.steps:
            return
        saves = kind == "save" or trainer.args.save_strategy == "best"  # which saves after an evaluation
        refusal = self._why_not_save(trainer.args) if saves else None
        answer(f"bring_forward.{_MILESTONES[kind]}", refusal)
        if refusal:
            return
        if saves:
            trainer.args.save_total_limit = None  # so that no older checkpoint is deleted
        setattr(trainer.control, "should_save" if kind == "save" else "should_evaluate", True)
        self._asked = (kind, every, loop.updated_at)

    def _why_not_save(self, args: Any) -> str | None:
        if not self._order["save"]:
            return "trials may write to the job's own volumes or to other hosts"
        own = order("own_folder")  # on the local backend, where nothing else is read-only
        if own and not (os.path.realpath(args.output_dir) + os.sep).startswith(own + os.sep):
            return "the checkpoint would be written outside the trial's own folder"
        return None


def _interval(trainer: Any, kind: str) -> Any:
    """The steps between two evaluations or saves of a real run. None if it has none."""
    args, state = trainer.args, trainer.state
    strategy = getattr(args, f"{kind}_strategy", None) or args.evaluation_strategy
    if strategy == "steps":
        return min(getattr(state, f"{kind}_steps", None) or getattr(args, f"{kind}_steps"), state.max_steps)
    return state.max_steps / max(state.num_train_epochs, 1) if strategy == "epoch" else None


def steer_trainer(module: Any) -> None:
    schedule = Schedule()

    def began(trainer: Any, *_args: Any, **_kwargs: Any) -> None:
        loop.on_step.add(while_alive(trainer, schedule.stepped), first=True)

    observe(module.Trainer, "train", before=began)
