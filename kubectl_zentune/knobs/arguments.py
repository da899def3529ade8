"""Flags, switches and `key=value` arguments of a container's training program."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.arguments import Argument
from kubectl_zentune.commands.editor import PROBE, Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.programs import (
    SPELL_IT_OUT,
    ignores_arguments,
    is_opaque,
    label,
    training_invocations,
)
from kubectl_zentune.commands.source_text import Splice, Uneditable, known
from kubectl_zentune.commands.words import Word
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import KnobKind, KnobLocation
from kubectl_zentune.model.manifests import as_text

_VARIABLE = re.compile(r"\$[{(]?([A-Za-z_]\w*)")
_ARITHMETIC = re.compile(r"\(\((.*?)\)\)")
# A comment, a line that only prints, and a variable's own default.
_NO_USE = re.compile(r"(?m)(?<!\S)#.*|\becho [^;&|>()\n]*(?=$|;|&&)|\b(\w+)=\"?\$\{\1:?[-=]|: \"?\$\{\w+:?=")
_PASSES_ARGUMENTS = re.compile(r"\$\{?[@*]")


def locate_argument(editor: Editor, kind: KnobKind, name: str) -> KnobLocation:
    invocations = _invocations(editor)
    values = {_present(invocation, kind, name) for invocation in invocations}
    occurrences, words = _occurrences(invocations[0], kind, name)
    owner = (
        invocations[0].launcher
        if occurrences and words is invocations[0].launcher_arguments
        else label(invocations[0])
    )
    written = occurrences[0].name if occurrences else name
    form = f"{written}=" if kind == "arg" else f"--{written}"
    where = f"{'' if occurrences else 'a new '}{form} of {owner}"
    if not occurrences and owner.endswith(".sh"):
        where += ", which must pass its arguments on"
    texts = ("true", "false") if kind == "switch" else (PROBE,)
    bypassed = [each for text in texts for each in _bypassed(editor, set_argument(editor, kind, name, text))]
    caution = ""
    if bypassed:
        caution = (
            f"{form} no longer follows ${bypassed[0]} in a trial, and the job's other uses of that variable "
            f"keep its old value. To change them all, tune --env {bypassed[0]} instead."
        )
    return KnobLocation(where, values.pop() if len(values) == 1 else None, caution)


def set_argument(editor: Editor, kind: KnobKind, name: str, text: str) -> Editor:
    def next_edit(editor: Editor, invocation: Invocation) -> Editor | None:
        if kind == "switch":
            splices = _switch_splices(invocation, name, text == "true")
        else:
            splices = _value_splices(invocation, kind, name, text)
        return editor.spliced(splices) if splices else None

    try:
        return editor.edit_until_stable(_invocations, next_edit)
    except Uneditable as error:
        raise InputError(
            f"'{name}' cannot be set, because {error}.",
            "Write it out where the container's command starts the program, or tune a variable with --env.",
        ) from None


def _bypassed(before: Editor, after: Editor) -> list[str]:
    """The variables that lose a use by this edit, and have others left."""
    left = _variable_uses(after)
    return [name for name in _variable_uses(before) - left if left[name]]


def _variable_uses(editor: Editor) -> Counter[str]:
    values = [as_text(entry.get("value")) for entry in editor.container.get("env") or []]
    text = _NO_USE.sub(" ", "\n".join([editor.command_text, *values, *editor.inputs.files.values()]))
    in_arithmetic = (
        name for each in _ARITHMETIC.findall(text) for name in re.findall(r"(?<![\w${])\w+", each)
    )
    return Counter([*_VARIABLE.findall(text), *in_arithmetic])


def _invocations(editor: Editor) -> list[Invocation]:
    return training_invocations(editor.trace, editor.program)


def _occurrences(invocation: Invocation, kind: KnobKind, name: str) -> tuple[list[Argument], Sequence[Word]]:
    """Where the name is written, and among which words: the program's, its launcher's or its caller's."""
    find = arguments.pairs_named if kind == "arg" else arguments.flags_named
    own: list[Sequence[Word]] = [invocation.arguments]
    if kind != "arg":
        own = [
            arguments.before_separator(invocation.arguments),
            invocation.arguments,
            invocation.launcher_arguments,
        ]
    for words in (*own, invocation.caller.arguments if invocation.caller else ()):
        found = find(words, name)
        if found:
            return found, words
    return [], invocation.arguments


def _present(invocation: Invocation, kind: KnobKind, name: str) -> str | None:
    occurrences, words = _occurrences(invocation, kind, name)
    if kind == "switch":
        return str(bool(occurrences and arguments.switch_state(occurrences[-1], words))).lower()
    if (
        not occurrences
        or occurrences[-1].value is None
        or arguments.may_be_overridden(occurrences[-1], words)
    ):
        return None
    return known(occurrences[-1].value)


def _value_splices(invocation: Invocation, kind: KnobKind, name: str, text: str) -> list[Splice]:
    occurrences, words = _occurrences(invocation, kind, name)
    if any(arguments.takes_several(occurrence, words) for occurrence in occurrences):
        raise InputError(
            f"--{name} is given several values, and a knob's value is one word.",
            f"Put the values in a variable, as in `--{name} $VALUES`, and tune that with --env.",
        )
    is_launchers = words is invocation.launcher_arguments and bool(occurrences)
    if occurrences and (is_launchers or not arguments.may_be_overridden(occurrences[-1], words)):
        if occurrences[-1].value == text:
            return []
        try:
            return [splice for item in occurrences if item.value != text for splice in item.set_to(text)]
        except Uneditable:
            if is_launchers:
                raise
    # The last occurrence wins, so one more serves where the others cannot be changed.
    if kind != "arg":
        return _appended(invocation, arguments.new_flag(occurrences[-1].name if occurrences else name, text))
    key = occurrences[-1].word.value[: occurrences[-1].offset] if occurrences else f"{name}="
    pairs = arguments.pairs_in(words)
    # Hydra wants its overrides side by side. A pair that is a flag's value is not one of them.
    is_override = pairs and all(flag.holder is not pairs[-1].word for flag in arguments.flags_in(words))
    if is_override and not occurrences and not arguments.may_be_overridden(pairs[-1], words):
        return pairs[-1].word.followed_by([key + text])
    return _appended(invocation, [key + text])


def _switch_splices(invocation: Invocation, name: str, wanted: bool) -> list[Splice]:
    occurrences, words = _occurrences(invocation, "switch", name)
    for occurrence in occurrences:
        state = arguments.switch_state(occurrence, words)
        if state is None:
            raise InputError(f"--{name} has a value, so it is no switch.", f"Use --flag {name}=... instead.")
        if state != wanted:
            return arguments.flipped(occurrence)
    return _appended(invocation, [f"--{name}"]) if wanted and not occurrences else []


def _appended(invocation: Invocation, new: Sequence[str]) -> list[Splice]:
    if is_opaque(invocation):
        raise InputError("The command is a variable, known only at run time.", SPELL_IT_OUT)
    if ignores_arguments(invocation):
        raise InputError(
            f"The program ({label(invocation)}) is written in the manifest, and reads no arguments.",
            "Let it read a variable, and tune that with --env.",
        )
    words = arguments.before_separator(invocation.arguments)
    last = words[-1] if words else invocation.program
    if last is None:
        raise InputError(
            "The container has no command or args, so a new argument would replace the image's own.",
            SPELL_IT_OUT,
        )
    try:
        return last.followed_by(new)
    except Uneditable:
        script = (
            invocation.caller.mounted_code.value
            if invocation.caller and invocation.caller.mounted_code
            else ""
        )
        if invocation.caller and _PASSES_ARGUMENTS.search(script) and not _ends_with(invocation.caller, new):
            return _appended(invocation.caller, new)
        raise


def _ends_with(invocation: Invocation, texts: Sequence[str]) -> bool:
    return [word.value for word in invocation.arguments[-len(texts) :]] == list(texts)
