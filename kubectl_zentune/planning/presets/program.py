"""Which of a command's programs the presets tune, where it starts several and the user named none."""

from __future__ import annotations

from kubectl_zentune.commands.launchers import base_name
from kubectl_zentune.commands.programs import candidates, is_named_for_training
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.workloads.base import Workload


def choose_program(job: Workload, inspection: Inspection | None) -> tuple[str | None, tuple[str, ...]]:
    """The program, if a choice is needed and can be made, and what to say about it."""
    names: list[str] = []
    for command in job.commands(None):
        own = {base_name(invocation.name or "") for invocation in candidates(command.editor.trace, None)}
        names = sorted(own) if len(own) > len(names) else names
    if len(names) < 2:
        return None, ()
    chosen = [name for name in names if is_named_for_training(name)]
    if inspection and inspection.trains and inspection.program in names:
        chosen = [inspection.program]
    if len(chosen) == 1:
        return chosen[0], (f"Of the command's programs, {chosen[0]} is tuned. --program names another.",)
    return None, (f"The command starts {', '.join(names)}. Name the one that trains with --program.",)
