"""DeepSpeed, whose JSON config stands beside any other framework's settings."""

import re
from collections.abc import Iterator

from kubectl_zentune.frameworks.base import Framework, has_option
from kubectl_zentune.frameworks.settings.base import Offer, Topic
from kubectl_zentune.frameworks.settings.batch import Update, split_offers, update_of
from kubectl_zentune.frameworks.settings.ladder import TURN_ON, Ladder
from kubectl_zentune.frameworks.settings.layout import GlobalBatch
from kubectl_zentune.frameworks.traits import ACCELERATE_KEYS, DEEPSPEED_KEYS, JobTraits, Place

USE_VARIABLE = "ACCELERATE_USE_DEEPSPEED"  # `accelerate launch` sets it, and the probe reports it
_BATCH_KEYS = ("train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "train_batch_size")


def may_fix_batch(traits: JobTraits) -> bool:
    """Whether a config may repeat the program's batch or accumulation, which then must not change alone."""
    own, launch = traits.keys_of_file(DEEPSPEED_KEYS), traits.keys_of_file(ACCELERATE_KEYS)
    repeats = [own.get(key) for key in _BATCH_KEYS]
    repeats.append(launch.get("deepspeed_config.gradient_accumulation_steps"))
    if any(place and place.text != "auto" for place in repeats):
        return True
    launcher_flags = {name.replace("-", "_") for name in traits.view.launcher_flags}
    if "gradient_accumulation_steps" in launcher_flags:
        return True
    if own:
        return False
    named = traits.find("deepspeed(_config)?|ds_config")
    if named and named.is_written and not re.fullmatch(r"zero\d(_offload)?|null|none", named.word or ""):
        return True  # ms-swift's built-in configs all say `auto`
    if "deepspeed_config_file" in launcher_flags or "deepspeed_config.deepspeed_config_file" in launch:
        return True
    if traits.inspection and traits.inspection.trains:
        uses_it = traits.inspection.variables.get(USE_VARIABLE) == "true"
        return bool(traits.seen("deepspeed")) or (uses_it and "config_file" in launcher_flags and not launch)
    return "config_file" in launcher_flags and not launch


class _OwnSplit:
    """For a program that leaves its batch to DeepSpeed."""

    def _places(self, traits: JobTraits) -> tuple[Place, Place | None, Place | None] | None:
        keys = traits.keys_of_file(DEEPSPEED_KEYS)
        micro, steps, total = (keys.get(key) for key in _BATCH_KEYS)
        if not (micro and micro.number) or traits.find_all(r".*batch_size.*|.*accum.*"):
            return None
        return micro, steps, total

    def update(self, traits: JobTraits) -> Update | None:
        places = self._places(traits)
        if places is None:
            return None
        micro, steps, total = places
        return Update(adds_passes=True) if total and total.number and not steps else update_of(micro, steps)

    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        places = self._places(traits)
        if places is None:
            return
        micro, steps, total = places
        if total and not steps:
            yield from GlobalBatch(micro.name, total.name).offers_at(traits, micro, total)
        else:
            offers = split_offers(traits, micro, steps)
            # DeepSpeed refuses a product that is not the total.
            yield from (offer for offer in offers if not (total and offer.changes_global_batch))


def _in_zero(topic: Topic, key: str, rungs: tuple[str, ...]) -> Ladder:
    return Ladder(topic, f"zero_optimization.{key}", rungs, file=DEEPSPEED_KEYS)


DEEPSPEED = Framework(
    "DeepSpeed",
    lambda view: has_option(view, DEEPSPEED_KEYS),
    settings=(
        _OwnSplit(),
        _in_zero("offload", "offload_optimizer.device", ("cpu", "none")),
        _in_zero("offload", "offload_param.device", ("cpu", "none")),
        _in_zero("sharding", "stage", ("3", "2", "1")),
        _in_zero("overlap", "overlap_comm", TURN_ON),
    ),
)
