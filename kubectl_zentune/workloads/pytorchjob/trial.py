"""A PyTorchJob's copies: the clean clone, the trial, and the job that `export` prints."""

from __future__ import annotations

import re
from collections.abc import Sequence

from kubectl_zentune.isolation.isolate import Isolation
from kubectl_zentune.isolation.rendezvous import Hosts, with_hosts_renamed
from kubectl_zentune.isolation.volumes import check_protection
from kubectl_zentune.model.manifests import all_containers, copied, dig, overwrite, section
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.trial import TrialIdentity
from kubectl_zentune.pods.kueue import authored_template, submitted_pod
from kubectl_zentune.pods.metadata import (
    authored_metadata,
    export_metadata,
    label_variable,
    queue_of,
    trial_metadata,
)
from kubectl_zentune.workloads.base import IsolatedTrial
from kubectl_zentune.workloads.pytorchjob.spec import (
    API_VERSION,
    CONTAINER,
    is_elastic,
    operator_env,
    roles_of,
)

JOB_NAME_LABEL = "training.kubeflow.org/job-name"
# Each would delete a trial's pods, and so its logs, or keep it from starting.
_DROPPED_POLICIES = ("backoffLimit", "ttlSecondsAfterFinished", "cleanPodPolicy", "suspend")
SET_IN_TRIALS = re.compile(
    rf"spec\.runPolicy\.({'|'.join(_DROPPED_POLICIES)})|spec\.elasticPolicy\.(maxRestarts|rdzvId|rdzvHost|metrics.*)"
    r"|spec\.pytorchReplicaSpecs\.\w+\.(template\.spec\.)?(restartPolicy|terminationGracePeriodSeconds)"
)
_POD_SETS = ("master", "worker")
_KUEUE_PRIORITY = "kueue.x-k8s.io/priority-class"


def name_limit(manifest: Manifest) -> int:
    """Each pod gets a Service named `<job>-worker-<index>`, of at most 63 characters."""
    replicas = max(role.replicas or 1 for role in roles_of(manifest))
    return 63 - len("-worker-") - max(len(str(replicas - 1)), 3)


def cloned(manifest: Manifest, references: Sequence[Manifest]) -> Manifest:
    roles = roles_of(manifest)
    spec = copied(manifest["spec"])
    spec["pytorchReplicaSpecs"] = {
        role.name: copied(role.spec)
        | {
            "template": authored_template(
                role.spec["template"], submitted_pod(manifest, role.name, references)
            )
        }
        for role in roles
    }
    policy = spec.get("runPolicy") or {}
    policy.pop("suspend", None)
    if queue_of(manifest):
        policy.pop("managedBy", None)  # Kueue's webhook sets it again
    if not policy:
        spec.pop("runPolicy", None)
    metadata = authored_metadata(manifest.get("metadata") or {})
    return {"apiVersion": API_VERSION, "kind": "PyTorchJob", "metadata": metadata, "spec": spec}


def trial_of(
    manifest: Manifest,
    references: Sequence[Manifest],
    identity: TrialIdentity,
    protection: Protection,
    program: str | None,
) -> IsolatedTrial:
    trial = cloned(manifest, references)
    spec, roles = trial["spec"], roles_of(trial)
    check_protection((role.pod for role in roles), protection)
    first = f"{identity.name}-{roles[0].name.lower()}-0"
    namespace = dig(manifest, "metadata", "namespace")
    hosts = Hosts(identity.source, identity.name, _POD_SETS, first, namespace, identity.namespace)
    trial["metadata"] = trial_metadata(trial["metadata"], identity)
    for key in _DROPPED_POLICIES:
        spec.get("runPolicy", {}).pop(key, None)
    if is_elastic(trial):
        _isolate_elastic(spec["elasticPolicy"], hosts)
    if spec.get("nprocPerNode") is not None:
        spec["nprocPerNode"] = str(spec["nprocPerNode"])
    if protection.priority_class:
        trial["metadata"]["labels"].pop(_KUEUE_PRIORITY, None)  # it would beat the pods' class in the queue
        if dig(spec, "runPolicy", "schedulingPolicy"):
            section(spec, "runPolicy", "schedulingPolicy")["priorityClass"] = protection.priority_class
    isolation = Isolation(identity, protection, hosts, operator_env(trial), references, program)
    for role in roles:
        if role.replicas == 0:
            del spec["pytorchReplicaSpecs"][role.name]
            continue
        template = isolation.template(role.spec["template"], CONTAINER)
        template["spec"].pop("restartPolicy", None)
        role.spec.update(replicas=role.spec.get("replicas") or 1, restartPolicy="Never", template=template)
    return IsolatedTrial(trial, isolation.notes())


def _isolate_elastic(policy: Manifest, hosts: Hosts) -> None:
    policy.pop("metrics", None)  # an autoscaler would change the size under the measurement
    policy.update(maxRestarts=0, rdzvId=hosts.trial)
    if policy.get("rdzvHost"):
        policy["rdzvHost"] = hosts.renamed(str(policy["rdzvHost"]))
        if hosts.is_foreign(policy["rdzvHost"]) and "etcd" not in str(policy.get("rdzvBackend")):
            del policy["rdzvHost"]  # the operator then uses the trial's first worker


def exported(manifest: Manifest, references: Sequence[Manifest], name: str) -> Manifest:
    """The server picks the name, so a command that names the job's own pods must learn it at run time."""
    job = cloned(manifest, references)
    job["metadata"] = export_metadata(job["metadata"], name, name_limit(job))
    hosts = Hosts(name, "$(PYTORCHJOB_NAME)", _POD_SETS, "")
    for container in (each for role in roles_of(job) for each in all_containers(role.pod)):
        renamed = with_hosts_renamed(container, hosts)
        if renamed != container:
            renamed["env"] = [label_variable("PYTORCHJOB_NAME", JOB_NAME_LABEL), *(renamed.get("env") or [])]
            overwrite(container, renamed)
    elastic = dig(job, "spec", "elasticPolicy") or {}
    if hosts.renamed(host := str(elastic.get("rdzvHost"))) != host:
        del elastic["rdzvHost"]
    return job
