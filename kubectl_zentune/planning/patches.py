"""`custom_patches`: the job as trials start from it, and how much of a patch the winner cannot do without."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import apply_patch
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.workloads.base import Workload


def patched_clone(source: Workload, patches: Iterable[Manifest]) -> Workload:
    return patched(source.clone(), patches)


def patched(job: Workload, patches: Iterable[Manifest]) -> Workload:
    return job.with_manifest(functools.reduce(apply_patch, patches, job.manifest))


def needed_patches(
    job: Workload, patches: Sequence[Manifest], settings: Sequence[Setting], program: str | None
) -> list[Manifest]:
    """The parts of `patches` without which `settings` have no place in `job`, such as its command.

    The rest is meant for trials alone, and must not reach the user's job.
    """

    def suffice(parts: Sequence[Manifest]) -> bool:
        try:
            patched(job, parts).with_settings(settings, program).validate()
        except InputError:
            return False
        return True

    if not patches or suffice([]):
        return []
    needed = [part for patch in patches for part in _parts(patch)]
    for part in list(needed):
        others = [each for each in needed if each is not part]
        if suffice(others):
            needed = others
    return needed


def _parts(patch: Manifest) -> Iterator[Manifest]:
    """A patch for each value that `patch` sets."""
    for key, value in patch.items():
        if isinstance(value, dict) and value:
            yield from ({key: part} for part in _parts(value))
        else:
            yield {key: value}
