"""A script's control flow, from tree-sitter-bash.

That grammar misreads some valid commands: lines after a long pipeline, words after a redirect, heredocs
before a pipe. So it is trusted only for where a command starts. Each command is read from there and
replaced by a stand-in of equal length, and the flow comes from the skeleton that remains.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from kubectl_zentune.commands.shell.words import (
    Command,
    Part,
    RawWord,
    ShellSyntaxError,
    read_command,
    read_parts,
    read_word,
)

_BASH = Language(tree_sitter_bash.language())
_COMMANDS = {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_OPAQUE = {"command_substitution", "process_substitution", "string", "expansion", "test_command"}
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|in|function|[{}!])(?![^\s;])"
)
_TIME = re.compile(r"time[ \t]+(?:-p[ \t]+)?(?!-)")
ARITHMETIC_TARGET = re.compile(r"\b([A-Za-z_]\w*) *(?:[-+*/%]?=(?!=)|\+\+|--)", re.ASCII)
_FILE_TEST = re.compile(r"(?:\[\[|!|&&|\|\|) +-[defs] +")
_LEADING_TABS = re.compile(r"^\t+", re.MULTILINE)
_LINE_END = re.compile(r"(?<!\\)\n")
# After these, `&&` is as good as `;`: if they fail, the job is lost anyway.
_EXPECTED_TO_SUCCEED = re.compile(r"(?:cd|export|unset|set|source|\.|mkdir|echo|pip3?)\s|\w+=")


@dataclass(frozen=True)
class Choice:
    arms: Sequence[Sequence[Step]]  # exactly one runs


@dataclass(frozen=True)
class Subshell:
    steps: Sequence[Step]


@dataclass(frozen=True)
class Redirected:
    """A group, a loop or the like with redirects after it, as in `{ ...; } > log`."""

    steps: Sequence[Step]
    redirects: Sequence[Command]


@dataclass(frozen=True)
class Function:
    name: str
    steps: Sequence[Step]


@dataclass(frozen=True)
class Computed:
    """A loop or arithmetic assigns this variable."""

    name: str


Step = Command | Choice | Subshell | Redirected | Function | Computed


@lru_cache(maxsize=64)
def parse_script(script: str) -> Sequence[Step]:
    skeleton = _Skeleton(script)
    while True:
        root = Parser(_BASH).parse(bytes(skeleton.masked)).root_node
        if not skeleton.read_commands(root):
            break
    if root.has_error:
        raise ShellSyntaxError(script, _first_error(root).start_byte)
    return skeleton.steps(root)


def _first_error(node: Node) -> Node:
    return next((_first_error(child) for child in node.children if child.has_error), node)


def _command_nodes(node: Node) -> Iterator[Node]:
    for child in node.children:
        is_test = child.type in ("test_command", "[") and (child.text or b"")[:2] in (b"[ ", b"[")
        is_stray = node.is_error and child.type in ("word", "command_name", "variable_name")
        if child.type in _COMMANDS or child.type in _REDIRECTS or is_test or is_stray:
            yield child
        elif child.type == "c_style_for_statement":
            yield from _command_nodes(child.children[-1])
        elif child.type not in _OPAQUE and not (child.text or b"").startswith(b"(("):
            yield from _command_nodes(child)


class _Skeleton:
    def __init__(self, script: str) -> None:
        self.script = script
        self.masked = bytearray(re.sub(r"[^\x01-\x7f]", "_", script), "ascii")  # offsets are then indexes
        self.commands: dict[int, Command] = {}
        self.read_until = 0
        self.heredocs_end = 0
        self.after_pipe = False

    def read_commands(self, root: Node) -> bool:
        """Mask commands up to the first that the grammar misread. Returns whether anything changed."""
        changed = False
        for node in _command_nodes(root):
            start = node.start_byte
            if start < self.read_until or _KEYWORD.match(self.script, start):
                continue
            timed = _TIME.match(self.script, start)
            if timed:
                self._mask(start, timed.end(), b"")
                return True
            command = read_command(self.script, start)
            if command.end == start:
                continue
            self.commands[start] = command
            self.read_until = command.end
            changed = True
            self._mask(start, command.end, b">x" if node.type in _REDIRECTS else b"x")
            pipe = re.match(r"\|&|\|(?!\|)", self.script[command.end : command.end + 2])
            if pipe:
                self._mask(command.end, command.end + pipe.end(), b";")
            command.piped, self.after_pipe = bool(pipe or self.after_pipe), bool(pipe)
            had_heredoc = self._read_heredocs(command)
            if had_heredoc or node.has_error or node.end_byte > command.end:
                break
        return changed

    def _mask(self, start: int, end: int, stand_in: bytes) -> None:
        self.masked[start:end] = stand_in.ljust(end - start)

    def _read_heredocs(self, command: Command) -> bool:
        script = self.script
        heredocs = [(sign, word) for _, sign, word in command.redirects if sign in ("<<", "<<-")]
        for sign, word in heredocs:
            line_end = _LINE_END.search(script, command.end)
            start = max(line_end.end() if line_end else len(script), self.heredocs_end)
            delimiter = "".join(part.text for part in word.parts)
            indent = r"\t*" if sign == "<<-" else ""
            closing = re.compile(rf"^{indent}{re.escape(delimiter)}$\n?", re.MULTILINE).search(script, start)
            end, self.heredocs_end = closing.span() if closing else (len(script), len(script))
            self._mask(start, self.heredocs_end, b"")
            command.heredoc = [Part("text", start, end, "verbatim", script[start:end])]
            if script[word.start : word.end] == delimiter:
                try:
                    command.heredoc = read_parts(script, start, end, "heredoc")
                except ShellSyntaxError:
                    continue  # the shell would fail on this body alone, and go on
            if sign == "<<-":
                command.heredoc = [piece for part in command.heredoc for piece in self._without_tabs(part)]
        return bool(heredocs)

    def _without_tabs(self, part: Part) -> Iterator[Part]:
        """`<<-` drops the tabs that start each line."""
        start = part.start
        for tabs in _LEADING_TABS.finditer(self.script, part.start, part.end) if part.kind == "text" else ():
            yield replace(part, start=start, end=tabs.start(), text=self.script[start : tabs.start()])
            start = tabs.end()
        yield part if start == part.start else replace(part, start=start, text=self.script[start : part.end])

    def steps(self, *nodes: Node) -> list[Step]:
        return [step for node in nodes for step in self._steps_of(node)]

    def _steps_of(self, node: Node) -> list[Step]:
        children = node.children
        is_loop = node.type == "c_style_for_statement"
        if is_loop or (children and children[0].type == "(("):
            head = self.script[node.start_byte : node.end_byte].partition("))")[0]
            body = children[-1:] if is_loop else []
            return [*map(Computed, ARITHMETIC_TARGET.findall(head)), *self.steps(*body)]
        match node.type:
            case "command" | "file_redirect":
                return [self.commands[node.start_byte]] if node.start_byte in self.commands else []
            case "test_command":
                return [self._file_tests(node)]
            case "if_statement":
                return self._branches(children)
            case "case_statement":
                items = [child for child in children if child.type == "case_item"]
                has_default = any((item.text or b"").startswith(b"*)") for item in items)
                return [Choice([self.steps(item) for item in items] + ([] if has_default else [[]]))]
            case "for_statement":
                name = self.script[children[1].start_byte : children[1].end_byte]
                return [Computed(name), *self.steps(children[-1])]
            case "while_statement":
                return [*self.steps(*children[:-1]), Choice([self.steps(children[-1]), []])]
            case "list":
                return self._chain(node)
            # After `a && { b; }` the grammar gives the redirect to the whole list, so a list is left out.
            case "redirected_statement" if children[0].type not in (*_REDIRECTS, "list"):
                after = [step for step in self.steps(*children[1:]) if isinstance(step, Command)]
                return [Redirected(self.steps(children[0]), after), *after]
            case "subshell":
                return [Subshell(self.steps(*children))]
            case "function_definition":
                word = node.child_by_field_name("name") or node
                return [Function(self.script[word.start_byte : word.end_byte], self.steps(*children))]
        return [] if node.type in _OPAQUE else self.steps(*children)

    def _file_tests(self, node: Node) -> Command:
        """`[[ ... ]]` as the command `[` with the files that it asks about."""
        start = node.start_byte
        name = RawWord(start, start + 1, [Part("text", start, start + 1, "bare", "[")])
        tests = _FILE_TEST.finditer(self.script, start, node.end_byte)
        return Command(start, node.end_byte, [name, *(read_word(self.script, test.end()) for test in tests)])

    def _branches(self, nodes: Sequence[Node]) -> list[Step]:
        then = next(index for index, node in enumerate(nodes) if node.type == "then")
        others = [node for node in nodes if node.type in ("elif_clause", "else_clause")]
        body = self.steps(*(node for node in nodes[then:] if node not in others))
        if others and others[0].type == "elif_clause":
            otherwise = self._branches([*others[0].children, *others[1:]])
        else:
            otherwise = self.steps(*others)
        return [*self.steps(*nodes[:then]), Choice([body, otherwise])]

    def _chain(self, node: Node) -> list[Step]:
        """`a && b && c`, nested to the right: `c` runs only where `b` has."""
        rest: list[Step] = []
        while node.type == "list":
            left, sign, right = (child for child in node.children if child.type != "comment")
            previous = left.children[-1] if left.type == "list" else left
            if sign.type == "||":
                rest = [Choice([self.steps(right), []]), *rest]
            elif _EXPECTED_TO_SUCCEED.match(self.script, previous.start_byte):
                rest = [*self.steps(right), *rest]
            else:
                rest = [Choice([[*self.steps(right), *rest], []])]
            node = left
        return [*self.steps(node), *rest]
