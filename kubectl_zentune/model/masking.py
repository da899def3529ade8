"""Makes text safe to show, by hiding its credentials. Manifests and saved logs never pass through here.

A credential is known by its place (after a telling name, or in an address), by its issuer's prefix, or by
being one of the values that the caller has read from a Secret.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

MASK = "***"
_SHORTEST = 6  # a shorter value would be found in unrelated words

_NAME = (
    r"(?:token|secret|password|passwd|passphrase|credentials?|signature|(?<![a-z])(?:sig|sas|pass|pat|dsn)"
    r"|(?<=_)pwd|(?:api|access|secret|private|auth|account|license|wandb|sas)[_.-]?key(?:[_-]?id)?)"
)
_KEY = rf"[\w.-]{{0,60}}?{_NAME}"
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_OF_A_TOKENIZER = re.compile(
    r"(?<![a-z])(eos|bos|pad|unk|sep|cls|mask|per|stop|special|image)[_-]token$", re.I
)
_VALUE = r"""(?P<value>(?<=")[^"\n]++(?=")|(?<=')[^'\n]++(?=')|[^\s"'`,;&<>()\[\]{}\\|]++)"""
_OPENING = r"""(?:\\?["'])?"""
_NAMED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"""(?<![\w.-])(?P<name>{_KEY})\\?["']?[ \t]?(?P<sign>=|:-?)[ \t]?{_OPENING}{_VALUE}""",
        # A flag's value may be on the next line, or be the next item of a list.
        rf"""(?<![\w-])(?P<name>--{_KEY})["']?,?[\s\\]++(?:[-+]\s++){{0,2}}{_OPENING}{_VALUE}""",
        rf"""name["']?: ["']?(?P<name>{_KEY})["']?,?[\s+-]++["']?value["']?: {_OPENING}{_VALUE}""",
        rf"(?P<name>(?:wandb|swanlab) login)(?: --relogin)?\s++{_OPENING}{_VALUE}",
    )
]
_ALWAYS = [
    re.compile(pattern)
    for pattern in (
        r"://[^\s/:@]{0,200}+:(?P<value>[^\s/]{1,500})@",
        r"://[^\s/]{1,200}+/(?:services/T\w++/B\w++|api/webhooks/\d++)/(?P<value>[\w-]++)",  # chat webhooks
        r"(?:[Bb]earer|(?i:authorization): (?:Basic|[Tt]oken))\s++(?P<value>[\w.~+/=-]{12,}+)",
        r"(?<![A-Za-z0-9])(?P<value>(?:hf|gh[pousr])_[A-Za-z0-9]{20,}+|(?:AKIA|ASIA)[A-Z0-9]{16}"
        r"|(?:github_pat_|glpat-|xox[abps]-|AIza|ya29\.|wandb_v1_|sk-(?:proj|ant)-)[\w-]{20,}+|sk-[A-Za-z0-9]{20,}+)",
        r"(?<![\w-])(?P<value>eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}+)",
        r"PRIVATE KEY-----\s*+(?P<value>[A-Za-z0-9+/=][A-Za-z0-9+/=\s]{20,}+)",
    )
]
# A reference to the real thing, a path, the next flag, a number or a switch.
_NO_SECRET = re.compile(r"[$*/~{-].*|\./.*|[\d.eE+-]{1,8}|true|false|none|null", re.IGNORECASE | re.DOTALL)
# Escape sequences, then any other control character, direction override or lone surrogate.
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """What all text for people goes through: it then has no credential, and no control character."""
    return masked(without_controls(text))


def without_controls(text: str) -> str:
    """`text` with nothing that a terminal would act on, but for tabs and line breaks."""
    return _CONTROL.sub("\ufffd", _SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _OF_A_TOKENIZER.search(name)


def masked(text: str, known: Iterable[str] = ()) -> str:
    """`known` are values to hide wherever they stand."""
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, MASK)
    parts, position = [], 0
    for start, end in sorted(_spans(text)):
        if start >= position:
            parts += [text[position:start], MASK]
        position = max(position, end)
    return "".join(parts) + text[position:]


def masked_data(data: Any, name: str = "") -> Any:
    """A copy of JSON-like data. A Kubernetes object in it stays exact, since it is meant to be applied."""
    if isinstance(data, dict):
        if "apiVersion" in data and "kind" in data:
            return data
        return {key: masked_data(value, str(key)) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [masked_data(item) for item in data]
    if not isinstance(data, str):
        return data
    return MASK if is_secret_name(name) and not _NO_SECRET.fullmatch(data) else masked(data)


def secrets_in(manifest: Any) -> Iterator[str]:
    """The credentials that a manifest spells out, to be hidden where they turn up without their names."""
    if isinstance(manifest, dict):
        if isinstance(manifest.get("value"), str):
            yield from secrets_in(f"{manifest.get('name')}={manifest['value']}")
        for value in manifest.values():
            yield from secrets_in(value)
    elif isinstance(manifest, list):
        yield from secrets_in(" ".join(item for item in manifest if isinstance(item, str)))
        for item in manifest:
            if not isinstance(item, str):
                yield from secrets_in(item)
    elif isinstance(manifest, str):
        yield from (manifest[start:end] for start, end in _spans(manifest))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _ALWAYS:
        yield from (found.span("value") for found in pattern.finditer(text) if found["value"][0] != "$")
    for pattern in _NAMED:
        yield from (found.span("value") for found in pattern.finditer(text) if _is_credential(found))


def _is_credential(found: re.Match[str]) -> bool:
    name, value = found["name"], found["value"]
    if _OF_A_TOKENIZER.search(name) or _NO_SECRET.fullmatch(value):
        return False
    # As in "Invalid token: expired".
    is_prose = found.groupdict().get("sign") == ":" and name.isalpha() and value.rstrip(".").isalpha()
    return not is_prose or found.string[found.start("value") - 1] in "\"'"
