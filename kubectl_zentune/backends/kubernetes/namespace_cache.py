"""A namespace's trial jobs, pods and warnings, kept current by watches that all studies there share."""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.informer import Informer, Status, under
from kubectl_zentune.kube.pod_status import created_at, event_time, has_labels, labels_of, uid_of
from kubectl_zentune.kube.resources import EVENTS, PODS
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import STUDY_LABEL, Manifest, Resource
from kubectl_zentune.workloads.base import Workload

_MOST_WARNINGS = 200  # for one trial


@dataclass(frozen=True)
class Snapshot:
    """One trial's objects."""

    job: Manifest | None
    pods: list[Manifest]  # oldest first, with the last known state of those that are gone
    gone: frozenset[str]  # the UIDs of pods that no longer exist
    warnings: list[Manifest]  # oldest first
    current: bool = True  # False until the first lists are in, and while a list is read again
    outage: ClusterError | None = None

    @property
    def live_pods(self) -> list[Manifest]:
        return [pod for pod in self.pods if uid_of(pod) not in self.gone]


@dataclass(eq=False)
class _Feed:
    """What one watch has told."""

    informer: Informer = field(init=False)
    items: dict[str, Manifest] = field(default_factory=dict)  # by UID


@dataclass(eq=False)
class Subscription:
    name: str
    pod_labels: str  # select this trial's pods
    has_study_label: bool  # whether its pods do
    jobs: _Feed
    pods: _Feed
    changed: threading.Event = field(default_factory=threading.Event)
    gone: dict[str, Manifest] = field(default_factory=dict)
    warnings: dict[str, Manifest] = field(default_factory=dict)

    def pause(self, seconds: float | None = None) -> None:
        """Until something has changed, or for that long."""
        self.changed.wait(seconds)
        self.changed.clear()

    @property
    def error(self) -> Exception | None:
        """Why a watch that this trial needs has ended."""
        return self.jobs.informer.error or self.pods.informer.error


_views: WeakValueDictionary[tuple[Cluster, str], NamespaceView] = WeakValueDictionary()
_views_lock = threading.Lock()


def view_of(cluster: Cluster, namespace: str) -> NamespaceView:
    with _views_lock:
        return _views.setdefault((cluster, namespace), NamespaceView(cluster, namespace))


class NamespaceView:
    """Its watches run from a study's first `subscribe` until the last study's `release`."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self._namespace = cluster, namespace
        self._lock = threading.Lock()
        self._informer = partial(Informer, cluster, namespace=namespace, deliver=under(self._lock))
        self._feeds: dict[tuple[Resource, str], _Feed] = {}
        self._subscriptions: list[Subscription] = []
        self._studies: set[str] = set()
        self._events: Informer | None = None

    def subscribe(self, study_id: str, trial: Workload, *, adopt: bool) -> Subscription:
        # Some versions of TrainJob cannot label their pods. Such a trial needs a watch of its own.
        labelled = all(STUDY_LABEL in labels_of(pod_set.template) for pod_set in trial.pod_sets())
        with self._lock:
            self._studies.add(study_id)
            jobs = self._feed(trial.resource, STUDY_LABEL)
            pods = self._feed(PODS, STUDY_LABEL if labelled else trial.pod_selector())
            self._subscriptions.append(Subscription(trial.name, trial.pod_selector(), labelled, jobs, pods))
            if adopt:
                self._stop_warnings()  # its warnings have gone by, and a new watch lists them again
            return self._subscriptions[-1]

    def unsubscribe(self, subscription: Subscription) -> None:
        with self._lock:
            self._subscriptions.remove(subscription)
            if not (subscription.has_study_label or self._served_by(subscription.pods)):
                subscription.pods.informer.stop()
                self._feeds.pop((PODS, subscription.pod_labels), None)

    def release(self, study_id: str) -> None:
        with self._lock:
            self._studies.discard(study_id)
            if not self._studies:
                self._stop_warnings()
                while self._feeds:
                    self._feeds.popitem()[1].informer.stop()

    def watch_warnings(self) -> None:
        """Events have no labels, so all of a namespace's are read, and only once a trial is slow to start."""
        with self._lock:
            if self._events is None and self._studies:
                self._events = self._informer(
                    EVENTS, on_change=self._note_warning, field_selector="type=Warning"
                ).start()  # warnings only explain, so a study goes on without the right to read them

    def snapshot(self, subscription: Subscription, job: Manifest) -> Snapshot:
        """What belongs to this very `job`, and not to an earlier one with its name."""
        with self._lock:
            known = (subscription.gone | subscription.pods.items).values()
            pods = [pod for pod in known if has_labels(pod, subscription.pod_labels) and _owns(job, pod)]
            pods.sort(key=created_at)
            uids = {uid_of(job), *map(uid_of, pods)}
            warnings = [e for e in subscription.warnings.values() if _concerns(e, job, uids)]
            return Snapshot(
                job=subscription.jobs.items.get(uid_of(job)),
                pods=pods,
                gone=frozenset(subscription.gone),
                warnings=sorted(warnings, key=event_time),
                current=subscription.jobs.informer.synced and subscription.pods.informer.synced,
                outage=subscription.jobs.informer.outage or subscription.pods.informer.outage,
            )

    def refresh_pods(self, subscription: Subscription) -> None:
        """Ask for a trial's pods, for when the watch may have hung with no sign."""
        feed = subscription.pods
        with self._lock:
            missing = {uid for uid, pod in feed.items.items() if has_labels(pod, subscription.pod_labels)}
        pods = list(self._cluster.list(PODS, self._namespace, subscription.pod_labels))
        with self._lock:
            for pod in pods:
                missing.discard(uid_of(pod))
                feed.informer.keys.add(uid_of(pod))
                self._store(feed, pod)
            for uid in missing:
                self._remove(feed, uid, None)

    def _feed(self, resource: Resource, labels: str) -> _Feed:
        feed = self._feeds.get((resource, labels))
        if feed is None or feed.informer.error:
            feed = self._feeds[resource, labels] = _Feed()
            feed.informer = self._informer(
                resource,
                on_change=partial(self._store, feed),
                on_delete=partial(self._remove, feed),
                on_status=partial(self._wake_all, feed),
                label_selector=labels,
            ).start()
        return feed

    def _served_by(self, feed: _Feed) -> list[Subscription]:
        return [each for each in self._subscriptions if feed in (each.jobs, each.pods)]

    def _stop_warnings(self) -> None:
        if self._events:
            self._events.stop()
        self._events = None

    def _wake_all(self, feed: _Feed, _status: Status) -> None:
        for subscription in self._served_by(feed):
            subscription.changed.set()

    def _concerned(self, feed: _Feed, item: Manifest) -> list[Subscription]:
        if item.get("kind") == "Pod":
            return [each for each in self._served_by(feed) if has_labels(item, each.pod_labels)]
        return [each for each in self._served_by(feed) if each.name == item["metadata"]["name"]]

    def _store(self, feed: _Feed, item: Manifest) -> None:
        uid, concerned = uid_of(item), self._concerned(feed, item)
        store = next((each.gone for each in concerned if uid in each.gone), feed.items)
        if uid not in store or not _is_older(item, store[uid]):
            item["metadata"].pop("managedFields", None)
            store[uid] = item
        for subscription in concerned:
            subscription.changed.set()

    def _remove(self, feed: _Feed, uid: str, last_state: Manifest | None) -> None:
        stored = feed.items.pop(uid, None)
        item = last_state or stored
        if item is None:
            return
        for subscription in self._concerned(feed, item):
            if item.get("kind") == "Pod":
                subscription.gone[uid] = item
            subscription.changed.set()

    def _note_warning(self, event: Manifest) -> None:
        subject = str((event.get("involvedObject") or {}).get("name"))
        for subscription in self._subscriptions:
            if f"{subject}-".startswith(f"{subscription.name}-"):
                subscription.warnings[uid_of(event)] = event
                if len(subscription.warnings) > _MOST_WARNINGS:
                    del subscription.warnings[next(iter(subscription.warnings))]
                subscription.changed.set()


def _is_older(item: Manifest, than: Manifest) -> bool:
    first, second = (str(each["metadata"].get("resourceVersion")) for each in (item, than))
    return first.isdecimal() and second.isdecimal() and int(first) < int(second)


def _owns(job: Manifest, pod: Manifest) -> bool:
    for owner in pod["metadata"].get("ownerReferences") or []:
        if owner.get("controller"):  # the job itself, or a child of it whose UID we do not know
            return (
                owner["uid"] == uid_of(job)
                if owner["kind"] == job["kind"]
                else created_at(pod) >= created_at(job)
            )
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
