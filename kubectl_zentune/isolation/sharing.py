"""What two pods can share besides files and addresses: a node's memory, processes, ports and devices."""

import re
from collections.abc import Collection, Iterator, Sequence

from kubectl_zentune.capacity import gpus
from kubectl_zentune.isolation.volumes import mount_empty_folder, persistent_volumes
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import all_containers, dig, normal_path
from kubectl_zentune.model.jobs.pods import Manifest

_SHARED_MEMORY, _MEMORY_VOLUME = "/dev/shm", "zentune-shm"
_NAMESPACES = {"hostPID": "processes", "hostIPC": "shared memory and semaphores"}
_FIXED_ADDRESSES = ("cni.projectcalico.org/ipAddrs", "cni.projectcalico.org/ipAddrsNoIpam")
_COMPUTE_DOMAIN = re.compile("compute-?domain|imex")
_NETWORKS = "k8s.v1.cni.cncf.io/networks"


def check_claims(pod: Manifest) -> None:
    for claim in pod.get("resourceClaims") or []:
        name = dig(claim, "resourceClaimName") or dig(claim, "source", "resourceClaimName")
        if name:
            raise InputError(
                f"A trial would get the very devices that the job has: both name the ResourceClaim '{name}'.",
                "Make a ResourceClaimTemplate with that claim's spec. Then tune a copy of the job's file "
                "that names it as resourceClaimTemplateName, in place of resourceClaimName.",
            )


def own_shared_memory(pod: Manifest, opened: Collection[str]) -> bool:
    """Changes `pod`, where /dev/shm would be the node's. Returns whether that was so."""
    shared = persistent_volumes(pod).keys() - set(opened)
    is_replaced = False
    for container in all_containers(pod):
        mounts = {normal_path(each.get("mountPath")): each for each in container.get("volumeMounts") or []}
        mount = mounts.get(_SHARED_MEMORY) or mounts.get("/dev")
        is_the_nodes = mount.get("name") in shared if mount else pod.get("hostIPC")
        if is_the_nodes:
            mount_empty_folder(pod, container, _SHARED_MEMORY, _MEMORY_VOLUME)
            is_replaced = True
    for volume in pod.get("volumes") or []:
        if volume.get("name") == _MEMORY_VOLUME:
            volume["emptyDir"] = {"medium": "Memory"}
    return is_replaced


def unshare(template: Manifest) -> list[str]:
    """Changes `template`. Returns the fields that it has taken out."""
    pod = template["spec"]
    dropped = [field for field in _NAMESPACES if pod.pop(field, None)]
    for container in all_containers(pod):
        for port in () if pod.get("hostNetwork") else container.get("ports") or []:
            if port.pop("hostPort", None):
                dropped.append("hostPort")
        for mount in container.get("volumeMounts") or []:
            if mount.get("mountPropagation") == "Bidirectional":
                mount["mountPropagation"] = "HostToContainer"
                dropped.append("mounts that spread to the node")
        if dig(container, "lifecycle", "preStop"):  # it saves or announces the source's state
            del container["lifecycle"]["preStop"]
            dropped.append("preStop hooks")
    annotations = dig(template, "metadata", "annotations") or {}
    return dropped + [name for name in _FIXED_ADDRESSES if annotations.pop(name, None)]


def still_shared(template: Manifest) -> Iterator[str]:
    """A sentence for each way in which this pod can still reach another."""
    pod, containers = template["spec"], all_containers(template["spec"])
    if pod.get("hostNetwork"):
        yield "The pods use the node's network, so on the source's node their ports may clash with its."
    elif any(port.get("hostPort") for each in containers for port in each.get("ports") or []):
        yield "The pods take a hostPort, so they get what is sent to that port of their node."
    for field, what in _NAMESPACES.items():
        if pod.get(field):
            yield f"With {field}, a trial shares the {what} of its node, and can end or disturb the source."
    if pod.get("nodeName"):
        yield f"With nodeName, trials pass the scheduler by and run on {pod['nodeName']}, busy or not."
    if any(map(_is_privileged, containers)):
        yield "A privileged container reaches all GPUs of its node, and can undo a read-only mount."
    elif any(map(_names_devices, containers)):
        yield "With NVIDIA_VISIBLE_DEVICES set, a trial may use GPUs that other pods were given."
    mounted = {mount.get("name") for each in containers for mount in each.get("volumeMounts") or []}
    volumes = persistent_volumes(pod)
    on_node = [name for name, each in volumes.items() if "hostPath" in each and name in mounted]
    if on_node:
        yield f"A socket, a device or another disk's mount in a hostPath ({', '.join(on_node)}) is writable."
    account = pod.get("serviceAccountName") or pod.get("serviceAccount")
    if account not in (None, "", "default"):
        yield f"Trials have the rights of the service account '{account}'."
    for hook in ("postStart", "preStop"):
        if any(dig(each, "lifecycle", hook) for each in containers):
            yield f"A {hook} hook runs as it is written."
    annotations = dig(template, "metadata", "annotations") or {}
    networks = str(annotations.get(_NETWORKS))
    if '"ips"' in networks or '"mac"' in networks or any(name in annotations for name in _FIXED_ADDRESSES):
        yield "The pods ask for a fixed network address, which the source may have."


def shared_devices(template: Manifest, references: Sequence[Manifest]) -> Iterator[str]:
    """A sentence for each way in which this pod's GPUs are not its alone, or not counted exactly."""
    held = "The probe holds PyTorch to {}, and nothing holds other programs or trials with no probe."
    if gpus.share_of(template):
        yield "The job has a share of a GPU. " + held.format("that share of its memory")
    elif gpus.is_time_sliced(template["spec"], {}):
        yield "The job's GPU is time-sliced. " + held.format("about the memory that the baseline takes")
    for names, requests in gpus.claimed_requests(template["spec"], references):
        classes = (str(dig(each, "deviceClassName")) for each in requests)
        if any(map(_COMPUTE_DOMAIN.search, (names, *classes))):
            yield "Trials join the job's compute domain, in which pods can reach each other's GPU memory."
        elif any(dig(each, "allocationMode") == "All" for each in requests):
            yield f"Each pod claims all devices of a node. They are counted as {gpus.ALL_OF_A_NODE} GPUs."


def _is_privileged(container: Manifest) -> bool:
    added = dig(container, "securityContext", "capabilities", "add") or []
    is_admin = any(name in added for name in ("SYS_ADMIN", "CAP_SYS_ADMIN", "ALL"))
    return bool(dig(container, "securityContext", "privileged")) or is_admin


def _names_devices(container: Manifest) -> bool:
    return any(
        entry.get("name") == "NVIDIA_VISIBLE_DEVICES" and entry.get("value") not in ("", "none", "void")
        for entry in container.get("env") or []
    )
