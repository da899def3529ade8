"""The offer of fewer nodes or GPUs, tied to the batch so that each update keeps its samples."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from kubectl_zentune.frameworks.settings.base import Offer, Tie
from kubectl_zentune.frameworks.settings.batch import MakesUpdates, Update, sizes_near
from kubectl_zentune.frameworks.table import frameworks_of
from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.plan import Allowance
from kubectl_zentune.workloads.base import Workload

MOST_CUTS = 2  # of each count; few jobs keep their pace on less than a quarter of their devices

_FEWER = "A job that waits for its data or its network may be as fast on less. The global batch is kept."
_IDLE = "The program runs fewer processes on a node than it has GPUs."
_CAUTION = (
    "With fewer processes, a learning rate that the program scales by their number changes, "
    "and a sharded checkpoint may not load."
)
_KEPT = "The number of nodes and GPUs is left alone"


@dataclass(frozen=True)
class _Counts:
    """The counts that may fall, each with today's value first."""

    values: dict[Place, list[int]]
    factors: tuple[Place, ...]  # the processes are in proportion to their product
    ties: tuple[Tie, ...]
    cuts: list[int]  # by which the number of processes may be divided

    @property
    def product(self) -> int:
        return math.prod(self.values[place][0] for place in self.factors)


def device_offers(
    job: Workload, traits: JobTraits, program: str | None, allow: Collection[Allowance], notes: list[str]
) -> list[Offer]:
    """Adds to `notes` why the job keeps its size."""
    idle = _idle_gpus(job, traits, program)
    if idle:
        return idle
    if traits.nodes == 1 and traits.gpus <= 1:
        return []
    inspection = traits.inspection
    if inspection and inspection.processes and inspection.processes < traits.nodes:
        notes.append(f"{_KEPT}: the pods were not seen to train one model together.")
        return []
    update = _update_of(traits)
    if update is None:
        if traits.profile:
            notes.append(f"{_KEPT}: no setting was found that would keep the global batch.")
        return []
    split = update.split
    if inspection and inspection.processes and inspection.data_parallel:
        split = max(inspection.processes // inspection.data_parallel, split)
    counts = _counts(job, traits, program, traits.world_size // split)
    if counts is None:
        notes.append(f"{_KEPT}: this job cannot be given fewer.")
        return []
    keeps_pass = update.loss_depends and "batch" not in allow
    if not update.accumulates and keeps_pass:
        notes.append(f"{_KEPT}: each pass would grow, and the loss depends on it. --allow batch tries that.")
        return []
    if not update.accumulates and traits.is_memory_full:
        notes.append(f"{_KEPT}: each pass would grow, and the baseline all but filled its memory.")
        return []
    return [_keeping_the_batch(traits, update, counts, keeps_pass=keeps_pass or traits.is_memory_full)]


def _update_of(traits: JobTraits) -> Update | None:
    settings = (
        setting
        for framework in frameworks_of(traits.view, traits.inspection)
        for setting in framework.settings
    )
    updates = (setting.update(traits) for setting in settings if isinstance(setting, MakesUpdates))
    return next(filter(None, updates), None)


def _keeping_the_batch(traits: JobTraits, update: Update, counts: _Counts, *, keeps_pass: bool) -> Offer:
    values = dict(counts.values)
    ties = list(counts.ties)
    size, steps = update.size, update.steps
    if size and size.number:
        passes = steps.number if steps and steps.number else 1
        samples = size.number * passes  # of one process, in an update
        grown = [size.number * cut for cut in counts.cuts]
        values[size] = [size.number, *grown]
        if steps:
            sizes = (
                [size.number] if keeps_pass else sorted({*sizes_near(traits, size.number, samples), *grown})
            )
            shares = [samples * cut for cut in (1, *counts.cuts)]
            values[size] = sizes
            values[steps] = sorted({share // each for share in shares for each in sizes if share % each == 0})
        if len(values[size]) == 1:
            del values[size]  # the tie then has its number
        places = (*counts.factors, size, *([steps] if steps else []))
        product = " * ".join(f"{{{index}}}" for index in range(len(places)))
        ties.append(Tie(f"{product} == {counts.product * samples}", places))
    return Offer("devices", values, _FEWER, tuple(ties), caution=_CAUTION)


def _counts(job: Workload, traits: JobTraits, program: str | None, copies: int) -> _Counts | None:
    """Nodes go first, and GPUs only from the last node. `copies` is the number of whole models."""
    nodes = Place("field", "nodes", str(traits.nodes))
    fewer_nodes = []
    if _present(job, program, "nodes") == {nodes.text}:
        fewer_nodes = _accepted(job, program, [nodes], _fewer(traits.nodes, copies))
    values = {nodes: [traits.nodes, *fewer_nodes]} if fewer_nodes else {}
    cuts = [traits.nodes // count for count in fewer_nodes]
    factors = list(values)
    ties = []
    places = _gpu_places(job, traits, program)
    fewer_gpus = []
    if places and (traits.nodes == 1 or 1 in fewer_nodes):
        wanted = _fewer(traits.gpus, copies // traits.nodes)[: MOST_CUTS + 1 - max(len(fewer_nodes), 1)]
        fewer_gpus = _accepted(job, program, places, wanted)
    if fewer_gpus:
        values |= {place: [traits.gpus, *fewer_gpus] for place in places}
        cuts += [traits.nodes * traits.gpus // count for count in fewer_gpus]
        factors.append(places[0])
        if len(places) == 2:
            ties.append(Tie("{0} == {1}", tuple(places)))
        if fewer_nodes:
            ties.append(Tie(f"{{0}} == 1 or {{1}} == {traits.gpus}", (nodes, places[0])))
    return _Counts(values, tuple(factors), tuple(ties), cuts) if values else None


def _fewer(count: int, copies: int) -> list[int]:
    """The largest divisors of `count` that leave a whole number of models."""
    cuts = [cut for cut in range(2, min(count, copies) + 1) if count % cut == 0 and copies % cut == 0]
    return [count // cut for cut in cuts[:MOST_CUTS]]


def _gpu_places(job: Workload, traits: JobTraits, program: str | None) -> list[Place]:
    """`gpu`, and `nproc` unless the launcher counts the GPUs itself. Empty without a process on each."""
    text = str(traits.gpus)
    if traits.gpus < 2 or traits.processes != traits.gpus or _present(job, program, "gpu") != {text}:
        return []
    gpu = Place("field", "gpu", text)
    if _present(job, program, "nproc") == {text}:
        return [gpu, Place("field", "nproc", text)]
    was_counted = bool(traits.inspection and traits.inspection.processes)
    return [gpu] if was_counted and _present(job, program, "nodes") else []


def _idle_gpus(job: Workload, traits: JobTraits, program: str | None) -> list[Offer]:
    """A process may use several GPUs, and then its trial shows it: by its batch, its pace or its memory."""
    inspection, text = traits.inspection, str(traits.gpus)
    if not (inspection and inspection.processes) or traits.processes >= traits.gpus:
        return []
    gpu = Place("field", "gpu", text)
    if _present(job, program, "gpu") != {text} or not _accepted(job, program, [gpu], [traits.processes]):
        return []
    return [Offer("devices", {gpu: [traits.processes, traits.gpus]}, _IDLE)]


def _present(job: Workload, program: str | None, field: str) -> set[str | None]:
    """Empty where this kind of job, or this command, has no such field."""
    try:
        return {location.present for location in job.locate("field", field, program)}
    except InputError:
        return set()


def _accepted(
    job: Workload, program: str | None, places: Sequence[Place], counts: Iterable[int]
) -> list[int]:
    accepted = []
    for count in counts:
        try:
            job.with_settings(
                [Setting(each.kind, each.name, str(count)) for each in places], program
            ).validate()
        except InputError:
            continue
        accepted.append(count)
    return accepted
