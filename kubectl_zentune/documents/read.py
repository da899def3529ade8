"""Read manifests and configs as kubectl reads them."""

import codecs
import io
import json
import tokenize
from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_zentune.documents.nodes import MAX_NODES, NodeError, parse
from kubectl_zentune.documents.values import data_of, entries
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.lines import BYTE_ORDER_MARK, line_at

MAX_MANIFEST_BYTES = 3 * 2**20  # the API server's own limit on a request


def _codec(data: bytes, source: str) -> str:
    """Python source may name its own. Python's `utf-16` would write the bytes back in another order."""
    if source.endswith(".py"):
        return tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    return "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else json.detect_encoding(data)


def decode(data: bytes, source: str) -> str:
    """A file's text, with its own line ends and with no byte-order mark."""
    place = source
    try:
        text = data.decode(_codec(data, source)).removeprefix(BYTE_ORDER_MARK)
        if "\0" not in text:
            return text
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        place += f", line {line_at(before, len(before))}"
    except (SyntaxError, LookupError):  # of the first lines of Python source
        pass
    raise InputError(f"{place}: this is not UTF-8 or UTF-16 text.", "Save it as UTF-8.")


def encode_like(original: bytes, text: str, source: str = "") -> bytes:
    """`text` in the encoding of `original`, with its byte-order mark."""
    mark = BYTE_ORDER_MARK if original.startswith(codecs.BOM_UTF16_BE) else ""
    return (mark + text).encode(_codec(original, source))


def read_documents(text: str, source: str, *, max_bytes: int = MAX_MANIFEST_BYTES) -> list[Any]:
    """The documents in YAML or JSON text. A `List` gives its items, and empty documents are dropped."""
    if len(text) > max_bytes or len(text.encode(errors="replace")) > max_bytes:
        limit = f"{max_bytes / 2**20:g} MiB" if max_bytes >= 2**20 else f"{max_bytes / 2**10:g} KiB"
        raise InputError(f"{source} is larger than the limit of {limit}.", "Leave out what is not needed.")
    max_nodes = MAX_NODES * max(1, max_bytes // MAX_MANIFEST_BYTES)  # a kubeconfig may be larger
    try:
        return [item for document in data_of(parse(text, max_nodes)) for item in flatten(document)]
    except NodeError as error:
        raise error.for_user(text, source) from None


def flatten(document: Any) -> Iterator[Any]:
    """The objects in a document: itself, or the items of a `List`."""
    is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List")
    if is_list and "items" in document and isinstance(document["items"] or [], list):
        for item in document["items"] or []:
            yield from flatten(item)
    elif document is not None:
        yield document


def line_of(text: str, path: Sequence[str | int]) -> int | None:
    """The line, from 1, of the deepest key or item on `path` that the first document has."""
    index = None
    try:
        node = next((root for root in parse(text) if data_of([root]) != [None]), None)
    except NodeError:
        return None
    if node is None:
        return None
    for part in path:
        node = node.resolved
        if node.kind == "map" and str(part) in entries(node):
            key, node = entries(node)[str(part)]
            index = key.start
        elif node.kind == "list" and isinstance(part, int) and 0 <= part < len(node.children):
            node = node.children[part]
            index = node.start
        else:
            break
    return None if index is None else line_at(text, index)
