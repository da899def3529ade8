"""Flags, switches and `key=value` arguments of a container's training program."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.arguments import Argument
from kubectl_zentune.commands.editor import PROBE, Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.programs import SPELL_IT_OUT, ignores_arguments, is_opaque, label, training_runs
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
    runs = _runs(editor)
    values = {_present(run, kind, name) for run in runs}
    mentions, words = _mentions(runs[0], kind, name)
    owner = runs[0].launcher if mentions and words is runs[0].launcher_arguments else label(runs[0])
    written = mentions[0].name if mentions else name
    form = f"{written}=" if kind == "arg" else f"--{written}"
    where = f"{'' if mentions else 'a new '}{form} of {owner}"
    if not mentions and owner.endswith(".sh"):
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
    def next_edit(editor: Editor, run: Invocation) -> Editor | None:
        if kind == "switch":
            splices = _switch_splices(run, name, text == "true")
        else:
            splices = _value_splices(run, kind, name, text)
        return editor.spliced(splices) if splices else None

    try:
        return editor.edit_until_stable(_runs, next_edit)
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
    text = _NO_USE.sub(" ", "\n".join([editor.command_text, *values, *editor.surroundings.files.values()]))
    in_arithmetic = (
        name for each in _ARITHMETIC.findall(text) for name in re.findall(r"(?<![\w${])\w+", each)
    )
    return Counter([*_VARIABLE.findall(text), *in_arithmetic])


def _runs(editor: Editor) -> list[Invocation]:
    return training_runs(editor.trace, editor.program)


def _mentions(run: Invocation, kind: KnobKind, name: str) -> tuple[list[Argument], Sequence[Word]]:
    """Where the name is written, and among which words: the program's, its launcher's or its caller's."""
    find = arguments.pairs_named if kind == "arg" else arguments.flags_named
    own: list[Sequence[Word]] = [run.arguments]
    if kind != "arg":
        own = [arguments.before_separator(run.arguments), run.arguments, run.launcher_arguments]
    for words in (*own, run.caller.arguments if run.caller else ()):
        if found := find(words, name):
            return found, words
    return [], run.arguments


def _present(run: Invocation, kind: KnobKind, name: str) -> str | None:
    mentions, words = _mentions(run, kind, name)
    if kind == "switch":
        return str(bool(mentions and arguments.switch_state(mentions[-1], words))).lower()
    if not mentions or mentions[-1].value is None or arguments.may_be_overridden(mentions[-1], words):
        return None
    return known(mentions[-1].value)


def _value_splices(run: Invocation, kind: KnobKind, name: str, text: str) -> list[Splice]:
    mentions, words = _mentions(run, kind, name)
    if any(arguments.takes_several(mention, words) for mention in mentions):
        raise InputError(
            f"--{name} is given several values, and a knob's value is one word.",
            f"Put the values in a variable, as in `--{name} $VALUES`, and tune that with --env.",
        )
    is_launchers = words is run.launcher_arguments and bool(mentions)
    if mentions and (is_launchers or not arguments.may_be_overridden(mentions[-1], words)):
        if mentions[-1].value == text:
            return []
        try:
            return [splice for item in mentions if item.value != text for splice in item.set_to(text)]
        except Uneditable:
            if is_launchers:
                raise
    # The last mention wins, so one more serves where the others cannot be changed.
    if kind != "arg":
        return _appended(run, arguments.new_flag(mentions[-1].name if mentions else name, text))
    key = mentions[-1].word.value[: mentions[-1].offset] if mentions else f"{name}="
    pairs = arguments.pairs_in(words)
    # Hydra wants its overrides side by side. A pair that is a flag's value is not one of them.
    is_override = pairs and all(flag.holder is not pairs[-1].word for flag in arguments.flags_in(words))
    if is_override and not mentions and not arguments.may_be_overridden(pairs[-1], words):
        return pairs[-1].word.followed_by([key + text])
    return _appended(run, [key + text])


def _switch_splices(run: Invocation, name: str, wanted: bool) -> list[Splice]:
    mentions, words = _mentions(run, "switch", name)
    for mention in mentions:
        state = arguments.switch_state(mention, words)
        if state is None:
            raise InputError(f"--{name} has a value, so it is no switch.", f"Use --flag {name}=... instead.")
        if state != wanted:
            return arguments.flipped(mention)
    return _appended(run, [f"--{name}"]) if wanted and not mentions else []


def _appended(run: Invocation, new: Sequence[str]) -> list[Splice]:
    if is_opaque(run):
        raise InputError("The command is a variable, known only at run time.", SPELL_IT_OUT)
    if ignores_arguments(run):
        raise InputError(
            f"The program ({label(run)}) is written in the manifest, and reads no arguments.",
            "Let it read a variable, and tune that with --env.",
        )
    words = arguments.before_separator(run.arguments)
    last = words[-1] if words else run.program
    if last is None:
        raise InputError(
            "The container has no command or args, so a new argument would replace the image's own.",
            SPELL_IT_OUT,
        )
    try:
        return last.followed_by(new)
    except Uneditable:
        script = run.caller.mounted_code.value if run.caller and run.caller.mounted_code else ""
        if run.caller and _PASSES_ARGUMENTS.search(script) and not _ends_with(run.caller, new):
            return _appended(run.caller, new)
        raise


def _ends_with(run: Invocation, texts: Sequence[str]) -> bool:
    return [word.value for word in run.arguments[-len(texts) :]] == list(texts)
