"""Whole studies, with trials as processes."""

import json
import shlex
import stat

import optuna
import pytest
import yaml

from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from tests.support.builders import pytorchjob
from tests.support.paths import ROOT

SCORE = 'echo "score=$((X * 10))"'
LOCAL = ["tune", "-f", "job.yaml", "--backend", "local"]
QUICK = ["--confirm", "0", "--no-baseline"]


def values(result, role="search"):
    return sorted(trial["value"] for trial in result["trials"] if trial["role"] == role)


def test_a_study_is_found_confirmed_stored_and_shown(plugin):
    plugin.write("job.yaml", pytorchjob(SCORE, env={"X": "9"}))
    words = [*LOCAL, "--env", "X=1..3", "--minimize", "score", "--study", "first", "-o", "json"]
    result = json.loads(plugin.run_executable(*words).stdout)
    assert (result["version"], result["study"], result["verdict"]) == (1, "first", "improved")
    assert result["objective"] == {"name": "score", "direction": "minimize", "reduce": "last"}
    assert (result["baseline"]["value"], result["best"]["value"], result["best"]["params"]) == (
        90,
        10,
        {"X": 1},
    )
    assert result["speedup"] is None and values(result) == [10, 20, 30]

    assert plugin.json("show") == result == yaml.safe_load(plugin.run("show", "first", "-o", "yaml").stdout)
    assert [(s["study"], s["verdict"]) for s in plugin.json("list")["studies"]] == [("first", "improved")]
    assert plugin.run("logs", "first", "0").stdout == "score=90\n"
    shown = plugin.run_executable("show").stdout
    assert "kubectl zentune export first -f job.yaml --in-place" in shown
    assert max(map(len, shown.splitlines())) <= 80 and "\x1b" not in shown

    assert stat.S_IMODE((plugin.home / "first").stat().st_mode) == 0o700
    stored = optuna.load_study(study_name="first", storage=f"sqlite:///{plugin.home}/first/study.db")
    assert (stored.best_params, stored.best_value) == ({"X": 1}, 10)


def test_every_kind_of_knob_reaches_the_program_on_every_replica(plugin):
    plugin.write(
        "train.py", "import os, sys; print(os.environ['A'], os.environ['WORLD_SIZE'], sys.argv[1:], 'v=1')"
    )
    plugin.write("job.yaml", pytorchjob(f"python {plugin.folder}/train.py --b 0 k=0 | cat", master=True))
    knobs = ["--env", "A=a b", "--flag", "b=2", "--switch", "c=true", "--arg", "k=3", "--set", "nodes=3"]
    plugin.run(*LOCAL, *knobs, "--minimize", "v", *QUICK)
    log = plugin.run("logs", "0", "--replica", "master-0").stdout
    assert log.startswith("a b 3 [") and all(word in log for word in ("'--b', '2'", "'k=3'", "'--c'"))


def test_options_beat_the_config_which_beats_the_annotation(plugin):
    def variable(name, value):
        return {"name": name, "type": "categorical", "choices": [value]}

    job = pytorchjob('echo "result is $A$B$C"')
    objective = {"name": "r", "regex": r"is (\d+)", "direction": "maximize"}
    annotation = {"variables": [variable(name, 1) for name in "ABC"], "objective": objective}
    job["metadata"]["annotations"] = {CONFIG_ANNOTATION: json.dumps(annotation)}
    plugin.write("job.yaml", job)
    plugin.write("tuning.yaml", {"variables": [variable(name, 2) for name in "BC"], "baseline": False})
    assert values(plugin.json(*LOCAL, "--config", "tuning.yaml", "--env", "C=3", "--confirm", "0")) == [123]


def test_hooks_suggest_edit_and_read(plugin):
    plugin.write("job.yaml", pytorchjob("echo $X"))
    hooks = """
def job_converter(trial, job):
    print("a hook's own output")
    return job.set_env("X", trial.suggest_int("x", 1, 3))

def value_extractor(log_path):
    return float(open(log_path).read())
"""
    plugin.write("hooks.py", hooks)
    result = plugin.json(*LOCAL, "--hooks", "hooks.py", "--n-trials", "3", *QUICK)
    assert [t["value"] for t in result["trials"]] == [t["params"]["x"] for t in result["trials"]] != []
    assert len(set(values(result))) == 3
    assert "hook" in plugin.run("export", "-f", "job.yaml", "--force", code=2).stderr


def test_a_resume_takes_totals_and_needs_no_source(plugin):
    path = plugin.write("job.yaml", pytorchjob(SCORE))
    first = plugin.json(*LOCAL, "--env", "X=1..9", "--minimize", "score", "--n-trials", "2", *QUICK)
    path.unlink()
    assert (
        "cannot change the knobs"
        in plugin.run("tune", "--resume", first["study"], "--env", "X=1..3", code=2).stderr
    )
    second = plugin.json("tune", "--resume", first["study"], "--n-trials", "5")
    assert second["trials"][:2] == first["trials"] and len(set(values(second))) == len(second["trials"]) == 5


def test_a_study_with_no_value_exits_1_and_names_the_metrics_that_are_there(plugin):
    plugin.write("job.yaml", pytorchjob("echo loss=3"))
    result = plugin.json(*LOCAL, "--env", "X=1..3", "--minimize", "lost", code=1)
    (trial,) = result["trials"]
    assert (result["verdict"], trial["reason"]) == ("failed", "no-metric") and "found: loss" in trial[
        "message"
    ]


def test_a_study_that_cannot_be_stored_any_more_still_prints_its_trials(plugin):
    plugin.write("job.yaml", pytorchjob(f"touch {plugin.home}/s/trials/1; echo score=5"))
    done = plugin.run(*LOCAL, "--env", "X=1,2", "--minimize", "score", "--study", "s", "-o", "json", code=1)
    assert "Cannot write" in done.stderr and values(json.loads(done.stdout), "baseline") == [5]


def test_a_dry_run_prints_the_first_trial_and_creates_nothing(plugin):
    job = json.dumps(pytorchjob("python train.py", resources={"limits": {"nvidia.com/gpu": 4}}))
    done = plugin.run("tune", "-f", "-", "--flag", "w=7", "--budget", "30m", "--dry-run", input=job)
    trial = yaml.safe_load(done.stdout)
    assert "zentune/study-id" in trial["metadata"]["labels"] and "train.py --w 7" in done.stdout
    assert "2 GPU-hours" in done.stderr and not plugin.home.exists()


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ("", "9 trials (1 baseline, 2 search, 6 to confirm)"),
        ("--no-baseline", "2 trials (2 search)"),
        ("--no-baseline --n-trials 1", "1 trial (1 search)"),
    ],
)
def test_the_plan_counts_only_the_runs_that_can_happen(plugin, options, most):
    plugin.write("job.yaml", pytorchjob(SCORE))
    assert (
        most in plugin.run(*LOCAL, "--env", "X=1,2", "--minimize", "a", *options.split(), "--dry-run").stderr
    )


def test_the_spelled_out_command_keeps_every_option_but_a_secret(plugin):
    plugin.write("job.yaml", pytorchjob("python train.py --workers 2", resources={"limits": {"cpu": 2}}))
    options = "--context staging --wait-resources --confirm 1 --budget 20d --scratch /a --scratch /b --seed 4"
    words = ["tune", "-f", "job.yaml", *options.split(), "--constraint", "workers < 4", "--dry-run"]
    first = plugin.run(*words, "--token", "hush").stderr
    plan, _, command = first.partition("  kubectl zentune ")
    spelled = shlex.split(command.replace("\\\n", ""))
    assert set(words) - set(spelled) == {"--dry-run"} and "hush" not in first
    again = plugin.run(*spelled, "--dry-run").stderr
    assert "Why: " in plan and "Why: " not in again

    def lines(text):
        """Presets may add knobs after the baseline, so their plan allows for more trials."""
        kept = [line for line in text.splitlines() if not line.startswith(("Study", "At most"))]
        return {line.removeprefix("Knobs").strip() for line in kept}

    assert lines(again) < lines(plan)


def test_the_next_command_runs_as_printed_with_a_long_budget_and_another_folder(plugin):
    plugin.write("job.yaml", pytorchjob(SCORE, env={"X": "9"}))
    options = [
        "--env",
        "X=1",
        "--minimize",
        "score",
        "--confirm",
        "0",
        "--budget",
        "5d",
        "--output-dir",
        "a b",
    ]
    resume = plugin.run(*LOCAL, *options).stdout.partition("Next:\n  kubectl zentune ")[2].splitlines()[0]
    assert plugin.json(*shlex.split(resume))["verdict"] == "improved"


@pytest.mark.parametrize(
    ("words", "hooks", "said"),
    [
        (["--env", "X=8..1"], "", "lower end first"),
        (["--env", "X=1,2", "--flag", "X=1,2"], "", "Two knobs are named"),
        (["--env", "X=1,2", "--minimize", "a", "--maximize", "b"], "", "not both"),
        (["--env", "X=1,2", "--constraint", "Y > 1"], "", "not a knob"),
        (["--env", "X=1,2", "--constraint", "X > 2"], "", "constraint"),
        (["--env", "X=1,2", "--n-trials", "0"], "", "--n-trials"),
        (["--env", "X=1,2", "--study", "../up"], "", "cannot name a study"),
        (["--env", "X=1,2", "--config", "none.yaml"], "", "Cannot read none.yaml"),
        (["--hooks", "hooks.py"], "def job_converter(job): return job", "job_converter(trial, job)"),
        (["--hooks", "hooks.py"], "def job_converter(trial, job): 1 / 0", "ZeroDivisionError"),
        (["--hooks", "hooks.py"], "def job_converter(trial, job): pass", "return job"),
        (["--hooks", "hooks.py"], "import nothing_like_it", "hooks.py, line 1"),
    ],
)
def test_bad_input_exits_2_before_any_trial(plugin, words, hooks, said):
    plugin.write("job.yaml", pytorchjob("python train.py"))
    plugin.write("hooks.py", hooks)
    assert said in plugin.run(*LOCAL, *words, code=2).stderr
    assert not plugin.home.exists()


@pytest.mark.timed
def test_the_quickstart_gets_faster_and_its_file_takes_the_winner(plugin):
    before = (ROOT / "examples/quickstart.yaml").read_text()
    path = plugin.write("job.yaml", before)
    result = plugin.json(*LOCAL)
    assert result["verdict"] == "improved" and result["speedup"] > 1.5
    plugin.run("export", "-f", "job.yaml", "--in-place")
    assert f"--readers={result['best']['params']['readers']}]" in path.read_text()
    assert len(path.read_text().splitlines()) == len(before.splitlines())


def test_a_trial_changes_none_of_the_users_files(plugin):
    code = "import os; open('model.pt', 'a').write('+'); os.mkdir('runs')\n"
    code += "print('score:', os.path.getsize('model.pt'))"
    plugin.write("job.yaml", pytorchjob(["python", "-c", code]))
    (plugin.folder / "model.pt").write_text("mine")
    assert values(plugin.json(*LOCAL, *QUICK, "--env", "X=1,2", "--minimize", "score")) == [5, 5]
    assert ((plugin.folder / "model.pt").read_text(), (plugin.folder / "runs").exists()) == ("mine", False)
