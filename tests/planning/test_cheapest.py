"""What `--cheapest` plans, before and after the baseline."""

from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.loading import validate
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.cost import Cheapest, Prices, Resources
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import settings_for
from kubectl_zentune.planning.cost import requested_by
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import complete_presets, make_plan, replan, revise_plan
from kubectl_zentune.planning.presets.picking import pick_knobs
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob
from tests.support.presets import baseline, job, points
from tests.workloads.jobs import ALL_MAKERS, containers, tuned

GIB = 1 << 30
TRAINER = "train.py --per_device_train_batch_size 4 --gradient_accumulation_steps 2"


def settings(**said):
    return validate(Settings, {"cheapest": True} | said, str)


def used(cores=1.0, gib=4.0, *, has_saved=True, **seen):
    shown = baseline(profile={"peak_memory": int(gib * GIB)} | seen.pop("profile", {}), **seen)
    return replace(shown, cores=cores, has_saved=has_saved)


def pick(workload, after=None, allow=()):
    return pick_knobs(workload, None, allow, after, Cheapest(requested_by(workload)))


def spaces(chosen):
    return {knob.name: ",".join(knob.space.texts) for knob in chosen.knobs}


def combinations(chosen, names):
    return {tuple(point[name] for name in names.split()) for point in points(chosen)}


def said(chosen, words):
    return any(words in note for note in chosen.notes)


@pytest.mark.parametrize("kind", ALL_MAKERS)
def test_every_kind_is_offered_what_its_baseline_used_with_a_margin(kind):
    workload = ALL_MAKERS[kind](resources={"limits": {"cpu": 16, "memory": "64Gi"}})
    if kind == "TrainJob":
        workload = tuned(workload, nproc=1)
    chosen = pick(workload, used(cores=1.5, gib=10))
    assert (spaces(chosen)["cpu"], spaces(chosen)["memory"]) == ("2,3,6,16", "13Gi,20Gi,64Gi")
    cut = workload.with_settings(settings_for(chosen.knobs, {"cpu": 2, "memory": "13Gi"}))
    assert {tuple(each["resources"]["limits"].values()) for each in containers(cut)} == {(2, "13Gi")}


def test_fewer_cores_are_not_offered_where_each_gets_a_process():
    workload = ALL_MAKERS["TrainJob"](resources={"limits": {"cpu": 16}})
    assert "cpu" not in spaces(pick(workload, used()))


def test_no_point_raises_a_request_or_a_limit_and_one_changes_nothing():
    manifest = pytorchjob("python train.py", master=True, resources={"requests": {"cpu": 8, "memory": "8Gi"}})
    master = manifest["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    master["resources"] = {"requests": {"cpu": "500m"}, "limits": {"cpu": 12, "memory": "32Gi"}}
    workload = workload_for(manifest)
    chosen = pick(workload, used(cores=1.5, gib=10))
    assert (spaces(chosen)["cpu-cap"], spaces(chosen)["memory-cap"]) == ("2,3,6,12", "13Gi,20Gi,32Gi")
    cut = tuned(workload, **{"cpu-cap": 2, "memory-cap": "13Gi"})
    assert [each["resources"] for each in containers(cut)] == [
        {"requests": {"cpu": "500m"}, "limits": {"cpu": 2, "memory": "13Gi"}},
        {"requests": {"cpu": 2, "memory": "8Gi"}},
    ]
    assert tuned(workload, **{"cpu-cap": 12, "memory-cap": "32Gi"}).manifest == workload.manifest


@pytest.mark.parametrize(
    ("after", "gpus", "why"),
    [
        (used(has_saved=False), None, "not seen to save a checkpoint"),
        (used(gib=15), None, "under 1%"),
        (used(), 8, "under 1%"),
        (used(profile={"peak_memory": None}), None, "without the probe"),
    ],
)
def test_memory_is_left_alone_with_the_reason(after, gpus, why):
    chosen = pick(job("python train.py", cpu=2, gpus=gpus, more={"memory": "16Gi"}), after)
    assert "memory" not in spaces(chosen) and said(chosen, why)


@pytest.mark.parametrize("kind", sorted(ALL_MAKERS.keys() - {"RayJob"}))
def test_every_kind_that_can_be_resized_keeps_its_global_batch_on_fewer_gpus(kind):
    launcher = "mpirun -np 8 python" if kind == "MPIJob" else "torchrun --nnodes 2 --nproc-per-node 4"
    workload = ALL_MAKERS[kind](f"{launcher} {TRAINER}", resources={"limits": {"nvidia.com/gpu": 4}})
    chosen = pick(workload, used(processes=8, data_parallel=8))
    names = "nodes gpu nproc per_device_train_batch_size gradient_accumulation_steps"
    found = combinations(chosen, names)
    assert {each[:3] for each in found} == {(2, 4, 4), (1, 4, 4), (1, 2, 2), (1, 1, 1)}
    assert {nodes * gpus * size * steps for nodes, gpus, _, size, steps in found} == {64}
    point = dict(zip(names.split(), (1, 2, 2, 4, 8), strict=True))
    cut = workload.with_settings(settings_for(chosen.knobs, point))
    view = cut.program_view()
    assert (requested_by(cut).gpus, view.nproc, view.flags["gradient_accumulation_steps"]) == (2, 2, "8")


def two_pods(script, **fields):
    return job(script, master=True, gpus=1, **fields)


def ddp(batch=32, **seen):
    shown = used(**{"processes": 2, "data_parallel": 2} | seen)
    loader = replace(shown.inspection.loader, arguments={"batch_size": batch, "num_workers": 0})
    return replace(shown, inspection=replace(shown.inspection, loader=loader))


def test_a_job_with_no_accumulation_gets_a_larger_pass():
    chosen = pick(two_pods("python train.py --batch-size 32"), ddp())
    assert combinations(chosen, "nodes batch-size") == {(2, 32), (1, 64)}


def test_a_batch_that_the_program_shares_out_is_not_changed():
    chosen = pick(two_pods("python train.py --batch-size 32"), ddp(batch=16))
    assert spaces(chosen)["nodes"] == "1,2" and "batch-size" not in spaces(chosen)


def test_a_loss_that_is_known_to_depend_on_the_pass_keeps_its_size():
    size, steps = "per_device_train_batch_size", "gradient_accumulation_steps"
    chosen = pick(two_pods(f"trl kto --{size} 32 --{steps} 1"), ddp())
    assert combinations(chosen, f"nodes {steps}") == {(2, 1), (1, 2)} and size not in spaces(chosen)


@pytest.mark.parametrize(
    ("script", "after", "why"),
    [
        ("python train.py", ddp(), "no setting was found"),
        ("python train.py --batch-size 32", replace(ddp(), inspection=None), "no setting was found"),
        ("python train.py --batch-size 32", ddp(processes=1, data_parallel=1), "train one model together"),
        ("python train.py --batch-size 32", ddp(data_parallel=1), "cannot be given fewer"),
    ],
)
def test_a_job_keeps_its_size_where_its_batch_might_not_be_kept(script, after, why):
    chosen = pick(two_pods(script), after)
    assert "nodes" not in spaces(chosen) and said(chosen, why)


def test_a_split_model_keeps_whole_copies_and_its_layout():
    flags = "--micro-batch-size 1 --global-batch-size 64 --tensor-model-parallel-size 8 --num-layers 32"
    chosen = pick(job(f"torchrun --nproc-per-node 8 pretrain_gpt.py {flags}", workers=4, gpus=8))
    assert spaces(chosen)["nodes"] == "1,2,4"
    assert not {"gpu", "tensor-model-parallel-size"} & spaces(chosen).keys()


def test_gpus_that_have_no_process_are_offered_up():
    assert spaces(pick(job("python train.py", gpus=4), used(processes=1)))["gpu"] == "1,4"


def test_speed_knobs_go_along_and_the_least_resources_are_tried_first():
    workload = job("python train.py --workers 0", cpu=8, more={"memory": "32Gi"})
    plan = complete_presets(make_plan(workload, settings(), Hooks()), workload, used(wait=0.6))
    assert [knob.name for knob in plan.knobs] == ["cpu", "memory", "workers"]
    assert plan.default_params == {"cpu": "1500m", "memory": "5Gi"}


def test_the_price_counts_every_training_pod():
    workload = job(TRAINER, master=True, workers=3, cpu="1500m", gpus=2, more={"memory": "512Mi"})
    assert requested_by(workload) == Resources(gpus=8, cores=6, gib=2)


@pytest.mark.parametrize(
    ("given", "slowdown", "prices"),
    [
        ({}, 0.05, None),
        ({"max_slowdown": "10%", "prices": ["gpu=4, CPU=0.1", "memory=0"]}, 0.1, Prices(4, 0.1, 0)),
        ({"max_slowdown": " 2.5 %", "prices": {"gpu": "4"}}, 0.025, Prices(gpu=4)),
        ({"max_slowdown": 0.2}, 0.2, None),
        ({"max_slowdown": 0}, 0, None),
    ],
)
def test_the_limit_and_the_prices_are_read_as_people_write_them(given, slowdown, prices):
    cheapest = make_plan(job(TRAINER, gpus=1), settings(**given), Hooks()).cheapest
    assert (cheapest.max_slowdown, cheapest.given_prices) == (slowdown, prices)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"max_slowdown": 5}, "write 5%"),
        ({"max_slowdown": "-5%"}, "not a slowdown"),
        ({"max_slowdown": "nan"}, "not a slowdown"),
        ({"max_slowdown": True}, "not a slowdown"),
        ({"prices": "gpus=2"}, "Did you mean 'gpu'"),
        ({"prices": "gpu=2,5"}, "not NAME=PRICE"),
        ({"prices": "gpu=$2"}, "cannot be '$2'"),
        ({"prices": {"gpu": "inf"}}, "cannot be 'inf'"),
        ({"prices": "gpu=0"}, "cannot be made cheaper"),
        ({"objective": {"name": "loss"}}, "needs the job's speed"),
        ({"baseline": False}, "--no-baseline"),
    ],
)
def test_what_could_not_give_a_cost_is_refused(given, words):
    with pytest.raises(InputError) as refusal:
        make_plan(job(TRAINER, gpus=1), settings(**given), Hooks())
    assert words in str(refusal.value)


def test_a_profile_may_go_on_as_a_study_of_cost_but_a_search_may_not():
    workload = job("python train.py", cpu=8)
    plan = make_plan(workload, Settings(), Hooks())
    assert replan(plan, workload, settings(), used()).knobs[0].name == "cpu"
    named = make_plan(workload, settings(variables=(parse_knob("field", "cpu=2,4"),)), Hooks())
    for stored, given in ((plan, {}), (named, {"max_slowdown": "9%"}), (named, {"prices": "cpu=1"})):
        with pytest.raises(InputError, match="A resume cannot change"):
            revise_plan(stored, settings(**given), "study")
    assert revise_plan(named, settings(max_slowdown="5%"), "study") == named
