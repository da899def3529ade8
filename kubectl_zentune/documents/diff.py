"""The difference between two specs or two files, for people to read."""

import difflib
import textwrap

from kubectl_zentune.documents.write import dump
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.lines import hunks

_PATH_DEPTH = 3  # enough to name the replica type


def spec_diff(before: Manifest, after: Manifest) -> str:
    """Like a unified diff, but each part is headed by its keys, since line numbers would fit no file."""
    old, new = (dump({"spec": manifest["spec"]}).splitlines() for manifest in (before, after))
    matcher = difflib.SequenceMatcher(None, _in_their_items(old), _in_their_items(new), autojunk=False)
    lines = []
    for group in matcher.get_grouped_opcodes(1):
        rows = []
        if group[-1][0] == "equal":
            group.pop()  # the line after a change tells nothing of where it is
        for change, old_from, old_to, new_from, new_to in group:
            rows += [(" " if change == "equal" else "-", line) for line in old[old_from:old_to]]
            if change != "equal":
                rows += [("+", line) for line in new[new_from:new_to]]
        above = old[: group[0][1] + 1]
        if rows[0][0] == " " and _indent(rows[0][1]) > _indent(rows[1][1]):
            del rows[0]  # the end of another block, to which the change would seem to belong
            above.append(rows[0][1].removesuffix(":"))
        texts = textwrap.dedent("\n".join(line for _, line in rows)).split("\n")
        lines.append(f"@@ {_keys_of_last(above)} @@")
        lines += [f"{mark} {text}" for (mark, _), text in zip(rows, texts, strict=True)]
    return "\n".join(lines)


def file_diff(before: str, after: str, name: str) -> str:
    """The changed lines alone, since their neighbours may hold a password."""
    old, new = before.splitlines(), after.splitlines()
    lines = []
    for old_from, old_to, new_from, new_to in hunks(old, new):
        lines.append(f"@@ {name}, line {old_from + 1} @@")
        lines += [f"- {line}" for line in old[old_from:old_to]]
        lines += [f"+ {line}" for line in new[new_from:new_to]]
    return "\n".join(lines)


def _in_their_items(lines: list[str]) -> list[tuple[str, str]]:
    """Each line with the one that names its item, so that the equal values of two variables do not match."""
    paired = []
    for above, line in zip(["", *lines], lines, strict=False):
        is_named = above.lstrip().startswith("- name:") and _indent(line) > _indent(above)
        paired.append((above if is_named else "", line))
    return paired


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _keys_of_last(lines: list[str]) -> str:
    keys, depth = [], float("inf")
    for line in reversed(lines):
        indent = _indent(line)
        if line and indent < depth:
            depth = indent
            if line.endswith(":"):
                keys.append(line.strip(" :"))
    return ".".join(keys[::-1][:_PATH_DEPTH])
