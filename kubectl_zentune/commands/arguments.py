"""Finds and changes flags, switches and `key=value` arguments in one list of words."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from kubectl_zentune.commands.launchers import option_name
from kubectl_zentune.commands.source_text import COMPUTED, Splice, Word, is_known
from kubectl_zentune.model.units import NUMBER

_NUMBER = re.compile(NUMBER)
_PLAIN_NEGATIVE = re.compile(r"-(?:\d+|\d*\.\d+)")  # all that argparse takes for a value after a space
_PAIR = re.compile(r"\+{0,2}([A-Za-z_][\w.@/:-]*)=")
_BOOLEANS = {"true": "false", "True": "False", "TRUE": "FALSE", "yes": "no", "1": "0"}


@dataclass(frozen=True)
class Argument:
    """One occurrence of a flag or a key."""

    name: str  # as written, without dashes or pluses
    word: Word
    holder: Word | None  # the word that holds the value; None for a bare flag
    offset: int = 0  # where the value starts in it
    further: tuple[Word, ...] = ()  # the words between the value and the next flag

    @property
    def value(self) -> str | None:
        return self.holder.value[self.offset :] if self.holder else None

    def set_to(self, text: str) -> list[Splice]:
        if self.holder is not self.word and _needs_equals(text):
            joined = self.word.rewritten(len(self.word.value), f"={text}")
            return joined + (self.holder.position.remove() if self.holder else [])
        return self.holder.rewritten(self.offset, text) if self.holder else self.word.position.after([text])


def is_flag(text: str) -> bool:
    return bool(re.match(r"--?[^\s\d.-]|--\d", text))


def before_separator(words: Sequence[Word]) -> Sequence[Word]:
    """The words before `--`. A leading `--` only parts a script from its launcher, or flags from a tool's."""
    for index, word in enumerate(words):
        if word.value == "--" and index:
            return words[:index]
    return words


def flags_in(words: Sequence[Word]) -> list[Argument]:
    found = []
    starts = [index for index, word in enumerate(words) if is_flag(word.value) or word.value == "--"]
    for start, end in zip(starts, [*starts[1:], len(words)], strict=False):
        word, following = words[start], words[start + 1 : end]
        name, equals, _ = word.value.partition("=")
        if equals:
            found.append(Argument(name.lstrip("-"), word, word, len(name) + 1))
        elif name != "--":
            holder = following[0] if following else None
            found.append(Argument(name.lstrip("-"), word, holder, 0, tuple(following[1:])))
    return found


def flags_named(words: Sequence[Word], name: str) -> list[Argument]:
    return [flag for flag in flags_in(words) if option_name(flag.name) == option_name(name)]


def pairs_in(words: Sequence[Word]) -> list[Argument]:
    matches = ((word, _PAIR.match(word.value)) for word in words)
    return [Argument(match[1], word, word, match.end()) for word, match in matches if match]


def flags_and_pairs_in(words: Sequence[Word]) -> list[Argument]:
    return [*flags_in(words), *pairs_in(words)]


def pairs_named(words: Sequence[Word], key: str) -> list[Argument]:
    return [pair for pair in pairs_in(words) if pair.name == key.lstrip("+")]


def new_flag(name: str, text: str) -> list[str]:
    return [f"--{name}={text}"] if _needs_equals(text) else [f"--{name}", text]


def takes_several(flag: Argument, words: Sequence[Word]) -> bool:
    """Whether the words after a flag's value continue a list, as opposed to being positional arguments."""
    if not flag.further or flag.value is None:
        return False
    second = flag.further[0].value
    if _NUMBER.fullmatch(flag.value):
        return bool(_NUMBER.fullmatch(second))
    is_last = flag.further[-1] is words[-1]
    return not is_last and all(re.fullmatch(r"[\w-]+", text) for text in (flag.value, second))


def further_values(flag: Argument, words: Sequence[Word]) -> list[Word]:
    """The rest of a flag's list. It ends where a word is unlike the first, as a trailing path is."""
    if takes_several(flag, words) and not _NUMBER.fullmatch(flag.value or ""):
        return list(flag.further)
    first = _shape(flag.value or "")
    return list(takewhile(lambda word: _shape(word.value) == first, flag.further))


def _shape(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return "number"
    return "pair" if _PAIR.match(text) else posixpath.splitext(text)[1] or ("path" if "/" in text else "word")


def may_be_overridden(argument: Argument, words: Sequence[Word]) -> bool:
    """Whether a later word, such as `$(cat more-flags)`, may bring the same argument again."""
    values = [flag.holder for flag in flags_in(words)]
    later = words[words.index(argument.word) + 1 :]
    return any(word.value == COMPUTED and word not in values for word in later)


def is_truth(text: str | None) -> bool:
    return text in _BOOLEANS or text in _BOOLEANS.values()


def switch_state(flag: Argument, words: Sequence[Word]) -> bool | None:
    """Whether a flag is on. None if it has a value that is no truth value."""
    if flag.value in _BOOLEANS.values():
        return False
    if flag.holder is None or flag.value in _BOOLEANS:
        return True
    # A word after a switch is a positional argument, and those stand last or are paths.
    text, later = flag.holder.value, words[words.index(flag.holder) + 1 :]
    is_value = _NUMBER.fullmatch(text) or (_shape(text) == "word" and is_known(text) and flags_in(later))
    return None if flag.holder is flag.word or is_value else True


def flipped(flag: Argument) -> list[Splice]:
    """Turns a flag off if it is on, or `--flag false` on."""
    opposites = _BOOLEANS | {off: on for on, off in _BOOLEANS.items()}
    return flag.set_to(opposites[flag.value]) if flag.value in opposites else flag.word.position.remove()


def _needs_equals(text: str) -> bool:
    return text.startswith("-") and not _PLAIN_NEGATIVE.fullmatch(text)
