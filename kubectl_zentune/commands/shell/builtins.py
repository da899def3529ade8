"""What assignments, redirects and the shell's own commands do to its scope."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.commands.shell.scope import Scope, Variable, assignment_in, computed, spaced
from kubectl_zentune.commands.shell.syntax import ARITHMETIC_TARGET
from kubectl_zentune.commands.shell.words import Command, RawWord
from kubectl_zentune.commands.source_text import Text, Word, is_known

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=", re.ASCII)
_ITEM_ASSIGNMENT = re.compile(r"\w+\[.*\]\+?=")
_DECLARATIONS = {"export", "declare", "typeset", "local", "readonly"}

WRITING_SIGNS = (">", ">>", ">|", ">&")
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_STANDARD = {"/dev/stdout": "1", "/dev/stderr": "2"}
_LOG = re.compile(r"/proc/1/fd/[12]|/dev/(tty|console)")


def assigned(scope: Scope, script: Text, raw: RawWord, where: str, *, export: bool) -> Scope:
    assignment = assignment_in(scope.joined(script, raw.parts))
    if not assignment:
        return scope
    name, appends, text = assignment
    old = scope.variables.get(name)
    items = None
    if raw.items is not None:
        items = tuple(word for item in raw.items for word in scope.words(script, item))
        items = (old.items or ()) + items if old and appends else items
        text = spaced([word.text for word in items])
    elif old and appends:
        text = spaced([old.text, text], gap="")
    exported = export or scope.exports_all or bool(old and old.exported)
    return scope.assigned(name, Variable(text.value, where, text, exported, in_script=True, items=items))


def after_builtin(
    scope: Scope, script: Text, raw: Sequence[RawWord], words: Sequence[Word], stdin: Text | None, line: str
) -> list[Scope] | None:
    """The scopes in which the script goes on; None if the command is not one of the shell's own."""
    name, *texts = (word.value for word in words)
    operands = [text for text in texts if not text.startswith("-")]
    if name in _DECLARATIONS:
        scope = _declared(scope, script, raw[1:], name, texts, f"{name} on {line}")
    elif name == "unset":
        for operand in operands:
            scope = scope.without(operand)
    elif name == "read" and operands:
        where = f"read on {line}"
        variable = Variable(stdin.value, where, stdin, False, in_script=True) if stdin else computed(where)
        scope = scope.assigned(operands[-1], variable)
    elif name == "let" or (name == "printf" and texts[:1] == ["-v"]) or _ITEM_ASSIGNMENT.match(name):
        targets = ARITHMETIC_TARGET.findall(" ".join(texts)) if name == "let" else operands[:1]
        for target in [name.partition("[")[0]] if "[" in name else targets:
            scope = scope.assigned(target, computed(f"an assignment on {line}"))
    elif name in ("source", "."):
        # A virtual environment's script sets only PATH and its own variables.
        if not (operands and operands[0].endswith("bin/activate") and len(operands) == 1):
            scope = scope.doubted(f"source on {line}")
    elif name in ("cd", "pushd"):
        folder = posixpath.join(scope.folder or "", *operands[:1])
        scope = replace(scope, folder=posixpath.normpath(folder) if folder.startswith("/") else None)
    elif name == "set":
        scope = _after_set(scope, words[1:])
    elif name == "shift":
        count = int(operands[0]) if operands and operands[0].isdecimal() else 1
        scope = replace(scope, positional=scope.positional[count:])
    elif name == ":":
        scope = _with_defaults(scope, script, raw[1:], f"the default on {line}")
    else:
        return [] if name == "exit" else None
    return [scope]


def _declared(
    scope: Scope, script: Text, raw: Sequence[RawWord], builtin: str, texts: Sequence[str], where: str
) -> Scope:
    options = "".join(text for text in texts if re.fullmatch(r"-[a-zA-Z]+", text))
    exports = "n" not in options if builtin == "export" else "x" in options
    for item in raw:
        text = scope.joined(script, item.parts).value
        if ASSIGNMENT.match(text):
            scope = assigned(scope, script, item, where, export=exports)
        elif text in scope.variables and (exports or builtin == "export"):
            scope = scope.assigned(text, replace(scope.variables[text], exported=exports))
        elif not is_known(text):
            scope = scope.doubted(where)
    return scope


def _after_set(scope: Scope, words: Sequence[Word]) -> Scope:
    for index, word in enumerate(words):
        if word.value == "--":
            return replace(scope, positional=tuple(words[index + 1 :]))
        if re.fullmatch(r"[-+][a-z]*a[a-z]*", word.value):
            scope = replace(scope, exports_all=word.value[0] == "-")
        elif word.value == "allexport":
            scope = replace(scope, exports_all=words[index - 1].value[0] == "-")
    return scope


def _with_defaults(scope: Scope, script: Text, raw: Sequence[RawWord], where: str) -> Scope:
    """The scope after `: ${NAME:=default}`."""
    for part in (part for item in raw for part in item.parts if part.kind == "variable"):
        found = re.match(r"(\w+):?=", part.text)
        if found and found[1] not in scope.variables:
            text = scope.joined(script, [part])
            scope = scope.assigned(found[1], Variable(text.value, where, text, scope.exports_all, True))
    return scope


def redirected(scope: Scope, script: Text, commands: Sequence[Command]) -> Scope:
    """The scope under these redirects. Only the container's log is read; what may lead back counts as it."""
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
