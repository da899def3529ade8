"""Picks the program to tune, and turns its offers into knobs and constraints."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from kubectl_zentune.commands.launchers import base_name
from kubectl_zentune.commands.programs import candidates, is_named_for_training
from kubectl_zentune.config.knobs import make_knob, place_of
from kubectl_zentune.config.spaces import choices, value_in
from kubectl_zentune.frameworks.settings.base import Offer, Tie
from kubectl_zentune.frameworks.traits import Place
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.roles import preset_role
from kubectl_zentune.model.cost import Cheapest
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.expressions import identifier
from kubectl_zentune.model.knob import SWITCH, Knob, Params, Setting
from kubectl_zentune.model.plan import CHANGES_MATHS, Allowance
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.planning.presets.devices import device_offers
from kubectl_zentune.planning.presets.offers import Baseline, is_minor, ranked_offers, traits_of
from kubectl_zentune.planning.presets.resources import more_resources, resource_offers
from kubectl_zentune.workloads.base import Workload

_ONLY_VARIABLES = "Only variables were found, which seldom give a large gain."


@dataclass(frozen=True)
class Picked:
    knobs: tuple[Knob, ...]
    constraints: tuple[str, ...]
    present: Params
    notes: tuple[str, ...]  # what was left out, and why
    cautions: tuple[str, ...]
    learning: tuple[str, ...]  # the knobs that may change what the model learns


def pick_knobs(
    job: Workload,
    program: str | None = None,
    allow: Collection[Allowance] = (),
    baseline: Baseline | None = None,
    cheapest: Cheapest | None = None,
) -> Picked:
    baseline = baseline or Baseline()
    traits = traits_of(job, program, baseline)
    picker = _Picker(job, program)
    offers = ranked_offers(traits, picker.notes)
    if cheapest:
        for offer in device_offers(job, traits, program, allow, picker.notes):
            picker.take(offer)
        offers = _beside_fewer_devices(offers, picker)
        if not (traits.inspection and traits.inspection.trains):  # then they would only clutter the winner
            offers = [offer for offer in offers if offer.topic not in ("threads", "minor")]
        for offer in resource_offers(job, cheapest, baseline, picker.notes):
            picker.take(offer)
    else:
        offers += more_resources(job, traits, wants_memory=any(offer.spends_memory for offer in offers))
    may_grow = "resources" in allow and any(
        place.name == "memory" for each in offers for place in each.values
    )
    if traits.is_memory_full and not may_grow and any(offer.spends_memory for offer in offers):
        offers = [offer for offer in offers if not offer.spends_memory]
        picker.notes.append("The baseline all but filled its memory, so nothing that needs more is tried.")
    major = [offer for offer in offers if not is_minor(offer, traits)]
    for offer in major:
        if offer.needs is None or offer.needs in allow:
            picker.take(offer)
    minor = [offer for offer in offers if offer not in major]
    if not (picker.taken and baseline.shows_gradients):  # without which only these are sure to count
        for offer in minor:
            picker.take(offer)
    elif minor and traits.profile:
        picker.notes.append(f"No large gain is known for {_names(*minor)}, so none is tried.")
    slight = ("minor",) if traits.is_throttled else ("threads", "minor")
    if picker.taken and all(offer.topic in slight for offer in picker.taken):
        picker.notes.append(_ONLY_VARIABLES)
    picker.note_withheld([offer for offer in major if offer.needs and offer.needs not in allow])
    return picker.result()


def _names(*offers: Offer) -> str:
    return " and ".join(place.name for offer in offers for place in offer.values)


def _beside_fewer_devices(offers: list[Offer], picker: _Picker) -> list[Offer]:
    """Without those that would change the global batch, or that rest on today's number of processes."""
    if not picker.taken:
        return offers
    return [offer for offer in offers if not offer.changes_global_batch and offer.topic != "layout"]


@dataclass
class _Picker:
    job: Workload
    program: str | None
    taken: list[Offer] = field(default_factory=list)
    knobs: dict[Place, Knob] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def take(self, offer: Offer) -> None:
        try:
            knobs = self._knobs(offer)
        except InputError as refusal:
            self.notes.append(f"{_names(offer)} cannot be tuned. {refusal.message}")
            return
        used = {key for knob in self.knobs.values() for key in (identifier(knob.name), place_of(knob))}
        if knobs and not any({identifier(knob.name), place_of(knob)} & used for knob in knobs.values()):
            self.knobs |= knobs
            self.taken.append(offer)

    def _knobs(self, offer: Offer) -> dict[Place, Knob]:
        """Empty if the job has the only values already. Raises InputError if it cannot be edited there."""
        if all({str(value) for value in values} == {place.text} for place, values in offer.values.items()):
            return {}
        knobs = {}
        for place, values in offer.values.items():
            kind = KNOB_KINDS[place.kind]
            texts = [str(value) for value in values]
            space = SWITCH if kind.is_on_off else choices(texts)
            knob = make_knob(kind.parameter_name(place.target), place.kind, place.target, space)
            self.job.locate(knob.kind, knob.target, self.program)
            other = next((text for text in texts if text != place.text), texts[0])
            self.job.with_settings([Setting(knob.kind, knob.target, other)], self.program)
            knobs[place] = replace(knob, reason=offer.reason, role=preset_role(knob, offer))
        return knobs

    def note_withheld(self, offers: Sequence[Offer]) -> None:
        additions: dict[Allowance | None, list[str]] = {}
        for offer in offers:
            try:
                knobs = self._knobs(offer)
            except InputError:
                continue
            new = [knob.name for place, knob in knobs.items() if place not in self.knobs]
            additions.setdefault(offer.needs, []).extend(new or ["a larger global batch"])
        for allowance, names in additions.items():
            self.notes.append(f"--allow {allowance} would add {', '.join(dict.fromkeys(names))}.")

    def result(self) -> Picked:
        ties = [tie for offer in self.taken for tie in offer.ties]
        cautions = []
        changing = [offer for offer in self.taken if offer.needs in CHANGES_MATHS]
        learning = [self.knobs[place].name for offer in changing for place in offer.values]
        for offer in self.taken:
            if offer.caution:
                names = ", ".join(self.knobs[place].name for place in offer.values)
                cautions.append(f"{names}: {offer.caution}")
        return Picked(
            knobs=tuple(self.knobs.values()),
            constraints=tuple(self._constraint(tie) for tie in ties if self.knobs.keys() & tie.places),
            present={
                knob.name: value_in(knob.space, place.text)
                for place, knob in self.knobs.items()
                if place.text
            },
            notes=tuple(dict.fromkeys(self.notes)),
            cautions=tuple(cautions),
            learning=tuple(learning),
        )

    def _constraint(self, tie: Tie) -> str:
        terms = [
            identifier(self.knobs[place].name) if place in self.knobs else place.number or repr(place.text)
            for place in tie.places
        ]
        return tie.template.format(*terms)


def choose_program(job: Workload, inspection: Inspection | None) -> tuple[str | None, tuple[str, ...]]:
    """The one to tune, where a command starts several and the user named none, and what to say about it."""
    names: list[str] = []
    for command in job.commands(None):
        own = {base_name(invocation.name or "") for invocation in candidates(command.editor.trace, None)}
        names = sorted(own) if len(own) > len(names) else names
    if len(names) < 2:
        return None, ()
    chosen = [name for name in names if is_named_for_training(name)]
    if inspection and inspection.trains and inspection.program in names:
        chosen = [inspection.program]
    if len(chosen) == 1:
        return chosen[0], (f"Of the command's programs, {chosen[0]} is tuned. --program names another.",)
    return None, (f"The command starts {', '.join(names)}. Name the one that trains with --program.",)
