"""The one rule for what a GPU is: any accelerator that a pod gets whole, as a slice, or by a claim."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubectl_zentune.capacity.amounts import pod_amounts
from kubectl_zentune.model.jobs.manifests import all_containers, by_name, dig
from kubectl_zentune.model.jobs.pods import Manifest, Reference, Resource
from kubectl_zentune.model.units import quantity

ALL_OF_A_NODE = 8  # the usual number, for a claim of all devices
_CLAIM_TEMPLATES = Resource("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
# These vendors' plugins let an operator name a resource after the model, as in `nvidia.com/a100`.
_ACCELERATOR = re.compile(
    r"(nvidia|amd)\.com/|gpu|gaudi|ascend|neuron|[/.-](tpu|npu|mlu|dcu|gcu|xpu|ipu)s?\b"
)
# A GPU's memory or share of time, or a network card that the same vendor sells.
_SOMETHING_ELSE = re.compile(
    r"mem|(?<!neuron)core|ratio|percent|tiles|monitoring|rdma|roce|sriov|mlnx|mlx|hostdev|infiniband|channel"
    r"|compute-?domain|imex|network|(?<![a-z])(net|ib|nics?|efa|eth|vf)(?![a-z])"
)


def is_gpu(resource: str) -> bool:
    _, slash, name = resource.lower().partition("/")
    return bool(slash and _ACCELERATOR.search(resource.lower()) and not _SOMETHING_ELSE.search(name))


def gpus_of(pod: Manifest, references: Sequence[Manifest] = ()) -> int:
    """Of one pod. A claim whose template was not read counts as one."""
    counted = sum(amount for name, amount in pod_amounts(pod, "requests").items() if is_gpu(name))
    for words, requests in claimed_requests(pod, references):
        if requests:
            counted += sum(map(_gpus_in_request, requests))
        elif "gpu" in words or not _SOMETHING_ELSE.search(words):
            counted += 1
    return counted


def gpus_in(template: Manifest, references: Sequence[Manifest] = ()) -> int:
    """Those that one pod sees, also where it has only a share of each."""
    shared = quantity(dig(template, "metadata", "annotations", "gpu-fraction-num-devices")) or 1
    return gpus_of(template["spec"], references) or (int(shared) if share_of(template) else 0)


def share_of(template: Manifest) -> dict[str, float]:
    """Its `fraction` of a GPU or its `bytes` there, as KAI grants them. KAI does not enforce either."""
    annotations = dig(template, "metadata", "annotations")
    fraction, mebibytes = (quantity(dig(annotations, key)) for key in ("gpu-fraction", "gpu-memory"))
    if fraction and 0 < fraction < 1:
        return {"fraction": float(fraction)}
    return {"bytes": float(mebibytes) * 2**20} if mebibytes and mebibytes > 0 else {}


def is_time_sliced(pod: Manifest, node_labels: Mapping[str, str]) -> bool:
    """NVIDIA's device plugin marks either the resource or the node's product."""
    is_renamed = any(name.endswith(".shared") and is_gpu(name) for name in pod_amounts(pod, "requests"))
    return is_renamed or node_labels.get("nvidia.com/gpu.product", "").endswith("-SHARED")


def claimed_requests(pod: Manifest, references: Sequence[Manifest]) -> Iterator[tuple[str, list[Manifest]]]:
    """For each claim that is used, its names, and what its template asks for if that was read."""
    templates = by_name(references, _CLAIM_TEMPLATES)
    for claim in _used_claims(pod):
        name = claim.get("resourceClaimTemplateName") or claim.get("resourceClaimName")
        requests = dig(templates.get(name), "spec", "spec", "devices", "requests") or []
        asked = [
            dig(each, "exactly") or next(iter(dig(each, "firstAvailable") or []), each) for each in requests
        ]
        yield f"{claim.get('name')} {name}".lower(), asked


def claim_references(pods: Iterable[Manifest]) -> list[Reference]:
    names = (claim.get("resourceClaimTemplateName") for pod in pods for claim in _used_claims(pod))
    return [Reference(_CLAIM_TEMPLATES, str(name), required=False) for name in names if name]


def _used_claims(pod: Manifest) -> Iterator[Manifest]:
    uses = (use for each in all_containers(pod) for use in dig(each, "resources", "claims") or [])
    names = [dig(use, "name") for use in uses]
    claims = pod.get("resourceClaims") or []
    return (claim for claim in claims if isinstance(claim, dict) and claim.get("name") in names)


def _gpus_in_request(asked: Manifest) -> int:
    if _SOMETHING_ELSE.search(str(dig(asked, "deviceClassName")).lower()):
        return 0
    count = ALL_OF_A_NODE if dig(asked, "allocationMode") == "All" else dig(asked, "count")
    return count if isinstance(count, int) else 1
