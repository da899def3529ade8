import pytest

from kubectl_zentune.commands.container import ContainerInputs
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.knobs.variables import locate_variable, set_variable
from kubectl_zentune.model.errors import InputError
from tests.commands.real_shell import RealShell
from tests.support.builders import container

SCRIPTS = [
    "python train.py",
    "export N=1; python train.py",
    "export A=2 N='1' B=3\npython train.py",
    "export N=; python train.py",
    'export N=""; python train.py',
    "N=1; python train.py",
    "N=1; export N; python train.py",
    "N=1 python train.py | cat",
    "env N=1 torchrun train.py",
    "export N=1; N=2 env N=3 python train.py",
    "export N=$(nproc); python train.py",
    "export N=$((2 * 4)); python train.py",
    "export N=${N:-1}; python train.py",
    "export N=$N:more; python train.py",
    "export N=1; N+=2; python train.py",
    ": ${N:=1}; export N; python train.py",
    "declare -x N=1; python train.py",
    "set -a; N=1; set +a; python train.py",
    "unset N; python train.py",
    "env -u N python train.py",
    'env -i PATH="$PATH" CALLS="$CALLS" python train.py',
    'if [ -z "$X" ]; then export N=1; else export N=2; fi; python train.py',
    "true && export N=1; python train.py",
    "for N in 1; do python train.py; done",
    "setup() { export N=1; }; setup; python train.py",
    "export N=1; bash -c 'export N=2; exec python train.py'",
    "source ./settings.sh; python train.py",
    "source ./settings.sh && exec torchrun train.py",
    "export $(cat settings.env | xargs); python train.py",
    'eval "$(cat settings.sh)"; python train.py',
    "echo 'export N=1' > e.sh; . ./e.sh; python train.py",
    "f() { export N=3; return; export N=4; }; f; python train.py",
    "export N=1; f() { local N=2; }; f; python train.py",
    "export N=1; (export N=2); export N=3 | cat; export N=4 & wait; python train.py",
    "let N=2; export N; python train.py",
    "export N=1; ((N += 5)); python train.py",
    "printf -v N 3; export N; python train.py",
    "for ((N = 0, i = 0; i < 1; i++)); do python train.py; done",
    "flock lock -c 'N=2 python train.py'",
    "OUT=$(N=1 python train.py)",
    "read N < settings.env; export N; python train.py",
]


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "settings.sh").write_text("export N=1\n")
    (tmp_path / "settings.env").write_text("N=1\n")
    return RealShell(tmp_path)


@pytest.mark.parametrize("value", ["7", "a 'b' $c"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_the_program_sees_the_value(shell, script, value):
    assert shell.training(set_variable(Editor(container(script)), "N", value).container).env["N"] == value


@pytest.mark.parametrize("script", [script for script in SCRIPTS if not script.startswith("OUT=")])
def test_a_value_survives_the_expansion_by_kubernetes(shell, script):
    made = set_variable(Editor(container(script)), "N", "$(c) $$").container
    assert shell.training(made).env["N"] == "$(c) $$"


def test_kubernetes_expands_nothing_inside_a_command_substitution():
    script = "OUT=$(N=$(M) python train.py)"
    assert locate_variable(Editor(container(script, {"M": "1"})), "N").present is None
    with pytest.raises(InputError, match="cannot be set"):
        set_variable(Editor(container("OUT=$(N=1 python train.py)")), "N", "$(c) $$")


def test_a_value_takes_the_place_of_value_from_and_beats_env_from():
    source = container("python train.py", envFrom=[{"configMapRef": {"name": "c"}}])
    source["env"] = [{"name": "N", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    assert set_variable(Editor(source), "N", "7").container == source | {"env": [{"name": "N", "value": "7"}]}


def test_a_new_variable_comes_before_the_entry_that_uses_it(shell):
    made = set_variable(Editor(container("python train.py", {"M": "x$(N)"})), "N", "7").container
    assert shell.training(made).env["M"] == "x7"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("export N=1 # threads\npython train.py", "export N=7 # threads\npython train.py"),
        ("export N=${N:-1}; python train.py", "export N=${N:-1}; python train.py"),
        ("N=1 python other.py; torchrun train.py", "N=1 python other.py; torchrun train.py"),
        ("mpirun -x N=1 python train.py", "mpirun -x N=7 python train.py"),
        ("export N=1; echo loss=$N", "export N=7; echo loss=$N"),
    ],
)
def test_only_the_assignment_that_counts_is_changed(script, expected):
    assert set_variable(Editor(container(script)), "N", "7").container["command"][2] == expected


@pytest.mark.parametrize(
    ("script", "where", "present"),
    [
        ("python train.py", "the container's env", "2"),
        ("cd /\nexport N=1\npython train.py", "export on line 2 of the script", "1"),
        ("export N=$(nproc); python train.py", "export on line 1 of the script", None),
    ],
)
def test_the_plan_learns_where_a_variable_lands(script, where, present):
    location = locate_variable(Editor(container(script, {"N": "2"})), "N")
    assert (location.where, location.present) == (where, present)


@pytest.mark.parametrize(
    ("command", "files", "cause"),
    [
        ("bash /s/run.sh", {"/s/run.sh": "export N=1\ntorchrun train.py"}, "ConfigMap"),
        ("python /s/t.py", {"/s/t.py": "import os\nos.environ['N'] = '1'"}, "os.environ"),
        ("python -c \"import os; os.environ['N']='1'\"", {}, "os.environ"),
        ("export N=1; python 'train.py", {}, "cannot be read"),
    ],
)
def test_a_variable_that_would_be_overridden_is_refused(command, files, cause):
    with pytest.raises(InputError, match=cause):
        locate_variable(Editor(container(command), ContainerInputs(files=files)), "N")


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("bash {}", "export N=${N:-1}\npython train.py"),
        ("bash {}", "source /nowhere\npython train.py"),
        ("source {}; python train.py", "export N=1"),
    ],
)
def test_a_value_passes_a_config_map_script_that_lets_it(shell, command, text):
    path = shell.folder / "run.sh"
    path.write_text(text)
    editor = Editor(container(command.format(path)), ContainerInputs(files={str(path): text}))
    assert shell.training(set_variable(editor, "N", "7").container).env["N"] == "7"
