"""Find labelled numbers in a line's template: one metric by its name, or all of them."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from kubectl_zentune.logs.numbers import NUMBER, Convert, converter, inverted, missing, times
from kubectl_zentune.logs.template import Template, without_digits_and_ids
from kubectl_zentune.model.metric import EVALUATION, meaning_of

_MAX_LABEL_WORDS = 6
_LOOK_BACK = 64  # characters; it keeps a long line's cost linear

_AFTER = re.compile(
    r"""(?: ?\([^()]{1,24}\)| ?\[[A-Za-z%/]{1,12}\])?"""
    r"""(?:(?P<sign>", ?"value": ?|\\?["']?[ \t]*+(?:=>|->|[:=])"""
    r"""|[ \t]++[|│┃](?=[^|│┃]{1,60}[|│┃])|[ \t]\.{3,})"""
    r"""[ \t]*+(?:\\?["'])?(?:(?:tensor|array|Array|(?:np|numpy)\.\w+)\(\[?|\[(?=[^\],]{1,32}\]))?"""
    rf"""|[ \t]++(?:(?:is|was|of) )?(?!(?:nan|inf) (?:iter|value|[a-z]+ [a-z]))){NUMBER}"""
    r"(?!%\|)",  # not a progress bar's percentage
    re.ASCII,
)
_EMPTY = re.compile(r"=(?:[ \t]*(?:$|[,;|])|[ \t]+[\w/]+=)")
_UNIT = r"[A-Za-z]*(?:/| per )(?:s|sec|second|min|it|iter|step|batch|sample|epoch)(?:/(?:gpu|GPU|device))?"
_IS_UNIT = re.compile(_UNIT, re.IGNORECASE)
_BEFORE = re.compile(rf"(?<![\w./-]){NUMBER}[kKMG]? {{0,2}}$", re.ASCII)
_UNIT_NEXT = re.compile(rf" ?{_UNIT}\b")
_UNIT_OF_NUMBER = re.compile(rf"(?<=0)(?:[kKMG]? |k(?=it|tok|ex|samp|img))?({_UNIT})(?![\w/])")
_WORD = r"[^\W\d][\w/@.+%-]*"
_LAST_WORD = re.compile(rf"(?<![\w/@.+%-])(?=[^\W\d])[\w/@.+%-]{{1,{_LOOK_BACK}}}+")
_WORD_BEFORE = re.compile(rf"(?<![\w/@.+%=-])({_WORD})(?<!\.) $")
_JOINED_BEFORE = re.compile(r"\w[/.@-]$|--$")
_JOINED_AFTER = re.compile(r"[^\W_]|/[A-Za-z]")
_NO_LABEL = re.compile(
    r"INFO|DEBUG|WARN(?:ING)?|[IWE]0000|(?:rank|worker|node|gpu|step|epoch)[-_]?0+|[aA]t|with|and"
)
# Fillers; prepositions, as in `img/sec on 8 GPUs`; and source files.
_NO_NAME = re.compile(rf"^(?:{_NO_LABEL.pattern}|is|was|of|on|for|over|across)$|\.(?:py|cpp|cc|cu|h|hpp|go)$")
# Keras picks a unit to suit each value, so a faster trial may print another one.
_KERAS_UNITS = {"s/step": 1e6, "ms/step": 1e3, "us/step": 1.0}
_WHOLE_NUMBER_BEFORE = re.compile(r"(?<![\w.])0+$")
_TRAILING_UNIT = re.compile(rf"0[kKMG]? (?:[mun]?s|secs?|seconds|min|[KMGT]i?B|{_UNIT}) $")
_HEADING = re.compile(r"\w+(?:\]:?|:) +$")
_EVALUATION_WORD = re.compile(EVALUATION, re.IGNORECASE)


class Fit(IntEnum):
    """How well a printed label fits a name. A series holds only the best fit that its log has."""

    EXACT = 0
    OTHER_CASE = 1
    LABEL_END = 2  # `lm loss` for `loss`
    EVALUATION = 3  # on a validation line


class Field(NamedTuple):
    name: str
    value: slice
    convert: Convert
    fit: Fit
    label: slice | None  # set if the name has digits, which the template has lost
    is_bar_rate: bool = False


def _before(pattern: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
    return pattern.search(text, max(0, start - _LOOK_BACK), start)


def _word_before(text: str, start: int) -> re.Match[str] | None:
    """The word before `start`, if it is part of the same label."""
    word = _before(_WORD_BEFORE, text, start)
    if not word or _NO_LABEL.fullmatch(word[1]) or _before(_TRAILING_UNIT, text, start):
        return None
    return word


def _repeats_in_brackets(text: str, start: int, end: int) -> bool:
    """timm follows a rate with its running average: `3200.00/s  (0.394s, 2598.98/s)`."""
    near = text[max(0, start - _LOOK_BACK) : start]
    outside, bracket, inside = near.rpartition("(")
    return bool(bracket) and ")" not in inside and outside.rstrip().endswith(text[start:end])


def _in_keras_unit(field: Field, text: str, start: int, end: int, unit: str) -> Field | None:
    printed = text[start:end]
    if printed not in _KERAS_UNITS or not _before(_WHOLE_NUMBER_BEFORE, text, start):
        return None
    return field._replace(name=unit, convert=times(field.convert, _KERAS_UNITS[printed], _KERAS_UNITS[unit]))


def _field(template: Template, start: int, end: int, name: str) -> Field | None:
    """The value that belongs to the label at `start:end`, as `name: 3`, `name 3` or `3 name/s`."""
    text = template.text
    label = template.place(start, end) if "0" in text[start:end] else None
    fit = Fit.EVALUATION if template.is_evaluation_at(start) else Fit.EXACT
    scaled = meaning_of(name).kind == "rate"
    after = _AFTER.match(text, end)
    may_follow = not after or (not after["sign"] and (template.bar or _UNIT_NEXT.match(text, after.end())))
    if may_follow and _IS_UNIT.fullmatch(text, start, end):
        before = _before(_BEFORE, text, start)
        if before and not before["clock"] and not _repeats_in_brackets(text, start, end):
            value = template.place(*before.span("number"))
            return Field(name, value, converter(before, scaled=True), fit, None, template.bar is not None)
    if text[start - 1 : start].isalnum() or text[start - 1 : start] == "_":
        return None
    if after:
        return Field(name, template.place(*after.span("number")), converter(after, scaled=scaled), fit, label)
    return Field(name, slice(0, 0), missing, fit, label) if _EMPTY.match(text, end) else None


class NamedFinder:
    """Finds one metric. `it/s` is also read from a bar's `s/it`, and the other way round."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._printed = Template(without_digits_and_ids(name.encode(errors="surrogateescape"))).text
        top, slash, bottom = self._printed.partition("/")
        flips = slash and "s" in (top.lower(), bottom.lower()) and top.isalpha() and bottom.isalpha()
        forms = [self._printed, f"{bottom}/{top}"] if flips else [self._printed]
        forms += [unit for unit in _KERAS_UNITS if name in _KERAS_UNITS and unit != name]
        self._flipped = 2 if flips else None  # its group
        self.keywords = [form.encode(errors="surrogateescape").lower() for form in forms]
        self._pattern = re.compile("|".join(f"({re.escape(form)})" for form in forms), re.IGNORECASE)

    def find(self, template: Template) -> Iterator[Field]:
        for match in self._pattern.finditer(template.text):
            start, end = match.span()
            if _JOINED_AFTER.match(template.text, end):
                continue
            field = _field(template, start, end, self._name)
            if not field:
                continue
            if match.lastindex == self._flipped:
                if field.is_bar_rate:
                    yield field._replace(convert=inverted(field.convert))
            elif match.lastindex != 1:
                converted = _in_keras_unit(field, template.text, start, end, self._name)
                if converted:
                    yield converted
            else:
                fit = self._fit(template.text, match)
                if fit is not None:
                    yield field._replace(fit=max(fit, field.fit))

    def _fit(self, text: str, match: re.Match[str]) -> Fit | None:
        if _JOINED_BEFORE.search(text, max(0, match.start() - 2), match.start()):
            after_number = text[match.start() - 2 : match.start()] == "0/"  # `epoch=0/step=10`
            if not after_number:
                return None
        word = _word_before(text, match.start())
        if word and word[1].lower() != "final":
            return Fit.EVALUATION if _EVALUATION_WORD.fullmatch(word[1]) else Fit.LABEL_END
        return Fit.EXACT if match[0] == self._printed else Fit.OTHER_CASE


def find_all(template: Template) -> Iterator[Field]:
    """Every metric of the program's in a line, under a name that NamedFinder finds."""
    text = template.own_text
    text = text.replace("0/", "0,") if "=0" in text else text  # `epoch=0/step=10`
    labels: dict[int, str] = {}  # by where their numbers end
    for word in _LAST_WORD.finditer(text):
        start, end = word.span()
        after = _AFTER.match(text, end)
        if not (after or _EMPTY.match(text, end)) or _NO_NAME.search(word[0]):
            continue
        for _ in range(_MAX_LABEL_WORDS):
            earlier = _word_before(text, start)
            if not earlier:
                break
            start = earlier.start()
        name = template.text[start:end]
        if after:
            labels[after.end()] = name
            heading = _before(_HEADING, text, start)
            if _is_a_part(name, text[heading.start() if heading else start : after.start("number")]):
                continue
            if not after["sign"] and after["number"].isdigit() and meaning_of(name).kind == "other":
                continue  # prose
        field = _field(template, start, end, name) if name.isprintable() else None
        if field:
            yield field
    for unit in _UNIT_OF_NUMBER.finditer(template.own_text):
        is_label = _AFTER.match(text, unit.end()) and not template.bar
        field = None if is_label else _field(template, *unit.span(1), unit[1])
        if not field or _is_a_part(unit[1], f"{labels.get(unit.start(), '')} {unit[1]}"):
            continue
        top, _, bottom = unit[1].partition("/")
        if field.is_bar_rate and top == "s":  # one series, whichever way the bar turns
            yield field._replace(name=f"{bottom}/s", convert=inverted(field.convert))
        else:
            yield _in_keras_unit(field, template.text, *unit.span(1), "ms/step") or field


def _is_a_part(name: str, whole: str) -> bool:
    """Whether a speed is only that of a part of the step, as in `[loader] time` or `data 12 ms/step`."""
    return meaning_of(name).is_running_speed and meaning_of(whole).is_aside
