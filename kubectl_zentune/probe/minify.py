"""On the host: a module's source, made small. Each statement keeps its line, for errors to name."""

from __future__ import annotations

import ast
import builtins
import io
import re
import symtable
import tokenize
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from string import ascii_letters

_FOR_ANNOTATIONS = ("__future__", "typing", "collections.abc")  # they would slow down every Python, too
_WORDS = re.compile(r"""[\w"'][\w"']""")  # two such ends of tokens need a space between them

Function = ast.FunctionDef | ast.AsyncFunctionDef
Edit = tuple[int, int, bytes]  # from, to, and what goes there


def minified(source: str) -> str:
    """Without comments, docstrings and annotations, with short local names and little white space."""
    text, tree = source.encode(), ast.parse(source)
    starts = [0, 0, *accumulate(map(len, text.splitlines(keepends=True)))]  # by line number

    def span(node: ast.expr | ast.stmt | ast.arg) -> tuple[int, int]:
        return starts[node.lineno] + node.col_offset, starts[node.end_lineno or 0] + (
            node.end_col_offset or 0
        )

    edits: list[Edit] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and _is_needless(node):
            edits.append((*span(node), b"0" if node.col_offset else b""))
        elif isinstance(node, ast.arg) and node.annotation:
            edits.append((span(node)[0] + len(node.arg), span(node)[1], b""))
        elif isinstance(node, ast.AnnAssign) and node.value:
            edits.append((span(node.target)[1], span(node.annotation)[1], b""))
        elif isinstance(node, Function) and node.returns:
            edits.append((text.rindex(b"->", 0, span(node.returns)[0]) - 1, span(node.returns)[1], b""))
    shared = {*vars(builtins), *symtable.symtable(source, "", "exec").get_identifiers()}
    for function in _outermost_functions(tree):
        for node, old, new in _renamed(function, shared):
            edits.append((span(node)[0], span(node)[0] + len(old), new.encode()))
    pieces, done = [], 0
    for start, end, new_text in sorted(edits):
        if start >= done:  # else it lies in something that is gone
            pieces += [text[done:start], new_text, b"\n" * text.count(b"\n", start, end)]
            done = end
    return _without_spaces(b"".join([*pieces, text[done:]]).decode(), _private_names(tree))


def _private_names(tree: ast.Module) -> dict[str, str]:
    """A short name for each private variable of the module that is only ever used as a plain name."""
    names: list[str] = []
    kept: set[str | None] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.col_offset == 0:
            names.append(node.id)
        elif isinstance(node, ast.JoinedStr):
            kept |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        elif isinstance(node, ast.Attribute | ast.keyword):
            kept.add(node.attr if isinstance(node, ast.Attribute) else node.arg)
    private = [name for name in dict.fromkeys(names) if re.match("_[a-zA-Z]", name) and name not in kept]
    return dict(zip(private, (f"_{letter}" for letter in ascii_letters), strict=False))


def _is_needless(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)  # a docstring
    if isinstance(node, ast.If):
        return isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    return isinstance(node, ast.ImportFrom) and node.module in _FOR_ANNOTATIONS


def _outermost_functions(node: ast.AST) -> Iterator[Function]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, Function) else _outermost_functions(child)


def _renamed(function: Function, shared: set[str]) -> Iterator[tuple[ast.Name | ast.arg, str, str]]:
    """Its own variables, and those parameters that no caller can give by name. `shared` names stay."""
    nodes = [node for part in (function.args, *function.body) for node in ast.walk(part)]
    uses: list[tuple[ast.Name | ast.arg, str]] = [
        (each, each.id) for each in nodes if isinstance(each, ast.Name)
    ]
    uses += [(each, each.arg) for each in nodes if isinstance(each, ast.arg)]
    own = {"self"} | {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    kept: set[str | None] = set(shared)
    for node in nodes:
        if isinstance(node, ast.arguments):
            own |= {each.arg for each in (node.vararg, node.kwarg) if each}
            kept |= {each.arg for each in (*node.args, *node.kwonlyargs)} - {"self"}
        elif isinstance(node, ast.JoinedStr | ast.ClassDef):
            kept |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        elif isinstance(node, ast.Global | ast.Nonlocal):
            kept |= set(node.names)
        elif isinstance(node, Function | ast.ExceptHandler | ast.alias):
            kept.add(getattr(node, "asname", None) or node.name)
    counts = Counter(name for _, name in uses)
    free = (letter for letter in ascii_letters if letter not in counts)
    short = dict(zip((name for name, _ in counts.most_common() if name in own - kept), free, strict=False))
    return ((node, name, short[name]) for node, name in uses if name in short)


def _without_spaces(source: str, renamed: dict[str, str]) -> str:
    """Nor comments. A statement of several lines is put on its first."""
    lines, pieces = source.splitlines(), []
    depth = owed = 0
    last, opened = "", []
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        kind, text = tokenize.tok_name[token.type], renamed.get(token.string, token.string)
        # From Python 3.12 on, an f-string comes in pieces. It is taken whole, as it was written.
        if kind == "FSTRING_START":
            opened.append(token.start)
        elif kind == "FSTRING_END":
            row, column = opened.pop()
            text = lines[row - 1][column : token.end[1]]
        if opened or kind in ("COMMENT", "ENDMARKER"):
            continue
        if kind in ("INDENT", "DEDENT"):
            depth += 1 if kind == "INDENT" else -1
        elif kind == "NL" and last:
            owed += 1
        elif kind in ("NL", "NEWLINE"):
            pieces.append("\n" * (1 + owed))
            last, owed = "", 0
        else:
            pieces += [" " * (bool(_WORDS.fullmatch(last[-1] + text[0])) if last else depth), text]
            last = text
    return "".join(pieces)
