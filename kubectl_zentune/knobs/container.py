"""Variables, flags, switches and arguments of a training container, whatever the job's kind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.launchers import option_name
from kubectl_zentune.commands.programs import training_invocations
from kubectl_zentune.knobs.arguments import locate_argument, set_argument
from kubectl_zentune.knobs.variables import locate_variable, set_variable
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import KnobKind, KnobLocation, Setting

# The operator or the launcher sets these in any distributed job.
_RANKS = {
    "WORLD_SIZE",
    "LOCAL_WORLD_SIZE",
    "RANK",
    "LOCAL_RANK",
    "GROUP_RANK",
    "PET_NNODES",
    "PET_NPROC_PER_NODE",
}
_IN_ITS_PLACE = {
    "WORLD_SIZE": "Use --set nodes=... or --set nproc=... in its place.",
    "PET_NNODES": "Use --set nodes=... in its place.",
    "PET_NPROC_PER_NODE": "Use --set nproc=... in its place.",
    "LOCAL_WORLD_SIZE": "Use --set nproc=... in its place.",
}
_LAUNCHER_COUNTS = {"nnodes": "nodes", "num-machines": "nodes", "nproc-per-node": "nproc"}


def locate_knob(editor: Editor, kind: KnobKind, target: str) -> KnobLocation:
    _check_allowed(editor, kind, target)
    return locate_variable(editor, target) if kind == "env" else locate_argument(editor, kind, target)


def with_knob(editor: Editor, setting: Setting) -> Editor:
    _check_allowed(editor, setting.kind, setting.target)
    if setting.kind == "env":
        return set_variable(editor, setting.target, setting.text)
    return set_argument(editor, setting.kind, setting.target, setting.text)


@contextmanager
def about(pod_set: str) -> Iterator[None]:
    """Says in a refusal which pods it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{pod_set}: {error.message}", error.hint) from None


def _check_allowed(editor: Editor, kind: KnobKind, target: str) -> None:
    if kind == "env" and (target in editor.inputs.injected or target in _RANKS):
        raise InputError(
            f"{target} is set by the operator or the launcher, whose value wins.",
            _IN_ITS_PLACE.get(target, "Tune another variable. To change the job's size, use --set nodes=..."),
        )
    if kind == "env" and target.startswith("ZENITH_TUNE_"):
        raise InputError(f"{target} is set in each trial by the tuner itself.", "Use another name.")
    if kind == "flag" and (field := _LAUNCHER_COUNTS.get(option_name(target))):
        for invocation in training_invocations(editor.trace, editor.program):
            is_editable = field == "nproc" and arguments.flags_named(invocation.launcher_arguments, target)
            if (
                invocation.launcher
                and not is_editable
                and not arguments.flags_named(invocation.arguments, target)
            ):
                raise InputError(
                    f"--{target} belongs to {invocation.launcher}, and must agree with the job's size.",
                    f"Use --set {field}=... in its place.",
                )
