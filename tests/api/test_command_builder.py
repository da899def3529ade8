import pytest

from kubectl_zentune import CommandBuilder


@pytest.mark.parametrize(
    ("before", "method", "option", "after"),
    [
        ("", "append", "--a 1", "--a 1"),
        ("--a 1", "append", "--b", "--a 1 --b"),
        ("--a 1", "update", "--a 2", "--a 2"),
        ("echo hi", "append", "--a=1", "echo hi --a=1"),
        ("python t.py", "append", "--name 'a b'", "python t.py --name 'a b'"),
        ("python t.py", "append", "--out $HOME/x", "python t.py --out $HOME/x"),
        ("python t.py --a=1", "append", "--a=2", "python t.py --a=1 --a=2"),
        ("python t.py --gpus 0 1 --x", "append", "--gpus 2", "python t.py --gpus 0 1 2 --x"),
        ("python t.py --env A=1 --x", "append", "--env B=2", "python t.py --env A=1 B=2 --x"),
        ("python t.py", "update", "--a 1", "python t.py --a 1"),
        ("python t.py", "update", "--a=", "python t.py --a=''"),
        ("python t.py --a 1 --b 2", "update", "--a 3", "python t.py --a 3 --b 2"),
        ("python t.py --a=1 --a=2", "update", "--a=3", "python t.py --a=3 --a=3"),
        ("python t.py --gpus 0 1 --x", "update", "--gpus 2 3 4", "python t.py --gpus 2 3 4 --x"),
        ("python t.py --files a.txt b.txt", "update", "--files c.txt", "python t.py --files c.txt"),
        ("python t.py --v", "update", "--v", "python t.py --v"),
        ("python t.py --env A=1 B=2", "update", "--env B=3", "python t.py --env A=1 B=3"),
        ("python t.py --env A=1", "update", "--env B=3", "python t.py --env A=1 B=3"),
        ("python t.py a.b=1", "update", "a.b=2", "python t.py a.b=2"),
        ("python t.py --a 1 --b", "remove", "--a", "python t.py --b"),
        ("python t.py --a=1 --b", "remove", "--a", "python t.py --b"),
        ("python t.py --a --b", "remove", "--a", "python t.py --b"),
        ("python t.py --a", "remove", "--z", "python t.py --a"),
        ("python t.py --env A=1 B=2", "remove", "--env A", "python t.py --env B=2"),
        ("python t.py --env A=1", "remove", "--env A", "python t.py"),
        ("python t.py --env A=1 B=2 --x", "remove", "--env", "python t.py --x"),
        (
            "torchrun --nproc_per_node=2 t.py",
            "update",
            "--nproc_per_node=4",
            "torchrun --nproc_per_node=4 t.py",
        ),
    ],
)
def test_each_form_of_option_is_edited(before, method, option, after):
    assert getattr(CommandBuilder(before), method)(option).get_command() == after


@pytest.mark.parametrize(
    ("before", "method", "option", "after"),
    [
        ("python t.py\necho done\n", "append", "--a 1", "python t.py --a 1\necho done\n"),
        ("python t.py --a 1 | tee log", "update", "--a 2", "python t.py --a 2 | tee log"),
        ("python t.py --a 1 /data", "update", "--a 2", "python t.py --a 2 /data"),
        ("python t.py --a -1", "update", "--a 2", "python t.py --a 2"),
        ("python t.py --a=1", "update", "--a 2", "python t.py --a=2"),
        ('python t.py "--a=1"', "update", "--a=2", "python t.py --a=2"),
        ("python t.py --a_b 1", "update", "--a-b 2", "python t.py --a_b 2"),
        ("python t.py --gpus 0 1 --x", "remove", "--gpus", "python t.py --x"),
        ("python t.py \\\n  --a 1 \\\n  --b 2", "remove", "--a", "python t.py \\\n  --b 2"),
        ("pip install --a 1; python t.py", "update", "--a 2", "pip install --a 1; python t.py --a 2"),
        ("torchrun --nnodes 2 t.py", "update", "--nnodes 4", "torchrun --nnodes 4 t.py"),
        ("A='--a 1'; python t.py $A", "update", "--a 2", "A='--a 2'; python t.py $A"),
    ],
)
def test_an_option_reaches_the_program_and_the_rest_of_the_script_stays(before, method, option, after):
    assert getattr(CommandBuilder(before), method)(option).get_command() == after


def test_calls_chain():
    assert (
        str(CommandBuilder("python t.py --a").append("--b 1").update("--b 2").remove("--a"))
        == "python t.py --b 2"
    )


@pytest.mark.parametrize(
    ("command", "option", "cause"),
    [
        ("python t.py --v", "--v 1", "has no value"),
        ("python t.py --v 1", "--v", "has a value"),
        ("python t.py", "word", "Invalid option format"),
        ("python t.py", "", "Invalid option format"),
        ("python t.py", "--a 'open", "Close its quotes"),
        ("python t.py", "--a 1; ls", "in quotes"),
        ("python 't.py", "--a 1", "cannot be read"),
        (["python", "t.py"], "--a 1", "takes a string"),
    ],
)
def test_bad_input_is_a_value_error(command, option, cause):
    with pytest.raises(ValueError, match=cause):
        CommandBuilder(command).update(option)
