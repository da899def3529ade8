"""A PyTorchJob's spec as the Training Operator reads it: its roles, its rules and its variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.knobs.sizing import MAX_NODES, as_count
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.manifests import container_named, dig
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.pods import validation
from kubectl_zentune.pods.config_maps import inputs_of

API_VERSION = "kubeflow.org/v1"
CONTAINER = "pytorch"
MASTER, WORKER = "Master", "Worker"
ROLES_PATH = "spec.pytorchReplicaSpecs"
_PORT_NAME, _DEFAULT_PORT = "pytorchjob-port", 23456
SCHEMA = {
    "spec": "nprocPerNode runPolicy",
    "spec.runPolicy": "activeDeadlineSeconds schedulingPolicy",
    "spec.runPolicy.schedulingPolicy": "minAvailable minResources priorityClass queue scheduleTimeoutSeconds",
    "spec.elasticPolicy": "minReplicas maxReplicas nProcPerNode rdzvBackend rdzvPort standalone",
    f"{ROLES_PATH}.{WORKER}": "replicas",
}


@dataclass(frozen=True)
class Role:
    """A view of one entry of `pytorchReplicaSpecs`. Its mappings are the manifest's own."""

    name: str
    key: str  # as written, in any letter case
    spec: Manifest

    @property
    def replicas(self) -> int | None:
        """None for a placeholder."""
        return 1 if self.spec.get("replicas") is None else as_count(self.spec["replicas"])

    @property
    def pod(self) -> Manifest:
        pod: Manifest = self.spec["template"]["spec"]
        return pod

    @property
    def container(self) -> Manifest:
        return container_named(self.pod, CONTAINER)

    @property
    def port(self) -> object:
        ports = self.container.get("ports") or []
        return next(
            (port.get("containerPort") for port in ports if port.get("name") == _PORT_NAME), _DEFAULT_PORT
        )


def roles_of(manifest: Manifest) -> list[Role]:
    """Master first. Refuses a manifest that is not in shape to be read."""
    validation.check_metadata_shape(manifest.get("metadata"), "metadata")
    spec = validation.shaped(manifest.get("spec"), dict, "spec")
    validation.mappings(
        validation.shaped(spec.get("elasticPolicy"), dict, "spec.elasticPolicy").get("rdzvConf"), "rdzvConf"
    )
    policy = validation.shaped(spec.get("runPolicy"), dict, "spec.runPolicy").get("schedulingPolicy")
    validation.shaped(
        validation.shaped(policy, dict, "schedulingPolicy").get("minResources"), dict, "minResources"
    )
    roles: dict[str, Role] = {}
    for key, entry in validation.shaped(spec.get("pytorchReplicaSpecs"), dict, ROLES_PATH).items():
        name, path = str(key).capitalize(), f"{ROLES_PATH}.{key}"
        if name not in (MASTER, WORKER) or name in roles:
            raise InputError(
                f"{path} is not a replica type.", "A PyTorchJob has a Master, a Worker, or both."
            )
        validation.check_template_shape(
            validation.shaped(entry, dict, path).get("template"), f"{path}.template"
        )
        if not any(
            each.get("name") == CONTAINER for each in dig(entry, "template", "spec", "containers") or []
        ):
            raise InputError(
                f"{path} has no container named '{CONTAINER}'.",
                "The Training Operator needs the training container to have that name.",
            )
        roles[name] = Role(name, key, entry)
    if not roles:
        raise InputError(f"The job has no {ROLES_PATH}.", "Give it a Master, a Worker, or both.")
    return [roles[name] for name in sorted(roles)]


def node_count(manifest: Manifest) -> int | None:
    counts = [role.replicas for role in roles_of(manifest)]
    return None if None in counts else sum(filter(None, counts))


def spec_nproc(manifest: Manifest) -> object:
    return dig(manifest, "spec", "nprocPerNode") or dig(manifest, "spec", "elasticPolicy", "nProcPerNode")


def is_elastic(manifest: Manifest) -> bool:
    return dig(manifest, "spec", "elasticPolicy") is not None


def check_runnable(manifest: Manifest) -> None:
    roles = roles_of(manifest)
    for role in roles:
        path = f"{ROLES_PATH}.{role.key}.replicas"
        validation.check_count(role.spec.get("replicas"), path, least=0 if role is not roles[0] else 1)
        most = 1 if role.name == MASTER else MAX_NODES
        if (role.spec.get("replicas") or 0) > most:
            raise InputError(f"{path} is {role.spec['replicas']}.", f"It can be at most {most}.")
        validation.check_pod_values(role.pod, role.name)
    validation.check_filled_in(dig(manifest, "spec", "nprocPerNode"), "spec.nprocPerNode")
    elastic = dig(manifest, "spec", "elasticPolicy") or {}
    for key in ("minReplicas", "maxReplicas", "nProcPerNode"):
        validation.check_count(elastic.get(key), f"spec.elasticPolicy.{key}")
    if is_elastic(manifest) and not (roles[-1].name == WORKER and roles[-1].replicas):
        raise InputError("An elastic job needs a Worker.", "Add one, or remove spec.elasticPolicy.")
    validation.check_runs_here(dig(manifest, "spec", "runPolicy", "managedBy"))


def operator_env(
    manifest: Manifest, rank: int | None = None, loopback_port: int | None = None
) -> dict[str, str | None]:
    """The variables that the operator adds. None is a value that depends on the pod or the job's name."""
    roles, nodes, nproc = roles_of(manifest), node_count(manifest), spec_nproc(manifest) or "auto"
    host = "127.0.0.1" if loopback_port else None
    env: dict[str, object] = {"PYTHONUNBUFFERED": 1, "PET_NPROC_PER_NODE": nproc, "PET_NNODES": nodes}
    if roles[0].name == MASTER:
        port = loopback_port or roles[0].port
        env |= {"MASTER_ADDR": host, "PET_MASTER_ADDR": host, "MASTER_PORT": port, "PET_MASTER_PORT": port}
        env |= {"WORLD_SIZE": nodes and nodes * (as_count(nproc) or 1), "RANK": rank, "PET_NODE_RANK": rank}
    if is_elastic(manifest):
        env |= _elastic_env(
            manifest["spec"]["elasticPolicy"], roles[-1].replicas, host and f"{host}:{loopback_port}"
        )
    return {name: None if value is None else str(value) for name, value in env.items()}


def _elastic_env(policy: Manifest, workers: int | None, endpoint: str | None) -> dict[str, object]:
    least, most = policy.get("minReplicas"), policy.get("maxReplicas")
    least, most = least or most or workers, most or least or workers
    settings = ",".join(f"{each.get('key')}={each.get('value')}" for each in policy.get("rdzvConf") or [])
    backend = None if endpoint else policy.get("rdzvBackend")  # loopback has no etcd
    optional = {
        "PET_RDZV_ID": policy.get("rdzvId"),
        "PET_RDZV_CONF": settings or None,
        "PET_MAX_RESTARTS": policy.get("maxRestarts"),
        "PET_STANDALONE": "" if policy.get("standalone") else None,
    }
    return {
        "PET_NNODES": f"{least}:{most}" if least else None,
        "PET_RDZV_ENDPOINT": endpoint,
        "PET_RDZV_BACKEND": backend or "c10d",
        **{name: value for name, value in optional.items() if value is not None},
    }


def editor_for(manifest: Manifest, role: Role, references: Sequence[Manifest], program: str | None) -> Editor:
    inputs = inputs_of(role.pod, role.container, operator_env(manifest), references)
    return Editor(role.container, inputs, program)
