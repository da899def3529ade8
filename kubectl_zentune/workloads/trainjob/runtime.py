"""The runtime that a TrainJob names: finding it, doing without it, and telling whether it has changed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import SCHEMA_KIND, Manifest, Reference, Resource
from kubectl_zentune.model.units import quantity
from kubectl_zentune.pods import validation
from kubectl_zentune.pods.references import CONFIG_MAPS, objects_of

API_VERSION = "trainer.kubeflow.org/v1alpha1"
SCHEMA = Resource(API_VERSION, SCHEMA_KIND, "", namespaced=False)
CONTAINER = "node"
STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
INITIALIZERS = {"dataset-initializer": "dataset", "model-initializer": "model"}
_CLUSTER_WIDE = Resource(API_VERSION, "ClusterTrainingRuntime", "clustertrainingruntimes", namespaced=False)
_KINDS = {
    _CLUSTER_WIDE.kind: _CLUSTER_WIDE,
    "TrainingRuntime": Resource(API_VERSION, "TrainingRuntime", "trainingruntimes"),
}
_STOCK = Reference(_CLUSTER_WIDE, "torch-distributed")
_STOCK_POD = {"spec": {"containers": [{"name": CONTAINER, "image": "pytorch"}]}}
_STOCK_JOB = {"metadata": {"labels": {STEP_LABEL: "trainer"}}, "spec": {"template": _STOCK_POD}}
_STOCK_SPEC: Manifest = {
    "mlPolicy": {"numNodes": 1, "torch": {}},
    "template": {"spec": {"replicatedJobs": [{"name": "node", "template": _STOCK_JOB}]}},
}
# What the CRDs fill in.
_DEFAULTS: dict[object, tuple[object, ...]] = {
    **dict.fromkeys(("numNodes", "replicas", "highestTierAllowed"), (1,)),
    "numProcPerNode": (1, "auto"),
    "mpiImplementation": ("OpenMPI",),
    "sshAuthMountPath": ("/root/.ssh",),
    "scheduleTimeoutSeconds": (60,),
    "mode": ("hard",),
    "restartStrategy": ("Recreate",),
    "groupName": ("default",),
    "protocol": ("TCP",),
    "whenDeleted": ("Delete",),
    "fsType": ("ext4", "xfs"),
    "iscsiInterface": ("default",),
    "keyring": ("/etc/ceph/keyring",),
    "pool": ("rbd",),
    "user": ("admin",),
    "storageMode": ("ThinProvisioned",),
}


@dataclass(frozen=True)
class Runtime:
    """One that is not `found` has the spec of Kubeflow's stock runtime, which adds nothing to a job."""

    reference: Reference
    spec: Manifest
    origin: Literal["found", "assumed", "missing"]
    refusal: Manifest | None = None  # the API server's Status, if it was asked

    def __str__(self) -> str:
        return f"{self.reference.resource.kind} '{self.reference.name}'"

    def require(self, purpose: str = "") -> None:
        if self.origin != "missing":
            return
        kind, refusal = self.reference.resource, self.refusal
        save = f"`kubectl get {kind.plural} {self.reference.name} -o yaml`"
        if refusal is None:
            why = "it is not in the job's file, and no cluster could be asked for it"
            hint = f"Add it to the file after a `---` line ({save} prints it), or pass --kubeconfig."
        elif refusal["reason"] == "NotFound":
            why = "the cluster has none of that name"
            if kind.namespaced:
                why += " in the job's namespace"
            hint = f"Check the name and the kind in spec.runtimeRef. `kubectl get {kind.plural}` lists them."
        else:
            why, hint = f"it cannot be read. {refusal['message'].rstrip('.')}", refusal["hint"]
        raise InputError(f"The job needs the {self}{purpose}, but {why}.", hint)

    def check_same(self, served: Manifest) -> None:
        """Trials are built for this spec. With the server's, a volume might go unprotected."""
        path = _difference(self.spec, served.get("spec"))
        if path is not None:
            raise InputError(
                f"Where trials run, the {self} differs from the one that they were planned for, in {path}.",
                "Apply the runtime in your file, or take it out of the file. If the runtime has changed "
                "since the study began, start a new study.",
            )

    def differs_from_snapshot(self, manifest: Manifest, references: Sequence[Manifest]) -> bool:
        """Whether the live job runs on an older state of this runtime."""
        names = [reference.name for reference in snapshot_references(manifest)]
        for snapshot in objects_of(references, CONFIG_MAPS) if self.origin == "found" else ():
            if dig(snapshot, "metadata", "name") in names:
                with suppress(InputError, IndexError):
                    frozen = read_documents(str(dig(snapshot, "data", "runtime")), "The snapshot")[0]
                    return _difference(self.spec, dig(frozen, "spec")) is not None
        return False


def runtime_of(spec: Manifest, references: Sequence[Manifest]) -> Runtime:
    reference = _reference(validation.shaped(spec.get("runtimeRef"), dict, "spec.runtimeRef"))
    for each in objects_of(references, reference.resource):
        if dig(each, "metadata", "name") == reference.name:
            found = validation.shaped(each.get("spec"), dict, f"The spec of {reference.name}")
            return Runtime(reference, found, "found")
    details = {"kind": reference.resource.kind, "name": reference.name}
    refusal = next((each for each in references if each.get("details") == details), None)
    origin: Literal["assumed", "missing"] = "assumed" if reference == _STOCK and not refusal else "missing"
    return Runtime(reference, _STOCK_SPEC, origin, refusal)


def snapshot_references(manifest: Manifest) -> list[Reference]:
    """From 2.3 on, Trainer keeps the runtime as it was when a job was created."""
    if not dig(manifest, "metadata", "uid"):
        return []
    return [Reference(CONFIG_MAPS, f"{dig(manifest, 'metadata', 'name')}-runtime-snapshot", required=False)]


def _reference(ref: Manifest) -> Reference:
    if not ref.get("name"):
        raise InputError("The job has no spec.runtimeRef.name.", "Name the runtime that it trains with.")
    kind, group = str(ref.get("kind") or _CLUSTER_WIDE.kind), API_VERSION.partition("/")[0]
    if kind not in _KINDS:
        raise InputError(f"spec.runtimeRef.kind cannot be '{kind}'.", did_you_mean(kind, _KINDS))
    if (ref.get("apiGroup") or group) != group:
        raise InputError(f"Runtimes of the group {ref['apiGroup']} cannot be read.", f"Use one of {group}.")
    return Reference(_KINDS[kind], str(ref["name"]))


def _difference(ours: Any, theirs: Any) -> str | None:
    """The first place where two specs differ in more than their spelling."""
    mine, other = dict(_values(ours, "spec")), dict(_values(theirs, "spec"))
    return next((path for path in mine | other if mine.get(path) != other.get(path)), None)


def _values(node: Any, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if child not in _DEFAULTS.get(key, ()):
                yield from _values(child, f"{path}.{key}")
    elif node:
        yield path, (quantity(node) if ".resources." in path else None) or node
