"""`PyTorchJob`: a manifest with the accessors that hooks use."""

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, Self

from kubectl_zentune.config.loading import MAX_ANNOTATION_BYTES, annotation_settings
from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import copied, dig
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION, Manifest
from kubectl_zentune.workloads.pytorchjob import ROLES_PATH, WORKER, replica_specs


class PyTorchJob(MutableMapping[str, Any]):
    """A copy of a PyTorchJob's manifest. Setters return the job; getters return None when unset."""

    def __init__(self, job_dict_or_job: Mapping[str, Any]) -> None:
        if not isinstance(job_dict_or_job, Mapping):
            raise InputError(f"A PyTorchJob is made from a dict, not from {type(job_dict_or_job).__name__}.")
        # The copy has no YAML aliases, so a setter touches one replica. ZenithTune's scripts use its name.
        self._job_dict: Manifest = copied(job_dict_or_job)
        roles = self._roles()
        if not roles or not all(self._container(role, 0) is not None for role in roles):
            raise InputError(
                f"Invalid PyTorchJob structure: every entry of {ROLES_PATH} needs "
                "template.spec.containers, and there must be at least one entry."
            )

    def _roles(self) -> Manifest:
        return replica_specs(self._job_dict)

    def _container(self, replica_type: str, index: int) -> Manifest | None:
        try:
            container = self._roles()[replica_type]["template"]["spec"]["containers"][index]
        except (LookupError, TypeError):
            return None
        return container if isinstance(container, dict) else None

    def _container_to_change(self, replica_type: str, index: int) -> Manifest:
        container = self._container(replica_type, index)
        if container is None:
            raise InputError(
                f"The job has no container {index} in a replica of type '{replica_type}'.",
                f"Pass replica_type= one of: {', '.join(self._roles())}.",
            )
        return container

    def get_name(self) -> str | None:
        return (self.get("metadata") or {}).get("name")

    def set_name(self, name: str) -> Self:
        self.setdefault("metadata", {})["name"] = str(name)
        return self

    def get_env(self, key: str, replica_type: str = WORKER, container_index: int = 0) -> str | None:
        return self.get_env_list(replica_type, container_index).get(key)

    def get_env_list(self, replica_type: str = WORKER, container_index: int = 0) -> dict[str, str]:
        """The variables that have a literal value."""
        entries = (self._container(replica_type, container_index) or {}).get("env") or []
        return {entry["name"]: entry.get("value", "") for entry in entries if "valueFrom" not in entry}

    def set_env(self, key: str, value: object, replica_type: str = WORKER, container_index: int = 0) -> Self:
        container = self._container_to_change(replica_type, container_index)
        entries, new = container.get("env") or [], {"name": key, "value": str(value)}
        replaced = [dict(new) if entry.get("name") == key else entry for entry in entries]
        container["env"] = replaced if new in replaced else [*entries, new]
        return self

    def get_command(self, replica_type: str = WORKER, container_index: int = 0) -> list[str] | None:
        return (self._container(replica_type, container_index) or {}).get("command")

    def set_command(self, command: list[str], replica_type: str = WORKER, container_index: int = 0) -> Self:
        if not isinstance(command, list | tuple):
            raise InputError("A command is a list of words.", "For a script, pass ['sh', '-c', script].")
        self._container_to_change(replica_type, container_index)["command"] = list(command)
        return self

    def get_worker_replicas(self) -> int:
        return int(self._roles().get(WORKER, {}).get("replicas", 1))

    def set_worker_replicas(self, replicas: int) -> Self:
        self._container_to_change(WORKER, 0)
        self._roles()[WORKER]["replicas"] = int(replicas)
        return self

    def get_status(self) -> str:
        """`Failed`, `Succeeded`, `InProgress`, or `Unknown` for a job with no conditions."""
        conditions = (self.get("status") or {}).get("conditions") or []
        holding = {condition.get("type") for condition in conditions if condition.get("status") == "True"}
        ended = next((name for name in ("Failed", "Succeeded") if name in holding), None)
        return ended or ("InProgress" if conditions else "Unknown")

    def has_tuning_config(self) -> bool:
        return CONFIG_ANNOTATION in (dig(self._job_dict, "metadata", "annotations") or {})

    def get_tuning_config(self) -> dict[str, Any] | None:
        """The annotation as plain data; None if it is missing or is not a YAML mapping."""
        text = str(dig(self._job_dict, "metadata", "annotations", CONFIG_ANNOTATION) or "")
        try:
            documents = read_documents(text, CONFIG_ANNOTATION, max_bytes=MAX_ANNOTATION_BYTES)
        except InputError:
            return None
        return documents[0] if len(documents) == 1 and isinstance(documents[0], dict) else None

    def _configured(self, key: str, kind: type) -> Any:
        value = (self.get_tuning_config() or {}).get(key)
        return value if type(value) is kind else None

    def get_optimization_variables(self) -> list[dict[str, Any]]:
        return self._configured("variables", list) or []

    def get_objective_config(self) -> dict[str, Any] | None:
        objective: dict[str, Any] | None = self._configured("objective", dict)
        return objective

    def should_maximize(self) -> bool:
        return (self.get_objective_config() or {}).get("direction") == "maximize"

    def get_objective_direction(self) -> str:
        return "maximize" if self.should_maximize() else "minimize"

    def get_n_trials(self) -> int | None:
        return max(self._configured("n_trials", int) or 0, 0) or None

    def get_wait_resources(self) -> bool | None:
        waits: bool | None = self._configured("wait_resources", bool)
        return waits

    def validate_tuning_config(self) -> list[str]:
        """What is wrong with the annotation; empty if nothing is."""
        try:
            annotation_settings(self._job_dict)
        except InputError as error:
            return [str(error)]
        return [] if self.has_tuning_config() else [f"The job has no annotation {CONFIG_ANNOTATION}."]

    def is_tuning_config_valid(self) -> bool:
        return not self.validate_tuning_config()

    def to_dict(self) -> Manifest:
        return copy.deepcopy(self._job_dict)

    def __getitem__(self, key: str) -> Any:
        return self._job_dict[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._job_dict[key] = value

    def __delitem__(self, key: str) -> None:
        del self._job_dict[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._job_dict)

    def __len__(self) -> int:
        return len(self._job_dict)

    def __repr__(self) -> str:
        return f"PyTorchJob(name={self.get_name() or 'unknown'!r})"
