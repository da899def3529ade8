"""Turns off the experiment tracking and the uploads that we know of."""

from __future__ import annotations

import re

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import base_name, option_name
from kubectl_zentune.commands.source_text import Splice, Uneditable, shown
from kubectl_zentune.isolation.outputs.paths import REMOTE
from kubectl_zentune.isolation.volumes import SCRATCH
from kubectl_zentune.knobs.variables import set_variable
from kubectl_zentune.model.errors import InputError

TRACKERS = {
    "wandb": {"WANDB_MODE": "disabled"},
    "mlflow": {"MLFLOW_TRACKING_URI": f"file://{SCRATCH}/mlruns"},
    "comet": {
        "COMET_MODE": "offline",
        "COMET_START_ONLINE": "0",
        "COMET_OFFLINE_DIRECTORY": f"{SCRATCH}/comet",
    },
    "neptune": {"NEPTUNE_MODE": "debug"},
    "clearml": {"CLEARML_OFFLINE_MODE": "1"},
    "swanlab": {"SWANLAB_MODE": "disabled"},
}
PUSHES = ("push-to-hub", "push-model-to-hub", "upload-to-hub")
_COPIERS = ("aws", "gsutil", "gcloud", "s5cmd", "azcopy", "rclone", "mc", "rsync", "scp")
_PUBLISHES = re.compile(
    r"(hf|huggingface-cli) upload\S*|wandb (sync|artifact put|online)|git push|az storage blob upload\S*"
    r"|mlflow artifacts log-\S+"
)


def without_tracking(editor: Editor) -> tuple[Editor, list[str], list[str]]:
    """The container with its trackers off, the settings that did it, and those that could not be made."""
    names = " ".join(str(entry.get("name")) for entry in editor.container.get("env") or [])
    text = " ".join([names, editor.command_text, *editor.inputs.files.values()]).lower()
    done, failed = [], []
    for tracker, variables in TRACKERS.items():
        # Frameworks turn W&B on wherever it is installed, and envFrom may hold any tracker's key.
        if tracker == "wandb" or tracker in text or editor.container.get("envFrom"):
            try:
                for name, value in variables.items():
                    editor = set_variable(editor.with_env_entry(name, value), name, value, outdo_unread=False)
                done.append(tracker)
            except InputError:
                failed.append(tracker)
    return editor, done, failed


def without_uploads(editor: Editor) -> tuple[Editor, list[str], list[str]]:
    """The container with its uploads off, those uploads, and the ones that could not be reached."""
    done: list[str] = []
    failed: list[str] = []

    def next_edit(editor: Editor, invocation: Invocation) -> Editor | None:
        what = _upload(invocation)
        if not what or what in failed:
            return None
        try:
            edited = editor.spliced(_disabling(invocation))
        except Uneditable:
            failed.append(what)
            return None
        done.append(what)
        return edited

    try:
        return editor.edit_until_stable(lambda each: each.trace.invocations, next_edit), done, failed
    except Uneditable:
        return editor, [], failed + done


def _pushes(invocation: Invocation) -> list[arguments.Argument]:
    occurrences = arguments.flags_and_pairs_in(invocation.arguments)
    named = (each for each in occurrences if option_name(each.name.rpartition(".")[2]) in PUSHES)
    return [each for each in named if (each.value or "").lower() not in ("false", "no", "0")]


def _upload(invocation: Invocation) -> str | None:
    """The invocation's upload or remote deletion, for people."""
    pushes = _pushes(invocation)
    if pushes:
        return pushes[0].name
    name = base_name(invocation.name or "")
    endpoints = [flag.holder for flag in arguments.flags_named(invocation.arguments, "endpoint-url")]
    operands = [
        word.value for word in invocation.arguments if word not in endpoints and word.value[:1] != "-"
    ]
    published = _PUBLISHES.match(" ".join([name, *operands]))
    if published:
        return published[0]
    verb = next(
        (word for word in operands if word in ("cp", "copy", "sync", "rsync", "mv", "move", "rm")), name
    )
    if name in _COPIERS and (verb != name or name in ("rsync", "scp")):
        places = operands[operands.index(verb) + 1 :] if verb in operands else operands
        for place in places if verb in ("rm", "mv", "move") else places[1:]:
            if REMOTE.match(place) or re.match(r"https://|[\w@.-]+:", place):
                return f"{name} to {shown(re.sub(r'[?].*|[^/]*@', '', place))}"  # either may hold a token
    return None


def _disabling(invocation: Invocation) -> list[Splice]:
    for push in _pushes(invocation):
        is_bare = push.holder is None or (push.holder is not push.word and not arguments.is_truth(push.value))
        return push.word.position.remove() if is_bare else push.set_to("false")
    assert invocation.program is not None
    return invocation.program.position.before(["true"])
