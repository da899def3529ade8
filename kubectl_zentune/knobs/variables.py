"""Environment variables, as a container's training program sees them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from kubectl_zentune.commands.editor import PROBE, Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.programs import candidates, label, sets_variable_itself
from kubectl_zentune.commands.source_text import Uneditable, known
from kubectl_zentune.commands.trace import REDIRECT
from kubectl_zentune.knobs.base import CommandKind
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import KnobLocation, agreed
from kubectl_zentune.model.profile import Inspection, value_text

_TUNE_ANOTHER = "Tune another variable. To change the job's size, use --set nodes=..."
# The operator or the launcher sets these in any distributed job.
_RANKS = {
    "WORLD_SIZE": "Use --set nodes=... or --set nproc=... in its place.",
    "PET_NNODES": "Use --set nodes=... in its place.",
    **dict.fromkeys(("PET_NPROC_PER_NODE", "LOCAL_WORLD_SIZE"), "Use --set nproc=... in its place."),
    **dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK"), _TUNE_ANOTHER),
}


class VariableKind(CommandKind):
    name = "env"
    option = "--env"
    is_variable = True
    target_pattern = r"[A-Za-z_][\w.-]*"

    def given(self, view: ProgramView) -> Mapping[str, str | None]:
        return view.env

    def check(self, editor: Editor, name: str) -> None:
        if name in editor.inputs.injected or name in _RANKS:
            hint = _RANKS.get(name, _TUNE_ANOTHER)
            raise InputError(f"{name} is set by the operator or the launcher, whose value wins.", hint)
        if name.startswith("ZENITH_TUNE_"):
            raise InputError(f"{name} is set in each trial by the tuner itself.", "Use another name.")

    def seen(self, inspection: Inspection, target: str) -> str | None:
        return value_text(inspection.variables.get(target))

    def locate_in(self, editor: Editor, name: str) -> KnobLocation:
        return locate_variable(editor, name)

    def set_in(self, editor: Editor, name: str, text: str) -> Editor:
        return set_variable(editor, name, text)


def receiving_invocations(editor: Editor) -> Sequence[Invocation]:
    """A variable may go to every candidate, so it needs no choice among them."""
    utilities = [
        invocation for invocation in editor.trace.invocations if invocation.name != REDIRECT
    ]  # the script does the work itself
    return candidates(editor.trace, editor.program) or utilities[-1:] or [Invocation(editor.trace.scope)]


def locate_variable(editor: Editor, name: str) -> KnobLocation:
    set_variable(editor, name, PROBE)
    invocations = receiving_invocations(editor)
    variable = invocations[0].scope.variables.get(name)
    cause = _overrider(invocations[0], name)
    if cause and invocations[0].caller:
        where = f"the container's env, unless {cause} of {label(invocations[0].caller)} sets it again"
    elif cause:
        where = f"an assignment in front of {label(invocations[0])}, after {cause}"
    else:
        where = variable.where if variable else "a variable that trials add"
    if (invocations[0].name or "").endswith(".sh"):
        where += f", unless {label(invocations[0])} sets it again"
    return KnobLocation(where, agreed(value_seen(each, name) for each in invocations))


def value_seen(invocation: Invocation, name: str) -> str | None:
    variable = invocation.scope.variables.get(name)
    return known(variable.value) if variable and variable.exported and not variable.overridable_by else None


def changed_variables(old: Editor, new: Editor) -> dict[str, str]:
    """Those of the program that an edit has set or changed, where their value is known."""
    before, after = (receiving_invocations(each)[0].scope.variables for each in (old, new))
    return {
        name: variable.value
        for name, variable in after.items()
        if variable.exported and known(variable.value) is not None
        if name not in before or before[name].value != variable.value
    }


def set_variable(
    editor: Editor, name: str, text: str, *, outdo_unread: bool = True, exported: bool = True
) -> Editor:
    """`outdo_unread` also guards against what we cannot read, such as a sourced file.

    Without `exported`, it is enough that the script has the value.
    """
    if not re.fullmatch(VariableKind.target_pattern, name, re.ASCII):
        raise InputError(f"'{name}' is not a variable's name.", "Use letters, digits and underscores.")
    if editor.trace.problem:
        if re.search(
            rf"(?<![\w$-]){re.escape(name)}\+?=|unset\b.*\b{re.escape(name)}\b", editor.command_text
        ):
            raise InputError(
                f"The command sets {name}, and cannot be read: {editor.trace.problem}.",
                f"Correct the script, or move {name} to the container's env.",
            )
        return editor.with_env_entry(name, text)

    def next_edit(editor: Editor, invocation: Invocation) -> Editor | None:
        variable = invocation.scope.variables.get(name)
        if sets_variable_itself(invocation, name):
            raise Uneditable(f"{label(invocation)} assigns it in os.environ")
        if not exported and variable and variable.value == text:
            return None
        if not exported and variable and variable.in_script:
            return editor.spliced(variable.text.replace(0, len(variable.value), text))
        return _improved(editor, invocation, name, text, outdo_unread)

    try:
        return editor.edit_until_stable(receiving_invocations, next_edit)
    except Uneditable as error:
        raise InputError(
            f"{name} cannot be set, because {error}.", f"Set {name} only in the container's env."
        ) from None


def _overrider(invocation: Invocation, name: str) -> str:
    variable = invocation.scope.variables.get(name)
    return variable.overridable_by if variable else invocation.scope.overridable_by


def _improved(
    editor: Editor, invocation: Invocation, name: str, text: str, outdo_unread: bool
) -> Editor | None:
    """One step towards the program seeing the value: the env entry, the assignment, or a new prefix."""
    variable = invocation.scope.variables.get(name)
    is_doubtful = outdo_unread and bool(_overrider(invocation, name))
    has_value = variable is not None and variable.value == text
    if variable and has_value and variable.exported and not is_doubtful:
        return None
    with_entry = editor.with_env_entry(name, text)
    entry_is_new = with_entry.container != editor.container
    if variable and variable.in_script and not has_value:
        # In `NAME=${NAME:-4}` the script defers to the container.
        if entry_is_new and _misses(with_entry, name, text) < _misses(editor, name, text):
            return with_entry
        if variable.items is None:
            with suppress(Uneditable):
                return editor.spliced(variable.text.replace(0, len(variable.value), text))
    elif entry_is_new and not (is_doubtful and has_value):
        is_used = variable is not None or name in editor.command_text
        if is_used or not is_doubtful or invocation.caller:
            return with_entry
    if invocation.assignment_position is None or not (name.isidentifier() or invocation.assignment_needs_env):
        raise Uneditable("the command hides it")
    try:
        prefix = ["env"] if invocation.assignment_needs_env else []
        return editor.spliced(invocation.assignment_position.before([*prefix, f"{name}={text}"]))
    except Uneditable:
        if variable and has_value and variable.exported:
            return None  # only in doubt, and the script is not ours to edit
        raise


def _misses(editor: Editor, name: str, text: str) -> int:
    """How many invocations get another value from an assignment of the script."""
    variables = (invocation.scope.variables.get(name) for invocation in receiving_invocations(editor))
    return sum(bool(variable and variable.in_script and variable.value != text) for variable in variables)
