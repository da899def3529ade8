"""What a run shows about the job's files: where a write was not caught, and which checkpoint it resumed."""

import glob
import posixpath
import re
from collections.abc import Collection, Iterable

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.isolation.volumes import SOURCE, Mounts
from kubectl_zentune.knobs.variables import receiving_invocations
from kubectl_zentune.logs.failures.patterns import READ_ONLY_CURE
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.jobs.manifests import all_containers, container_named, normal_path
from kubectl_zentune.workloads.base import Workload

MOST_PLACES = 8  # each has cost a start
MOST_CREATED = 1000  # paths that are kept of one trial

# A word with a slash, or the one that the kernel's message is about.
_PATH = re.compile(
    r"[\w.@+=~-]*/[^\s:,'\"`\u2019]*|[^\s:'\"`\u2018\u2019]+?(?=['\"\u2019]?: Read-only)"
    r"|(?<=file system: ')[^']+"
)
_ASKS_TO_RESUME = re.compile(r"resum|restor", re.IGNORECASE)
_ONE_OF_MANY = re.compile(r"(checkpoint|ckpt|step|epoch|iter)\D?\d", re.IGNORECASE)


def uncaught_write(
    job: Workload, failure: Failure, created: Collection[str], tried: Collection[str] = ()
) -> str | None:
    """The path on a volume that must really be writable. Python had `created` these, but only in scratch.

    A relative path may mean several places. It is taken for the first that the trial had not `tried`.
    """
    if failure.hint or failure.reason not in ("read-only", "crashed"):
        return None
    words = _PATH.findall(failure.message.partition(READ_ONLY_CURE)[0])
    parts = {part for word in words for part in word.rstrip(".").split("/")}
    paths = [path for path in created if posixpath.basename(path) in parts]
    if failure.reason == "read-only":
        paths = words[::-1] or [*created, "_"]  # with no clue, any name in the working folder
    found = [path for folder in _working_folders(job) if (path := _on_a_volume(job, paths, folder))]
    return next((path for path in found if path not in tried), found[0] if found else None)


def _working_folders(job: Workload) -> list[str]:
    """The one that the manifest shows, and then those that a program or a script tends to change to."""
    main = job.computing_sets()[0]
    container = container_named(main.pod, main.container)
    editor = Editor(container)
    scripts = re.findall(r"(?<![\w./])(/\S*)/[\w.-]+\.(?:py|sh)\b", editor.command_text)
    shown = receiving_invocations(editor)[0].scope.folder or "/"
    return [shown, *scripts, *sorted(Mounts.of(main.pod, container).writable)]


def _on_a_volume(job: Workload, paths: Iterable[str], folder: str) -> str | None:
    """The first that is in a folder to which the job may write."""
    mounts = [Mounts.of(each.pod, one) for each in job.pod_sets() for one in all_containers(each.pod)]
    for given in paths:
        path = normal_path(posixpath.join(folder, given)).removeprefix(SOURCE)
        if any(each.holding(posixpath.dirname(path)) in each.writable for each in mounts):
            return path
    return None


def checkpoints_like(job: Workload, text: str) -> str | None:
    """A pattern for the checkpoint on a volume that `text` names, and for those of other steps.

    None if the job asks to resume.
    """
    trainers = [container_named(each.pod, each.container) for each in job.pod_sets() if each.container]
    asked = str([each.get(key) for each in trainers for key in ("command", "args", "env")])
    path = _on_a_volume(job, [word.rstrip(".") for word in _PATH.findall(text)], _working_folders(job)[0])
    if path is None or _ASKS_TO_RESUME.search(asked):
        return None
    folder = posixpath.dirname(path)
    parent, name = posixpath.split(folder if _ONE_OF_MANY.search(posixpath.basename(folder)) else path)
    return posixpath.join(glob.escape(parent), re.sub(r"\d+", "[0-9]*", glob.escape(name)))
