"""Kubeflow's PyTorchJob, as the Training Operator reads it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.documents.config_file import dotted
from kubectl_zentune.isolation.rendezvous import Hosts
from kubectl_zentune.knobs import field_paths, sizing
from kubectl_zentune.knobs.base import TrainingCommand
from kubectl_zentune.knobs.resources import requested
from kubectl_zentune.knobs.sizing import MAX_NODES, as_count
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import container_named, copied, dig
from kubectl_zentune.model.jobs.pods import Manifest, PodSet, Resource
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.units import QUANTITY
from kubectl_zentune.pods import validation
from kubectl_zentune.workloads.abilities import Resizable, RunsLocally

CONTAINER = "pytorch"
MASTER, WORKER = "Master", "Worker"
ROLES_PATH = "spec.pytorchReplicaSpecs"
_PORT_NAME, _DEFAULT_PORT = "pytorchjob-port", 23456
# Each would delete a trial's pods, and so its logs, or keep it from starting.
_DROPPED_POLICIES = ("backoffLimit", "ttlSecondsAfterFinished", "cleanPodPolicy", "suspend")


class PyTorchJobWorkload(Resizable, RunsLocally):
    resource = Resource("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
    job_name_label = "training.kubeflow.org/job-name"
    fields = field_paths.FieldRules(
        addable={
            "spec": "nprocPerNode runPolicy",
            "spec.runPolicy": "activeDeadlineSeconds schedulingPolicy",
            "spec.runPolicy.schedulingPolicy": "minAvailable minResources priorityClass queue"
            " scheduleTimeoutSeconds",
            "spec.elasticPolicy": "minReplicas maxReplicas nProcPerNode rdzvBackend rdzvPort standalone",
            f"{ROLES_PATH}.{WORKER}": "replicas",
        },
        open_maps=("minResources",),
        text_fields=("nprocPerNode", "rdzvId", "queue"),
        size_paths=("spec.nprocPerNode", f"{ROLES_PATH}.*.replicas"),
        node_count_key="replicas",
    )
    policy_path = ("spec", "runPolicy")
    success_condition = "Succeeded"
    set_in_trials = (
        rf"spec\.runPolicy\.({'|'.join(_DROPPED_POLICIES)})"
        r"|spec\.elasticPolicy\.(maxRestarts|rdzvId|rdzvHost|metrics.*)"
        r"|spec\.pytorchReplicaSpecs\.\w+\.(template\.spec\.)?(restartPolicy|terminationGracePeriodSeconds)"
    )

    def templates(self) -> list[PodSet]:
        return [
            PodSet(role.name, 1 if role.replicas is None else role.replicas, role.spec["template"], CONTAINER)
            for role in roles_of(self.manifest)
        ]

    def controller_env(self, rank: int | None = None, port: int | None = None) -> dict[str, str | None]:
        roles, nodes, nproc = roles_of(self.manifest), self.node_count(), self._spec_nproc() or "auto"
        host = "127.0.0.1" if port else None
        env: dict[str, object] = {"PYTHONUNBUFFERED": 1, "PET_NPROC_PER_NODE": nproc, "PET_NNODES": nodes}
        if roles[0].name == MASTER:
            env |= dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), host)
            port = port or _port_of(container_named(roles[0].pod, CONTAINER))
            env |= dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), port)
            env["WORLD_SIZE"] = nodes and nodes * (as_count(nproc) or 1)
            env |= dict.fromkeys(("RANK", "PET_NODE_RANK"), rank)
        if self._is_elastic():
            endpoint = f"{host}:{port}" if host else None
            env |= _elastic_env(self.manifest["spec"]["elasticPolicy"], roles[-1].replicas, endpoint)
        return {name: None if value is None else str(value) for name, value in env.items()}

    def check_spec(self) -> None:
        manifest, roles = self.manifest, roles_of(self.manifest)
        for role in roles:
            path = f"{ROLES_PATH}.{role.key}.replicas"
            validation.check_count(role.spec.get("replicas"), path, least=0 if role is not roles[0] else 1)
            most = 1 if role.name == MASTER else MAX_NODES
            if (role.spec.get("replicas") or 0) > most:
                raise InputError(f"{path} is {role.spec['replicas']}.", f"It can be at most {most}.")
        validation.check_filled_in(dig(manifest, "spec", "nprocPerNode"), "spec.nprocPerNode")
        elastic = dig(manifest, "spec", "elasticPolicy") or {}
        for key in ("minReplicas", "maxReplicas", "nProcPerNode"):
            validation.check_count(elastic.get(key), f"spec.elasticPolicy.{key}")
        if self._is_elastic() and not (roles[-1].name == WORKER and roles[-1].replicas):
            raise InputError("An elastic job needs a Worker.", "Add one, or remove spec.elasticPolicy.")

    def authored_spec(self) -> Manifest:
        spec = super().authored_spec()
        spec["pytorchReplicaSpecs"] = {role.name: role.spec for role in roles_of({"spec": spec})}
        if not spec.get("runPolicy"):
            spec.pop("runPolicy", None)
        return spec

    def trial_spec(self, hosts: Hosts) -> Manifest:
        spec: Manifest = copied(self.manifest["spec"])
        for key in _DROPPED_POLICIES:
            spec.get("runPolicy", {}).pop(key, None)
        if self._is_elastic():
            _isolate_elastic(spec["elasticPolicy"], hosts)
        if spec.get("nprocPerNode") is not None:
            spec["nprocPerNode"] = str(spec["nprocPerNode"])
        for role in roles_of({"spec": spec}):
            if role.replicas == 0:
                del spec["pytorchReplicaSpecs"][role.key]
            else:
                role.pod.pop("restartPolicy", None)
                role.spec.update(replicas=role.spec.get("replicas") or 1, restartPolicy="Never")
        return spec

    def pod_hosts(self, job_name: str) -> tuple[Sequence[str], str]:
        return ("master", "worker"), f"{job_name}-{roles_of(self.manifest)[0].name.lower()}-0"

    def name_limit(self) -> int:
        """Each pod gets a Service named `<job>-worker-<index>`, of at most 63 characters."""
        replicas = max(role.replicas or 1 for role in roles_of(self.manifest))
        return 63 - len("-worker-") - max(len(str(replicas - 1)), 3)

    def replica_of(self, pod: Manifest) -> str | None:
        role = dig(pod, "metadata", "labels", "training.kubeflow.org/replica-type")
        index = dig(pod, "metadata", "labels", "training.kubeflow.org/replica-index")
        return f"{str(role).lower()}-{index}" if role and index is not None else None

    def is_finished(self, succeeded: frozenset[str]) -> bool:
        if roles_of(self.manifest)[0].name == MASTER:
            return "master-0" in succeeded
        names = set(self.replica_names())
        return bool(names & succeeded) if self._is_elastic() else names <= succeeded

    # Resizing.

    def node_count(self) -> int | None:
        counts = [role.replicas for role in roles_of(self.manifest)]
        return None if None in counts else sum(filter(None, counts))

    def controller_nproc(self, editor: Editor) -> int | None:
        return as_count(self._spec_nproc())

    def size_location(self, field: str) -> str:
        if field == "nproc":
            return "spec.nprocPerNode"
        names = " and ".join(role.name for role in roles_of(self.manifest))
        return f"the replicas of {names}, with the counts that depend on them"

    def _set_node_count(self, count: int) -> None:
        roles, entries = roles_of(self.manifest), replica_specs(self.manifest)
        workers = count - 1 if roles[0].name == MASTER else count
        if not workers and self._is_elastic():
            raise InputError(
                "An elastic job with a Master needs at least 2 nodes.", "Start the range of nodes at 2."
            )
        if roles[-1].name == MASTER:
            entries[WORKER] = copied(roles[0].spec) | {"replicas": workers}
        elif workers:
            roles[-1].spec["replicas"] = workers
        else:
            del entries[roles[-1].key]  # the operator refuses zero workers
        elastic = self.spec.get("elasticPolicy") or {}
        elastic |= dict.fromkeys(elastic.keys() & {"minReplicas", "maxReplicas"}, count)
        gang = self.gang_policy()
        if "minAvailable" in gang:
            gang["minAvailable"] = count

    def _set_nproc(self, text: str, commands: Sequence[TrainingCommand]) -> None:
        is_in_spec = self._spec_nproc() is not None
        written = [self.written_nproc(command) for command in commands]
        for command, own in zip(commands, written, strict=True):
            if not (own or is_in_spec or sizing.follows_operator(command.editor)):
                with command.named_in_errors():
                    raise sizing.no_launcher_error()
        elastic = self.spec.get("elasticPolicy") or {}
        if as_count(text) and elastic.get("nProcPerNode"):
            elastic["nProcPerNode"] = as_count(text)
        elif is_in_spec or not all(own and own.count for own in written):
            elastic.pop("nProcPerNode", None)
            self.spec["nprocPerNode"] = text

    # Fields that depend on others.

    def with_path(self, target: str, text: str, program: str | None) -> Self:
        roles, workers = roles_of(self.manifest), as_count(text)
        _, path = self.resolve_path(target)
        if workers and dotted(path) == f"{ROLES_PATH}.{WORKER}.replicas":
            return self.with_size("nodes", str(workers + len(roles) - 1), program)
        return super().with_path(target, text, program)

    def with_settings(self, settings: Sequence[Setting], program: str | None = None) -> Self:
        job = super().with_settings(settings, program)
        _scale_gang_resources(self, job)
        return job

    def _with_hosts_from(self, variable: Manifest, hosts: Hosts) -> Self:
        job = super()._with_hosts_from(variable, hosts)
        elastic = dig(job.manifest, "spec", "elasticPolicy") or {}
        host = str(elastic.get("rdzvHost"))
        if hosts.renamed(host) != host:
            del elastic["rdzvHost"]  # no variable is expanded there
        return job

    def _spec_nproc(self) -> object:
        return self.spec.get("nprocPerNode") or dig(self.spec, "elasticPolicy", "nProcPerNode")

    def _is_elastic(self) -> bool:
        return dig(self.manifest, "spec", "elasticPolicy") is not None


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


def roles_of(manifest: Manifest) -> list[Role]:
    """Master first. Refuses a manifest that is not in shape to be read."""
    validation.check_metadata_shape(manifest.get("metadata"), "metadata")
    spec = validation.shaped(manifest.get("spec"), dict, "spec")
    elastic = validation.shaped_at(spec, "spec", "elasticPolicy")
    validation.mappings(elastic.get("rdzvConf"), "rdzvConf")
    validation.shaped_at(spec, "spec", "runPolicy", "schedulingPolicy", "minResources")
    roles: dict[str, Role] = {}
    for key, entry in validation.shaped(spec.get("pytorchReplicaSpecs"), dict, ROLES_PATH).items():
        name, path = str(key).capitalize(), f"{ROLES_PATH}.{key}"
        if name not in (MASTER, WORKER) or name in roles:
            raise InputError(
                f"{path} is not a replica type.", "A PyTorchJob has a Master, a Worker, or both."
            )
        template = validation.shaped(entry, dict, path).get("template")
        validation.check_template_shape(template, f"{path}.template")
        if not any(each.get("name") == CONTAINER for each in dig(template, "spec", "containers") or []):
            raise InputError(
                f"{path} has no container named '{CONTAINER}'.",
                "The Training Operator needs the training container to have that name.",
            )
        roles[name] = Role(name, key, entry)
    if not roles:
        raise InputError(f"The job has no {ROLES_PATH}.", "Give it a Master, a Worker, or both.")
    return [roles[name] for name in sorted(roles)]


def replica_specs(manifest: Mapping[str, Any]) -> Manifest:
    """The manifest's own entries by replica type, unchecked; none if they are not a mapping."""
    entries = dig(manifest.get("spec"), "pytorchReplicaSpecs")
    return entries if isinstance(entries, dict) else {}


def _port_of(container: Manifest) -> Any:
    ports = {each.get("name"): each.get("containerPort") for each in container.get("ports") or []}
    return ports.get(_PORT_NAME, _DEFAULT_PORT)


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


def _isolate_elastic(policy: Manifest, hosts: Hosts) -> None:
    policy.pop("metrics", None)  # an autoscaler would change the size under the measurement
    policy.update(maxRestarts=0, rdzvId=hosts.trial)
    if policy.get("rdzvHost"):
        policy["rdzvHost"] = hosts.renamed(str(policy["rdzvHost"]))
        if hosts.is_foreign(policy["rdzvHost"]) and "etcd" not in str(policy.get("rdzvBackend")):
            del policy["rdzvHost"]  # the operator then uses the trial's first worker


def _scale_gang_resources(old: Resizable, new: Resizable) -> None:
    """Changes `new`: its `minResources` grow or shrink as its pods' requests did."""
    amounts = new.gang_policy().get("minResources") or {}
    for key, amount in amounts.items():
        before, after = _total(roles_of(old.manifest), key), _total(roles_of(new.manifest), key)
        ratio = after / before if before else Fraction(new.node_count() or 1, old.node_count() or 1)
        is_untouched = amount == dig(old.gang_policy(), "minResources", key)
        parts = QUANTITY.fullmatch(str(amount))
        if parts and ratio != 1 and is_untouched:
            scaled = math.ceil(Fraction(parts[1]) * ratio)
            amounts[key] = scaled if isinstance(amount, int) else f"{scaled}{parts[2]}"


def _total(roles: Sequence[Role], key: str) -> Fraction:
    containers = ((each, role.replicas or 0) for role in roles for each in role.pod["containers"])
    return sum((requested(each.get("resources"), key) * pods for each, pods in containers), Fraction(0))
