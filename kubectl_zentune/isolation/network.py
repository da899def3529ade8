"""What the probe's fence does not reach: it is turned off here, or the job is refused.

That is trackers that pass the fence by or need their own server's replies, the uploads that a command shows,
also in containers with no fence, and remote places to which the writes are not HTTP.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import base_name
from kubectl_zentune.commands.programs import is_utility
from kubectl_zentune.commands.source_text import COMPUTED, UNDEFINED, Splice, Uneditable, shown
from kubectl_zentune.isolation.volumes import SCRATCH
from kubectl_zentune.knobs.variables import receiving_invocations, set_variable
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import as_text
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.masking import masked
from kubectl_zentune.probe.stand_ins import TOOLS
from kubectl_zentune.probe.writes import host_and_port, without_secrets, write_by

_TRACKERS = {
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

IsOpen = Callable[[str], bool]  # whether a trial may write to an address

_ADDRESS = re.compile(r"(?<![\w+])(?!file:|unix:|tcp:|env:|sqlite:)[a-z][a-z0-9+]{1,30}://[^\s\"'`,;)]+")
_NOT_HTTP = re.compile(r"postgres|mysql|mariadb|mssql|oracle|mongodb|redis|amqp|kafka|nats|s?ftp|smtp")
_IGNORES_VARIABLES = re.compile(
    r"\bpython[\d.]* (-[a-zA-Z] )*-[bBuOqs]*[IES]|\benv (-i?|--ignore-environment) |\bsudo (python|torchrun)"
)
_PROBES_FOLDER = "${PYTHONUSERBASE:+$PYTHONUSERBASE:}"


def without_tracking(editor: Editor) -> tuple[Editor, list[str], list[str]]:
    """The container with its trackers off, the settings that did it, and those that could not be made."""
    names = " ".join(str(entry.get("name")) for entry in editor.container.get("env") or [])
    text = " ".join([names, editor.command_text, *editor.inputs.files.values()]).lower()
    is_remote = any(each.is_remote and not each.caller for each in receiving_invocations(editor))
    done, failed = [], []
    for tracker, variables in _TRACKERS.items():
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


def without_uploads(editor: Editor, is_open: IsOpen) -> tuple[Editor, list[str], list[str]]:
    """The container with its uploads off, those uploads, and the ones that could not be reached."""
    found = list(_uploads(editor, is_open))
    splices = [splice for each, _ in found for splice in _skipping(each)]
    edited = editor.spliced(splices) if splices else editor
    editor = editor if edited.trace.problem else edited
    # What the edited command still holds decides, so that nothing is called off that is not.
    left = [*(upload for _, upload in _uploads(editor, is_open)), *_out_of_reach(editor, is_open)]
    return editor, [upload for _, upload in found if upload not in left], left


def _uploads(editor: Editor, is_open: IsOpen) -> Iterator[tuple[Invocation, str]]:
    for each in editor.trace.invocations:
        upload = _upload(base_name(each.name or ""), [word.value for word in each.arguments], is_open)
        if upload:
            yield each, upload


def upload_of_image(container: Manifest, is_open: IsOpen) -> str | None:
    """For one that gives only arguments, to the tool that its image is named for, or to one like `aws`."""
    words = [] if container.get("command") else list(map(as_text, container.get("args") or []))
    named = [word for word in re.split(r"\W", as_text(container.get("image"))) if word in TOOLS]
    return next(filter(None, (_upload(tool, words, is_open) for tool in (*named, "aws"))), None)


def _upload(tool: str, words: Sequence[str], is_open: IsOpen) -> str | None:
    """The command's upload or remote deletion, for people."""
    write = write_by(tool, words) if tool in TOOLS else None
    if write is None or is_open(write[1]):
        return None
    place = masked(shown(without_secrets(write[1])))
    return place if place.partition(" ")[0] == tool else f"{tool} to {place}"


def _skipping(invocation: Invocation) -> list[Splice]:
    assert invocation.program is not None
    position = invocation.assignment_position if invocation.by_python else invocation.program.position
    try:
        return position.before(["true"]) if position else []
    except Uneditable:
        return []


def _out_of_reach(editor: Editor, is_open: IsOpen) -> Iterator[str]:
    """Uploads in text that the shell's reader does not follow, such as a trap, `$(...)` or `xargs`."""
    scripts = [text for path, text in editor.inputs.files.items() if path.endswith(".sh")]
    for command in re.split(r"[\n;&|()`]", "\n".join([editor.command_text, *scripts]).replace("\\\n", " ")):
        words = re.sub(r"\$\{?\w+\}?", COMPUTED, re.sub(r"[\"']|(^|\s)#.*", "", command)).split()
        for index, name in enumerate(map(base_name, words)):
            what = _upload(name, words[index + 1 :], is_open) if name in TOOLS else None
            if what:
                yield what
            if what or name in ("true", "echo", "printf"):
                break


def is_local(address: str) -> bool:
    return bool(re.match(r"https?://(localhost|127\.|0\.0\.0\.0)", address))


def evades_probe(editor: Editor) -> bool:
    """Whether the command starts a Python that ignores, or does not get, the variables that load it."""
    return bool(_IGNORES_VARIABLES.search(editor.command_text))


def check_places(editor: Editor, who: str, is_open: IsOpen, *, trains: bool, is_sidecar: bool) -> None:
    """Other containers run before there is anything to upload, or were seen to run only known tools."""
    values = [str(entry.get("value")) for entry in editor.container.get("env") or []]
    texts = [editor.command_text, *values, *editor.inputs.inherited.values(), *editor.inputs.files.values()]
    named = [each for text in texts for each in _ADDRESS.findall(re.sub(r"(?m)(^|\s)#.*", "", text))]
    runs = editor.trace.invocations
    is_unknown = is_sidecar and not (runs and all(map(is_utility, runs)))
    if is_unknown or (trains and evades_probe(editor)):
        places = [each for each in named if not is_local(each)]  # a health check, or its own port
    else:
        places = [each for each in named if trains and _NOT_HTTP.match(each)]
    hosts = [host_and_port(each)[0] or "*" for each in places if not is_open(each)]
    refuse(who, hosts, [re.sub(r"\$[({]?\w+[)}]?", "*", each) for each in hosts])


def refuse(who: str, writes: Sequence[str], hosts: Sequence[str] = ("*",)) -> None:
    if writes:
        options = " ".join(f"--allow-writes '{host}'" for host in dict.fromkeys(hosts))
        raise InputError(
            f"The {who} may write over the network, and nothing can hold that back: "
            f"{', '.join(dict.fromkeys(writes))}.",
            f"If trials may do so, pass {options}. Otherwise tune a copy of the job without it.",
        )


def with_fence_in_reach(editor: Editor) -> Editor:
    """A script that sets PYTHONPATH anew would hide the probe from a virtual environment's Python."""
    splices: list[Splice] = []
    for invocation in receiving_invocations(editor):
        path = invocation.scope.variables.get("PYTHONPATH")
        if path and path.in_script and path.value and UNDEFINED not in path.value:
            with suppress(Uneditable):
                splices += path.text.replace(0, 0, "x")  # only for the place, as it would quote a `$`
    splices = [replace(each, new=_PROBES_FOLDER) for each in splices if each.path[0] != "env"]
    return editor.spliced(splices) if splices else editor
