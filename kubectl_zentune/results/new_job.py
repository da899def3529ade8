"""The tuned job as new objects: the job, and a new ConfigMap for each that it changed."""

import hashlib
import json
import posixpath

from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest, PodSet
from kubectl_zentune.pods.config_maps import is_edited
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.pods.references import CONFIG_MAPS, objects_of, volume_sources
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.metadata import authored_metadata

_NAME_LIMIT = 253


def new_objects(job: Workload, program: str | None) -> list[Manifest]:
    """In the order of creation. A running job would see a change to its ConfigMap, so none keeps its name."""
    renamed = {
        each["metadata"]["name"]: _new_config_map(each, job)
        for each in objects_of(job.references, CONFIG_MAPS)
        if is_edited(each)
    }
    added: dict[str, Manifest] = {}

    def mount(pod: TrainingPod, path: str, text: str) -> None:
        key = posixpath.basename(path)
        config_map = _new_config_map({"metadata": {"name": job.name}, "data": {key: text}}, job)
        name = config_map["metadata"]["name"]
        added[name] = config_map
        volume, spec = f"config-{name.rpartition('-')[2]}", pod.template["spec"]
        spec["volumes"] = [*(spec.get("volumes") or []), {"name": volume, "configMap": {"name": name}}]
        new = {"name": volume, "mountPath": path, "subPath": key}
        pod.container["volumeMounts"] = [*(pod.container.get("volumeMounts") or []), new]

    def rename(pod_set: PodSet) -> None:
        for volume in pod_set.pod.get("volumes") or []:
            for source in volume_sources(volume):
                if dig(source, "configMap", "name") in renamed:
                    source["configMap"]["name"] = renamed[source["configMap"]["name"]]["metadata"]["name"]

    job = job.with_copies(program, mount).with_pods(rename)
    return [*renamed.values(), *added.values(), job.as_export()]


def _new_config_map(old: Manifest, job: Workload) -> Manifest:
    content = {key: old[key] for key in ("data", "binaryData", "immutable") if old.get(key)}
    ending = "-" + hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]
    metadata = authored_metadata(old["metadata"])
    metadata["name"] = old["metadata"]["name"][: _NAME_LIMIT - len(ending)].rstrip(".-") + ending
    if job.metadata.get("namespace"):
        metadata["namespace"] = job.metadata["namespace"]
    return {"apiVersion": CONFIG_MAPS.api_version, "kind": CONFIG_MAPS.kind, "metadata": metadata, **content}
