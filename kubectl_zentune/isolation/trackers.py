"""Puts offline the trackers that would pass the fence by, or that need their own server's replies."""

from __future__ import annotations

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.isolation.volumes import SCRATCH
from kubectl_zentune.knobs.variables import receiving_invocations, set_variable
from kubectl_zentune.model.errors import InputError

TRACKERS = {
    "wandb": {"WANDB_MODE": "disabled"},
    "comet": {
        "COMET_MODE": "offline",
        "COMET_START_ONLINE": "0",
        "COMET_OFFLINE_DIRECTORY": f"{SCRATCH}/comet",
    },
    "neptune": {"NEPTUNE_MODE": "debug"},
    "clearml": {"CLEARML_OFFLINE_MODE": "1"},
    "swanlab": {"SWANLAB_MODE": "disabled"},
}


def without_tracking(editor: Editor) -> tuple[Editor, list[str], list[str]]:
    """The container with its trackers off, the settings that did it, and those that could not be made."""
    names = " ".join(str(entry.get("name")) for entry in editor.container.get("env") or [])
    text = " ".join([names, editor.command_text, *editor.inputs.files.values()]).lower()
    is_remote = any(each.is_remote and not each.caller for each in receiving_invocations(editor))
    done, failed = [], []
    for tracker, variables in TRACKERS.items():
        # Frameworks turn W&B on wherever it is installed, and envFrom may hold any tracker's key.
        if tracker == "wandb" or tracker in text or editor.container.get("envFrom"):
            try:
                for name, value in variables.items():
                    editor = editor.with_env_entry(name, value)
                    editor = set_variable(editor, name, value, outdo_unread=is_remote)
                done.append(tracker)
            except InputError:
                failed.append(tracker)
    return editor, done, failed
