"""Offers that fix a cause which the baseline has shown. None is made for a cause that it has not."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_zentune.frameworks.settings.base import Offer
from kubectl_zentune.frameworks.settings.ladder import TURN_OFF, TURN_ON, Ladder
from kubectl_zentune.frameworks.table import framework_of
from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.knobs.code import places_of
from kubectl_zentune.model.budget import Cause
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.planning.presets.in_code import in_code

_ANY = r"(.*\.)?"
# Keys of a recipe that are not among its Trainer's arguments, so that the probe does not see them.
_PACKING = {"LLaMA-Factory": "packing", "ms-swift": "packing", "axolotl": "sample_packing"}
_LARGER = 4  # times; with no gradients to keep, that many mostly fit
_LEFTOVER = "It slows every step, and training does not need it."
_LONGEST = "Padding only to each batch's longest sample leaves the real tokens as they are."
_REGROUPED = "Samples of like length, or several in a row, need less padding. They make other batches."
_ASYNC = "Training goes on while a checkpoint is written."


def _own(
    traits: JobTraits, key: str, rungs: tuple[str, ...], reason: str, *, may_add: bool = False
) -> Iterator[Offer]:
    """For a setting of the program. argparse's `type=bool` would read the word `false` as true."""
    place = traits.find(_ANY + key)
    option = traits.inspection.option(place.name) if place and traits.inspection else None
    is_trainer = traits.inspection and traits.inspection.framework == "transformers"
    is_read = traits.override or is_trainer or (option and isinstance(option.value, str))
    is_known = traits.seen(key) or _PACKING.get(framework_of(traits.view).name) == key
    default = rungs[0] if may_add and is_known else None
    ladder = Ladder("finding", f"{_ANY}{key} {key}", rungs, default, reads_words=bool(is_read))
    return (replace(offer, reason=reason) for offer in ladder.offers(traits))


def _garbage(traits: JobTraits, seen: Inspection) -> Iterator[Offer]:
    if places_of("gc_collect", seen):
        yield Offer("finding", in_code("gc_collect", TURN_OFF), _LEFTOVER)
    if places_of("empty_cache", seen) and traits.has_gpu:
        yield Offer("finding", in_code("empty_cache", TURN_OFF), _LEFTOVER, spends_memory=True)


def _debugging(traits: JobTraits, seen: Inspection) -> Iterator[Offer]:
    if places_of("detect_anomaly", seen):
        own = _own(traits, r"(detect_anomaly|anomaly_detection)", TURN_OFF, _LEFTOVER)
        yield next(own, Offer("finding", in_code("detect_anomaly", TURN_OFF), _LEFTOVER))
    if traits.has_gpu and traits.view.env.get("CUDA_LAUNCH_BLOCKING") == "1":
        yield Offer("finding", {Place("env", "CUDA_LAUNCH_BLOCKING", "1"): (1, 0)}, _LEFTOVER)


def _padding(traits: JobTraits, _seen: Inspection) -> Iterator[Offer]:
    yield from _own(traits, "pad_to_max_(seq_)?len(gth)?", TURN_OFF, _LONGEST)
    yield from _own(traits, "padding(_strategy)?", ("max_length", "longest"), _LONGEST)
    for key, rungs in (
        ("group_by_length", TURN_ON),
        ("train_sampling_strategy", ("random", "group_by_length")),
    ):
        for offer in _own(traits, key, rungs, _REGROUPED, may_add=True):
            yield replace(offer, needs="batch")
    yield from _packing(traits)


def _packing(traits: JobTraits) -> Iterator[Offer]:
    for key in ("packing", "sample_packing"):
        for offer in _own(traits, key, TURN_ON, _REGROUPED, may_add=True):
            yield replace(offer, needs="batch", changes_global_batch=True)


def _evaluation(traits: JobTraits, _seen: Inspection) -> Iterator[Offer]:
    key = "per_device_eval_batch_size"
    place = traits.find(key, _ANY + "(eval|val|valid|validation|test)_batch_size")
    place = place or (traits.added(key) if traits.seen(key) else None)
    if place and place.number:
        reason = "Evaluation keeps no gradients, so it has room for larger batches."
        yield Offer("finding", {place: (place.number, _LARGER * place.number)}, reason, spends_memory=True)


def _input(traits: JobTraits, _seen: Inspection) -> Iterator[Offer]:
    reason = "Samples that stay in memory are read and decoded only once."
    yield from _own(traits, "cache(_images|_data(set)?)?|keep_in_memory", TURN_ON, reason)


def _saving(traits: JobTraits, _seen: Inspection) -> Iterator[Offer]:
    yield from _own(traits, "(enable_)?async_(save|checkpoint(ing)?)", TURN_ON, _ASYNC)
    yield from _own(traits, "async_mode", ("disabled", "async"), _ASYNC)


# With what the plan says where there is none.
_FIXES = {
    "garbage-collection": (_garbage, "no line of your code collects it in the loop"),
    "debugging": (_debugging, "no setting was found that turns it off"),
    "input": (_input, ""),  # the loader's own settings have their reason
    "padding": (_padding, "the program has no option for how it pads"),
    "evaluation": (_evaluation, "the program has no option for its batch, and how often is your choice"),
    "checkpoint": (_saving, "the program cannot save in the background, and how often is your choice"),
}


def fixes(traits: JobTraits, notes: list[str]) -> list[Offer]:
    """For the largest cause first. Adds to `notes` why one has none."""
    causes: list[Cause] = [each.cause for each in traits.profile.findings] if traits.profile else []
    offers = []
    for cause in (cause for cause in dict.fromkeys(causes) if cause in _FIXES):
        fix, reason = _FIXES[cause]
        found = list(fix(traits, traits.inspection or Inspection()))
        if reason and not found:
            notes.append(f"No knob is tried for {cause}: {reason}.")
        offers += found
    if "padding" not in causes and traits.seen("per_device_train_batch_size") == "1":
        offers += _packing(traits)  # such a batch has no padding, however short its sample
    return offers
