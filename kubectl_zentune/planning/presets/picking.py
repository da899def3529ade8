"""Applies the presets to one job."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.config.knobs import make_knob, place_of
from kubectl_zentune.config.spaces import choices
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.constraint import identifier
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Knob, Setting
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.space import SWITCH
from kubectl_zentune.planning.presets.catalog import PRESETS, Pick, Preset
from kubectl_zentune.planning.presets.job_traits import JobTraits, Place
from kubectl_zentune.workloads.base import Workload


@dataclass(frozen=True)
class Picked:
    knobs: tuple[Knob, ...]
    constraints: tuple[str, ...]


def pick_knobs(
    job: Workload, program: str | None = None, log: str = "", documents: Sequence[Manifest] = ()
) -> Picked:
    picker = _Picker(job, program, JobTraits.of(job, program, log, documents))
    knobs: dict[tuple[str, str], Knob] = {}
    constraints = []
    for preset in PRESETS:
        found, constraint = picker.apply(preset)
        if constraint:
            constraints.append(constraint)
        for knob in found:
            if all(knob.name != other.name for other in knobs.values()):
                knobs.setdefault(place_of(knob), knob)
    if not knobs:
        why = picker.refusal or "It has no CPU limit to size threads by, no GPU, and no known loader option."
        raise InputError(
            f"No preset finds anything safe to tune in '{job.name}'. {why}",
            "Name a knob yourself, like --env NAME=1..8, --flag num-workers=0..8 or --set cpu=2,4,8.",
        )
    return Picked(tuple(knobs.values()), tuple(constraints))


class _Picker:
    def __init__(self, job: Workload, program: str | None, traits: JobTraits) -> None:
        self._job = job
        self._program = program
        self._traits = traits
        self.refusal = ""  # why the first place that was passed over is of no use

    def apply(self, preset: Preset) -> tuple[list[Knob], str | None]:
        """A preset's knobs, and the constraint that ties them."""
        if not preset.applies(self._traits):
            return [], None
        by_pick = {pick.existing: self._knobs(preset, pick) for pick in preset.picks}
        constraint = None
        if preset.fixed_product:
            names, product = preset.fixed_product
            if all(len(by_pick[name]) == 1 for name in names):
                factors = " * ".join(identifier(by_pick[name][0].name) for name in names)
                constraint = f"{factors} == {product(self._traits)}"
            else:
                by_pick |= {name: [] for name in names}
        return [knob for knobs in by_pick.values() for knob in knobs], constraint

    def _places(self, pick: Pick) -> list[Place]:
        traits = self._traits
        if pick.new and not KNOB_KINDS[pick.new.kind].is_argument:
            # In name order, which is also the order in which PyTorch prefers them.
            found = sorted(traits.variables(pick.existing), key=lambda place: place.name)[:1]
            if any(place.text is None for place in found):
                return []  # the job works it out when it runs
        else:
            found = traits.options(pick.existing)
        if not found and pick.new and pick.may_add(traits):
            return [pick.new]
        return found

    def _knobs(self, preset: Preset, pick: Pick) -> list[Knob]:
        places = self._places(pick) if pick.when(self._traits) else []
        found = (self._knob(place, pick) for place in places)
        return [dataclasses.replace(knob, reason=f"{pick.reason} ({preset.name})") for knob in found if knob]

    def _knob(self, place: Place, pick: Pick) -> Knob | None:
        texts = [str(value) for value in pick.values(self._traits, place)]
        kind = KNOB_KINDS[place.kind].for_value(place.text)
        is_switch = KNOB_KINDS[kind].is_on_off
        if not texts or (is_switch and sorted(texts) != sorted(SWITCH.texts)):
            return None
        if set(texts) == {place.text}:
            self.refusal = self.refusal or f"{place.name} already has the only value that suits it."
            return None
        space = SWITCH if is_switch else choices([*texts, place.text] if place.text else texts)
        try:
            knob = make_knob(place.name, kind, place.name, space)
            self._job.with_settings([Setting(kind, knob.target, texts[0])], self._program)
        except InputError as error:
            self.refusal = self.refusal or error.message
            return None
        return knob
