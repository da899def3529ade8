"""Judges jobs for the watcher's thread: at once where that is quick, and else beside it, one at a time."""

import json
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Literal

from kubectl_zentune.kube.objects import uid_of
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.process.time_limit import OutOfTimeError, time_limit
from kubectl_zentune.watch.context import WatchContext
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import WatchRule

JUDGING_SECONDS = 15.0
_QUICK_SECONDS = 0.25
_QUICK_BYTES = 20_000  # parsing a text cannot be broken off, so a large job is never tried at once

Judgement = eligibility.AcceptedJob | Literal["suspended"] | Exception


class Judge:
    """All methods are called, and all answers given, on the watcher's thread."""

    def __init__(self, around: WatchContext) -> None:
        self._around = around
        self._pending: dict[str, str] = {}  # by UID: the version that is being judged
        self._work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        threading.Thread(target=self._serve, name="judge", daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return bool(self._pending)

    def judge(self, job: Manifest, rule: WatchRule, answer: Callable[[Judgement], None]) -> None:
        uid, version = uid_of(job), eligibility.version_of(job)
        if self._pending.get(uid) == version:
            return
        self.forget(uid)
        if len(json.dumps([job.get("spec"), job["metadata"].get("annotations")])) <= _QUICK_BYTES:
            judgement = self._within(_QUICK_SECONDS, job, rule)
            if not isinstance(judgement, OutOfTimeError):
                answer(judgement)
                return

        def is_outdated() -> bool:
            return self._pending.get(uid) != version

        def deliver(judgement: Judgement) -> None:
            if not is_outdated():
                self.forget(uid)
                answer(judgement)

        def work() -> None:
            if not is_outdated():
                self._around.post(deliver, self._within(JUDGING_SECONDS, job, rule, is_outdated))

        self._pending[uid] = version
        self._work.put(work)

    def forget(self, uid: str) -> None:
        self._pending.pop(uid, None)

    def close(self) -> None:
        self._pending.clear()
        self._work.put(None)

    def _within(
        self, seconds: float, job: Manifest, rule: WatchRule, is_cancelled: Callable[[], bool] = bool
    ) -> Judgement:
        try:
            with time_limit(seconds, is_cancelled):
                return eligibility.judge(job, rule, self._around.cluster)
        except Exception as error:
            return error

    def _serve(self) -> None:
        for work in iter(self._work.get, None):
            work()
