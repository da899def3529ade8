"""Random scripts, edited and then run in bash."""

import random
import shlex

import pytest

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.variables import set_variable
from kubectl_zentune.model.errors import InputError
from tests.commands.real_shell import RealShell
from tests.support.builders import container

SETUP = [
    "set -e", "export N=1", "N=2", "export N=${N:-3}", "unset N", "# python train.py --bs 1 'x", "cd .",
    "pip install --bs 5", "echo 'python train.py' | cat | cat", "cat <<EOF\n--bs 6 \"\nEOF",
    "if true; then export N=4; fi", "for i in 1 2; do echo $i; done", "X=$(echo a | tr a b)", "(export N=9)",
    "python -c 'print(1)' > /dev/null", "[ -d x ] || true",
]  # fmt: skip
STARTS = ["python", "python3 -u", "torchrun --nnodes 1", "N=5 python", "env N=6 python", "deepspeed --no_ssh"]
WORDS = ["--bs 8", "--bs=8", "--bs '8'", '"--bs=8"', "--x 'a b'", "--amp --y=1", "--k=$N0", "--z \\\n 3"]
ENDS = ["", " 2>&1 | tee log", " > log", " && echo ok", " || exit 1", " # note", " & wait", "; echo --bs 7"]
WRAPS = [
    lambda text: text,
    lambda text: f"bash -c {shlex.quote(text)}",
    lambda text: f"if true; then\n{text}\nfi",
    lambda text: f"(\n{text}\n)",
    lambda text: f"main() {{\n{text}\n}}\nmain",
    lambda text: f"bash <<'END'\n{text}\nEND",
]


def random_script(rng):
    words = " ".join(rng.choices(WORDS, k=rng.randrange(4)))
    lines = rng.choices(SETUP, k=rng.randrange(4))
    if rng.random() < 0.25:
        lines, words = [*lines, f"A=({words})"], '"${A[@]}"'
    lines.append(f"{rng.choice(STARTS)} train.py {words}{rng.choice(ENDS)}")
    text = "\n".join(lines + rng.choices(SETUP, k=rng.randrange(2)))
    for wrap in rng.sample(WRAPS, 2):
        text = wrap(text)
    return text


def random_value(rng):
    return "".join(rng.choices("ab1 '\"$\\`*;#()&|é\n=", k=rng.randrange(6)))


def with_flag(arguments, value):
    expected = [
        value if before == "--bs" else f"--bs={value}" if word.startswith("--bs=") else word
        for before, word in zip(["", *arguments], arguments, strict=False)
    ]
    if any(word.startswith("--bs") for word in arguments):
        return expected
    joined = {"=" in word for word in arguments if word.startswith("--")}
    return [*arguments, f"--bs={value}"] if joined == {True} else [*arguments, "--bs", value]


@pytest.mark.parametrize("seed", range(100))
def test_an_edit_changes_its_own_value_and_nothing_else(tmp_path, seed):
    rng, shell = random.Random(seed), RealShell(tmp_path)
    source, flag, variable = container(random_script(rng)), random_value(rng), random_value(rng)
    editor = set_variable(KNOB_KINDS["flag"].set_in(Editor(source), "bs", flag), "N", variable)
    before, after = shell.calls(source), shell.calls(editor.container)

    def expected(call):
        return (
            call.argv
            if call.position is None
            else call.argv[: call.position + 1] + with_flag(call.arguments, flag)
        )

    assert sorted(call.argv for call in after) == sorted(map(expected, before))
    assert [call.env.get("N") for call in after if call.position] == [variable]
    assert KNOB_KINDS["flag"].set_in(editor, "bs", flag).container == editor.container


def test_a_damaged_script_is_edited_or_refused_and_never_crashes():
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        text = list(random_script(rng))
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(text))
            text[at : at + rng.randrange(4)] = rng.choice(
                ["", *"'\"$(){}<>|&;\\\n#`", "<<", "${", "$(", "fi"]
            )
        try:
            set_variable(KNOB_KINDS["flag"].set_in(Editor(container("".join(text))), "bs", "4"), "N", "7")
            outcomes.add("edited")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"edited", "refused"}
