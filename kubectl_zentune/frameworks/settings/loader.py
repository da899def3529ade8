"""The data loader's workers, and the three settings that go with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubectl_zentune.frameworks.settings.base import NEGLIGIBLE, Offer, doublings
from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.model.profile import value_text

ASSUMED_CORES = 8  # with no CPU limit or request
MOST_WORKERS = 16  # each one copies the data set's index, so more mostly costs memory
WORKERS_FOR_SLOW_READS = 8  # a worker that waits for storage needs no core
SHORT_EPOCH = 100  # batches; workers that start anew for fewer are slow to fill their queue

_PREFIX = r"(.*\.)?(train_|data_?loader_|loader_|data(set)?_)*"
WORKERS = _PREFIX + r"((num_?|n_)?((data_?)?loader_|data(set)?_)?workers(_per_gpu)?)"
WORKERS_VARIABLE = r"(\w+_)?(data_?loader|loader|data(set)?)_(num_)?workers"  # NUM_WORKERS may count pods

_REASON = "Too few loader processes starve training, and too many fight it for cores."
_WITH_MORE = " A deeper queue, pinned memory and workers that outlive an epoch hide more of the wait."


@dataclass(frozen=True)
class Loader:
    """A program's own settings. Where it has none that sets the workers, the probe sets them."""

    workers_key: str = WORKERS
    may_add: bool = False  # `workers_key` is a plain name, which the framework's override may add
    default: str | None = None

    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        if _may_repeat_data(traits):
            return
        for workers in self._workers(traits):
            is_in_code = workers == _in_code(traits, "num_workers")
            others = _companions(traits, workers, is_in_code=is_in_code)
            # A program that always asks for persistent workers fails if its option gives it none.
            stays = _in_code(traits, "persistent_workers").word == "true" and not is_in_code
            counts = _counts(traits, workers.number, needs_one=bool(others) or stays)
            if set(counts) - {workers.number}:
                yield Offer("loader", {workers: counts, **others}, _REASON + (_WITH_MORE if others else ""))

    def _workers(self, traits: JobTraits) -> list[Place]:
        places = traits.find_all(self.workers_key) or traits.variables(WORKERS_VARIABLE)
        added = traits.added(self.workers_key, self.default) if self.may_add and not places else None
        places = [place for place in (*places, added) if place and place.text != "" and not place.is_in_code]
        if traits.loader is None:
            return [place for place in places if place.is_written or place is added]
        present = str(traits.loader.arguments.get("num_workers"))
        # A setting with another value than the loader's is not the loader's.
        places = places or traits.variables("num_workers")
        own = [replace(place, text=present) for place in places if place.text in (None, present)]
        if own or not can_be_written(traits):
            return own[:1]
        return [_in_code(traits, "num_workers")]


def can_be_written(traits: JobTraits) -> bool:
    """Whether the user's code has a place for the loader's arguments. A library's line is not theirs."""
    has_trainer = traits.inspection and traits.inspection.calls_of("TrainingArguments")
    return bool(traits.loader and traits.loader.file and (has_trainer or not traits.loader.in_library))


def why_left_alone(traits: JobTraits) -> str:
    """For a baseline whose workers got no offer."""
    if traits.loader is None:
        return "No DataLoader was seen, so no workers are added: they might repeat the data."
    why = "no option or line of yours sets them" if _waits(traits) else "it keeps up"
    if _may_repeat_data(traits):
        why = "each might repeat its stream's data"
    return f"The loader's workers are left alone: {why}."


def _in_code(traits: JobTraits, name: str) -> Place:
    value = traits.loader.arguments.get(name) if traits.loader else None
    return Place("loader", name, value_text(value), is_written=False)


def _may_repeat_data(traits: JobTraits) -> bool:
    if traits.loader is None:  # a baseline that has not shown it leaves no way to check its samples
        return traits.profile is not None or traits.is_on(r"(.*\.)?(dataset_)?streaming")
    return traits.loader.may_repeat_data


def _waits(traits: JobTraits) -> bool:
    return traits.profile is not None and traits.profile.starved_of == "input"


def _counts(traits: JobTraits, present: int | None, *, needs_one: bool) -> list[int]:
    most = min(max(2 * (traits.cores or ASSUMED_CORES // 2), 2), MOST_WORKERS)
    wait = traits.input_wait or 0.0
    counts = []
    if _waits(traits):
        # Only a loop that mostly waits is worth crowding its cores further.
        for_slow_reads = min(max(2 * (present or 0), WORKERS_FOR_SLOW_READS), MOST_WORKERS)
        top = max(most, for_slow_reads if wait > 0.5 or not traits.cores else 4)
        counts = [count for count in doublings(top) if count > max(present or 0, 1)]
    elif wait >= NEGLIGIBLE and not present:
        counts = [2]
    is_crowded = _waits(traits) and traits.cores is not None and (present or 0) >= traits.cores
    may_be_too_many = present and (
        traits.is_throttled or is_crowded or (present > most and not _waits(traits))
    )
    if traits.input_wait is None or may_be_too_many:
        counts += doublings(most)
        # A DataLoader refuses prefetching or persistent workers with no worker. A GPU needs one to stay fed.
        is_refused = traits.view.unread_files or traits.is_on(r".*prefetch_factor", r".*persistent_workers")
        counts += [] if traits.has_gpu or is_refused else [0]
    counts += [] if present is None else [present]
    return sorted({count for count in counts if count or not needs_one})


def _companions(traits: JobTraits, workers: Place, *, is_in_code: bool) -> dict[Place, Sequence[int | str]]:
    """Those of the same section as the workers. Before a wait is seen, only those that the job writes."""
    if traits.input_wait is not None and not _waits(traits):
        return {}
    section = workers.name.rpartition(".")[0].replace("-", "_").lower()

    def find(name: str) -> Place | None:
        place = traits.find(rf"{section}\.{name}" if section else rf"(data_?loader_)?{name}")
        if is_in_code:
            return _in_code(traits, name)
        return place if place and (place.is_written or _waits(traits)) else None

    found: dict[Place, Sequence[int | str]] = {}
    prefetch, pinning, persistent = find("prefetch_factor"), find("pin_memory"), find("persistent_workers")
    if prefetch and (prefetch.is_written or traits.has_gpu):
        found[prefetch] = sorted({prefetch.number or 2, 4, 8})
    if pinning and traits.has_gpu:
        found |= _turned_on(pinning)
    batches = traits.loader.batches if traits.loader else None
    if persistent and (batches <= SHORT_EPOCH if batches else not is_in_code):
        found |= _turned_on(persistent)
    return found


def _turned_on(place: Place) -> dict[Place, Sequence[int | str]]:
    if place.word != "false":
        return {}
    if place.may_misread_false:
        return {place: ["true"]}
    return {place: ["False", "True"] if place.text == "False" else ["false", "true"]}
