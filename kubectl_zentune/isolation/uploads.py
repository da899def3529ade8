"""Turns off the uploads and remote deletions that we know of, and names those that it cannot reach."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import base_name, option_name
from kubectl_zentune.commands.source_text import COMPUTED, UNDEFINED, Splice, Uneditable, shown
from kubectl_zentune.isolation.outputs.paths import REMOTE

PUSHES = ("push-to-hub", "push-model-to-hub", "upload-to-hub")
_PUBLISHES = {
    **dict.fromkeys(("hf", "huggingface-cli", "modelscope"), r"upload\S*|repo(-files)? delete"),
    **dict.fromkeys(("git-lfs", "dvc", "docker", "podman", "oras"), "push"),
    "git": r"((lfs|subtree) )?push",
    "gh": r"release (upload|create)",
    "wandb": r"sync|artifact put|online",
    "mlflow": r"artifacts log-\S+",
    "az": r"storage (blob|file) (upload|delete|sync)\S*",
    "aws": r"s3api (put|delete|copy)-\S+",
}
_TO_BUCKETS = ("aws", "gsutil", "gcloud", "s5cmd", "s3cmd", "azcopy", "ossutil")
_TO_HOSTS = ("rsync", "scp")  # these have no verb
_COPIERS = (*_TO_BUCKETS, *_TO_HOSTS, "rclone", "mc")
_TOOLS = {*_PUBLISHES, *_COPIERS, "curl"}
_COPIES = ("cp", "copy", "copyto", "sync", "rsync", "put", "mirror")
_REMOVES = ("mv", "move", "moveto", "rm", "del", "delete", "remove", "purge")
_ELSEWHERE = re.compile(rf"{REMOTE.pattern}|https://|[\w@.{COMPUTED}{UNDEFINED}-]+:")
_UNKNOWN = (COMPUTED, UNDEFINED)
_ROUNDS = 4  # one command may have several flags to turn off


class _Operand(NamedTuple):
    text: str
    is_sure: bool  # not so after an option, whose value it may be

    @property
    def is_a_place(self) -> bool:
        return self.is_sure or self.text.startswith(("/", ".", "~", *_UNKNOWN))


def without_uploads(editor: Editor) -> tuple[Editor, list[str], list[str]]:
    """The container with its uploads off, those uploads, and the ones that could not be reached."""
    found = list(filter(None, map(_upload, editor.trace.invocations)))
    for _ in range(_ROUNDS):
        splices = [
            splice for each in editor.trace.invocations if _upload(each) for splice in _disabling(each)
        ]
        edited = editor.spliced(splices) if splices else editor
        if edited is editor or edited.trace.problem:
            break
        editor = edited
    # What the edited command still holds decides, so that nothing is called off that is not.
    left = dict.fromkeys([*filter(None, map(_upload, editor.trace.invocations)), *_out_of_reach(editor)])
    return editor, [each for each in dict.fromkeys(found) if each not in left], list(left)


def _pushes(invocation: Invocation) -> list[arguments.Argument]:
    occurrences = arguments.flags_and_pairs_in(invocation.arguments)
    named = (each for each in occurrences if option_name(each.name.rpartition(".")[2]) in PUSHES)
    return [each for each in named if (each.value or "").lower() not in ("false", "no", "0")]


def _upload(invocation: Invocation) -> str | None:
    """The invocation's upload or remote deletion, for people."""
    name, pushes = base_name(invocation.name or ""), _pushes(invocation)
    return pushes[0].name if pushes else _upload_by(name, [word.value for word in invocation.arguments])


def _upload_by(tool: str, words: Sequence[str]) -> str | None:
    if tool not in _TOOLS:
        return None
    if tool == "curl" and any(word in ("-T", "--upload-file") for word in words):
        return "curl --upload-file"
    operands = [
        _Operand(word, is_sure=not before.startswith("-") or "=" in before)
        for before, word in zip(["", *words], words, strict=False)
        if not word.startswith("-") and before != "--endpoint-url"
    ]
    verb = _publishing_verb(tool, operands)
    if verb:
        return f"{tool} {verb}"
    place = _changed_place(tool, operands) if tool in _COPIERS else None
    if place is None:
        return None
    return f"{tool} to {shown(re.sub(r'[?].*|[^/]*@', '', place))}"  # either may hold a token


def _publishing_verb(tool: str, operands: Sequence[_Operand]) -> str | None:
    """Options may stand before a verb and between its words, as in `git -C dir push`."""
    for index, first in enumerate(operands if tool in _PUBLISHES else ()):
        rest = operands[index + 1 :]
        for others in (rest, [each for each in rest if each.is_sure]):
            found = re.match(
                rf"(?:{_PUBLISHES[tool]})(?= |$)", " ".join(each.text for each in (first, *others))
            )
            if found:
                return found[0]
        if first.is_sure:
            break
    return None


def _changed_place(tool: str, operands: Sequence[_Operand]) -> str | None:
    verb = ""
    if tool not in _TO_HOSTS:
        at = next((index for index, each in enumerate(operands) if each.text in (*_COPIES, *_REMOVES)), None)
        if at is None:
            return None
        verb, operands = operands[at].text, operands[at + 1 :]
    places = [index for index, each in enumerate(operands) if each.is_a_place]
    for index, each in enumerate(operands):
        follows_a_source = bool(places) and places[0] < index
        is_target = follows_a_source or (index > 0 and not (places and places[-1] > index))
        if _ELSEWHERE.match(each.text) and (is_target or verb in _REMOVES):
            return each.text
    # A tool that needs a bucket at one end, with a local folder at the other.
    ends = [operands[index].text for index in places]
    if tool in _TO_BUCKETS and ends and ends[0].startswith(("/", ".")) and ends[-1].startswith(_UNKNOWN):
        return ends[-1]
    return None


def _disabling(invocation: Invocation) -> list[Splice]:
    try:
        for push in _pushes(invocation):
            is_bare = push.holder is None or (
                push.holder is not push.word and not arguments.is_truth(push.value)
            )
            return push.word.position.remove() if is_bare else push.set_to("false")
        assert invocation.program is not None
        position = invocation.assignment_position if invocation.by_python else invocation.program.position
        return position.before(["true"]) if position else []
    except Uneditable:
        return []


def _out_of_reach(editor: Editor) -> Iterator[str]:
    """Uploads in text that the shell's reader does not follow, such as a trap, `$(...)` or `xargs`."""
    scripts = [text for path, text in editor.inputs.files.items() if path.endswith(".sh")]
    for command in re.split(r"[\n;&|()`]", "\n".join([editor.command_text, *scripts]).replace("\\\n", " ")):
        words = re.sub(r"\$\{?\w+\}?", COMPUTED, re.sub(r"[\"']|(^|\s)#.*", "", command)).split()
        for index, name in enumerate(map(base_name, words)):
            what = _upload_by(name, words[index + 1 :]) if name in _TOOLS else None
            if what:
                yield what
            if what or name in ("true", "echo", "printf"):
                break
