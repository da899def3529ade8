"""The `kubectl_complete-zentune` executable: answers kubectl in Cobra's protocol."""

import contextlib
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

import click

from kubectl_zentune.cli.group import VERBS, zentune
from kubectl_zentune.cli.options import needs_value, options_by_name
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.jobs.pods import STUDY_LABEL
from kubectl_zentune.storage.folders import state_folder, study_folders

CLUSTER_PATIENCE = 2.0  # seconds: a person has pressed Tab
_FILES, _NO_SPACE, _NO_FILES, _FOLDERS = 0, 2, 4, 16  # Cobra's directives
_FIELDS = ("nodes=", "nproc=", "cpu=", "memory=", "gpu=", "spec.")

Answer = tuple[list[str], int]


def complete(words: Sequence[str]) -> list[str]:
    """The lines for the words after `zentune`, of which the last is being typed."""
    *before, partial = words or [""]
    at = zentune.verb_position(before)
    if at is None:
        found = [f"{verb}\t{zentune.commands[verb].get_short_help_str()}" for verb in VERBS]
        directive = _NO_FILES
    else:
        command = zentune.commands[before.pop(at)]
        pending = None  # the option whose value is being typed
        if partial.startswith("-") and "=" in partial:
            pending, _, partial = partial.partition("=")
        elif before and needs_value(command, before[-1]):
            pending = before.pop()
        found, directive = _within(command, before, pending, partial)
    return [*(line for line in found if line.startswith(partial)), f":{directive}"]


def _within(command: click.Command, before: list[str], pending: str | None, partial: str) -> Answer:
    options = options_by_name(command)
    context = command.make_context(command.name, before, resilient_parsing=True)
    if pending:
        return _values(options[pending], context.params, partial) if pending in options else ([], _NO_FILES)
    if partial.startswith("-"):
        described = [f"{name}\t{option.help or ''}".rstrip() for name, option in options.items()]
        return [*described, "--help\tShow the options, with examples."], _NO_FILES
    argument = next((p for p in command.params if isinstance(p, click.Argument)), None)
    if argument is None or context.params.get(str(argument.name)):
        return [], _NO_FILES
    return _values(argument, context.params, partial)


def _values(parameter: click.Parameter, given: dict[str, Any], partial: str) -> Answer:
    if isinstance(parameter.type, click.Choice):
        return [str(choice) for choice in parameter.type.choices], _NO_FILES
    if isinstance(parameter.type, click.Path) or parameter.name == "kubeconfig":
        return [], _FILES
    match parameter.name:
        case "output_dir":
            return [], _FOLDERS
        case "field":
            return list(_FIELDS), _NO_FILES | _NO_SPACE
        case "key":
            return _keys_in_files(given), _NO_FILES | _NO_SPACE
        case "target":
            return _jobs_in_time(given, partial), _NO_FILES
        case "study" | "words" | "resume" | "start_from" if "--study" not in parameter.opts:
            return [folder.name for folder in study_folders(state_folder(given.get("output_dir")))], _NO_FILES
    return [], _NO_FILES


def _keys_in_files(given: dict[str, Any]) -> list[str]:
    from kubectl_zentune.cli.job_source import read_files
    from kubectl_zentune.lookup.given_files import with_bare_files
    from kubectl_zentune.lookup.references import resolve_references
    from kubectl_zentune.model.errors import ZentuneError

    paths = [path for path in given.get("files") or given.get("paths") or () if path.is_file()]
    try:
        files = read_files(paths)
        job = resolve_references(files.job(), files.documents, None, None)
        view = with_bare_files(job, files.bare, given.get("program")).program_view(given.get("program"))
    except ZentuneError:
        return []
    keys = (key for values in view.files.values() for key in values)
    return [f"{key}=" for key in dict.fromkeys(keys) if key.isprintable()]


def _jobs_in_time(given: dict[str, Any], partial: str) -> list[str]:
    # Before the wait begins, or a slow machine would spend it all on these.
    from kubectl_zentune.kube.cluster import connect
    from kubectl_zentune.model.errors import ZentuneError
    from kubectl_zentune.workloads.kinds import KINDS, kind_named

    names: list[str] = []

    def fetch() -> None:
        fields = ConnectionOptions.__dataclass_fields__.keys() - {"request_timeout"}
        with contextlib.suppress(ZentuneError):
            cluster = connect(ConnectionOptions(**{key: given[key] for key in fields if given.get(key)}))
            word, slash, _ = partial.rpartition("/")
            for kind in [kind_named(word)] if slash else KINDS:
                with contextlib.suppress(ZentuneError):  # the cluster need not serve every kind
                    for job in cluster.list(kind.resource, cluster.namespace, f"!{STUDY_LABEL}"):
                        if not kind(job).parent():
                            names.append(f"{word}{slash}{job['metadata']['name']}\t{kind.resource.kind}")

    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    thread.join(CLUSTER_PATIENCE)
    return list(names)


def main(words: Sequence[str] | None = None) -> None:
    # A credential plugin must not prompt or print in the middle of a command line.
    for descriptor in (0, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    print("\n".join(complete(sys.argv[1:] if words is None else words)))
