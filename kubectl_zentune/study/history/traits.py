"""What makes two jobs the same.

A study checks what it takes from an earlier one, so for that the program, its settings and its size suffice.
A result that is reused is not checked. There whatever differs counts, but for what is known not to matter.
"""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.source_text import Word, shown
from kubectl_zentune.knobs.program_view import common_view
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import container_named, dig
from kubectl_zentune.model.jobs.pods import PodSet
from kubectl_zentune.model.masking import is_secret_name
from kubectl_zentune.model.units import quantity
from kubectl_zentune.pods.references import CLAIMS, CONFIG_MAPS, config_map_references, needed_by, objects_of
from kubectl_zentune.workloads.base import Workload

Trait = tuple[str, str]  # a group, such as SETTING, and a name
Traits = dict[Trait, str]

NAME, IMAGE, CODE, SETTING, SIZE = "name", "image", "code", "setting", "size"
ASIDE = "*"

_DAY = r"20[0-9]{2}([-_./]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12][0-9]|3[01])"
_TIME = r"(?:[T_ -]?[0-9]{2}[-:_]?[0-9]{2}(?:[-:_]?[0-9]{2})?(?:\.[0-9]+)?(?:Z|[+-][0-9]{2}:[0-9]{2})?)?"
_DATE = re.compile(rf"(?<![0-9]){_DAY}{_TIME}(?![0-9])")
_HASH = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{7,64}\b"
)
_PATH_IN_TEXT = re.compile(r"""(?<![\w/)\]}])(?:\w+:/|\.{1,2}|~)?/[\w*$][^\s"'`;|&<>(),]*""")
# A bare `a/b` is no sure path: it may name a model on a hub, or a group of Hydra's configs.
_PATH = re.compile(r"(?:\w+:/|\.{1,2}|~|\$[^\s/]*)?/[^\s{]*")
_CODE_OR_CONFIG = re.compile(r"\.(py|sh|ya?ml|json|toml|gin)$")
# Names, in lower case with `_` between their words.
_NAMES_A_RUN = re.compile(
    r"(^|_)(seed|tags?|date|timestamp|commit|sha|revision|notes"
    r"|(run|job|exp|experiment|build|rdzv|project)_(name|id|number)|master_addr|rdzv_endpoint)$"
    r"|(^|_)(wandb|mlflow|comet|neptune|clearml)_(?!mode|disabled|watch|log_model)"
)
_NAMES_A_PLACE = re.compile(r"(^|_)(dir|directory|folder|path|paths|root|file|files|url|uri|output)$")
_NAMES_THE_WORK = re.compile(r"model|config|recipe|arch|deepspeed")
_NAMES_AN_OUTPUT = re.compile(r"out|save|log|cache|dir$")
_IS_ONLY_WRITTEN = re.compile(
    r"(^|_)(out|output|save|logs?|logging|run|results?)(_?(dir|folder|path|file))?$"
)
_MAY_PICK_THE_WORK = re.compile(rf"{_NAMES_THE_WORK.pattern}|data|sweep|task")
_VERSION_TAG = re.compile(r":(latest|v?[0-9.*_-]+)$")  # another tag may name a model
_NAMED_WORD = re.compile(r"""(?:(--?[\w.-]+)\s+(?!-)|([\w.-]+)["']?[=:][ \t]*)?["']?([^\s"',;]+)""")
# Fields that name a job or place it. `resources` is a trait of its own.
_NOT_THE_WORK = ("metadata", "resources", "hostname", "subdomain", "priorityClassName", "tolerations")


def traits_of(job: Workload, program: str | None, *, in_full: bool = False) -> Traits:
    """Of a job's clone. They are equal for the same job. `in_full` is for a result that is reused."""
    traits: Traits = {(NAME, "kind"): job.resource.kind}
    for pod_set in job.pod_sets():
        if pod_set.container:
            traits |= _pod_traits(pod_set)
    traits[NAME, "unread ConfigMaps"] = _plain_text(" ".join(_unread_config_maps(job)), job.name)
    commands = job.commands(program)
    view = common_view([command.editor for command in commands], job.nproc(commands))
    traits[SIZE, "processes"] = str(view.nproc)
    settings = [*view.env.items(), *(pair for values in view.files.values() for pair in values.items())]
    for command in commands:
        invocations = _training_in(command.editor)
        for invocation in invocations:
            settings += _arguments(invocation.launcher_arguments)
            settings += _arguments(invocation.arguments)
        names = {f"{each.launcher} {(each.name or '').rpartition('/')[2]}" for each in invocations}
        traits[NAME, f"{command.pod_set} program"] = _plain_text(" ".join(sorted(names)), job.name)
        texts = _program_texts(command.editor, invocations)
        traits[CODE, command.pod_set] = "\n".join(_plain_text(each, job.name) for each in texts)
    for name, value in settings:
        key = plain_name(name)
        if not (_NAMES_A_RUN.search(key) or is_secret_name(key)):
            traits[SETTING, key] = traits.get((SETTING, key), "") + _plain_value(key, value, job.name) + "\n"
    if in_full:
        given = [_words(f"{name}={value}", job.name) for name, value in sorted(settings, key=lambda s: s[0])]
        traits[CODE, "in full"] = json.dumps([given, _all_that_it_says(job)], sort_keys=True)
    return traits


def _all_that_it_says(job: Workload) -> Any:
    """With its volumes, its initializers, and each ConfigMap's content in place of its name."""
    maps = {dig(each, "metadata", "name"): each for each in objects_of(job.references, CONFIG_MAPS)}

    def plain(value: Any, key: str = "") -> Any:
        if key == "env" and isinstance(value, list):
            value = {str(each.get("name")): each.get("valueFrom") or each.get("value") for each in value}
        if isinstance(value, dict):
            if key.startswith("configMap") and value.get("name") in maps:
                value = value | {"name": [maps[value["name"]].get(part) for part in ("data", "binaryData")]}
            return {
                str(name): plain(each, str(name)) for name, each in value.items() if name not in _NOT_THE_WORK
            }
        if isinstance(value, list) and not all(isinstance(each, str) for each in value):
            return [plain(each) for each in value]
        text = " ".join(value) if isinstance(value, list) else str(value)
        if key == "image":
            return _VERSION_TAG.sub("", undated(text.partition("@")[0]))
        return ASIDE if _is_aside(key, text) else sorted(_words(text, job.name))

    pods = [each.pod for each in job.pod_sets()]
    read = set(re.findall(r"metadata\.(labels|annotations)(?:\['([^']+)'\])?", str(pods)))  # by downward API
    marks = [
        dig(each.template, "metadata", *filter(None, path))
        for each in job.pod_sets()
        for path in sorted(read)
    ]
    has_claims = any(each.resource == CLAIMS for each in needed_by(pods))  # a name is a namespace's own
    return plain([job.spec, pods, marks, has_claims and job.metadata.get("namespace")])


def _words(text: str, job: str) -> list[str]:
    """Each with the option or key before it."""
    found = _NAMED_WORD.findall(_DATE.sub(ASIDE, _without_hosts(text, job)))
    return [f"{flag or key}={word}" for flag, key, word in found if not _is_aside(flag or key, word)]


def _is_aside(name: str, value: str) -> bool:
    key = plain_name(name)
    is_label = _NAMES_A_RUN.search(key) or (_HASH.fullmatch(value) and not key.endswith("id"))
    is_known = is_label or _IS_ONLY_WRITTEN.search(key) or is_secret_name(key)
    return bool(is_known) and not _MAY_PICK_THE_WORK.search(key)


def undated(name: str) -> str:
    return _HASH.sub(ASIDE, _DATE.sub(ASIDE, name))


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def _pod_traits(pod_set: PodSet) -> Traits:
    pod = pod_set.pod
    container = container_named(pod, pod_set.container)
    limits = dig(container, "resources", "limits") or {}
    requests = limits | (dig(container, "resources", "requests") or {})
    size = {
        "replicas": pod_set.replicas,
        "requests": {name: str(quantity(amount)) for name, amount in requests.items()},
        "limits": {name: str(quantity(amount)) for name, amount in limits.items()},
        "nodes": pod.get("nodeSelector") or {},
        "affinity": dig(pod, "affinity", "nodeAffinity") or {},
        "devices": pod.get("resourceClaims") or [],
    }
    repository = re.sub(r":[^/]*$", "", str(container.get("image")).partition("@")[0])  # no tag or digest
    return {(IMAGE, pod_set.name): repository, (SIZE, pod_set.name): json.dumps(size, sort_keys=True)}


def _unread_config_maps(job: Workload) -> list[str]:
    """Their names are all that tells what the job mounts."""
    wanted = {each.name for each in config_map_references(pod_set.pod for pod_set in job.pod_sets())}
    read = {dig(each, "metadata", "name") for each in objects_of(job.references, CONFIG_MAPS)}
    return sorted(wanted - read)


def _training_in(editor: Editor) -> list[Invocation]:
    """Empty where the command shows no one training program."""
    try:
        return editor.training()
    except InputError:
        return []


def _program_texts(editor: Editor, invocations: Sequence[Invocation]) -> list[str]:
    """As much of the program's code as the job holds."""
    files = [text for _, text in sorted(editor.inputs.files.items())]
    if not invocations:
        return [editor.command_text, *files]
    texts = [text for path, text in sorted(editor.inputs.files.items()) if path.endswith(".py")]
    for invocation in invocations:
        code = invocation.code or invocation.mounted_code
        texts.append(code.value if code else "")
    return list(dict.fromkeys(texts))


def _arguments(words: Sequence[Word]) -> Iterator[tuple[str, str]]:
    """Each as a name and a value, however it is spelled. A positional one has no name."""
    flag = ""
    for text in (shown(word.value) for word in words):
        name, is_pair, value = text.partition("=")
        if re.match(r"--?[a-zA-Z]", text):
            flag = "" if is_pair else name
            yield name, ""
            if is_pair:
                yield name, value
        elif is_pair and re.fullmatch(r"[+~\w.@/-]+", name):
            flag = ""
            yield name, value
        else:
            yield flag, text


def _plain_value(key: str, value: str | None, job: str) -> str:
    """A path is set aside, but for the last part of one that says which model or config is used."""
    if value is None:
        return ASIDE
    amount = quantity(value)
    if amount is not None and abs(amount) < sys.float_info.max:
        return ASIDE if _DATE.fullmatch(value) else str(float(amount))
    if not (_PATH.fullmatch(value.replace("${...}", "$")) or _NAMES_A_PLACE.search(key)):
        return _plain_text(value, job)
    names_the_work = _NAMES_THE_WORK.search(key) and not _NAMES_AN_OUTPUT.search(key)
    if names_the_work or (not key and _CODE_OR_CONFIG.search(value)):
        return _plain_text(value.rstrip("/").rpartition("/")[2], job)
    return ASIDE


def _plain_text(text: str, job: str) -> str:
    def last_part(path: re.Match[str]) -> str:
        return path[0].rpartition("/")[2] if _CODE_OR_CONFIG.search(path[0]) else ASIDE

    return undated(_without_hosts(_PATH_IN_TEXT.sub(last_part, text), job))


def _without_hosts(text: str, job: str) -> str:
    return re.sub(rf"(?<![\w-])(?<![^/]/){re.escape(job)}(?=-[a-z]+-[0-9])", ASIDE, text)
