"""The numbers in a line's template that may count training's steps, and what else the line shows."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

from kubectl_zentune.logs.template import AUXILIARY, Bar, Template
from kubectl_zentune.model.metric import EVALUATION, meaning_of

Sign = Literal["evaluation", "checkpoint", "skipped_for_memory", "skipped_steps"]

_LOOKED_AT = 1024  # characters; a counter comes early in its line
_LONGEST_LABEL = 48  # characters; it keeps a long line's cost linear
_WORD = r"[^\W\d](?:[^\W\d]|/)*+"
_NUMBER = re.compile(
    r"0+(?:[-/.]0+){2,}|(?:00/00 )?0+(?::00)+(?:[.,]0+)?|0{10,}(?:\.0+)?|0x[0a-f]+"  # dates, times, ids
    r"|(?:0+-)?(?P<value>0+(?:,000)*+(?P<fraction>\.0+(?:[eE][-+]?0+)?|[eE][-+]0+)?)"  # of `11-20`, the end
    r"(?: ?(?:/|of) *(?P<total>0+(?:,000)*+)(?!\.0))?"
    r"(?:(?P<measure> ?(?:%|(?:[mun]?s|sec|min|h|[kKMGT]i?B?)\b(?![:=])))"
    rf"|(?P<glued>[A-Za-z]+)|(?= (?P<unit>{_WORD})(?:$|[,;.)\]]| +(?:\||[^\W\d]))))?"
)
_LABEL = re.compile(
    rf"""(?P<words>(?:{_WORD} )?(?P<last>{_WORD}))(?:\(train\))?["')\]]?\s*[:=\uff1a]?\s*"""
    r"""(?:tensor)?["'\[(#]*\s*-?$"""
)
_EPOCH = re.compile(r"(?i)(?<![\w/])(?<!per )epoch$")
_STEP = re.compile(r"(?i)(?:global_step|(?<![\w/])(?<!per )(?:train[_/])?(?:step|iter|iteration))$")
_LIKE_STEP = re.compile(r"(?i)(?<![a-z/])(?<!per )(?:it|iter|iteration|step|batch|update)(?:s|es)?$")
_TITLE_WORD = re.compile(r"\b(?![A-Z]+\b)[^\W\d]{2,}")  # but no level of logging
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
    """Among numbers that behave as counters, the highest form leads."""

    EPOCH = 0
    BARE = 1  # `[3]`, which may as well be a rank
    LABELLED = 2  # `Schritt 10`
    COUNT = 3  # `[10/300]`, `update 10`
    STEP = 4  # `step 10`
    BAR = 5
    NESTED_BAR = 6


class Candidate(NamedTuple):
    form: Form
    number: slice
    total: slice | None
    is_training: bool = True  # by this line alone
    may_train: bool = True  # False for one that is silent until a loss is printed between its moves
    label: str = ""
    beside: str = ""  # tells apart those that have no label


class LineForm(NamedTuple):
    counters: list[Candidate]
    epoch: Candidate | None
    rank: slice | None
    bar_clock: slice | None
    has_loss: bool  # of training
    sign: Sign | None


class _Number(NamedTuple):
    match: re.Match[str]
    label: str  # the two words before it
    unit: str

    def candidate(self, line: Template, form: Form) -> Candidate:
        total = line.place(*self.match.span("total")) if self.match["total"] else None
        return Candidate(form, line.place(*self.match.span("value")), total)


def _numbers(text: str) -> Iterator[_Number]:
    start = 0
    for match in _NUMBER.finditer(text):
        label = _LABEL.search(text, max(start, match.start() - _LONGEST_LABEL), match.start())
        start = match.end()
        if match["value"]:
            yield _Number(match, label["words"] if label else "", match["glued"] or match["unit"] or "")


def line_form(line: Template) -> LineForm:
    bar, numbers = line.bar, list(_numbers(line.own_text[:_LOOKED_AT]))
    epochs = (each for each in numbers if _EPOCH.search(each.label) or each.match["glued"] == "epoch")
    epoch = next(epochs, None)
    if bar and not epoch and numbers and numbers[0].match["total"] and bar.says_training:
        epoch = numbers[0] if numbers[0].match.end() < len(bar.title) else None  # as in Ultralytics' table
    values = [each for each in numbers if each.label and each is not epoch and not each.match["measure"]]
    held_out = [each for each in values if meaning_of(each.label).is_evaluation]
    own = [each for each in values if each not in held_out]
    own = [each for each in own if bar or not line.is_evaluation_at(each.match.start())]
    has_loss = any(meaning_of(each.label).role == "loss" for each in own)
    # In any language, a fraction that is no time, speed or size is something like a loss.
    learns = has_loss or any(each.match["fraction"] and meaning_of(each.label).is_learned for each in own)
    is_evaluation = _evaluates(bar) if bar else line.is_evaluation_at(len(line.text))
    signs = (sign for sign, pattern in _SIGNS.items() if pattern.search(line.text, 0, _LOOKED_AT))
    sign = next(signs, "evaluation" if is_evaluation or held_out else None)
    of_epochs = epoch.candidate(line, Form.EPOCH) if epoch else None
    # An epoch's summary has the figures of both training and evaluation.
    is_summary = has_loss and (bool(held_out) or len(own) < len(values))
    if is_evaluation and (bar or not is_summary):
        of_epochs, has_loss = None, False
    if bar:
        counters = [] if is_evaluation else list(_of_bar(line, bar))
    else:
        whole = [each for each in numbers if each is not epoch]
        counters = list(_of_text(line, whole, is_training=learns or bool(of_epochs), has_loss=has_loss))
        counters += [of_epochs] if of_epochs and (learns or of_epochs.total) else []
    return LineForm(counters, of_epochs, line.rank, bar.clock if bar else None, has_loss, sign)


def _evaluates(bar: Bar) -> bool:
    if bar.is_auxiliary:
        return bool(_EVALUATES.search(bar.title))
    return bar.nested and bar.is_untitled and not bar.says_training  # as in the Hugging Face Trainer


def _of_bar(line: Template, bar: Bar) -> Iterator[Candidate]:
    if bar.count and not bar.is_auxiliary:
        total = bar.total if line.raw[bar.total].isdigit() else None
        form = Form.NESTED_BAR if bar.nested else Form.BAR
        yield Candidate(form, bar.count, total, bar.says_training, bar.is_untitled)


def _of_text(
    line: Template, numbers: list[_Number], *, is_training: bool, has_loss: bool
) -> Iterator[Candidate]:
    has_speed = any(meaning_of(f"{each.label} {each.unit}").is_running_speed for each in numbers)
    is_untitled = len(_TITLE_WORD.findall(line.text)) <= 1
    for index, number in enumerate(numbers):
        match, label, unit = number
        is_aside = not has_loss and AUXILIARY.search(line.text, 0, match.start())
        if match["fraction"] or match["measure"] or is_aside or line.is_evaluation_at(match.end()):
            continue
        name = next(filter(_LIKE_STEP.search, (label, unit)), "")
        form = _form(number, name, is_training=is_training)
        following = next((each.label for each in numbers[index:] if each.label), "")
        if form is not None:
            yield number.candidate(line, form)._replace(
                is_training=is_training or bool(name),
                may_train=has_speed or is_untitled,
                label=(label.rpartition(" ")[2] or unit).lower(),
                beside="" if label else f"{index} {following}",
            )


def _form(number: _Number, name: str, *, is_training: bool) -> Form | None:
    """`name` is its label or its unit, if that is a word for a step."""
    meaning, total = meaning_of(name or f"{number.label} {number.unit}"), number.match["total"]
    if _STEP.search(number.label):
        return Form.STEP
    if meaning.per_device or not meaning.is_learned:
        return None  # a rank, a time or an amount of memory
    if meaning.counts_work:
        # Taken for steps, these would grow with the batch. Only a total shows how large a step is.
        return Form.BARE if total else None
    if name or (total and is_training):
        return Form.COUNT
    if is_training and number.label:
        return Form.LABELLED
    return Form.BARE if is_training or total else None
