"""The baseline's finding, on one screen."""

from __future__ import annotations

from kubectl_zentune.cli.terminal.output import unbroken, wrap
from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.results.profile import describe_profile
from kubectl_zentune.results.result import StudyResult

_LABEL = 13


def format_profile(result: StudyResult, indent: str = "", *, with_knobs: bool = False) -> str:
    lines = describe_profile(result)
    if with_knobs:
        lines["Would try"] = _knobs(result)
    return "\n".join(wrap(text, indent + label.ljust(_LABEL)) for label, text in lines.items())


def _knobs(result: StudyResult) -> str:
    knobs = [unbroken(format_knob(knob)) for knob in result.facts.plan.knobs]
    return "\n".join(knobs) or "Nothing by itself. Name knobs with --env, --flag or --key."
