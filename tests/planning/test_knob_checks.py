"""What the plan says about a trial before one is paid for."""

import copy

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import SWITCH, Choices, IntRange, Knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan, Protection
from kubectl_zentune.planning.advice import trial_warnings
from kubectl_zentune.planning.checks import check_knobs_survive
from tests.workloads.jobs import DATA, MAKERS, containers, job, script_of, trial


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def plan_of(kind, target, *texts):
    space = SWITCH if kind == "switch" else Choices(texts, texts) if texts else IntRange(1, 8)
    return Plan(knobs=(Knob(target, kind, target, space),))


@pytest.mark.parametrize(
    ("script", "kind", "warns"),
    [
        ("BS=8; python train.py --bs $BS --eval-bs $BS", "flag", True),
        ('python train.py --bs="${BS}" --global $((BS * 4))', "flag", True),
        ('A="--bs $BS"; export NAME=run-${BS}; python train.py $A', "flag", True),
        ("python train.py bs=$BS other=$BS", "arg", True),
        ("echo n: $BS > c.yaml; python train.py --bs $BS", "flag", True),
        ("python train.py --bs $BS --other $BS_MAX", "flag", False),
        ('export BS=${BS:-8}\n# $BS\necho "size $BS"\npython train.py --bs $BS', "flag", False),
        ("python train.py --bs 8 --a $BS --b $BS", "flag", False),
        ("if [ -f x ]; then python train.py --bs $BS; else python train.py --x --bs $BS; fi", "flag", False),
    ],
)
def test_a_flag_that_leaves_its_variable_behind_is_warned_of(make, script, kind, warns):
    warnings = trial_warnings(make(script), plan_of(kind, "bs"))
    assert ["tune --env BS" in each for each in warnings] == [True] * warns


def test_a_use_in_the_containers_env_counts_too():
    made = job(["python", "train.py", "--bs", "$(BS)"], env={"BS": "8", "RUN": "bs-$(BS)"})
    assert "tune --env BS" in made.locate("flag", "bs")[0].caution


@pytest.mark.parametrize(
    ("script", "stdout", "stderr"),
    [
        ("python train.py > log", "log", None),
        ("python train.py 2>&1 >> log", "log", None),
        ("python train.py > log 2>&1", "log", "log"),
        ("L=log; nohup python train.py &> $L & wait", "log", "log"),
        ("python train.py >& /dev/null", "/dev/null", "/dev/null"),
        ("exec > log 2>&1; torchrun train.py | tee other", "log", "log"),
        ("setup() { exec > log; }; setup; python train.py", "log", None),
        ("{ cd /; python train.py; } > log 2>&1", "log", "log"),
        ("for i in 1; do python train.py; done > log", "log", None),
        ("run() { python train.py; }; run > log", "log", None),
        ("bash -c 'python train.py' > log", "log", None),
        ("torchrun --redirects 1 train.py", "torchrun's log folder", None),
        ("torchrun -r 3 --tee 3 train.py", None, None),
        ("python train.py 2> log", None, "log"),
        ("python train.py 2>&1 | tee log", None, None),
        ("python train.py > >(tee log) 2>&1", None, None),
        ("python train.py && { ls; } > log", None, None),
        ("python train.py >&2", None, None),
        ("python train.py > /proc/1/fd/1 2> /dev/stdout", None, None),
        ("exec 3>&1 > log; python train.py >&3", None, None),
        ("python train.py > a.log 2>&1 & tail -f *.log", None, None),
        ("{ pip install x; } > log; f() { ls; }; f > log; (exec > log); python train.py", None, None),
        ('if [ "$RANK" = 0 ]; then python train.py; else python train.py > log; fi', None, None),
    ],
)
def test_output_that_never_reaches_the_log_is_warned_of(make, script, stdout, stderr):
    made = make(script)
    assert (made.program_view().stdout, made.program_view().stderr) == (stdout, stderr)
    assert [f"goes to {stdout}." in each for each in trial_warnings(made, Plan())] == [True] * bool(stdout)
    assert trial_warnings(made, Plan(objective=Objective("duration", "minimize"))) == []


# `@` marks where the scratch folder appears in the trial.
@pytest.mark.parametrize(
    ("words", "protection", "said"),
    [
        ("--checkpoint /data/llama.pt", {}, None),
        ("--checkpoint /data/run/checkpoint.pth.tar", {}, None),
        ("--checkpoint /tmp/c.pt", {}, None),
        ("--checkpoint_path /data/c", {"scratch": ("/out",)}, None),
        ("--checkpoint @/data/llama.pt", {"scratch": ("/data/llama.pt",)}, None),
        ("--checkpoint @/data/llama.pt", {"writable": ("data",), "scratch": ("/out",)}, None),
        ("--ckpt /data/c --out @/data/o", {"writable": ("data",)}, "trials will overwrite it"),
    ],
)
def test_a_checkpoint_that_may_be_loaded_stays_unless_a_save_would_do_harm(make, words, protection, said):
    made = make(f"python train.py {words.replace('@', '')}", **copy.deepcopy(DATA))
    assert script_of(trial(made, **protection)).endswith(words.replace("@", "/zentune-scratch"))
    warnings = trial_warnings(made, Plan(protection=Protection(**protection)))
    assert [said in each for each in warnings] == [True] * bool(said)


def test_a_checkpoint_in_a_bucket_moves():
    assert "s3://" not in script_of(trial(job("python train.py --checkpoint s3://bucket/bert-base/m.pt")))


def test_what_the_source_mounts_read_only_is_an_input_whatever_its_name():
    script = "python train.py --ckpt_dir /data/llama --checkpoint_path /data/checkpoint.pt"
    made = job(script, pod=DATA["pod"], volumeMounts=[DATA["volumeMounts"][0] | {"readOnly": True}])
    assert (script_of(trial(made)), trial_warnings(made, Plan())) == (script, [])


def test_a_named_output_keeps_a_model_in_a_bucket_where_it_is():
    script = "python train.py --checkpoint s3://bucket/m.pt"
    assert script_of(trial(job(script, env={"OUTPUT_DIR": "/tmp/out"}))) == script


def test_scratch_makes_no_folder_in_the_place_of_a_checkpoint_file():
    made = trial(job("python train.py --checkpoint /data/r/m.pt", **DATA), scratch=("/data/r/m.pt",))
    assert {each.get("subPath") for each in containers(made)[0]["volumeMounts"]} == {None, "data/r"}


def test_a_knob_that_the_safety_edits_undo_is_refused(make):
    with pytest.raises(InputError, match="would do nothing"):
        check_knobs_survive(make(), plan_of("env", "WANDB_MODE", "online", "offline"))


@pytest.mark.parametrize(
    ("plan", "count"),
    [
        (plan_of("env", "WANDB_MODE", "offline"), 1),
        (plan_of("env", "WANDB_MODE", "disabled"), 0),
        (plan_of("env", "TMPDIR", "/tmp", "/data/tmp"), 1),
        (plan_of("flag", "dtype", "bf16", "fp16"), 0),
        (plan_of("switch", "amp"), 0),
    ],
)
def test_a_value_that_the_safety_edits_replace_is_warned_of(make, plan, count):
    made = make(**copy.deepcopy(DATA))
    check_knobs_survive(made, plan)
    assert ["in place of" in each for each in trial_warnings(made, plan)] == [True] * count
