"""Offers for what an expert would change in a program's code, where it has no option for that."""

import re
from collections.abc import Iterator, Sequence

from kubectl_zentune.frameworks.settings.base import NEGLIGIBLE, Offer
from kubectl_zentune.frameworks.settings.batch import larger_batch
from kubectl_zentune.frameworks.settings.ladder import TURN_OFF, TURN_ON, can_compile, has_tf32
from kubectl_zentune.frameworks.settings.loader import can_be_written
from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.knobs.code import places_of
from kubectl_zentune.model.budget import NOTABLE

_FUSED_ON_CPU = (2, 4)  # the first PyTorch with such kernels
_KERNELS = {"flash_attn": "FlashAttention", "liger_kernel": "Liger"}
_UNUSED = "DDP fails in a later step if that leaves a parameter out, as a model with branches may."


def in_code(name: str, rungs: tuple[str, str]) -> dict[Place, Sequence[int | str]]:
    return {Place.code(name, rungs[0]): rungs}


def code_offers(traits: JobTraits, others: Sequence[Offer], notes: list[str]) -> Iterator[Offer]:
    """`others` are for the program's own options. Adds to `notes` why a setting is passed over."""
    seen, time = traits.inspection, traits.profile.time if traits.profile else None
    for call in seen.calls_of("fit")[:1] if seen and "keras" in seen.adapters else ():
        yield from larger_batch(Place.code("fit.batch_size", str(call.values["batch_size"])))
    if seen is None or time is None or not places_of("tf32", seen):
        return
    named = " ".join(place.name for offer in others for place in offer.values)
    if not traits.has_gpu:
        notes.append("Compiling, TF32, cudnn.benchmark and pinned memory are tried only on a GPU.")
    elif not can_compile(traits):
        notes.append("Compiling is not tried: Triton is not installed.")
    elif seen.switches.get("compile") is False and "compile" not in named and not seen.framework:
        if places_of("compile", seen):
            yield Offer(
                "compile", in_code("compile", TURN_ON), "Compiling fuses kernels, for a longer start."
            )
        else:
            notes.append("Compiling is not tried: no variable holds the model where its optimizer is made.")
    missing = [name for package, name in _KERNELS.items() if not traits.has_installed(package)]
    if traits.has_gpu and seen.framework == "transformers" and missing:
        notes.append(f"Kernels that are not installed are not tried: {', '.join(missing)}.")
    if has_tf32(traits) and seen.switches.get("tf32") is False and "tf32" not in named:
        reason = "Tensor cores multiply shorter numbers faster."
        yield Offer("precision", in_code("tf32", TURN_ON), reason, needs="precision")
    has_convolutions = any(each.values.get("convolutions") for each in seen.calls_of("optimizer"))
    if traits.has_cuda and has_convolutions and seen.switches.get("cudnn_benchmark") is False:
        if seen.switches.get("deterministic"):
            notes.append("cudnn.benchmark is left off: the program asks for the same result in each run.")
        else:
            reason = "cuDNN times its convolution kernels, and keeps the fastest for each shape."
            yield Offer("kernels", in_code("cudnn_benchmark", TURN_ON), reason)
    is_unpinned = seen.loader and seen.loader.arguments.get("pin_memory") is False
    if traits.has_gpu and is_unpinned and "pin" not in named:
        own = traits.find("pin_mem(ory)?")
        place = own if own and own.is_on_off else Place("loader", "pin_memory", "false", is_written=False)
        if place is own or can_be_written(traits):
            yield Offer("loader", {place: TURN_ON}, "Pinned batches are copied to the GPU faster.")
    yield from _fused(traits, time["optimizer"], notes)
    yield from _replicas(traits, time["communication"], notes)


def _fused(traits: JobTraits, share: float, notes: list[str]) -> Iterator[Offer]:
    assert traits.inspection
    version = tuple(map(int, re.findall(r"\d+", traits.inspection.torch or "")[:2]))
    for call in traits.inspection.calls.values():
        if call.values.get("fused") is not False or not call.is_direct:
            continue
        # Where the line makes whichever optimizer it is given, `export` leaves the edit to the user.
        if share < (NEGLIGIBLE if call.values.get("is_named") else NOTABLE):
            notes.append(f"A fused {call.name} is not tried: the optimizer takes {share:.0%} of the time.")
        elif traits.inspection.switches.get("cannot_fuse"):
            notes.append(f"A fused {call.name} is not tried: it takes no sparse or complex gradients.")
        elif traits.has_gpu or version >= _FUSED_ON_CPU:
            reason = "A fused optimizer updates all weights in one pass."
            yield Offer("kernels", in_code(f"{call.name}.fused", TURN_ON), reason)


def _replicas(traits: JobTraits, share: float, notes: list[str]) -> Iterator[Offer]:
    assert traits.inspection
    for call in traits.inspection.calls_of("DistributedDataParallel")[:1] if traits.world_size > 1 else ():
        if call.values.get("find_unused_parameters"):
            key = "ddp_find_unused_parameters"
            own = Place.code(f"{call.name}.find_unused_parameters", "true")
            place = own if call.is_direct else traits.find(key) or traits.added(key)
            reason = "Looking for unused parameters walks the whole graph in every step."
            if place:
                yield Offer("overlap", {place: TURN_OFF}, reason, caution=_UNUSED)
        if not call.is_direct or call.values.get("gradient_as_bucket_view") is not False:
            continue
        if share < NOTABLE:
            notes.append(f"DDP's buckets are left alone: communication takes {share:.0%} of the time.")
        else:
            reason = "Gradients that live in DDP's buckets need no copy before they are sent."
            yield Offer("overlap", in_code(f"{call.name}.gradient_as_bucket_view", TURN_ON), reason)
