"""What a line says besides its numbers: its rank, its progress bar, and whether it is of training.

A line's template is the line with every digit set to 0. A log has few templates, so each is parsed once,
and the result holds positions, not values: for the next line of that template, reading is slicing.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from kubectl_zentune.logs.lines import CURSOR_UP
from kubectl_zentune.model.metric import EVALUATION

_ZERO_DIGITS = bytes.maketrans(b"123456789", b"000000000")
_HEX_ID = re.compile(rb"0x(?<!\w0x)[0a-f]{6,}")
# The libraries' own lines: c10's, glog's warnings, TensorFlow's, NCCL's, Gloo's and Python's warnings.
_OF_A_LIBRARY = re.compile(
    r"\[[IWE]0* [0:. ]*\w+\.\w+:0+\]|\b(?:[WEF]0{4,8} 00:00:00|I0000 00:00:000)|: [IWE] \S+\.cc:0+\]"
    r"|NCCL (?:INFO|WARN)|\[Gloo\]|\wWarning: "
)
_RANK = re.compile(
    r"""(?:\[(?:rank|default)[ :]?|\[0+,(?=0+\]<std)"""
    r"""|(?<![\w/])(?<!lora )(?:local_)?rank["']?[:= ] ?)(0{1,6})\b(?!\.0)""",
    re.IGNORECASE,
)
_TQDM = re.compile(
    r"(?<![\w.])(?P<count>[0.]{1,15}+)(?:[kMG]?/(?P<total>[0.]{1,15}[kMG]?)|[A-Za-z ]{1,12})"
    r" \[(?P<clock>00?(?::00){1,2})[<,]"
)
_RICH = re.compile(r"[━╸╺] +(?P<count>0{1,15})/(?P<total>0{1,15}) +(?P<clock>0+:00:00)")
_ULTRALYTICS = re.compile(r"0% [━─╸]+ (?P<count>0{1,15})/(?P<total>0{1,15}) (?P<clock>)")
AUXILIARY = re.compile(
    rf"\b(?:{EVALUATION}|(?:down|up)?load(?:ing)?|writing|saving|fetching|map|filter(?:ing)?|tokeniz\w+|"
    r"generating|resolving|extracting|caching|scanning|copying|pre-?process\w*|converting|packing|grouping|"
    r"truncating|applying|adding|casting|computing|compiling|capturing|building|parsing|reading|indexing|"
    r"finding|preparing|creating|log probs|processed prompts|(?-i:mAP0*))\b(?![/=]| (?:loss|acc))",
    re.IGNORECASE,
)
_TRAINING = re.compile(
    r"^(?!.*(?:dataset|split|prompt|token|num_proc))"
    r".*(?:train|epoch|\biter|step|batch|\bfit|tuning|\bupdates?\b)",
    re.IGNORECASE,
)
_LEADING_COUNT = re.compile(r"0+/0+ ")  # of epochs
_TITLE_WORD = re.compile(r"[^\W\d_]{2}")
_PREFIXES = re.compile(r"\x1b\[A|^(?:\[[^\]]*\]:?|\([^)]*pid=[^)]*\)|<std\w+>:| )*")
_PHASE = rf"(?:(?P<train>train|training)|{EVALUATION})"
# `Test:`, `Epoch(val)`, `validate step`, `"eval": {` and `mode=eval` head what follows; `val: 0.3` does not.
_HEADINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"""(?<![\w/.-]){_PHASE}(?=["']?:(?! *["']?(?:0*\.0|n/a))| ?[\])|\[]| -| 0+\b(?!\.)"""
        r"""| (?:step|iter|epoch|set|batch|result))""",
        rf"""(?:^ *|[\]|] *| - |(?:mode|phase|split|stage)["']? ?[:=] ?["']?){_PHASE}(?![\w/.=:-])""",
    )
]


def without_digits(text: bytes) -> bytes:
    return text.translate(_ZERO_DIGITS)


def without_digits_and_ids(text: bytes) -> bytes:
    """Hex ids of one length become alike too. Otherwise most of NCCL's lines would be new templates."""
    template = without_digits(text)
    if b"x" not in template:
        return template
    return _HEX_ID.sub(lambda match: b"0x0".ljust(len(match[0]), b"a"), template)


@dataclass(frozen=True, slots=True)
class Bar:
    count: slice | None  # None if it is rounded, as `1.2k`
    total: slice
    clock: slice | None
    title: str
    nested: bool
    is_auxiliary: bool  # it validates, loads or saves
    says_training: bool  # by its title, or by a loss beside it
    is_untitled: bool

    @property
    def may_be_training(self) -> bool:
        """There is no end to the titles of set-up bars, so one that is not known is taken for such."""
        return not self.is_auxiliary and (self.says_training or self.is_untitled)


class Template:
    def __init__(self, template: bytes) -> None:
        self.raw = template
        self.text = template.decode(errors="surrogateescape")
        self._is_ascii = template.isascii()

    def place(self, start: int, end: int) -> slice:
        """Where these characters are among the line's bytes."""
        if self._is_ascii:
            return slice(start, end)
        before = len(self.text[:start].encode(errors="surrogateescape"))
        return slice(before, before + len(self.text[start:end].encode(errors="surrogateescape")))

    @cached_property
    def bar(self) -> Bar | None:
        meter = (_TQDM.search(self.text) or _RICH.search(self.text)) if "0:00" in self.text else None
        meter = meter or (None if self._is_ascii else _ULTRALYTICS.search(self.text))
        if not meter:
            return None
        is_exact = "." not in meter["count"] and self.text[meter.end("count")] not in "kMG"
        count = self.place(*meter.span("count")) if is_exact else None
        title = _PREFIXES.sub("", self.text[: meter.start()])
        total = self.place(*meter.span("total")) if meter["total"] else slice(0, 0)
        clock = self.place(*meter.span("clock")) if meter["clock"] else None
        is_auxiliary = bool(AUXILIARY.search(title))
        has_loss = "loss" in self.text.lower()
        says_training = has_loss or bool(_TRAINING.search(title) or _LEADING_COUNT.match(title))
        is_untitled = not _TITLE_WORD.search(title)
        nested = CURSOR_UP in self.text
        return Bar(count, total, clock, title, nested, is_auxiliary, says_training, is_untitled)

    @cached_property
    def own_text(self) -> str:
        """Up to a library's message, which may be glued to a progress bar."""
        message = _OF_A_LIBRARY.search(self.text)
        return self.text[: message.start()] if message else self.text

    @cached_property
    def rank(self) -> slice | None:
        found = _RANK.search(self.text)
        return self.place(*found.span(1)) if found else None

    @cached_property
    def _headings(self) -> list[tuple[int, bool]]:
        found = (match for pattern in _HEADINGS for match in pattern.finditer(self.text))
        return sorted((match.end(), not match["train"]) for match in found)

    def is_evaluation_at(self, index: int) -> bool:
        if self.bar:
            return self.bar.is_auxiliary and (index < self.text.rfind("]") or not self.bar.clock)
        position = bisect_right(self._headings, (index, True))
        return position > 0 and self._headings[position - 1][1]
