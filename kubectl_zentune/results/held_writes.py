"""What a study's trials tried to change over the network."""

from collections import Counter
from collections.abc import Iterable

from kubectl_zentune.model.result import Caution
from kubectl_zentune.model.trial import HeldWrite, TrialRecord
from kubectl_zentune.model.units import counted

_MOST_SHOWN = 5  # so that the caution stays a few lines


def held_in(trials: Iterable[TrialRecord]) -> list[HeldWrite]:
    counts: Counter[tuple[str, str]] = Counter()
    for trial in trials:
        counts.update({(each.method, each.address): each.count for each in trial.measured.held_writes})
    return [HeldWrite(*request, count) for request, count in counts.most_common()]


def on_held_writes(trials: Iterable[TrialRecord]) -> list[Caution]:
    held = held_in(trials)
    shown = [f"{each.method} {each.address}" for each in held[:_MOST_SHOWN]]
    shown += ["and more, which -o json lists"] * (len(held) > _MOST_SHOWN)
    text = (
        f"Held back {counted(sum(each.count for each in held), 'request')} to change something: "
        f"{', '.join(shown)}. The time that the real job spends on that was not measured."
    )
    return [Caution("held-writes", text)] if held else []
