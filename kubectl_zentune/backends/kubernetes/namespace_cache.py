"""A trial's job, pods and warnings, kept current by watches that all studies in its namespace share."""

from __future__ import annotations

import re
import threading
import time
from dataclasses import dataclass

from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.informer import Informer, under
from kubectl_zentune.kube.objects import EVENTS, PODS, created_at, event_time, has_labels, labels_of, uid_of
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import STUDY_LABEL, Manifest, Resource
from kubectl_zentune.workloads.base import Workload

_MOST_WARNINGS = 200  # for one trial

Scope = tuple[Cluster, str, Resource, str]  # with a namespace, and the label that the objects have

_lock = threading.Lock()  # for all that is in this module
_watches: dict[Scope, _Watch] = {}
_views: list[TrialView] = []


@dataclass(frozen=True)
class Snapshot:
    """One trial's objects."""

    job: Manifest | None  # None if it is gone, or has not been heard of
    pods: list[Manifest]  # oldest first, with the last known state of those that are gone
    gone: frozenset[str]  # the UIDs of what no longer exists
    warnings: list[Manifest]  # oldest first
    current: bool = True  # False until the first lists are in, and while a list is read again
    outage: ClusterError | None = None
    listed_at: float = 0.0  # if it is current, it has all from before this time, even if a watch has hung

    @property
    def live_pods(self) -> list[Manifest]:
        return [pod for pod in self.pods if uid_of(pod) not in self.gone]


class _Watch:
    """Passes each object on to the views in its scope. It runs until the last of its `studies` has ended."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.studies: set[str] = set()
        self._start(set())

    def list_again(self) -> None:
        if self.studies:
            self.informer.stop()
            self._start(self.informer.keys)

    def _start(self, known: set[str]) -> None:
        cluster, namespace, resource, label = self._scope
        self.listed_at = time.monotonic()
        self.informer = Informer(
            cluster,
            resource,
            namespace,
            under(_lock),
            on_change=self._put,
            on_delete=self._drop,
            on_status=self._wake,
            keys=known,
            label_selector=label,
            field_selector="type=Warning" if resource == EVENTS else "",
        ).start()

    def _views(self) -> list[TrialView]:
        return [view for view in _views if self._scope in view.scopes]

    def _put(self, item: Manifest) -> None:
        for view in self._views():
            view.put(item)

    def _drop(self, uid: str, last_state: Manifest | None) -> None:
        for view in self._views():
            view.drop(uid, last_state)

    def _wake(self, _status: object) -> None:
        for view in self._views():
            view.changed.set()


def release_watches(study_id: str) -> None:
    with _lock:
        for scope, watch in list(_watches.items()):
            watch.studies.discard(study_id)
            if not watch.studies:
                _watches.pop(scope).informer.stop()


def pod_label(trial: Workload) -> str:
    """One that its pods have, and few others. Some versions of TrainJob cannot give their pods ours."""
    has_ours = all(STUDY_LABEL in labels_of(pod_set.template) for pod_set in trial.pod_sets())
    return STUDY_LABEL if has_ours else trial.pod_selector().partition("=")[0]


class TrialView:
    """Make it before the job is created, so that it hears all."""

    def __init__(self, cluster: Cluster, namespace: str, study_id: str, trial: Workload, adopt: bool) -> None:
        self._study_id, self._name, self._pod_labels = study_id, trial.name, trial.pod_selector()
        self._objects: dict[str, Manifest] = {}  # by UID: the jobs with its name, and their pods
        self._gone: set[str] = set()
        self._warnings: dict[str, Manifest] = {}
        self.changed = threading.Event()
        watched = (trial.resource, STUDY_LABEL), (PODS, pod_label(trial)), (EVENTS, "")
        self.scopes: list[Scope] = [(cluster, namespace, *each) for each in watched]
        with _lock:
            _views.append(self)
            for watch in filter(None, map(_watches.get, self.scopes)):
                # An adopted trial's objects have gone by already. Warnings that were refused stay so.
                if adopt or (watch.informer.error and watch.informer.resource != EVENTS):
                    watch.list_again()
            self._jobs, self._pods = map(self._join, self.scopes[:2])

    def _join(self, scope: Scope) -> _Watch:
        watch = _watches[scope] = _watches.get(scope) or _Watch(scope)
        watch.studies.add(self._study_id)
        return watch

    def watch_warnings(self) -> None:
        """Events have no labels, so all of a namespace's are read, and only once a trial is slow to start.

        They only explain, so a study goes on without the right to read them.
        """
        with _lock:
            if self._study_id in self._jobs.studies:
                self._join(self.scopes[2])

    def close(self) -> None:
        with _lock:
            _views.remove(self)

    def pause(self, seconds: float) -> None:
        """Until something has changed, or for that long."""
        self.changed.wait(seconds)
        self.changed.clear()

    @property
    def error(self) -> Exception | None:
        """Why a watch that this trial needs has ended."""
        return self._jobs.informer.error or self._pods.informer.error

    def doubt(self, since: float) -> None:
        """A watch can hang with no sign. This has the objects listed again, if that was last done before."""
        with _lock:
            for watch in (self._jobs, self._pods):
                is_quiet = watch.informer.synced and not (watch.informer.outage or watch.informer.error)
                if is_quiet and watch.listed_at < since <= time.monotonic():
                    watch.list_again()

    def snapshot(self, job: Manifest) -> Snapshot:
        """What belongs to this very `job`, and not to an earlier one with its name."""
        with _lock:
            pods = [each for each in self._objects.values() if each["kind"] == "Pod" and _owns(job, each)]
            uids = {uid_of(job), *map(uid_of, pods)}
            warnings = [event for event in self._warnings.values() if _concerns(event, job, uids)]
            return Snapshot(
                job=None if uid_of(job) in self._gone else self._objects.get(uid_of(job)),
                pods=sorted(pods, key=created_at),
                gone=frozenset(self._gone),
                warnings=sorted(warnings, key=event_time),
                current=self._jobs.informer.synced and self._pods.informer.synced,
                outage=self._jobs.informer.outage or self._pods.informer.outage,
                listed_at=min(self._jobs.listed_at, self._pods.listed_at),
            )

    def put(self, item: Manifest) -> None:
        if item["kind"] == "Event":
            subject = (item.get("involvedObject") or {}).get("name")
            is_own, store = f"{subject}-".startswith(f"{self._name}-"), self._warnings
        elif item["kind"] == "Pod":
            is_own, store = has_labels(item, self._pod_labels), self._objects
        else:
            is_own, store = item["metadata"]["name"] == self._name, self._objects
        if is_own:
            store[uid_of(item)] = item
            if len(self._warnings) > _MOST_WARNINGS:
                del self._warnings[next(iter(self._warnings))]
            self.changed.set()

    def drop(self, uid: str, last_state: Manifest | None) -> None:
        if last_state:
            self.put(last_state)
        if uid in self._objects:
            self._gone.add(uid)
            self.changed.set()


def _owns(job: Manifest, pod: Manifest) -> bool:
    for owner in pod["metadata"].get("ownerReferences") or []:
        if owner.get("controller"):  # the job itself, or a child of it whose UID we do not know
            is_job = owner["kind"] == job["kind"]
            return owner["uid"] == uid_of(job) if is_job else created_at(pod) >= created_at(job)
    return False


def _concerns(event: Manifest, job: Manifest, uids: set[str]) -> bool:
    subject, name = event["involvedObject"], re.escape(job["metadata"]["name"])
    if subject.get("uid") in uids:
        return True
    if subject.get("kind") in ("Pod", job["kind"]):
        return False
    # A child, such as a JobSet or PodGroup with the job's name, or a batch Job named <job>-<set>-<index>.
    is_child = re.fullmatch(rf"{name}(-[a-z][-a-z0-9]*-\d+)?", subject["name"])
    return bool(is_child) and event_time(event) >= created_at(job)
