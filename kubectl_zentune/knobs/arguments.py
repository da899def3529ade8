"""Flags, switches and `key=value` arguments of a container's training program."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import ClassVar

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.arguments import Argument
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import option_name
from kubectl_zentune.commands.programs import SPELL_IT_OUT, ignores_arguments, is_opaque, label
from kubectl_zentune.commands.source_text import Splice, Uneditable, Word, known
from kubectl_zentune.knobs.base import CommandKind, spliced_until_set
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import as_text
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import KnobLocation, agreed
from kubectl_zentune.model.profile import Inspection

_VARIABLE = re.compile(r"\$[{(]?([A-Za-z_]\w*)")
_ARITHMETIC = re.compile(r"\(\((.*?)\)\)")
# A comment, a line that only prints, and a variable's own default.
_NO_USE = re.compile(r"(?m)(?<!\S)#.*|\becho [^;&|>()\n]*(?=$|;|&&)|\b(\w+)=\"?\$\{\1:?[-=]|: \"?\$\{\w+:?=")
_PASSES_ARGUMENTS = re.compile(r"\$\{?[@*]")
_WRITE_IT_OUT = (
    "Write it out where the container's command starts the program, or tune a variable with --env."
)
_LAUNCHER_COUNTS = {"nnodes": "nodes", "num-machines": "nodes", "nproc-per-node": "nproc"}


class ArgumentKind(CommandKind):
    """A name and its value among the program's words. A subclass says how the two are written."""

    is_argument = True
    form: ClassVar[str]  # how people know the name: `--{}`

    def locate_in(self, editor: Editor, name: str) -> KnobLocation:
        invocations = editor.training()
        first = invocations[0]
        occurrences, words = self._occurrences(first, name)
        owner = first.launcher if occurrences and words is first.launcher_arguments else label(first)
        form = self.form.format(occurrences[0].name if occurrences else name)
        where = f"{form} of {owner}" if occurrences else f"a new {form} of {owner}"
        if not occurrences and owner.endswith(".sh"):
            where += ", which must pass its arguments on"
        bypassed = []
        for text in self.sample_texts:
            bypassed += _bypassed(editor, self.set_in(editor, name, text))
        caution = ""
        if bypassed:
            caution = (
                f"{form} no longer follows ${bypassed[0]} in a trial, and the job's other uses of that "
                f"variable keep its old value. To change them all, tune --env {bypassed[0]} instead."
            )
        return KnobLocation(where, agreed(self._present(each, name) for each in invocations), caution)

    def set_in(self, editor: Editor, name: str, text: str) -> Editor:
        return spliced_until_set(editor, lambda _, each: self._splices(each, name, text), name, _WRITE_IT_OUT)

    def seen(self, inspection: Inspection, target: str) -> str | None:
        return inspection.text_of(target)

    @abstractmethod
    def _find(self, words: Sequence[Word], name: str) -> list[Argument]: ...

    @abstractmethod
    def _word_lists(self, invocation: Invocation) -> list[Sequence[Word]]:
        """Where the name may be written, in the order in which to look."""

    @abstractmethod
    def _added(self, invocation: Invocation, name: str, text: str) -> list[Splice]:
        """One more occurrence, after any others."""

    def _occurrences(self, invocation: Invocation, name: str) -> tuple[list[Argument], Sequence[Word]]:
        """Where the name is written, and among which words: the program's, its launcher's or its caller's."""
        of_caller = invocation.caller.arguments if invocation.caller else ()
        for words in (*self._word_lists(invocation), of_caller):
            found = self._find(words, name)
            if found:
                return found, words
        return [], invocation.arguments

    def _present(self, invocation: Invocation, name: str) -> str | None:
        occurrences, words = self._occurrences(invocation, name)
        if not occurrences:
            return None
        last = occurrences[-1]
        if last.value is None or arguments.may_be_overridden(last, words):
            return None
        return known(last.value)

    def _splices(self, invocation: Invocation, name: str, text: str) -> list[Splice]:
        occurrences, words = self._occurrences(invocation, name)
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
        return self._added(invocation, name, text)


class DashedKind(ArgumentKind):
    """What flags and switches share."""

    form = "--{}"

    def plain_name(self, name: str) -> str:
        return name.removeprefix("--")

    def place(self, target: str) -> tuple[str, str]:
        return FlagKind.name, target.replace("_", "-")

    def given(self, view: ProgramView) -> Mapping[str, str | None]:
        return view.flags

    def _find(self, words: Sequence[Word], name: str) -> list[Argument]:
        return arguments.flags_named(words, name)

    def _word_lists(self, invocation: Invocation) -> list[Sequence[Word]]:
        own = invocation.arguments
        return [arguments.before_separator(own), own, invocation.launcher_arguments]


class FlagKind(DashedKind):
    name = "flag"
    option = "--flag"

    def check(self, editor: Editor, name: str) -> None:
        field = _LAUNCHER_COUNTS.get(option_name(name))
        if not field:
            return
        for invocation in editor.training():
            is_editable = field == "nproc" and arguments.flags_named(invocation.launcher_arguments, name)
            is_programs = arguments.flags_named(invocation.arguments, name)
            if invocation.launcher and not is_editable and not is_programs:
                raise InputError(
                    f"--{name} belongs to {invocation.launcher}, and must agree with the job's size.",
                    f"Use --set {field}=... in its place.",
                )

    def _added(self, invocation: Invocation, name: str, text: str) -> list[Splice]:
        occurrences, _ = self._occurrences(invocation, name)
        spelling = occurrences[-1].name if occurrences else name
        flags = arguments.flags_in(invocation.arguments)
        if flags and all(flag.holder is flag.word for flag in flags):  # some programs read no other form
            return _appended(invocation, [f"--{spelling}={text}"])
        return _appended(invocation, arguments.new_flag(spelling, text))


class SwitchKind(DashedKind):
    name = "switch"
    option = "--switch"
    is_on_off = True
    sample_texts = ("true", "false")

    def _present(self, invocation: Invocation, name: str) -> str | None:
        occurrences, words = self._occurrences(invocation, name)
        return "true" if occurrences and arguments.switch_state(occurrences[-1], words) else "false"

    def _splices(self, invocation: Invocation, name: str, text: str) -> list[Splice]:
        occurrences, words = self._occurrences(invocation, name)
        is_wanted = text == "true"
        for occurrence in occurrences:
            state = arguments.switch_state(occurrence, words)
            if state is None:
                raise InputError(
                    f"--{name} has a value, so it is no switch.", f"Use --flag {name}=... instead."
                )
            if state != is_wanted:
                return arguments.flipped(occurrence)
        return self._added(invocation, name, text) if is_wanted and not occurrences else []

    def _added(self, invocation: Invocation, name: str, text: str) -> list[Splice]:
        return _appended(invocation, [f"--{name}"])


class KeyValueKind(ArgumentKind):
    name = "arg"
    option = "--arg"
    form = "{}="
    overrides_config = True

    def given(self, view: ProgramView) -> Mapping[str, str | None]:
        return view.args

    def _find(self, words: Sequence[Word], name: str) -> list[Argument]:
        return arguments.pairs_named(words, name)

    def _word_lists(self, invocation: Invocation) -> list[Sequence[Word]]:
        return [invocation.arguments]

    def _added(self, invocation: Invocation, name: str, text: str) -> list[Splice]:
        occurrences, words = self._occurrences(invocation, name)
        key = occurrences[-1].word.value[: occurrences[-1].offset] if occurrences else f"{name}="
        pairs = arguments.pairs_in(words)
        # Hydra wants its overrides side by side. A pair that is a flag's value is not one of them.
        is_override = pairs and all(flag.holder is not pairs[-1].word for flag in arguments.flags_in(words))
        if is_override and not occurrences and not arguments.may_be_overridden(pairs[-1], words):
            return pairs[-1].word.followed_by([key + text])
        return _appended(invocation, [key + text])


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
        caller = invocation.caller
        script = caller.mounted_code.value if caller and caller.mounted_code else ""
        if caller and _PASSES_ARGUMENTS.search(script) and not _ends_with(caller, new):
            return _appended(caller, new)
        raise


def _ends_with(invocation: Invocation, texts: Sequence[str]) -> bool:
    return [word.value for word in invocation.arguments[-len(texts) :]] == list(texts)
