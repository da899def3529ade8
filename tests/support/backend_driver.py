"""Drives a backend by hand, as the study loop would."""

import queue
import secrets

from kubectl_zentune.backends.base import TrialRun
from kubectl_zentune.backends.kubernetes.backend import KubernetesBackend
from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.events import Broken, Waiting
from kubectl_zentune.model.jobs.trial import TrialIdentity
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.kinds import kind_named
from kubectl_zentune.workloads.trials import as_trial, trial_name
from tests.support.builders import pytorchjob

KIND = kind_named("pytorchjob")
STUDY_ID = "0123456789abcdef"


class Driver:
    def __init__(self, backend, folder, namespace=None, study_id=STUDY_ID):
        self.backend, self._folder, self._namespace, self._study_id = backend, folder, namespace, study_id
        self._events = queue.SimpleQueue()
        self.emit = self._events.put
        self._count = 0

    @classmethod
    def on_cluster(cls, namespace, folder, cluster=None, **options):
        cluster, study_id = cluster or connect(ConnectionOptions(namespace.kubeconfig)), secrets.token_hex(8)
        backend = KubernetesBackend(cluster, namespace.name, study_id, KIND, **options)
        return cls(backend, folder, namespace.name, study_id)

    def trial(self, script, **fields):
        self._count += 1
        job = KIND(pytorchjob(script, **fields))
        name = trial_name(job, "study", self._study_id, self._count)
        identity = TrialIdentity(
            name=name,
            source="job",
            namespace=self._namespace,
            study_id=self._study_id,
            number=self._count,
            env={},
        )
        (self._folder / name).mkdir()
        return TrialRun(
            as_trial(job, identity, Protection()), self._folder / name, Objective("loss", "minimize")
        )

    def next_event(self):
        event = self._events.get(timeout=120)
        if isinstance(event, Broken):
            raise event.error
        return event

    def events_until(self, kind):
        """The events up to the next of this kind, less the waits, of which there may be any number."""
        events = []
        while not (events and isinstance(events[-1], kind)):
            event = self.next_event()
            events += [] if isinstance(event, Waiting) else [event]
        return events
