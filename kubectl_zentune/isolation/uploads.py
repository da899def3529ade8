"""Skips the uploads that a container's command shows. This also serves containers that have no fence."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import base_name
from kubectl_zentune.commands.source_text import COMPUTED, Splice, Uneditable, shown
from kubectl_zentune.model.jobs.manifests import as_text
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.masking import masked
from kubectl_zentune.probe.stand_ins import TOOLS
from kubectl_zentune.probe.writes import without_secrets, write_by

IsOpen = Callable[[str], bool]  # whether a trial may write to an address


def without_uploads(editor: Editor, is_open: IsOpen) -> tuple[Editor, list[str], list[str]]:
    """The container with its uploads off, those uploads, and the ones that could not be reached."""

    def uploads_in(editor: Editor) -> list[tuple[Invocation, str]]:
        found = (
            (each, _upload(base_name(each.name or ""), [word.value for word in each.arguments], is_open))
            for each in editor.trace.invocations
        )
        return [(each, upload) for each, upload in found if upload]

    found = uploads_in(editor)
    splices = [splice for each, _ in found for splice in _skipping(each)]
    edited = editor.spliced(splices) if splices else editor
    editor = editor if edited.trace.problem else edited
    # What the edited command still holds decides, so that nothing is called off that is not.
    left = dict.fromkeys([*(upload for _, upload in uploads_in(editor)), *_out_of_reach(editor, is_open)])
    return editor, list(dict.fromkeys(upload for _, upload in found if upload not in left)), list(left)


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
