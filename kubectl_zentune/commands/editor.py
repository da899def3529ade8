"""A container under edit. Each edit is read back, so that it takes effect or is refused."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from kubectl_zentune.commands.container import FILES, ContainerInputs, spliced, with_env_entry
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.programs import training_invocations
from kubectl_zentune.commands.shell.scope import MAX_PATHS
from kubectl_zentune.commands.source_text import Splice, Uneditable
from kubectl_zentune.commands.trace import Trace, trace
from kubectl_zentune.model.jobs.manifests import as_text
from kubectl_zentune.model.jobs.pods import Manifest

PROBE = "70007"  # a value that no job has already, to try an edit with


class Editor:
    """A container and what its command starts. An edit gives a new editor."""

    def __init__(
        self, container: Manifest, inputs: ContainerInputs | None = None, program: str | None = None
    ) -> None:
        self.container = container
        self.inputs = inputs or ContainerInputs()
        self.program = program

    @cached_property
    def trace(self) -> Trace:
        return trace(self.container, self.inputs)

    @property
    def command_text(self) -> str:
        """`command` and `args` as they are written, for a rough search."""
        items = (item for field in ("command", "args") for item in self.container.get(field) or [])
        return " ".join(map(as_text, items))

    def training(self) -> list[Invocation]:
        """Every start of the one training program. Raises InputError if there is none, or several."""
        return training_invocations(self.trace, self.program)

    def spliced(self, splices: Iterable[Splice]) -> Editor:
        edited = spliced(self.container | {FILES: self.inputs.files}, splices)
        inputs = replace(self.inputs, files=edited.pop(FILES))
        return Editor(edited, inputs, self.program)

    def with_editable_scripts(self) -> Editor:
        """For an edit that can be made nowhere but in a mounted script."""
        return Editor(self.container, replace(self.inputs, may_edit_scripts=True), self.program)

    def is_same(self, other: Editor) -> bool:
        return self.container == other.container and self.inputs.files == other.inputs.files

    def with_env_entry(self, name: str, value: str) -> Editor:
        return Editor(with_env_entry(self.container, name, value), self.inputs, self.program)

    def edit_until_stable(
        self,
        invocations_of: Callable[[Editor], Sequence[Invocation]],
        next_edit: Callable[[Editor, Invocation], Editor | None],
    ) -> Editor:
        """Applies `next_edit` until it has nothing left to do for any invocation.

        One place may serve many invocations, so the command is read anew after each edit.
        """
        editor = self
        for _ in range(4 * MAX_PATHS):
            edits = (next_edit(editor, invocation) for invocation in invocations_of(editor))
            better = next(filter(None, edits), None)
            if better is None:
                return editor
            if better.is_same(editor) or better.trace.problem:
                break
            editor = better
        raise Uneditable("the script undoes the change")
