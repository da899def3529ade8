"""Write YAML that kubectl reads back as the same data, with ruamel.yaml's round-trip dumper."""

import io
import re
import sys
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.resolver import VersionedResolver

from kubectl_zentune.documents.syntax import YAML_VERSION
from kubectl_zentune.documents.values import TAG_PREFIX, plain_value

# These survive only as escapes in double quotes.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")

_YAML_1_1 = VersionedResolver(version=YAML_VERSION)


def reads_as_text(word: str) -> bool:
    """Whether `word` is text without quotes, to kubectl and to the YAML 1.1 tools that share the file."""
    if plain_value(word) != word:
        return False
    return str(_YAML_1_1.resolve(ScalarNode, word, (True, False))) == f"{TAG_PREFIX}str"


def fits_a_block(text: str) -> bool:
    """kubectl would take a tab that opens a block scalar for indentation."""
    return not UNPRINTABLE.search(text) and not text.lstrip("\n").startswith("\t")


class _Representer(RoundTripRepresenter):
    """The dumper follows YAML 1.2, and left alone would write `on` bare, which kubectl reads as true."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        style = None
        if plain_value(text) != text or not fits_a_block(text):
            style = '"'
        elif "\n" in text:
            style = "|"
        elif not reads_as_text(text):
            style = "'"
        return self.represent_scalar(f"{TAG_PREFIX}str", text, style)

    def represent_null(self, _: None) -> Any:
        return self.represent_scalar(f"{TAG_PREFIX}null", "null")

    def represent_real(self, number: float) -> Any:
        node = self.represent_float(number)
        if "." not in node.value:
            node.value = node.value.replace("e", ".0e")  # YAML 1.1 tools read 1e-05 as text
        return node


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(type(None), _Representer.represent_null)
_Representer.add_representer(float, _Representer.represent_real)


def dump(data: Any, *, map_indent: int = 2, dash_indent: int = 0) -> str:
    """One document, with keys in their order and no folded lines.

    ruamel.yaml's own string and collection types in `data` keep the style that they stand for.
    """
    yaml = YAML(typ="rt")
    yaml.Representer = _Representer
    yaml.width = sys.maxsize
    yaml.brace_single_entry_mapping_in_flow_sequence = True
    yaml.indent(mapping=map_indent, sequence=dash_indent + 2, offset=dash_indent)
    stream = io.StringIO()
    yaml.dump(data, stream)
    text = stream.getvalue()
    if text.endswith("\n...\n"):
        return text.removesuffix("...\n")
    return text
