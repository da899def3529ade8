"""The `tune` command that the user typed, with what the presets picked written out as options."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

import click
from click.core import ParameterSource

from kubectl_zentune.cli.terminal.output import width
from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.model.plan import Plan

# The first two shape only this dry run, the plan has all constraints, and secrets are never echoed.
_NOT_REPEATED = ("dry_run", "output", "constraints", "token", "password")


def explicit_command(context: click.Context, plan: Plan) -> str:
    constraints = (f"--constraint {shlex.quote(text)}" for text in plan.constraints)
    lines = ["  kubectl zentune tune"]
    for part in (*_typed(context), *map(format_knob, plan.knobs), *constraints):
        if len(lines[-1]) + len(part) + 3 > width():
            lines.append("   ")
        lines[-1] += f" {part}"
    return " \\\n".join(lines)


def _typed(context: click.Context) -> Iterator[str]:
    for parameter in context.command.params:
        name = str(parameter.name)
        if name in _NOT_REPEATED or context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        given, option = context.params[name], parameter.opts[0]
        for value in given if parameter.multiple else [given]:
            if not isinstance(parameter, click.Option):
                yield shlex.quote(value)
            elif parameter.is_flag:
                yield option
            elif isinstance(value, bool):
                yield f"{option}={str(value).lower()}"
            else:
                yield f"{option} {shlex.quote(str(value))}"
