"""A setting whose values can be put in order, from the slowest to the one that is likely fastest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_zentune.frameworks.settings.base import MAY_NOT_LOAD, Offer, Test, Topic, always, never
from kubectl_zentune.frameworks.traits import JobTraits, Place

TURN_ON = ("false", "true")
TURN_OFF = ("true", "false")

_REASONS: dict[Topic, str] = {
    "checkpointing": "Keeping activations costs memory, and saves a second forward pass.",
    "offload": "What stays on the GPU need not be copied in every step.",
    "attention": "A fused attention kernel does the same sums in fewer passes over memory.",
    "precision": "Tensor cores multiply shorter numbers faster.",
    "sharding": "Less sharding costs memory, and saves gathering the weights again.",
    "compile": "Compiling fuses kernels, for a longer start.",
    "kernels": "Fused kernels do the same sums in fewer passes over memory.",
    "overlap": "Gradients can travel while the backward pass goes on.",
}


@dataclass(frozen=True)
class Ladder:
    """Offers the job's own value and those after it. A value that is not on the ladder is left alone."""

    topic: Topic
    keys: str  # its names, as patterns with spaces between them; the first that the job has is tuned
    rungs: tuple[str, ...]
    default: str | None = None  # if given, the framework's override may add the last of `keys`
    when: Test = always
    loses_precision: Test = never
    file: str = ""  # a key that marks the config file which holds it, if that is not the program's own
    reads_words: bool = True  # False where `--flag false` may be read as true, as by argparse's `type=bool`

    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        place = self._place(traits) if self.when(traits) else None
        spends_memory = self.topic in ("checkpointing", "offload", "sharding")
        if place is None:
            return
        if spends_memory and self.default is None and not place.is_written and place.text is None:
            return  # an option that is unset saves no memory, and its slowest value would turn that on
        is_boolean = self.rungs in (TURN_ON, TURN_OFF)
        place, texts = self._booleans(traits, place) if is_boolean else (place, self._from(place.word))
        if len(texts) < 2:
            return
        yield Offer(
            self.topic,
            {place: texts},
            _REASONS.get(self.topic, ""),
            spends_memory=spends_memory,
            needs="precision" if self.topic == "precision" or self.loses_precision(traits) else None,
            caution=MAY_NOT_LOAD if self.topic == "sharding" and not is_boolean else "",
        )

    def _place(self, traits: JobTraits) -> Place | None:
        keys = self.keys.split()
        if self.file:
            return _in_side_config(traits, self.file, keys[0])
        place = traits.find(*keys)
        if place is None and self.default is not None:
            place = traits.added(keys[-1], self.default, self.rungs[-1])
        if place and not place.is_written and place.text is None and traits.inspection:
            return replace(place, text=self.default) if not traits.view.unread_files else place
        return place

    def _from(self, word: str | None) -> tuple[str, ...]:
        words = [rung.lower() for rung in self.rungs]
        if word is None:
            return self.rungs
        return self.rungs[words.index(word) :] if word in words else ()

    def _booleans(self, traits: JobTraits, place: Place) -> tuple[Place, tuple[str, ...]]:
        """Both values in the job's own spelling, and the kind of place that can take them."""
        if place.is_on_off:  # one that is not in the command yet
            is_useful = self.rungs == TURN_ON or traits.seen(place.name) is None
            return place, TURN_ON if is_useful else ()
        if place.text in ("0", "1"):
            texts = self._from(TURN_ON[int(place.text)])
            return place, tuple(str(TURN_ON.index(text)) for text in texts)
        texts = self._from(place.word)
        if place.text == "":
            form = Place.flag if self.reads_words and _takes_value(traits, place) else Place.switch
            return form(place.name, "true"), texts
        # Turning on is safe where the job says `false` today, however the program reads that.
        is_written_off = place.is_written and place.word == "false"
        if place.may_misread_false and not (self.reads_words or is_written_off):
            return place, ()
        # A parser that reads Python's own literals knows no other spelling.
        given = (
            [place.text] if place.is_written else [*traits.view.flags.values(), *traits.view.args.values()]
        )
        if {"True", "False"}.intersection(given):
            return place, tuple(text.title() for text in texts)
        return place, texts


def _takes_value(traits: JobTraits, place: Place) -> bool:
    """Whether a bare flag may be given `false`. Leaving it out brings back a default, which may be true."""
    option = traits.inspection.option(place.name) if traits.inspection else None
    if option:
        return not option.is_switch
    return traits.override is not None and not traits.override(place.name, "false").is_on_off


def _in_side_config(traits: JobTraits, marker: str, key: str) -> Place | None:
    """A launcher's flag beats the key of its config that has the same last part."""
    for name, text in traits.view.launcher_flags.items():
        if name.replace("-", "_") == key.rpartition(".")[2]:
            return Place.flag(name, text)
    return traits.keys_of_file(marker).get(key)


def is_half_precision(traits: JobTraits) -> bool:
    dtype = traits.value("torch_dtype", "dtype") or ""
    return traits.is_on("bf16") or traits.is_on("fp16") or dtype in ("bfloat16", "float16", "bf16", "fp16")


def has_tensor_cores(traits: JobTraits) -> bool:
    """Whether the GPU may be Ampere or later, or AMD's like, which bf16 and FlashAttention 2 need."""
    old = ("V100", "T4", "P100", "P40", "P4", "K80", "GTX", "RTX 20", "TITAN", "Quadro")
    return traits.has_rocm or (traits.has_cuda and not any(model in traits.gpu_name for model in old))


def has_tf32(traits: JobTraits) -> bool:
    """The Trainer refuses it under ROCm."""
    return traits.has_cuda and has_tensor_cores(traits)


def can_compile(traits: JobTraits) -> bool:
    """On a GPU, `torch.compile` needs Triton, which PyTorch's GPU builds bring."""
    return traits.has_gpu and traits.has_installed("triton") if traits.inspection else traits.has_cuda


def has_liger(traits: JobTraits) -> bool:
    return traits.has_gpu and traits.has_installed("liger_kernel")


def has_flash_attention(traits: JobTraits) -> bool:
    return has_tensor_cores(traits) and traits.has_installed("flash_attn") and is_half_precision(traits)


def has_flash_attention_3(traits: JobTraits) -> bool:
    is_hopper = re.search(r"\bG?H\d", traits.gpu_name) is not None
    return is_hopper and traits.has_installed("flash_attn_interface") and is_half_precision(traits)
