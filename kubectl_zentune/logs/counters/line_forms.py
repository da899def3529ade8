"""What a line's template says about how far training has come."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple

from kubectl_zentune.logs.metrics.line_context import AUXILIARY, LineContext
from kubectl_zentune.model.metric import EVALUATION

Sign = Literal["evaluation", "checkpoint", "skipped_for_memory", "skipped_steps"]

_MAY_MATTER = re.compile(
    rb"(?i)0 ?/ *0|step|iter|epoch|loss|val|test|sav|checkpoint|memory|oom|overflow|skip|0:00"
)
_TOTAL = re.compile(r" ?(?:/|of) *(0{1,15})(?![.,]?0)")
_EPOCH = re.compile(
    r"""(?<![\w/-])(?<!per )epoch["']?(?:\(train\))? ?[:= ]? *["'\[#]? *(0{1,9}(?:\.0+)?)(?![\w:]0|e-)"""
    r"(?: ?(?:/|of) ?(0{1,9})\b)?",
    re.IGNORECASE,
)
_LEADING_EPOCH = re.compile(r"^ *(0{1,9})/(0{1,9}) ")  # as in Ultralytics' table
_LOSS = re.compile(r"""loss(?![ _-]?scal)[\w/ ]{0,20}?["']?[:= ] *["']?(?:-?0|nan|inf)""", re.IGNORECASE)
_SPEED = re.compile(r"/s\b|/step|per[_ ]sec|\btime\b|throughput|batch", re.IGNORECASE)
_EVALUATED = re.compile(rf"""\b(?:{EVALUATION})[_/ -][\w/@-]{{1,30}}["']?[:= ] *["']?-?0""", re.IGNORECASE)
_OF_BOTH = re.compile(rf"\btrain|{_EVALUATED.pattern}", re.IGNORECASE)
_EVALUATES = re.compile(rf"\b(?:{EVALUATION}|(?-i:mAP0*))\b", re.IGNORECASE)
_SIGNS: dict[Sign, re.Pattern[str]] = {
    "skipped_for_memory": re.compile(
        r"(?i)(?:out of memory|\boom\b).*\bskip|\bskip.*(?:out of memory|\boom\b)|ran out of memory with"
    ),
    "skipped_steps": re.compile(
        r"(?i)overflow.*\b(?:skip|ignoring)|\bskip.*overflow"
        r"|\b(?:nan|inf|non-?finite)\b.*\bskipping|\bskipping.*\b(?:nan|inf|non-?finite)\b"
    ),
    "checkpoint": re.compile(
        r"(?i)\b(?:sav(?:ed|ing)|wr(?:ote|iting))\b.{0,30}(?:checkpoint|ckpt|model|weights)"
        r"|(?:checkpoint|ckpt|model|weights).{0,120}\b(?:saved|written)\b"
    ),
}


class Form(IntEnum):
    """Where a log has several counters, the highest is the finest."""

    EPOCH = 0
    COUNT = 1  # `[10/300]`
    STEP = 2  # `step 10`
    BAR = 3
    NESTED_BAR = 4


class CounterPlaces(NamedTuple):
    form: Form
    number: slice
    total: slice | None
    clock: slice | None = None  # a bar's own
    is_training: bool = True  # by this line alone
    is_untitled: bool = False


class LineForm(NamedTuple):
    counter: CounterPlaces | None
    epoch: slice | None
    epochs: slice | None
    rank: slice | None
    has_loss: bool  # of training
    sign: Sign | None


@lru_cache(maxsize=2048)
def line_form(template: bytes) -> LineForm | None:
    if not _MAY_MATTER.search(template):
        return None
    line = LineContext(template)
    losses = _LOSS.finditer(line.text)
    has_loss = any(_is_of_training(line, loss) for loss in losses)
    is_evaluation = _is_evaluation(line)
    sign = next((sign for sign, pattern in _SIGNS.items() if pattern.search(line.text)), None)
    if sign is None and (is_evaluation or _EVALUATED.search(line.text)):
        sign = "evaluation"
    if has_loss and not (line.bar or line.step) and _OF_BOTH.search(line.text):
        is_evaluation = False  # an epoch's summary, with the figures of training and of evaluation
    has_loss &= not is_evaluation
    found = _EPOCH.search(line.text) or (_LEADING_EPOCH.search(line.text) if line.bar else None)
    if is_evaluation:
        return LineForm(None, None, None, line.rank, False, sign)
    epoch = line.place(*found.span(1)) if found else None
    epochs = line.place(*found.span(2)) if found and found[2] else None
    counter = _counter(line, template, has_loss, epoch)
    if counter is None and epoch and not line.bar and (has_loss or epochs):
        counter = CounterPlaces(Form.EPOCH, epoch, epochs)
    return LineForm(counter, epoch, epochs, line.rank, has_loss, sign)


def _is_of_training(line: LineContext, loss: re.Match[str]) -> bool:
    is_named_so = _EVALUATED.search(line.text, max(loss.start() - 11, 0), loss.end())
    return not is_named_so and (bool(line.bar) or not line.is_evaluation_at(loss.start()))


def _is_evaluation(line: LineContext) -> bool:
    bar = line.bar
    if bar is None:
        return line.is_evaluation_at(line.step.stop if line.step else len(line.text))
    if bar.is_auxiliary:
        return bool(_EVALUATES.search(bar.title))
    return bar.nested and bar.is_untitled and not bar.says_training  # as in the Hugging Face Trainer


def _counter(line: LineContext, template: bytes, has_loss: bool, epoch: slice | None) -> CounterPlaces | None:
    bar, step = line.bar, line.step
    if step is None or (bar and bar.is_auxiliary):
        return None
    if bar:
        total = bar.total if template[bar.total].isdigit() else None
        form = Form.NESTED_BAR if bar.nested else Form.BAR
        return CounterPlaces(form, step, total, bar.clock, bar.says_training, bar.is_untitled)
    before = template[: step.start].decode(errors="replace")
    if not has_loss and AUXILIARY.search(before):
        return None
    after = _TOTAL.match(template[step.stop : step.stop + 40].decode("latin-1"))
    total = slice(step.stop + after.start(1), step.stop + after.end(1)) if after else None
    if re.search(r"(?i)(?:step|iter)\w*\W*(?:train\W*)?$", before):
        return CounterPlaces(Form.STEP, step, total)
    if epoch and epoch.start == step.start:
        return _count_after_epoch(template, epoch)
    return CounterPlaces(Form.COUNT, step, total) if has_loss or epoch or _SPEED.search(line.text) else None


def _count_after_epoch(template: bytes, epoch: slice) -> CounterPlaces | None:
    """The second pair of `Epoch [1/5] [10/300]`."""
    found = re.compile(rb"[\[( ] *(0{1,15}) ?/ *(0{1,15})(?![./]?0)").search(template, epoch.stop)
    return CounterPlaces(Form.COUNT, slice(*found.span(1)), slice(*found.span(2))) if found else None
