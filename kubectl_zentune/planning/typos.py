"""Knobs that would take effect as typed, yet are likely not what was meant."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import Knob
from kubectl_zentune.model.space import Choices

_NEAR = 0.93  # one wrong letter in a long name; `num-workers` and `num-layers` are further apart


def likely_typos(knobs: Sequence[Knob], view: ProgramView) -> Iterator[str]:
    for knob in knobs:
        if knob.reason:
            continue  # a preset picked it
        kind = KNOB_KINDS[knob.kind]
        known = {_plain(name): name for name in kind.given(view)}
        name = _plain(knob.target)
        near = [] if name in known else get_close_matches(name, known, 1, _NEAR)
        if near:
            yield f"The job has no '{knob.target}', so it is added. Did you mean '{known[near[0]]}'?"
        keys = [key for values in view.files.values() for key in values if _plain(key).split(".")[-1] == name]
        if keys and kind.is_argument and name not in known and knob.target not in keys:
            yield f"The command has no '{knob.target}', so it is added. Did you mean --key {keys[0]}?"
        if kind.is_on_off and f"no_{name}" in known:
            yield f"The command also has --{known[f'no_{name}']}, which stays. To tune that, name it instead."
        texts = knob.space.texts if isinstance(knob.space, Choices) else ()
        ends = re.fullmatch(r"(\d+)-(\d+)", texts[0]) if len(texts) == 1 else None
        if ends:
            yield f"{knob.name} gets the one value '{texts[0]}'. For a range, write {ends[1]}..{ends[2]}."


def _plain(name: str) -> str:
    return name.lstrip("+").replace("-", "_")
