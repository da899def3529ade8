import shlex

import pytest

from kubectl_zentune.commands.container import ContainerInputs
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.errors import InputError
from tests.commands.real_shell import RealShell
from tests.support.builders import container

# Each gives the program `--bs 8`.
SCRIPTS = [
    "python train.py --bs 8",
    "python -u train.py --bs 8 2>&1 | tee log | cat\necho done > flag",
    "pip install x && python train.py --bs 8 && echo done",
    "python train.py > log --bs 8 # --bs 9",
    "# python train.py --bs 9\npython train.py \\\n  --bs \\\n  8 \\\n  > log\n",
    "set -euo pipefail; cd /; exec env A=1 python -m train --bs 8",
    "python prepare.py --bs 2; python train.py --bs 8; python upload.py",
    "python -c 'import torch'; torchrun --nproc_per_node 2 --standalone train.py --bs 8",
    "python -m torch.distributed.run --nnodes=1 train.py --bs 8",
    "accelerate launch --multi_gpu --config_file a.yaml train.py --bs 8",
    "deepspeed --num_gpus 2 train.py --bs 8",
    "mpirun -np 2 --allow-run-as-root -mca a b -x A python train.py --bs 8",
    "timeout 50 nice -n 5 stdbuf -oL python train.py --bs 8",
    "time python train.py --bs 8",
    'ARGS="--bs 8"; python train.py $ARGS',
    'ARGS=(\n --bs 8 # size\n)\npython train.py "${ARGS[@]}"',
    'ARGS=(); ARGS+=(--bs 8); python train.py "${ARGS[@]}"',
    'BS=8; python train.py --bs "$BS"',
    "python train.py --bs ${BS:-8}",
    "python train.py --bs $(echo 8)",
    'CMD="python train.py --bs 8"; echo $CMD; $CMD',
    'CMD="python train.py --bs 8"; eval "$CMD"',
    'if [ -n "$X" ]; then python train.py --bs 4; else python train.py --bs 8; fi',
    "if [[ -z $X ]]; then\n  A='--bs 8'\nelse\n  A='--bs 4'\nfi\npython train.py $A",
    "case $X in a) python train.py --bs 4;; *) python train.py --bs 8;; esac",
    "for i in 1; do python train.py --bs 8; done",
    "until python train.py --bs 8; do sleep 1; done",
    "python monitor.py & python train.py --bs 8 & wait",
    "(cd / && python train.py --bs 8) || exit 1",
    "{ python train.py --bs 8; } 2>&1 | cat",
    'run() { python train.py "$@"; }; run --bs 8',
    "bash -c 'python train.py --bs 8'",
    'sh -c "python train.py --bs \\"8\\""',
    "cat > c.txt <<EOF\npython train.py --bs 9\nEOF\npython train.py --bs 8",
    "cat <<'EOF' | tee c.txt\nit's\nEOF\npython train.py --bs 8",
    "cat > run.sh <<'EOF'\npython train.py --bs 8\nEOF\nbash run.sh",
    "bash <<EOF\npython train.py --bs 8\nEOF",
    "exec > >(cat) 2>&1; python train.py --bs 8",
    "echo 学習 é; N=$((1 + 2)); python train.py --bs 8",
    "trap 'echo bye' EXIT; python train.py --bs 8; status=$?; exit $status",
    "[ -d /nowhere ] && exit 1; ! python train.py --bs 8",
    'DIST="--nnodes 1 --nproc_per_node 2"; torchrun $DIST train.py --bs 8',
    'OUT=$(python train.py --bs 8); echo "$OUT"',
    "PORT=$(python port.py); python train.py --bs 8",
    "flock lock -c 'python train.py --bs 8'",
    'retry() { for i in 1 2; do "$@" && return 0; done; }; retry python train.py --bs 8',
    "torchrun $UNSET_OPTIONS train.py --bs 8",
    "${PYTHON:-python} train.py --bs 8",
    'set -- --bs 8; python train.py "$@"',
]
AWKWARD = ["a b", "it's", '"q"', "$HOME `id` $(id)", "", "*", "a\nb", "back\\", "; exit #", "$$", "é"]


@pytest.fixture
def shell(tmp_path):
    return RealShell(tmp_path)


def edited(script, kind, name, text, program=None, **fields):
    return KNOB_KINDS[kind].set_in(Editor(container(script, **fields), program=program), name, text).container


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_program_receives_a_changed_and_a_new_flag(shell, script):
    assert shell.training(container(script)).arguments == ["--bs", "8"]
    editor = KNOB_KINDS["flag"].set_in(Editor(container(script)), "bs", "32")
    editor = KNOB_KINDS["flag"].set_in(editor, "new", "1")
    assert shell.training(editor.container).arguments == ["--bs", "32", "--new", "1"]


@pytest.mark.parametrize("value", AWKWARD)
@pytest.mark.parametrize(
    "script",
    [
        ["python", "train.py", "--bs", "8"],
        "python train.py --bs 8",
        "python train.py --bs '8'",
        'python train.py --bs "8"',
        "python train.py",
        "bash -c \"sh -c 'python train.py --bs 8'\"",
        'ARGS="--bs 8"; python train.py $ARGS',
    ],
    ids=str,
)
def test_a_value_stays_one_word(shell, script, value):
    assert shell.training(edited(script, "flag", "bs", value)).arguments[-2:] == ["--bs", value]


@pytest.mark.parametrize(
    ("before", "kind", "name", "text", "after"),
    [
        ("--bs=8 data", "flag", "bs", "4", "--bs=4 data"),
        ("--bs 8 data", "flag", "bs", "4", "--bs 4 data"),
        ("--bs 8 --x --bs=9", "flag", "bs", "4", "--bs 4 --x --bs=4"),
        ("--batch_size 8", "flag", "batch-size", "4", "--batch_size 4"),
        ("--bs-max 8", "flag", "bs", "4", "--bs-max 8 --bs 4"),
        ("--gpus -1 --x", "flag", "gpus", "2", "--gpus 2 --x"),
        ("--lr 1", "flag", "lr", "-1e-3", "--lr=-1e-3"),
        ("-b 8", "flag", "b", "4", "-b 4"),
        ("--x 1 -- rest", "flag", "bs", "4", "--x 1 --bs 4 -- rest"),
        ("--bs 8 $(cat more)", "flag", "bs", "4", "--bs 8 $(cat more) --bs 4"),
        ("--x 1", "switch", "amp", "true", "--x 1 --amp"),
        ("--amp --x 1 --amp", "switch", "amp", "false", "--x 1"),
        ("--amp data", "switch", "amp", "false", "data"),
        ("--amp 1", "switch", "amp", "false", "--amp 0"),
        ("--amp True", "switch", "amp", "false", "--amp False"),
        ("--amp=false", "switch", "amp", "true", "--amp=true"),
        ("a.b=1 ++c=2", "arg", "c", "3", "a.b=1 ++c=3"),
        ("+a.b=1", "arg", "a.b", "3", "+a.b=3"),
        ("a=1 --config-name x", "arg", "+b", "2", "a=1 +b=2 --config-name x"),
        ("xa=1", "arg", "a", "2", "xa=1 a=2"),
    ],
)
def test_an_argument_keeps_its_place_and_form(before, kind, name, text, after):
    assert (
        edited(f"python train.py {before} | cat", kind, name, text)["command"][2]
        == f"python train.py {after} | cat"
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"command": ["python", "train.py"], "args": ["--bs", 8]}, {"args": ["--bs", "4"]}),
        ({"command": ["torchrun"], "args": ["train.py"]}, {"args": ["train.py", "--bs", "4"]}),
        ({"args": ["--x", "1"]}, {"args": ["--x", "1", "--bs", "4"]}),
        (
            {"command": ["bash", "-euxc"], "args": ["python train.py; ls"]},
            {"args": ["python train.py --bs 4; ls"]},
        ),
        (
            {"args": ["sh", "-lc", "python train.py | cat"]},
            {"args": ["sh", "-lc", "python train.py --bs 4 | cat"]},
        ),
        (
            {"command": ["sh", "-c", 'python train.py "$@"', "--"], "args": ["--bs", "8"]},
            {"args": ["--bs", "4"]},
        ),
    ],
)
def test_command_and_args_are_read_together(fields, expected):
    assert KNOB_KINDS["flag"].set_in(Editor(fields), "bs", "4").container == fields | expected


def test_flags_in_a_container_variable_are_edited_there(shell):
    made = edited("python train.py $FLAGS", "flag", "bs", "4", env={"FLAGS": "--bs 8 --x"})
    assert shell.training(made).arguments == ["--bs", "4", "--x"]


def test_program_chooses_among_candidates(shell):
    script = "python first.py; python train.py; python second.py"
    assert shell.training(edited(script, "flag", "bs", "4", "train")).arguments == ["--bs", "4"]


@pytest.mark.parametrize(
    ("script", "program", "cause"),
    [
        ("python a.py; python b.py", None, "several programs: a.py, b.py"),
        ("python a.py", "b.py", "does not start 'b.py'"),
        ("echo hello; sleep 5", None, "no training program"),
        ("$CMD", None, "known only at run time"),
        ("python -c 'print(1)'", None, "reads no arguments"),
        ("python train.py 'open", None, "not valid shell"),
        ("python train.py --bs 1 2 3", None, "several values"),
        ([], None, "would replace the image's own"),
        ("A=xx; " + "A=$A$A; " * 40 + "python train.py", None, "too long"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_flag_that_could_not_arrive_is_refused(script, program, cause):
    with pytest.raises(InputError, match=cause):
        KNOB_KINDS["flag"].locate_in(Editor(container(script), program=program), "bs")


@pytest.mark.parametrize("words", ["--amp=bf16", "--amp 16", "--amp bf16 --x"])
def test_a_flag_with_a_value_is_no_switch(words):
    with pytest.raises(InputError, match="no switch"):
        edited(f"python train.py {words}", "switch", "amp", "false")


@pytest.mark.parametrize(
    ("inner", "outer", "received"),
    [
        ('python train.py "$@"', "", "--bs 4"),
        ('python train.py --bs 8 "$@"', "--x", "--bs 8 --x --bs 4"),
        ("python train.py $*", "--bs 8", "--bs 4"),
        ("python train.py --bs $BS", "", "--bs 4"),
        ("python train.py --bs $2", "--bs 8", "--bs 4"),
        ("python train.py", "", None),
        ("python train.py --bs 8", "", None),
        ('python train.py "$@" --bs 8', "", None),
    ],
)
def test_a_flag_passes_through_a_config_map_script_or_is_refused(shell, inner, outer, received):
    path = shell.folder / "run.sh"
    path.write_text(inner)
    editor = Editor(
        container(["bash", str(path), *outer.split()], {"BS": "8"}), ContainerInputs(files={str(path): inner})
    )
    if received is None:
        with pytest.raises(InputError, match="ConfigMap"):
            KNOB_KINDS["flag"].set_in(editor, "bs", "4")
    else:
        assert shell.training(
            KNOB_KINDS["flag"].set_in(editor, "bs", "4").container
        ).arguments == shlex.split(received)


@pytest.mark.parametrize(
    ("script", "present"),
    [
        ("python train.py --bs 4 --bs=8", "8"),
        ("B=8; python train.py --bs $B", "8"),
        ("python train.py --bs $B", None),
    ],
)
def test_the_present_value_is_the_one_that_the_program_gets(script, present):
    assert KNOB_KINDS["flag"].locate_in(Editor(container(script)), "bs").present == present
