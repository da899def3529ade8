"""A container's command and variables as Kubernetes hands them on, and the way back into the manifest."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kubectl_zentune.commands.shell.scope import Scope, Variable, computed
from kubectl_zentune.commands.source_text import (
    COMPUTED,
    Derived,
    Fixed,
    ItemPosition,
    Piece,
    Splice,
    Stored,
    Text,
    Word,
    quote,
)
from kubectl_zentune.model.jobs.manifests import VARIABLE_REFERENCE, as_text, copied
from kubectl_zentune.model.jobs.pods import Manifest

FILES = "files"  # starts the path of a splice in a mounted file
BY_OPERATOR = "the operator"
IN_CONFIG_MAP = "it is written in a ConfigMap, which trials share with the source"


@dataclass(frozen=True)
class ContainerInputs:
    """What a container gets from outside its own part of the manifest."""

    injected: Mapping[str, str | None] = field(default_factory=dict)  # by the operator; None differs by pod
    files: Mapping[str, str] = field(default_factory=dict)  # mounted from ConfigMaps, by path
    inherited: Mapping[str, str] = field(default_factory=dict)  # from ConfigMaps, by envFrom or valueFrom
    secrets: tuple[str, ...] = ()  # the files and folders that are mounted from Secrets
    may_edit_scripts: bool = False  # among `files`
    fixed: frozenset[str] = frozenset()  # those of `files` of which a trial can have no version of its own


def mounted_text(inputs: ContainerInputs, path: str) -> Text:
    """One of `files`, as a text that `Editor.spliced` can change."""
    if path in inputs.fixed:
        return Fixed(inputs.files[path], IN_CONFIG_MAP)
    return Stored(inputs.files[path], (FILES, path))


def starting_scope(container: Manifest, inputs: ContainerInputs) -> Scope:
    """The variables of the container's first process."""
    where = "the container's env, in place of a ConfigMap's value"
    variables = {
        name: Variable(value, where, Fixed(value, IN_CONFIG_MAP)) for name, value in inputs.inherited.items()
    }
    for index, entry in enumerate(container.get("env") or []):
        if entry.get("valueFrom") and entry.get("name") in inputs.inherited:
            continue
        if entry.get("valueFrom"):
            variable = computed("the container's env, in place of valueFrom", in_script=False)
        else:
            text = _expanded(Stored(as_text(entry.get("value")), ("env", index, "value")), variables)
            variable = Variable(text.value, "the container's env", text)
        variables[as_text(entry.get("name"))] = variable
    for name, value in inputs.injected.items():
        text = Fixed(COMPUTED if value is None else value)
        variables[name] = Variable(text.value, BY_OPERATOR, text)
    has_hidden_variables = bool(container.get("envFrom"))
    return Scope(variables, folder=container.get("workingDir"), has_hidden_variables=has_hidden_variables)


def command_words(container: Manifest, scope: Scope) -> list[Word]:
    words = []
    for key in ("command", "args"):
        for index, item in enumerate(container.get(key) or []):
            text = _expanded(Stored(as_text(item), (key, index)), scope.variables, scope.has_hidden_variables)
            words.append(Word(text, ItemPosition(key, index)))
    return words


def _expanded(stored: Text, variables: Mapping[str, Variable], may_hide: bool = False) -> Text:
    pieces = []
    position = 0
    for found in VARIABLE_REFERENCE.finditer(stored.value):
        variable = variables.get(found[1] or "")
        if variable:
            value = variable.value
        elif found[0] == "$$":
            value = "$"
        elif may_hide and found[1].isidentifier() and found[1].isupper():
            value = COMPUTED
        else:
            continue
        plain = stored.value[position : found.start()]
        if plain:
            pieces.append(Piece(plain, stored, position, found.start(), "kubernetes"))
        definition = variable.text if variable else None
        pieces.append(Piece(value, stored, *found.span(), "kubernetes", False, definition))
        position = found.end()
    pieces.append(Piece(stored.value[position:], stored, position, len(stored.value), "kubernetes"))
    return Derived(pieces)


def spliced(container: Manifest, splices: Iterable[Splice]) -> Manifest:
    edited: Manifest = copied(container)
    # Strings before lists and back to front, so that no splice moves another.
    for splice in sorted(set(splices), key=lambda item: (len(item.path), item.start, item.end), reverse=True):
        holder: Any = edited
        for key in splice.path[:-1]:
            holder = holder[key]
        key = splice.path[-1]
        if isinstance(splice.new, str):
            old = as_text(holder.get(key) if isinstance(holder, dict) else holder[key])
            holder[key] = old[: splice.start] + splice.new + old[splice.end :]
        else:
            holder[key][splice.start : splice.end] = splice.new
    return edited


def with_env_entry(container: Manifest, name: str, value: str) -> Manifest:
    """Sets a variable in `env`, which also beats `envFrom`."""
    edited: Manifest = copied(container)
    entries = edited["env"] = edited.get("env") or []
    if not any(entry.get("name") == name for entry in entries):
        insert_env_entry(entries, {"name": name})
    for entry in entries:
        if entry.get("name") == name:
            entry.pop("valueFrom", None)
            entry["value"] = quote(value, "kubernetes")
    return edited


def insert_env_entry(entries: list[Manifest], entry: Manifest) -> None:
    """Puts it before the first that uses it, since Kubernetes expands only what an earlier entry sets."""
    users = (at for at, each in enumerate(entries) if f"$({entry['name']})" in as_text(each.get("value")))
    entries.insert(next(users, len(entries)), entry)
