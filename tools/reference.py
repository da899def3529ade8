"""Writes the parts of docs/reference/ that follow from the code.

    python -m tools.reference

A part stands between `<!-- generated: NAME -->` and `<!-- end -->`, and the function NAME below makes it.
Where the code has only names, as for reasons, it decides the rows. The words beside each are written in the
page and kept, and a new row gets `UNWRITTEN`, on which a test fails.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from kubectl_zentune.cli.group import VERBS, zentune
from kubectl_zentune.commands.shell.scope import MAX_PATHS, MAX_TEXT, MAX_VARIABLES
from kubectl_zentune.commands.trace import MAX_COMMANDS
from kubectl_zentune.config.loading import ANNOTATION_KEYS, MAX_ANNOTATION_BYTES, REFUSED_KEYS
from kubectl_zentune.config.rules import Filter, RuleSettings, SchedulerSettings
from kubectl_zentune.config.schema import MAX_KNOBS, KnobSetting, ObjectiveSettings, Settings
from kubectl_zentune.config.spaces import MAX_CHOICES
from kubectl_zentune.documents.nodes import MAX_DEPTH, MAX_NODES
from kubectl_zentune.documents.read import MAX_MANIFEST_BYTES
from kubectl_zentune.documents.values import MAX_ALIAS_CHARACTERS, MAX_ALIAS_NODES
from kubectl_zentune.frameworks.settings.ladder import Ladder
from kubectl_zentune.frameworks.table import ALL_FRAMEWORKS
from kubectl_zentune.logs.lines import MAX_LINE_BYTES
from kubectl_zentune.logs.metrics import user_regex
from kubectl_zentune.model.budget import Cause
from kubectl_zentune.model.events import Reason
from kubectl_zentune.model.expressions import MAX_GUARDS
from kubectl_zentune.pods.carried_files import MAX_CARRIED_BYTES
from kubectl_zentune.workloads.abilities import Resizable, RunsLocally
from kubectl_zentune.workloads.kinds import KINDS

FOLDER = Path(__file__).resolve().parents[1] / "docs/reference"
UNWRITTEN = "UNWRITTEN"
_PART = re.compile(r"(<!-- generated: (\w+) -->\n)(.*?)(<!-- end -->)", re.S)

Row = Sequence[str]


def _code(*names: object, between: str = ", ") -> str:
    return between.join(f"`{name}`" for name in names)


def _table(header: Row, rows: Iterable[Row]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def _with_written_cells(old: str, header: Row, rows: Iterable[Row]) -> str:
    """Fills each row up with the last cells of the old row that has its first one."""
    before = [line[2:-2].split(" | ") for line in old.splitlines()]
    written = {cells[0]: [cell.replace(r"\|", "|") for cell in cells] for cells in before}
    blank = [UNWRITTEN] * len(header)
    return _table(header, ([*row, *written.get(row[0], blank)[len(row) :]] for row in rows))


# Commands


def _options(verb: str) -> list[click.Option]:
    return [each for each in zentune.commands[verb].params if isinstance(each, click.Option)]


def _option_row(option: click.Option) -> Row:
    value = option.metavar or "|".join(getattr(option.type, "choices", ()))
    gap = " " if value and not value.startswith("[=") else ""
    names = _code(*option.opts[:-1], option.opts[-1] + gap + value)
    return names, (option.help or "") + (" Repeatable." if option.multiple else "")


def _paragraph(text: str) -> str:
    """click leaves a paragraph as it is written if it begins with a backspace."""
    if not text.startswith("\b"):
        return text
    title, _, lines = text.removeprefix("\b\n").partition("\n")
    language = "sh" if title == "Examples:" else "text"
    return f"{title}\n\n```{language}\n{inspect.cleandoc(chr(10) + lines)}\n```"


def _command(verb: str) -> str:
    command = zentune.commands[verb]
    arguments = command.collect_usage_pieces(click.Context(command))[1:]
    paragraphs = map(_paragraph, inspect.cleandoc(command.help or "").split("\n\n"))
    rows = [_option_row(option) for option in _options(verb) if not option.hidden]
    parts = [f"## {verb}", _code(" ".join(["kubectl zentune", verb, *arguments])), *paragraphs]
    return "\n\n".join(parts) + "\n\n" + (_table(["Option", "Meaning"], rows) if rows else "")


def commands(_old: str) -> str:
    summaries = ([f"[{verb}](#{verb})", zentune.commands[verb].short_help or ""] for verb in VERBS)
    return "\n".join([_table(["Command", "What it does"], summaries), *map(_command, VERBS)])


def connection_flags(_old: str) -> str:
    return _code(*(name for each in _options("tune") if each.hidden for name in each.opts)) + "\n"


# The config


def _keys(old: str, names: Iterable[str]) -> str:
    return _with_written_cells(old, ["Key", "Meaning"], ([_code(name)] for name in names))


def config_keys(old: str) -> str:
    options = {str(each.name).removeprefix("no_"): each.opts[-1] for each in _options("tune")}

    def row(key: str) -> Row:
        use = "yes" if key in ANNOTATION_KEYS else "refused" if key in REFUSED_KEYS else "ignored"
        if key not in options:
            return _code(key), use
        prefix = "`false` is" if options[key].startswith("--no-") else "As"
        return _code(key), use, f"{prefix} {_code(options[key])}"

    return _with_written_cells(old, ["Key", "In an annotation", "Meaning"], map(row, Settings.model_fields))


def variable_keys(old: str) -> str:
    options = {f"target_{each.name}": each.opts[-1] for each in _options("tune")}
    rows = (
        [_code(key), f"The name, as for {_code(options[key])}"] if key in options else [_code(key)]
        for key in KnobSetting.model_fields
    )
    return _with_written_cells(old, ["Key", "Meaning"], rows)


def objective_keys(old: str) -> str:
    return _keys(old, ObjectiveSettings.model_fields)


def scheduler_keys(old: str) -> str:
    return _keys(old, SchedulerSettings.model_fields)


def filter_keys(old: str) -> str:
    return _keys(old, Filter.model_fields)


def rule_keys(old: str) -> str:
    return _keys(old, (key for key in RuleSettings.model_fields if key not in Settings.model_fields))


# Frameworks

_TUNED_KEYS = ("key", "size_key", "steps_key", "micro_key", "workers_key")
# What a setting tunes, where it has none of those fields.
_UNKEYED = {
    "_Batch": "The batch, with its accumulation or under a global batch, by their usual names",
    "_OwnSplit": "`train_micro_batch_size_per_gpu` and its accumulation, if the program has no batch option",
    "_FullRecomputation": "`recompute_method`, `recompute_num_layers`",
    "_Threads": "`OMP_NUM_THREADS`, or `MKL_NUM_THREADS` if the job sets it",
    "_Allocator": "`expandable_segments` in `PYTORCH_CUDA_ALLOC_CONF` or `PYTORCH_ALLOC_CONF`",
}


def _plainest(pattern: str) -> str:
    """A name that the pattern matches: with no optional part, and the first of each choice."""
    while "(" in pattern:
        pattern = re.sub(r"\([^()]*\)[?*]", "", pattern)
        pattern = re.sub(r"\(([^()|]*)[^()]*\)(?![?*])", r"\1", pattern)
    return re.sub(r".\?|\\", "", pattern.partition("|")[0])


def _setting_row(setting: Any) -> Row:
    if isinstance(setting, Ladder):
        needs = " (with `--allow precision`)" if setting.topic == "precision" else ""
        key = setting.keys.split()[0 if setting.default is None else -1]  # the one that may be added
        return _code(_plainest(key)) + needs, _code(*setting.rungs, between=" → ")
    if hasattr(setting, "values"):
        return _code(setting.name), _code(*setting.values)
    keys = [getattr(setting, field) for field in _TUNED_KEYS if hasattr(setting, field)]
    keys += [each.key for each in getattr(setting, "degrees", ()) if "context" not in each.key]
    return _code(*map(_plainest, keys)) or _UNKEYED[type(setting).__name__], "From the job"


def _setting_rows(settings: Iterable[Any]) -> Iterator[Row]:
    """A key may have several ladders, and one that is part of an earlier one adds nothing."""
    shown: list[Row] = []
    for name, values in map(_setting_row, settings):
        steps = set(values.split(" → "))
        if not any(name == other and steps <= set(more.split(" → ")) for other, more in shown):
            shown.append((name, values))
    yield from shown


def frameworks(_old: str) -> str:
    settings: dict[str, list[Any]] = {}
    for framework in ALL_FRAMEWORKS:
        settings.setdefault(framework.name, []).extend(framework.settings)
    header = ["Setting", "Values; an arrow points to the faster"]
    return "\n".join(f"### {name}\n\n{_table(header, _setting_rows(own))}" for name, own in settings.items())


# Names that the code lists, and limits


def reasons(old: str) -> str:
    rows = ([_code(name)] for name in sorted(get_args(Reason)))
    return _with_written_cells(old, ["Reason", "The trial", "What to do"], rows)


def causes(old: str) -> str:
    rows = ([_code(name)] for name in get_args(Cause))
    return _with_written_cells(old, ["Cause", "It means", "Its share is", "Presets try"], rows)


def kinds(old: str) -> str:
    def row(kind: Any) -> Row:
        abilities = ("yes" if issubclass(kind, each) else "no" for each in (Resizable, RunsLocally))
        name, version = kind.resource.kind, kind.resource.api_version
        return name, _code(version), _code(f"{name.lower()}/NAME"), *abilities

    header = ["Kind", "API", "Name it as", "`--set nodes`, `nproc`", "`--backend local`", "The cluster needs"]
    return _with_written_cells(old, header, map(row, KINDS))


def _size(count: int) -> str:
    return f"{count >> 20} MiB" if count >> 20 else f"{count >> 10} KiB"


def limits(old: str) -> str:
    values = {
        "A manifest or config file": f"{_size(MAX_MANIFEST_BYTES)}, and {MAX_NODES:,} keys and values",
        "Its nesting": f"{MAX_DEPTH} levels",
        "What its aliases add": f"{MAX_ALIAS_NODES:,} values, or {_size(MAX_ALIAS_CHARACTERS)}",
        "The tuning annotation": _size(MAX_ANNOTATION_BYTES),
        "Knobs of a study": f"{MAX_KNOBS}",
        "Choices of a knob": f"{MAX_CHOICES:,}",
        "Guards": f"{MAX_GUARDS}",
        "Changed files in a pod": _size(MAX_CARRIED_BYTES),
        "A shell script": f"{MAX_COMMANDS:,} commands, {MAX_VARIABLES:,} variables of {_size(MAX_TEXT)}",
        "Its branches at once": f"{MAX_PATHS}",
        "A log line": _size(MAX_LINE_BYTES),
        "A regex": f"{user_regex.MAX_PATTERN_LENGTH:,} characters, {user_regex.MAX_REPEATS:,} repeats in all",
        "Its time": f"{user_regex.SECONDS_AT_ONCE:g} s, and {user_regex.SECONDS_PER_LINE:g} s for each line",
    }
    return _with_written_cells(old, ["What", "At most", "Past that"], values.items())


_MAKERS: list[Callable[[str], str]] = [
    commands, connection_flags, config_keys, variable_keys, objective_keys, scheduler_keys, filter_keys,
    rule_keys, frameworks, reasons, causes, kinds, limits,
]  # fmt: skip
PARTS = {make.__name__: make for make in _MAKERS}


def renewed(page: str) -> str:
    return _PART.sub(lambda part: part[1] + PARTS[part[2]](part[3]) + part[4], page)


if __name__ == "__main__":
    for path in FOLDER.glob("*.md"):
        path.write_text(renewed(path.read_text(encoding="utf-8")), encoding="utf-8")
