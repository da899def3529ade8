"""What a kind of knob is, and what it may ask of a job."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self, TypeVar

from kubectl_zentune.commands.editor import PROBE, Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.source_text import Splice, Uneditable
from kubectl_zentune.knobs.field_paths import FieldRules
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import KnobKind, KnobLocation
from kubectl_zentune.model.profile import Inspection

Result = TypeVar("Result")


@dataclass(frozen=True)
class TrainingCommand:
    """The container that starts the program in one pod set."""

    pod_set: str
    editor: Editor
    prefix: str  # for messages: "Worker: ", or nothing where a job can have only one command

    def tried(self, act: Callable[[TrainingCommand], Result]) -> Result:
        """A mounted script is changed only where the job's own manifest has no place for the edit."""
        with self.named_in_errors():
            try:
                return act(self)
            except InputError:
                if not self.editor.inputs.files:
                    raise
            return act(replace(self, editor=self.editor.with_editable_scripts()))

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.prefix + error.message, error.hint) from None


class Tunable(Protocol):
    """A job, as a knob sees it. `Workload` documents each method."""

    fields: ClassVar[FieldRules]

    def commands(self, program: str | None) -> list[TrainingCommand]: ...
    def with_commands(self, edit: Callable[[TrainingCommand], Editor], program: str | None) -> Self: ...
    def check_knob(self, kind: CommandKind, target: str) -> None: ...
    def location_note(self, kind: CommandKind, target: str, program: str | None) -> str: ...
    def locate_size(self, field: str, program: str | None) -> list[KnobLocation]: ...
    def with_size(self, field: str, text: str, program: str | None) -> Self: ...
    def locate_resource(self, field: str, program: str | None) -> list[KnobLocation]: ...
    def with_resource(self, field: str, text: str) -> Self: ...
    def locate_path(self, target: str) -> KnobLocation: ...
    def with_path(self, target: str, text: str, program: str | None) -> Self: ...


Job = TypeVar("Job", bound=Tunable)


class BaseKnobKind(ABC):
    name: ClassVar[KnobKind]  # as a study stores it
    option: ClassVar[str]  # on the command line
    target_pattern: ClassVar[str] = r"[\w+@~/.:-]+"
    changes_spec: ClassVar[bool] = False  # it may change the pods' number, resources or placement
    is_argument: ClassVar[bool] = False  # it is among the words of the program's command
    is_on_off: ClassVar[bool] = False  # its only values are `true` and `false`
    overrides_config: ClassVar[bool] = False  # where it is not given, a config file has the value
    is_variable: ClassVar[bool] = False
    is_set_by_probe: ClassVar[bool] = False  # and not in the job, so only a change to the code keeps it

    @abstractmethod
    def locate(self, job: Tunable, target: str, program: str | None) -> list[KnobLocation]:
        """Where the knob takes effect in each pod set. Raises InputError if it could not."""

    @abstractmethod
    def apply(self, job: Job, target: str, text: str, program: str | None) -> Job:
        """A new job with this value in effect on every replica."""

    def plain_name(self, name: str) -> str:
        """A target without what people may type in front of it."""
        return name

    def parameter_name(self, target: str) -> str:
        """For a knob that is given no name of its own."""
        return target

    def pinned(self, job: Tunable, target: str, program: str | None) -> str:
        """A target that means what this one does in `job`, also where more of the job's files are known."""
        return target

    def place(self, target: str) -> tuple[str, str]:
        """Equal for two knobs that would overwrite each other."""
        return self.name, target.lstrip("+")

    def given(self, view: ProgramView) -> Mapping[str, str | None]:
        """The settings of this kind that the program has today."""
        return {}

    def seen(self, inspection: Inspection, target: str) -> str | None:
        """The value that the probe saw in the running program; None where it cannot tell."""
        return None


class CommandKind(BaseKnobKind):
    """A kind that is set by editing each container that starts the program."""

    sample_texts: ClassVar[tuple[str, ...]] = (PROBE,)  # at least one of them changes any command

    def locate(self, job: Tunable, target: str, program: str | None) -> list[KnobLocation]:
        def find(command: TrainingCommand) -> KnobLocation:
            self.check(command.editor, target)
            return self.locate_in(command.editor, target)

        job.check_knob(self, target)
        found = [(command.prefix, command.tried(find)) for command in job.commands(program)]
        note = job.location_note(self, target, program)
        return [replace(each, where=f"{prefix}{each.where}{note}") for prefix, each in found]

    def apply(self, job: Job, target: str, text: str, program: str | None) -> Job:
        def edit(command: TrainingCommand) -> Editor:
            self.check(command.editor, target)
            return self.set_in(command.editor, target, text)

        job.check_knob(self, target)
        return job.with_commands(edit, program)

    def check(self, editor: Editor, name: str) -> None:
        """Raise InputError for a name that could be set, but is not the user's to tune."""

    @abstractmethod
    def locate_in(self, editor: Editor, name: str) -> KnobLocation: ...

    @abstractmethod
    def set_in(self, editor: Editor, name: str, text: str) -> Editor: ...


def spliced_until_set(
    editor: Editor, splices_for: Callable[[Editor, Invocation], list[Splice]], name: str, hint: str
) -> Editor:
    """Edits until `splices_for` has nothing left for any start of the training program."""

    def next_edit(editor: Editor, invocation: Invocation) -> Editor | None:
        splices = splices_for(editor, invocation)
        return editor.spliced(splices) if splices else None

    try:
        return editor.edit_until_stable(Editor.training, next_edit)
    except Uneditable as error:
        raise InputError(f"'{name}' cannot be set, because {error}.", hint) from None
