"""Finds the stored studies of the same job."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from kubectl_zentune.config.spaces import value_in
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import KnobKind, Params, agreed, settings_for
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.units import NUMBER
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.storage.folders import DATABASE, study_folders
from kubectl_zentune.storage.listing import read_stored, reading
from kubectl_zentune.storage.record import EarlierStudy, StudyRecord, from_json
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study.history import fitting
from kubectl_zentune.study.history.lessons import lesson_of
from kubectl_zentune.study.history.traits import (
    IMAGE,
    NAME,
    SETTING,
    SIZE,
    Trait,
    Traits,
    plain_name,
    traits_of,
)

MOST_STUDIES = 3
_MOST_OPENED = 20  # each takes tens of milliseconds

_WORD = re.compile(r"[\w.+-]+")
_NUMBER = re.compile(NUMBER)


@dataclass(frozen=True)
class LikeStudy:
    folder: Path
    facts: StudyRecord
    trials: int
    present: Params  # the new job's own values at its knobs


class NewJob:
    """The job of a study that is about to start, to hold stored studies against."""

    def __init__(self, facts: StudyRecord, *, in_full: bool = False) -> None:
        self._facts = facts
        self._traits_of = partial(traits_of, program=facts.plan.program, in_full=in_full)
        self._job = patched_clone(facts.source.workload(), facts.plan.patches)
        self._text_at = cache(self._locate)

    def _locate(self, kind: KnobKind, target: str, program: str | None) -> str | None:
        try:
            return agreed(each.present for each in self._job.locate(kind, target, program))
        except InputError:
            return None

    def written_values(self, plan: Plan) -> Params:
        """What its manifest has at the knobs of another study."""
        texts = {knob: self._text_at(knob.kind, knob.target, plan.program) for knob in plan.knobs}
        return {knob.name: value_in(knob.space, text) for knob, text in texts.items() if text is not None}

    def knowing(self, study: EarlierStudy) -> EarlierStudy:
        """Where the manifest has no value, the program's own default is taken to be as it was."""
        return replace(study, present=study.plan.present | self.written_values(study.plan))

    @cached_property
    def _traits(self) -> Traits:
        return self._traits_of(self._job)

    def is_job_of(self, old: StudyRecord) -> bool:
        """Its knobs may have other values now, as when the winner was written into it."""
        site = self._facts.site
        if old.site.backend != site.backend or (site.server and old.site.server != site.server):
            return False
        try:
            job = patched_clone(old.source.workload(), old.plan.patches)
            traits = self._traits_of(job)
            if traits == self._traits:
                return True
            differing = {trait for trait, _ in traits.items() ^ self._traits.items()}
            places = [(knob.kind, knob.target) for knob in old.plan.knobs]
            if not all(_may_follow(trait, places) for trait in differing):
                return False
            written = self.written_values(old.plan)
            knobs = [
                knob
                for knob in old.plan.knobs
                if knob.name in written and fitting.contains(knob.space, written[knob.name])
            ]
            tuned = job.with_settings(settings_for(knobs, written), old.plan.program)
            return self._traits_of(tuned) == self._traits
        except InputError:
            return False

    def like_studies(self, home: Path, since: float = -math.inf) -> Iterator[LikeStudy]:
        """The newest first. One that cannot be read is passed over; `list` names it."""
        for folder in study_folders(home):
            try:
                stored = read_stored(folder)
                with reading(folder):
                    if stored.facts["created_at"] < since or not self._may_be(stored.facts):
                        continue
                    facts = from_json(StudyRecord, stored.facts)
                    if not self.is_job_of(facts):
                        continue
            except InputError:
                continue
            yield LikeStudy(folder, facts, stored.trials, self.written_values(facts.plan))

    @cached_property
    def _literals(self) -> dict[Trait, set[str | float]]:
        """The words and numbers of each trait that the job spells out."""
        written = _tokens(json.dumps([self._job.manifest, self._job.references]))
        return {trait: _tokens(value) & written for trait, value in self._traits.items() if trait[0] != SIZE}

    def _may_be(self, facts: dict[str, Any]) -> bool:
        """A first look at a stored record, many times quicker than reading its commands."""
        source, plan = facts["source"], facts["plan"]
        written = _tokens(json.dumps([source["manifest"], source.get("references"), plan["patches"]]))
        places = [(knob["kind"], knob["target"]) for knob in plan["knobs"]]
        return all(
            tokens <= written or _may_follow(trait, places) for trait, tokens in self._literals.items()
        )


def _tokens(text: str) -> set[str | float]:
    words = set(_WORD.findall(text.replace("\\n", " ").replace("\\t", " ")))
    return {float(word) if _NUMBER.fullmatch(word) else word for word in words}


def _may_follow(trait: Trait, places: Sequence[tuple[KnobKind, str]]) -> bool:
    """Whether knobs of these kinds and targets could change it. To edit a job and see takes longer."""
    group, name = trait
    if group == NAME:
        return False
    if group == IMAGE:
        return any(target.endswith("image") for _, target in places)
    if group != SETTING or not name or any(KNOB_KINDS[kind].changes_spec for kind, _ in places):
        return True
    return any(plain_name(target).endswith(name) for _, target in places)


def earlier_studies(home: Path, facts: StudyRecord) -> tuple[EarlierStudy, ...]:
    """Those that a new study starts from, the newest first."""
    plan = facts.plan

    def is_of_use(like: LikeStudy) -> bool:
        old = like.facts.plan
        has_knobs = plan.presets is not None or bool(fitting.pairs(old, plan))
        has_searched = like.trials > old.baseline
        return has_knobs and has_searched and not old.open_ended and fitting.asks_the_same(old, plan)

    job = NewJob(facts)
    found = []
    for like in islice(filter(is_of_use, job.like_studies(home)), _MOST_OPENED):
        try:
            with closing(StudyStore.open(like.folder / DATABASE)) as store:
                lesson = lesson_of(like.folder.name, store.facts, store.history)
        except InputError:
            continue
        if lesson:
            found.append(job.knowing(lesson))
        if len(found) == MOST_STUDIES:
            break
    return tuple(found)
