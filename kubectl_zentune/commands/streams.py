"""Follows standard output and error through redirects, since only the container's log is read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.commands.shell.scope import Scope
from kubectl_zentune.commands.shell.words import Command
from kubectl_zentune.commands.source_text import Text, is_known

WRITING_SIGNS = (">", ">>", ">|", ">&")
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_STANDARD = {"/dev/stdout": "1", "/dev/stderr": "2"}
_LOG = re.compile(r"/proc/1/fd/[12]|/dev/(tty|console)")


def redirected(scope: Scope, script: Text, commands: Sequence[Command]) -> Scope:
    """The scope under these commands' redirects. What may lead back to the log counts as the log."""
    files = {"1": scope.stdout, "2": scope.stderr}
    for descriptor, sign, word in (each for command in commands for each in command.redirects):
        if sign not in WRITING_SIGNS:
            continue
        target = scope.joined(script, word.parts).value
        numbered = _DESCRIPTOR.fullmatch(target)
        file: str | None = target
        if word.parts[0].kind == "process":
            file = files["1"]  # `>(tee log)` prints what it gets
        elif sign == ">&" and (target.isdecimal() or not is_known(target)):
            file = files.get(target)
        elif numbered or target in _STANDARD:
            file = files.get(numbered[1] if numbered else _STANDARD[target])
        elif _LOG.fullmatch(target):
            file = None
        elif sign == ">&" and not descriptor:
            descriptor = "&"
        files |= dict.fromkeys(("1", "2") if descriptor == "&" else (descriptor or "1",), file)
    return _with_streams(scope, files["1"], files["2"])


def _with_streams(scope: Scope, stdout: str | None, stderr: str | None) -> Scope:
    is_same = (scope.stdout, scope.stderr) == (stdout, stderr)
    return scope if is_same else replace(scope, stdout=stdout, stderr=stderr)


def restored(scopes: Sequence[Scope], before: Scope) -> list[Scope]:
    """After a group or a function that had redirects of its own."""
    return [_with_streams(scope, before.stdout, before.stderr) for scope in scopes]
