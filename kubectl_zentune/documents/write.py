"""Write YAML that kubectl reads back as the same data."""

from __future__ import annotations

import re
import sys
from typing import Any

import yaml

from kubectl_zentune.documents.values import plain_value

_ODD_BREAK = re.compile("[\x85\u2028\u2029]")  # line breaks to YAML, which would not survive unescaped


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if plain_value(text) != text or _ODD_BREAK.search(text):
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump(data: Any) -> str:
    """One document, with keys in their order and no folded lines."""
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
    return text[: -len("...\n")] if text.endswith("\n...\n") else text
