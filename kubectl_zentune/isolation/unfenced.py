"""Finds the remote places that a container names and that the probe's fence would not guard."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.programs import is_utility
from kubectl_zentune.commands.source_text import UNDEFINED, Splice, Uneditable
from kubectl_zentune.isolation.uploads import IsOpen
from kubectl_zentune.knobs.variables import receiving_invocations
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.probe.writes import host_and_port

_ADDRESS = re.compile(r"(?<![\w+])(?!file:|unix:|tcp:|env:|sqlite:)[a-z][a-z0-9+]{1,30}://[^\s\"'`,;)]+")
_NOT_HTTP = re.compile(r"postgres|mysql|mariadb|mssql|oracle|mongodb|redis|amqp|kafka|nats|s?ftp|smtp")
_IGNORES_VARIABLES = re.compile(
    r"\bpython[\d.]* (-[a-zA-Z] )*-[bBuOqs]*[IES]|\benv (-i?|--ignore-environment) |\bsudo (python|torchrun)"
)
_PROBES_FOLDER = "${PYTHONUSERBASE:+$PYTHONUSERBASE:}"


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
