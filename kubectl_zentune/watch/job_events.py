"""Tells a job's owner what became of it, through Kubernetes Events on the job."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from kubectl_zentune.kube.errors import CancelledError, is_denial, is_outage, retry_until_answered
from kubectl_zentune.kube.objects import EVENTS
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.masking import printable
from kubectl_zentune.model.units import format_stamp
from kubectl_zentune.watch.context import WatchContext
from kubectl_zentune.watch.state import JobRecord
from kubectl_zentune.workloads.kinds import kind_named

_KINDS = {
    "running": ("Normal", "TuningStarted"),
    "finished": ("Normal", "TuningFinished"),
    "failed": ("Warning", "TuningFailed"),
    "skipped": ("Warning", "TuningSkipped"),
}
_LONGEST = 1000  # bytes; the API allows 1024
_LAST_WORDS_SECONDS = 10.0


def event_for(record: JobRecord, now: float) -> Manifest:
    """Its name follows from what it says, so that a restart cannot say it twice."""
    level, reason = _KINDS[record.status]
    text = " ".join(printable(record.message).split())
    digest = hashlib.sha256(f"{record.uid} {reason} {text}".encode()).hexdigest()[:16]
    stamp = format_stamp(now)
    subject = {"kind": record.kind, "namespace": record.namespace, "name": record.name, "uid": record.uid}
    return {
        "metadata": {"name": f"{record.name[:200].rstrip('.-')}.{digest}", "namespace": record.namespace},
        "involvedObject": {"apiVersion": kind_named(record.kind).resource.api_version, **subject},
        "type": level,
        "reason": reason,
        "message": text.encode()[:_LONGEST].decode(errors="ignore"),
        "source": {"component": "kubectl-zentune"},
        "firstTimestamp": stamp,
        "lastTimestamp": stamp,
        "count": 1,
    }


class Announcer:
    """Posts from a thread of its own. `told` is called on the watcher's."""

    def __init__(self, around: WatchContext, told: Callable[[JobRecord], None]) -> None:
        self._around, self._cluster, self._told = around, around.cluster, told
        self._queue: SimpleQueue[JobRecord | None] = SimpleQueue()
        self._given_up = threading.Event()
        self._denied_in: set[str] = set()
        self._thread = threading.Thread(target=self._serve, name="announcer", daemon=True)
        self._thread.start()

    def announce(self, record: JobRecord) -> None:
        self._queue.put(replace(record))

    def close(self) -> None:
        """What is left after a short wait is posted on the next start."""
        self._queue.put(None)
        self._thread.join(_LAST_WORDS_SECONDS)
        self._given_up.set()

    def _serve(self) -> None:
        with suppress(CancelledError):
            for record in iter(self._queue.get, None):
                if self._given_up.is_set():
                    return
                retry_until_answered(partial(self._post, record), self._given_up)

    def _post(self, record: JobRecord) -> None:
        try:
            self._cluster.create(EVENTS, record.namespace, event_for(record, self._cluster.now()))
        except ClusterError as error:
            if is_outage(error):
                raise
            if is_denial(error) and record.namespace not in self._denied_in:
                self._denied_in.add(record.namespace)
                text = f"You may not create events in {record.namespace}, so its jobs' owners are not told."
                self._around.post(self._around.listener.event, "warning", "", text)
            if error.status != 409:
                return
        self._around.post(self._told, record)
