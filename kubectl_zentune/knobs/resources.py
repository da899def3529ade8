"""The `cpu`, `memory` and `gpu` fields of a container."""

from fractions import Fraction

from kubectl_zentune.capacity.gpus import is_gpu
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import as_text, copied, dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.knob import KnobLocation
from kubectl_zentune.model.units import quantity

# These lower each amount that is above them, and raise none.
CAPS = {"cpu-cap": "cpu", "memory-cap": "memory"}
RESOURCE_FIELDS = ("cpu", "memory", "gpu", *CAPS)
_SIDES = ("requests", "limits")
_LEAST_MEMORY = 1 << 20


def locate_resource(resources: Manifest | None, field: str) -> KnobLocation:
    if field in CAPS:
        largest = max(
            written_amounts(resources, CAPS[field]), key=lambda text: quantity(text) or 0, default=None
        )
        return KnobLocation(f"each request and limit of {CAPS[field]} that is above it", largest)
    key = resource_key(resources, field)
    sides = _sides_with(resources, key)
    amounts = set(written_amounts(resources, key))
    is_one_amount = len({quantity(amount) for amount in amounts} - {None}) == 1
    where = f"the {' and '.join(side[:-1] for side in sides or _SIDES)} of {key}"
    return KnobLocation(where if sides else f"{where}, both new", min(amounts) if is_one_amount else None)


def with_resource(resources: Manifest | None, field: str, text: str) -> Manifest:
    """A container's `resources` with whichever of request and limit exist set, else both."""
    amount = _checked(CAPS.get(field, field), text)
    edited: Manifest = copied(resources or {})
    key = resource_key(resources, field)
    sides = _sides_with(resources, key) or list(_SIDES)
    if field in CAPS:
        sides = [side for side in sides if (quantity(dig(resources, side, key)) or 0) > amount]
    for side in sides:
        amounts = edited[side] = edited.get(side) or {}
        old = amounts.get(key)
        if quantity(old) != amount:
            amounts[key] = int(text) if text.isdecimal() and not isinstance(old, str) else text
    return edited


def written_amounts(resources: Manifest | None, key: str) -> list[str]:
    """Its request and its limit, where it has them."""
    return [as_text(dig(resources, side, key)) for side in _sides_with(resources, key)]


def resource_key(resources: Manifest | None, field: str) -> str:
    if field != "gpu":
        return CAPS.get(field, field)
    names = [str(name) for side in _SIDES for name in dig(resources, side) or {}]
    named = next(filter(is_gpu, names), None)
    if named is None and dig(resources, "claims"):
        raise InputError(
            "gpu cannot be tuned: the container gets its devices by a claim.",
            "Make a ResourceClaimTemplate for each count, and tune resourceClaimTemplateName by its path.",
        )
    return named or "nvidia.com/gpu"


def requested(resources: Manifest | None, key: str) -> Fraction:
    amounts = (quantity(dig(resources, side, key)) for side in _SIDES)
    return next((amount for amount in amounts if amount is not None), Fraction(0))


def _sides_with(resources: Manifest | None, key: str) -> list[str]:
    return [side for side in _SIDES if key in (dig(resources, side) or {})]


def _checked(field: str, text: str) -> Fraction:
    amount = quantity(text)
    if field == "gpu" and not text.isdecimal():
        raise InputError(f"gpu cannot be '{text}'.", "Give a whole number, such as 4.")
    if amount is None or (field == "cpu" and amount <= 0) or (field == "memory" and amount < _LEAST_MEMORY):
        example = "4 or 500m" if field == "cpu" else "16Gi, with its unit"
        raise InputError(f"{field} cannot be '{text}'.", f"Give an amount such as {example}.")
    return amount
