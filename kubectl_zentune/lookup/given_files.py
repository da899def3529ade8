"""Lets the files that the user gave with `-f` stand in for those that the job's pods would read."""

import posixpath
from collections.abc import Collection, Mapping, Sequence

from kubectl_zentune.documents.config_file import is_config_name, read_config
from kubectl_zentune.knobs.config_files import USERS_COPY, ConfigFile, config_files
from kubectl_zentune.knobs.variables import receiving_invocations
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.manifests import all_containers, by_name
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods import config_maps
from kubectl_zentune.pods.config_maps import BARE_FILE, ORIGINAL, FileSource, file_sources, with_key
from kubectl_zentune.pods.references import CONFIG_MAPS
from kubectl_zentune.workloads.base import Workload


def with_bare_files(
    job: Workload, texts: Mapping[str, str], program: str | None, scripts: Collection[str] = ()
) -> Workload:
    """The job with each text, by base name, in the place of its file of that name.

    `scripts` are those that the program was seen to run.
    """
    waiting = dict(texts)
    for script in waiting.keys() & scripts:
        source = place_of(job, script, program) or FileSource(BARE_FILE, script, script)
        job = _with_text(job, source, waiting.pop(script))
    while waiting:
        # One file may name the next, which has no place until the first is read.
        places = ((name, place_of(job, name, program)) for name in waiting)
        name, place = next((each for each in places if each[1]), (next(iter(waiting)), None))
        if place is None:
            raise _unused(job, name, program)
        if is_config_name(name):
            read_config(waiting[name], name)
        job = _with_text(job, place, waiting.pop(name))
    return job


def differing_from(job: Workload, served: Sequence[Manifest]) -> Workload:
    """The job in which a file counts as edited where the cluster's ConfigMap has another text.

    Else the baseline would read the cluster's file, and other trials a changed copy of the user's.
    """
    in_cluster, references = config_maps.config_data(served), []
    for each in job.references:
        original = {}
        for name, own in config_maps.config_data([each]).items():
            data = in_cluster.get(name) or own
            original = {key: data.get(key) for key in own if data.get(key) != own[key]}
        references.append(each | {ORIGINAL: original} if original else each)
    return type(job)(job.manifest, references)


def _given(job: Workload, program: str | None) -> list[ConfigFile]:
    editors = [command.editor for command in job.commands(program)]
    runs = ((editor, invocation) for editor in editors for invocation in receiving_invocations(editor))
    return [file for editor, invocation in runs for file in config_files(editor, invocation)]


def place_of(job: Workload, name: str, program: str | None) -> FileSource | None:
    given = [file for file in _given(job, program) if file.name == name]
    if any(file.is_secret for file in given):
        raise InputError(
            f"The job has {name} in a Secret, whose content must not travel with a trial.",
            "Leave this -f out. Move the settings to a ConfigMap, or tune them with --flag or --arg.",
        )
    # A ConfigMap that is not at hand may be made from this very file, as kustomize does it.
    known = by_name(job.references, CONFIG_MAPS)
    supposed = [
        _holder(FileSource(CONFIG_MAPS.kind, each.name, name), "")
        for each in job.needed_objects()
        if each.resource == CONFIG_MAPS and each.name not in known
    ]
    words = " ".join(command.editor.command_text for command in job.commands(program))
    mounted = _mounted(job, [*job.references, *supposed], name)
    places = {source for path, source in mounted if any(path == file.path for file in given) or path in words}
    places = places or {source for _, source in mounted if source.name in known}
    if len(places) > 1:
        holders = " and ".join(sorted(place.name for place in places))
        raise InputError(
            f"{name} may be the file of several ConfigMaps: {holders}.",
            "Give the ConfigMap's own manifest with -f in its place.",
        )
    if places:
        return places.pop()
    is_elsewhere = any(file.text is None or file.origin == USERS_COPY for file in given)
    return FileSource(BARE_FILE, name, name) if is_elsewhere else None


def _mounted(job: Workload, references: Sequence[Manifest], name: str) -> list[tuple[str, FileSource]]:
    return [
        (path, source)
        for pod_set in job.templates()
        for container in all_containers(pod_set.pod)
        for path, source in file_sources(pod_set.pod, container, references).items()
        if source.kind != BARE_FILE and name in (source.key, posixpath.basename(path))
    ]


def _holder(place: FileSource, text: str) -> Manifest:
    metadata = {"name": place.name}
    return {"apiVersion": "v1", "kind": place.kind, "metadata": metadata, "data": {place.key: text}}


def _with_text(job: Workload, place: FileSource, text: str) -> Workload:
    references = list(job.references)
    holder = next((each for each in references if place.is_in(each)), None)
    if holder is None:
        references.append(_holder(place, text) | {ORIGINAL: {place.key: None}})
    else:
        references[references.index(holder)] = with_key(holder, place.key, text)
    return type(job)(job.manifest, references)


def _unused(job: Workload, name: str, program: str | None) -> InputError:
    given = _given(job, program)
    if any(file.name == name for file in given):
        return InputError(f"The job's script writes {name} itself.", "Leave this -f out.")
    hint = did_you_mean(name, {file.name for file in given}) if given else "Leave this -f out."
    return InputError(
        f"{name} is no Kubernetes manifest, and the job reads no file of that name.",
        f"A config file is known by its base name. {hint}",
    )
