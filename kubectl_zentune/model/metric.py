"""What a metric's name says about it. No other file decides that."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from kubectl_zentune.model.objective import MetricKind

Role = Literal["speed", "loss", "score", "gradient", "memory", "other"]

# The probe's own names, for what it measures of a run as a whole, and not at a step.
PEAKS = frozenset({"peak_memory", "peak_gpu_memory"})
GAUGES = PEAKS | {"pace", "memory", "gpu_memory", "input_wait", "cpu_cores", "cpu_throttled"}

EVALUATION = r"val|valid|validat(?:e|ing|ion)|eval|evaluat(?:e|ing|ion)|test|testing|sanity|predicting"

_WORD = re.compile(r"[Ff]1|[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|/")


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b")


_STEP = r"it|its|iters?|iterations?|steps?|batch|batches|updates?"
_WORK = r"samples?|examples?|images?|imgs?|im|tokens?|toks?|words?|frames?|seqs?|sequences?|items?"
_SECONDS = r"s|secs?|seconds?|ms|msec|us"
_TIME = r"time|timing|latency|duration|dt"

_NOT_TRAINING = _any_of(
    r"eval\w*|val|valid\w*|test\w*|predict\w*|data\w*|dl|\w*load\w*|reader|\w*fetch\w*|eta|remaining|left|"
    r"estimated|expected|target|sav(?:e|ing)|checkpoint\w*|ckpt|forward|backward|fwd|bwd|optim\w*|comm|"
    r"wait\w*|io|start\w*|(?<!to )end(?! to)|stamp|limit|max|compil\w*|warmup|init\w*|setup|"
    r"std|[kmg]?i? ?b|bytes?"
)
# Beside a time, these name the making of a batch. Beside a rate they may name the work, as `input tokens/s`.
_MAKES_BATCH = _any_of(
    r"input|read(?:ing)?|get|next|prep\w*|collat\w*|augment\w*|transform(?:s|ing)?|sampl(?:er|ing)|queue|"
    r"generator|iterator|feed\w*|tokeniz\w*|cop(?:y|ying)|transfer|to (?:device|gpu|cuda)|h d|stall\w*|idle"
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
_PER_DEVICE = _any_of(r"gpu|device|rank|chip|proc|process|worker|tps|tgs|mfu|[tgp] ?flops?|img per s")
# The Hugging Face trainer's `train_*_per_second` cover the whole run.
_AVERAGE = _any_of(
    r"avg|average|mean|running(?! time)|cumulative|overall|ema|smoothed|^train \w+ per second$"
)

_RISING = (
    r"acc|accura\w+|f1|\w*auc|auroc|\w*bleu|rouge\w*|m?ap|m?io ?u|rewards?|precision|recall|dice|top|"
    r"exact match|psnr|ssim|mrr|ndcg"
)
_FALLING = r"err|error|[wc]er|ppl|perplexity|nll|bp[bc]|mae|r?mse|fid"
_ROLES: dict[Role, re.Pattern[str]] = {
    "loss": re.compile(r"loss(?! ?(?:scal|time))"),
    "gradient": _any_of(r"grad\w* ?norm\w*|gnorm"),
    "memory": re.compile(r"mem"),
    "score": _any_of(rf"(?:{_RISING}|{_FALLING})(?! (?:steps|time))"),
}
_FALLS = _any_of(_FALLING)
_PEAK = _any_of(r"peak\w*|max\w*")
_EVALUATION = _any_of(rf"(?:{EVALUATION})(?:loss|acc)?|held ?out|dev(?= (?:loss|{_RISING}|{_FALLING}))")
_TIMING = _any_of(
    r"\w*time[rs]?|timing|latency|duration|elapsed|wall|eta|secs?|seconds?|ms|speed|throughput|per s"
)
# How much is evaluated, or how often. In the singular a unit only qualifies, as in Lightning's `val_x_epoch`.
_AMOUNT = _any_of(
    r"num\w*|count|size|interval|every|freq\w*|(?:step|iter|iteration|batche|epoch|sample|example|token)s|"
    rf"^(?:(?:{EVALUATION}|global|best|start|max|at) )+(?:{_STEP}|{_WORK}|epoch)$"
)


@dataclass(frozen=True)
class Metric:
    kind: MetricKind
    role: Role
    per_step: bool  # its unit is the step, so it changes with the work in a step
    counts_work: bool  # its unit is the sample or the token
    per_device: bool
    is_average: bool  # over the run so far
    is_evaluation: bool  # the model's quality on data that it is not trained on
    is_learned: bool  # it changes as the model learns, so only values after the same work compare
    rises: bool  # more is known to be better
    is_peak: bool  # of memory
    is_aside: bool  # of something other than the whole step, such as the loader or an evaluation

    @property
    def is_running_speed(self) -> bool:
        """A speed that shows while the job runs, as a run time does not."""
        return self.kind in ("rate", "step-time")


def _words(name: str) -> str:
    """`CurrSamplesPerSec` and `curr_samples/sec` both give `curr samples per sec`."""
    words = " ".join(_WORD.findall(name)).lower()
    return re.sub(
        rf"/(?= (?:{_SECONDS}|{_STEP}|{_WORK}|gpu|min|h|epoch)(?: /| per|$))", "per", words
    ).replace("/ ", "")


def _kind(words: str, *, is_rate: bool) -> MetricKind:
    if is_rate:
        return "rate"
    has_unit = _STEP_UNIT.search(words) or _TIME_PER_WORK.search(words)
    if _BARE_TIME.fullmatch(words) or (_TIME_WORD.search(words) and has_unit):
        return "step-time"
    return "run-time" if _RUN_TIME.search(words) else "other"


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Metric:
    words = _words(name)
    is_rate = bool(_PER_TIME.search(words) or _RATE.search(words))
    is_aside = bool(_NOT_TRAINING.search(words) or (_MAKES_BATCH.search(words) and not is_rate))
    # Composer's `time/` has counters, and `duration_loss` is a loss.
    is_other = is_aside or name.startswith("Train time/") or words.endswith("loss")
    kind: MetricKind = "other" if is_other else _kind(words, is_rate=is_rate)
    counts_work = bool(_WORK_UNIT.search(words)) and not _STEPS_PER_TIME.search(words)
    has_step = bool(_STEP_UNIT.search(words) or _BARE_TIME.fullmatch(words))
    role: Role = "speed"
    if kind == "other":
        role = next((role for role, pattern in _ROLES.items() if pattern.search(words)), "other")
    is_timing = role == "other" and bool(_TIMING.search(words))
    is_learned = role not in ("speed", "memory") and not is_timing and name not in GAUGES
    is_quality = is_learned and (role != "other" or not _AMOUNT.search(words))
    return Metric(
        kind,
        role,
        per_step=has_step and (kind == "step-time" or (kind == "rate" and not counts_work)),
        counts_work=counts_work,
        per_device=kind in ("rate", "other") and bool(_PER_DEVICE.search(words)),
        is_average=bool(_AVERAGE.search(words)),
        is_evaluation=is_quality and bool(_EVALUATION.search(words)),
        is_learned=is_learned,
        rises=kind == "rate" or (role == "score" and not _FALLS.search(words)),
        is_peak=role == "memory" and bool(_PEAK.search(words)),
        is_aside=is_aside,
    )


def speed_preference(name: str) -> tuple[int, bool, bool, bool]:
    """Lower is a better objective to pick unasked."""
    metric, words = meaning_of(name), _words(name)
    groups = [
        metric.kind == "rate" and metric.counts_work,
        metric.per_step and not _BARE_TIME.fullmatch(words),  # a bare `time` may be a clock
        metric.per_step,
        *(metric.kind == kind for kind in ("rate", "step-time", "run-time", "other")),
    ]
    # Tokens come before samples, which may differ in length.
    return groups.index(True), metric.is_average, metric.per_device, not _TOKENS.search(words)
