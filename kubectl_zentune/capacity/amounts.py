"""What a pod asks for, by Kubernetes' own formula. CPU is in thousandths and all else in whole units."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache

from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.units import quantity

Amounts = dict[str, int]

_LARGEST = 2**56  # so that sums fit in 64 bits


@lru_cache(maxsize=4096)
def _amount(is_cpu: bool, text: str) -> int:
    return min(max(math.ceil((quantity(text) or 0) * (1000 if is_cpu else 1)), 0), _LARGEST)


def _is_cpu(name: str) -> bool:
    return name in ("cpu", "requests.cpu", "limits.cpu")


def is_device(name: str) -> bool:
    """Whether it is an extended resource, such as `nvidia.com/gpu`."""
    return "/" in name


def read_amounts(listed: Mapping[str, object] | None) -> Amounts:
    return {name: _amount(_is_cpu(name), str(text)) for name, text in (listed or {}).items()}


def format_amount(name: str, amount: int) -> str:
    if _is_cpu(name):
        return f"{amount / 1000:g}"
    if any(word in name for word in ("memory", "storage", "hugepages")):
        for power, unit in ((40, "Ti"), (30, "Gi"), (20, "Mi")):
            if amount >> power:
                return f"{amount / 2**power:.4g}{unit}"
    return str(amount)


def total(parts: Iterable[Amounts]) -> Amounts:
    summed: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            summed[name] = summed.get(name, 0) + amount
    return summed


def times(amounts: Amounts, count: int) -> Amounts:
    return {name: amount * count for name, amount in amounts.items()}


def largest(*parts: Amounts) -> Amounts:
    return {name: max(part.get(name, 0) for part in parts) for each in parts for name in each}


def container_defaults(limit_ranges: Iterable[Manifest]) -> Manifest:
    """The `requests` and `limits` that a namespace gives to containers that name none."""
    defaults: Manifest = {}
    for limit_range in limit_ranges:
        for item in (limit_range.get("spec") or {}).get("limits") or []:
            for side, key in (("requests", "defaultRequest"), ("limits", "default")):
                if item.get("type") == "Container" and item.get(key):
                    defaults[side] = item[key] | defaults.get(side, {})
    return defaults


def pod_amounts(
    spec: Manifest, side: str, defaults: Manifest | None = None, status: Manifest | None = None
) -> Amounts:
    """A pod's `requests` or `limits`. With a `status`, a container in a resize counts as its larger size."""
    statuses = {
        each.get("name"): each
        for key in ("containerStatuses", "initContainerStatuses")
        for each in (status or {}).get(key) or []
    }

    def of(container: Manifest) -> Amounts:
        resources = container.get("resources") or {}
        # A lone limit is a request too, and that is settled before a LimitRange has its turn.
        stated = (resources.get("limits") or {}) | (resources.get(side) or {})
        amounts = read_amounts((defaults or {}).get(side, {}) | stated)
        actual = (statuses.get(container.get("name"), {}).get("resources") or {}).get(side)
        return largest(amounts, read_amounts(actual)) if actual else amounts

    sidecars: Amounts = {}
    starting: Amounts = {}
    for container in spec.get("initContainers") or []:
        beside = total([sidecars, of(container)])
        starting = largest(starting, beside)
        if container.get("restartPolicy") == "Always":
            sidecars = beside
    amounts = largest(starting, total([sidecars, *map(of, spec.get("containers") or [])]))
    whole_pod = spec.get("resources") or {}
    amounts = read_amounts(whole_pod.get("limits")) | amounts | read_amounts(whole_pod.get(side))
    overhead = read_amounts(spec.get("overhead"))
    if side == "limits":
        overhead = {name: amount for name, amount in overhead.items() if amounts.get(name)}
    return {name: amount for name, amount in total([amounts, overhead]).items() if amount}
