"""The requests that the fence held back in one trial, and whether the program could not go on for them."""

import re
from collections import Counter

from kubectl_zentune.model import events
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.trial import HeldWrite
from kubectl_zentune.probe.writes import host_and_port

_MOST_ADDRESSES = 100  # a checkpoint may have thousands of files; the rest count under their host
_SAME_MOMENT = 1.0  # seconds by which the times of a log's line and of a record may differ
_DIES_WITHIN = 60.0  # seconds from a failure to the container's exit, with a launcher's clean-up
# A program that asks the same so often and for so long, with no other sign of life, waits for the real reply.
_MOST_RETRIES, _MOST_RETRY_SECONDS = 5, 15.0
_ITS_OWN_FAULT = re.compile(r"(ModuleNotFound|Import|Syntax|Name)Error|command not found|or directory: '/")


class HeldWrites:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._newest: events.Held | None = None  # the latest that was the first of its address
        self._went_on_at = 0.0
        self._retries: list[events.Held] = []

    @property
    def listed(self) -> list[HeldWrite]:
        return [HeldWrite(*request, count) for request, count in self._counts.items()]

    def went_on(self, at: float) -> None:
        self._went_on_at, self._retries = max(at, self._went_on_at), []

    def add(self, event: events.Held) -> Failure | None:
        """A failure if the program is caught in retries."""
        request = (event.method, event.address)
        if request not in self._counts:
            self._newest = event
            if len(self._counts) >= _MOST_ADDRESSES:
                request = (event.method, "/".join([*event.address.split("/")[:3], "*"]))
        self._counts[request] += 1
        self._retries += [event] * event.is_retry
        if len(self._retries) < _MOST_RETRIES or event.at < self._retries[0].at + _MOST_RETRY_SECONDS:
            return None
        return _failure(self._retries[-1], "It asks again and again.")

    def blame(self, failure: Failure | None, at: float) -> Failure | None:
        """A request that the program has come through before is not what it died of."""
        newest = self._newest
        if not (newest and failure and failure.reason == "crashed" and not failure.hint):
            return failure
        is_cause = max(self._went_on_at - _SAME_MOMENT, at - _DIES_WITHIN) <= newest.at
        if not is_cause or _ITS_OWN_FAULT.search(failure.message):
            return failure
        return _failure(newest, failure.message)


def _failure(event: events.Held, then: str) -> Failure:
    host, port = host_and_port(event.address)
    where = host + (f":{port}" if f":{port}" in event.address else "") if ":" in event.address else "*"
    return Failure(
        "held-write",
        f"The program could not go on after {event.method} {event.address} was held back. {then}",
        f"If trials may send that, pass --allow-writes '{where}'. "
        "Otherwise let the program skip it where ZENITH_TUNE_ENABLED is set.",
    )
