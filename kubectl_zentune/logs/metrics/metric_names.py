"""What a metric's name says about it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from kubectl_zentune.model.objective import MetricKind

_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|/")


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b")


_STEP = r"it|its|iters?|iterations?|steps?|batch|batches|updates?"
_WORK = r"samples?|examples?|images?|imgs?|im|tokens?|toks?|words?|frames?|seqs?|sequences?|items?"
_SECONDS = r"s|secs?|seconds?|ms|msec|us"
_TIME = r"time|timing|latency|duration|dt"

_NOT_TRAINING = _any_of(
    r"eval\w*|val|valid\w*|test\w*|predict\w*|data|dataloader|load\w*|reader|fetch|eta|remaining|left|"
    r"estimated|expected|target|sav(?:e|ing)|checkpoint\w*|ckpt|forward|backward|fwd|bwd|optim\w*|comm|"
    r"wait\w*|io|start\w*|(?<!to )end(?! to)|stamp|limit|max|compil\w*|warmup|init\w*|setup|download\w*|"
    r"upload\w*|std|[kmg]?i? ?b|bytes?"
)
_PER_TIME = _any_of(
    rf"per (?:gpu per )?(?:s|secs?|seconds?|min|minute|h|hour)|(?:{_WORK}|{_STEP}) (?:sec|ps)"
)
_RATE = _any_of(r"throughput|speed|[tfiswuq]ps|tgs|mfu|[tgp] ?flops?")
_STEP_UNIT = _any_of(rf"{_STEP}|ups")
_WORK_UNIT = _any_of(rf"{_WORK}|throughput|[tfisw]ps|tgs")
_STEPS_PER_TIME = _any_of(rf"(?:{_STEP}) per (?:{_SECONDS})")
_TOKENS = _any_of(r"tokens?|toks?")
_TIME_WORD = _any_of(rf"{_TIME}|{_SECONDS}|elapsed|runtime")
_TIME_PER_WORK = _any_of(rf"per (?:{_WORK})|epoch")
_BARE_TIME = re.compile(rf"(?:(?:avg|average|mean) )?(?:time|dt|latency)(?: in)?(?: (?:{_SECONDS}))?")
_RUN_TIME = _any_of(
    r"runtime|duration|elapsed|took|walltime|(?:finished|completed|done|trained) in|time (?:taken|to train)|"
    rf"(?:total|train|training|wall|clock|run|running|execution|job|end) (?:time|{_SECONDS})|^seconds$"
)
# torchtitan's `tps` and torchvision's `img/s` count one process.
_PER_DEVICE = _any_of(r"gpu|device|rank|chip|process|tps|tgs|mfu|[tgp] ?flops?|img per s")
# The Hugging Face trainer's `train_*_per_second` cover the whole run.
_AVERAGE = _any_of(
    r"avg|average|mean|running(?! time)|cumulative|overall|ema|smoothed|^train \w+ per second$"
)


@dataclass(frozen=True)
class MetricTraits:
    kind: MetricKind
    per_step: bool = False  # its unit is the step, so it changes with the work in a step
    per_device: bool = False


def _words(name: str) -> str:
    """`CurrSamplesPerSec` and `curr_samples/sec` both give `curr samples per sec`."""
    words = " ".join(_WORD.findall(name)).lower()
    return re.sub(
        rf"/(?= (?:{_SECONDS}|{_STEP}|{_WORK}|gpu|min|h|epoch)(?: /| per|$))", "per", words
    ).replace("/ ", "")


@lru_cache(maxsize=4096)
def classify(name: str) -> MetricTraits:
    words = _words(name)
    if _NOT_TRAINING.search(words) or name.startswith("Train time/"):  # Composer's counters
        return MetricTraits("other")
    per_step = bool(_STEP_UNIT.search(words))
    if _PER_TIME.search(words) or _RATE.search(words):
        counts_work = _WORK_UNIT.search(words) and not _STEPS_PER_TIME.search(words)
        return MetricTraits("rate", per_step and not counts_work, bool(_PER_DEVICE.search(words)))
    if _BARE_TIME.fullmatch(words):
        return MetricTraits("step-time", True)
    if _TIME_WORD.search(words) and (per_step or _TIME_PER_WORK.search(words)):
        return MetricTraits("step-time", per_step)
    return MetricTraits("run-time" if _RUN_TIME.search(words) else "other")


def is_running_average(name: str) -> bool:
    return bool(_AVERAGE.search(_words(name)))


def speed_preference(name: str) -> int:
    """Lower is a better objective to pick unasked."""
    traits, words = classify(name), _words(name)
    if traits.kind == "rate" and _WORK_UNIT.search(words) and not traits.per_step:
        group = 0
    elif traits.per_step:
        group = 2 if _BARE_TIME.fullmatch(words) else 1  # a bare `time` may be a clock
    else:
        group = {"rate": 3, "step-time": 4, "run-time": 5, "other": 6}[traits.kind]
    preference = 8 * group
    if is_running_average(name):
        preference += 4
    if traits.per_device:
        preference += 2
    if not _TOKENS.search(words):  # samples may differ in length
        preference += 1
    return preference
