"""The winner's values that the probe set, and their way into the user's source."""

import ast
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from kubectl_zentune.commands.container import mounted_text
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.source_text import Text, Uneditable, splices_to
from kubectl_zentune.documents.python_source import Edit, Source, Unsafe
from kubectl_zentune.documents.read import encode_like
from kubectl_zentune.knobs.base import TrainingCommand
from kubectl_zentune.knobs.code import changed_values, places_of
from kubectl_zentune.model.knob import Setting, Value
from kubectl_zentune.model.profile import LOADER, Call, Inspection
from kubectl_zentune.probe.protocol import digest_of
from kubectl_zentune.workloads.base import Workload

_MODES = {
    "cudnn_benchmark": "torch.backends.cudnn.benchmark",
    "tf32": "torch.backends.cuda.matmul.allow_tf32",
}
_REMOVED = {"gc_collect": "collect", "empty_cache": "empty_cache"}
_LOADER_ORDER = (
    "dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn", "pin_memory",
    "drop_last", "timeout", "worker_init_fn", "multiprocessing_context",
)  # fmt: skip
# A DataLoader without workers refuses any other value of these, and the probe had put them back.
_WITHOUT_WORKERS: dict[str, object] = {
    "prefetch_factor": None, "persistent_workers": False, "timeout": 0, "multiprocessing_context": None,
}  # fmt: skip
_MOST_UNNAMED = 3  # positional arguments; none of the first is one that a preset changes
_ENDINGS = {LOADER: ("Loader",), "TrainingArguments": ("Arguments", "Config")}  # of their subclasses' names

Node = TypeVar("Node")


@dataclass(frozen=True)
class CodeChange:
    call: Call
    name: str  # of an argument, or of a switch
    value: Value | None
    is_switch: bool = False

    def document(self) -> dict[str, object]:
        return {"file": self.call.file, "line": self.call.line, "name": self.name, "value": self.value}

    @property
    def statement(self) -> str:
        """The one that a mode, or compiling, adds."""
        if self.name in _MODES:
            return f"{_MODES[self.name]} = {self.value}"
        return f"{self.call.values.get('model')}.compile()"

    def __str__(self) -> str:
        edit = f"pass {self.name}={self.value!r}"
        if self.is_switch and self.name in _REMOVED:
            edit = f"take out the call of {_REMOVED[self.name]}()"
        elif self.is_switch:
            is_anomaly = self.name == "detect_anomaly"
            edit = "turn anomaly detection off" if is_anomaly else f"put `{self.statement}` before it"
        return f"{self.call.file}, line {self.call.line}: {edit}"


def code_changes(settings: Sequence[Setting], inspection: Inspection | None) -> list[CodeChange]:
    inspection = inspection or Inspection()
    values, loader, changes = changed_values(settings, inspection), inspection.loader, []
    has_workers = values.get(f"{LOADER}.num_workers", loader and loader.arguments.get("num_workers"))
    for name, value in values.items():
        call, _, argument = name.partition(".")
        if call == LOADER and argument in _WITHOUT_WORKERS and not has_workers:
            continue
        if call == LOADER and loader and loader.in_library and inspection.calls_of("TrainingArguments"):
            call, argument = "TrainingArguments", f"dataloader_{argument}"
        places = places_of(call, inspection)
        changes += [CodeChange(place, argument or call, value, not argument) for place in places]
    return changes


def with_code(
    job: Workload, changes: Sequence[CodeChange], program: str | None
) -> tuple[Workload, dict[CodeChange, str]]:
    """The job with each script changed whose text it holds, and the changes that are left.

    Each of those has the reason why it was refused, or "" if its file is not at hand.
    """
    left = dict.fromkeys(changes, "")
    written = set()  # pod sets may share a file

    def edit(command: TrainingCommand) -> Editor:
        editor = command.editor
        for file in dict.fromkeys(change.call.file for change in changes):
            own = [change for change in changes if change.call.file == file]
            script = _script(editor, own[0].call)
            if script is None or script.value in written:
                continue
            try:
                text = changed_source(script.value, own)
                editor = editor.spliced(splices_to(script, text))
            except (Unsafe, Uneditable) as reason:
                left.update(dict.fromkeys(own, str(reason)))
                continue
            written.add(text)
            for change in own:
                left.pop(change, None)
        return editor

    return (job.with_commands(edit, program) if changes else job), left


def _script(editor: Editor, call: Call) -> Text | None:
    """One that the command writes, one from a ConfigMap, or the user's copy, which has only a base name."""
    name = posixpath.basename(call.file)
    texts = {path: mounted_text(editor.inputs, path) for path in editor.inputs.files}
    for invocation in editor.trace.invocations:
        texts |= {path: versions[0] for path, versions in invocation.written_files.items() if versions}
    namesakes = (text for path, text in texts.items() if posixpath.basename(path) == name)
    measured = (text for text in namesakes if _is_measured(text.value, call))
    return texts.get(name) or (texts.get(call.file) if call.digest else None) or next(measured, None)


def _is_measured(text: str, call: Call) -> bool:
    """The pod had the file in UTF-8, or in the encoding that its first lines name."""
    forms = [text.encode()]
    with suppress(UnicodeError, SyntaxError, LookupError):
        forms.append(encode_like(forms[0], text, call.file))
    return any(digest_of(form) == call.digest for form in forms)


def changed_source(text: str, changes: Sequence[CodeChange]) -> str:
    """Raises Unsafe unless the text is the one that was measured, and takes every change."""
    source = Source(text)
    if not _is_measured(text, changes[0].call):
        if all(_is_made(source, change) for change in changes):
            return text
        raise Unsafe("this is not the file that the study measured")
    edits, removed, arguments = [], [], dict[Call, dict[str, object]]()
    for change in changes:
        if not change.is_switch:
            arguments.setdefault(change.call, {})[change.name] = change.value
        elif change.name in _REMOVED:
            removed += _only(_leftovers(source, change.name, change.call.line), _REMOVED[change.name])
        elif change.name == "detect_anomaly":
            edits += _without_anomaly_mode(source, change.call.line)
        else:
            edits.append(_with_statement(source, change))
    for call, values in arguments.items():
        edits += _with_arguments(source, call, values)
    return source.edited(edits + source.without(removed))


def _is_made(source: Source, change: CodeChange) -> bool:
    """As by an earlier export, which has moved the lines."""
    if change.is_switch and change.name in _REMOVED:
        return not _leftovers(source, change.name, None)
    is_added = change.is_switch and change.name != "detect_anomaly"
    wanted = change.statement if is_added else f"{change.name}={change.value!r}"
    holders = (
        source.nodes if is_added else [k for call in _calls(source, change.call, None) for k in call.keywords]
    )
    return any(isinstance(node, ast.stmt | ast.keyword) and ast.unparse(node) == wanted for node in holders)


def _only(found: list[Node], name: str) -> list[Node]:
    if len(found) != 1:
        raise Unsafe(f"the line has {'more than one' if found else 'no'} call of {name}")
    return found


def _leftovers(source: Source, name: str, line: int | None) -> list[ast.Call]:
    return source.calls(line, lambda call: source.callee(call) == _REMOVED[name])


def _calls(source: Source, call: Call, line: int | None) -> list[ast.Call]:
    named = source.calls(line, lambda each: source.callee(each) == call.name)
    return named or source.calls(line, lambda each: source.callee(each).endswith(_ENDINGS.get(call.name, ())))


def _with_arguments(source: Source, call: Call, values: dict[str, object]) -> list[Edit]:
    [node] = _only(_calls(source, call, call.line), call.name)
    if call.name != LOADER and not call.is_direct:
        raise Unsafe(f"a library makes the call of {call.name}")
    names = list(_LOADER_ORDER if call.name == LOADER else call.positional or ())
    if call.positional is None and len(node.args) > _MOST_UNNAMED and source.callee(node) != LOADER:
        raise Unsafe("the call passes its arguments by position")
    for prefix in ("", "dataloader_"):
        if values.get(f"{prefix}num_workers") == 0:
            given = {*names[: len(node.args)], *(keyword.arg for keyword in node.keywords)}
            if None in given:
                raise Unsafe("the mapping that the call unpacks may have settings that need workers")
            values |= {
                prefix + key: value for key, value in _WITHOUT_WORKERS.items() if prefix + key in given
            }
    return source.with_arguments(node, values, names)


def _without_anomaly_mode(source: Source, line: int) -> list[Edit]:
    """PyTorch has a function and a context for it, and Lightning an argument."""
    calls = source.calls(line, lambda each: source.callee(each).endswith("detect_anomaly"))
    keywords = [
        each for each in source.nodes if isinstance(each, ast.keyword) and each.arg == "detect_anomaly"
    ]
    if keywords and not calls:
        return [source.with_value(each.value, False) for each in keywords]
    [call] = _only(calls, "set_detect_anomaly")
    if source.callee(call) == "set_detect_anomaly":
        return source.with_arguments(call, {"mode": False}, ["mode"])
    if not isinstance(call.func, ast.Attribute):
        raise Unsafe("the file does not import set_detect_anomaly")
    start = source.span(call.func)[1] - len(call.func.attr)
    return [Edit(start, source.span(call)[1], "set_detect_anomaly(False)")]


def _with_statement(source: Source, change: CodeChange) -> Edit:
    """Before the statement that makes the optimizer, which is when the probe did it."""
    line, name = change.call.line, change.call.values.get("class")
    calls = source.calls(line, lambda each: source.callee(each) == name) or source.calls(line, bool)
    statements = {source.block_of(call)[1]: source.block_of(call)[0] for call in calls}
    [statement] = _only(list(statements), "an optimizer")
    if hasattr(statement, "body"):
        raise Unsafe("the optimizer is not made by a plain statement")
    if change.name not in _MODES:
        return source.before(statement, change.statement)
    ending = _MODES[change.name].removeprefix("torch.backends")
    assignments = [each for each in source.nodes if isinstance(each, ast.Assign)]
    own = [each for each in assignments if f".{ast.unparse(each.targets[0])}".endswith(ending)]
    # Only where it is sure to run, and is the file's last word.
    is_sure = len(own) == 1 and own[0] in (*source.tree.body, *statements[statement])
    if is_sure and len(own[0].targets) == 1 and own[0].lineno < line:
        return source.with_value(own[0].value, change.value)
    imports = (name for each in source.tree.body if isinstance(each, ast.Import) for name in each.names)
    has_torch = any((each.asname or each.name).partition(".")[0] == "torch" for each in imports)
    return source.before(statement, change.statement if has_torch else f"import torch; {change.statement}")
