import pytest

from tests.support.presets import baseline, combinations, job, options, picked


@pytest.mark.parametrize(
    ("script", "cpu", "knobs"),
    [
        ("python train.py", "1", {"OMP_NUM_THREADS": "1"}),
        ("python train.py", "5500m", {"OMP_NUM_THREADS": "1,2,4,6"}),
        ("torchrun --nproc-per-node 4 train.py", "8", {"OMP_NUM_THREADS": "1,2"}),
        ("MKL_NUM_THREADS=16 python train.py", "2", {"MKL_NUM_THREADS": "1,2,16"}),
        ("python t.py --workers=3 --batch-size 8", "1", {"OMP_NUM_THREADS": "1", "workers": "0,1,2,3"}),
        (
            "python t.py --num-workers 2 --prefetch-factor 2 --eval-num-workers 2",
            "1",
            {"OMP_NUM_THREADS": "1", "num-workers": "1,2", "prefetch-factor": "2,4,8"},
        ),
    ],
)
def test_any_job_gets_threads_from_its_limit_and_the_loader_flags_that_it_has(script, cpu, knobs):
    assert picked(job(script, cpu=cpu)) == knobs


def test_a_loader_flag_is_found_where_the_image_names_the_program():
    assert picked(job([], args=["--num-workers", "8"])) == {"num-workers": "0,1,2,4,8"}


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("python t.py --micro-batch-size 2 --grad-accum 4", "micro-batch-size grad-accum"),
        ("python t.py --batch_size=2 --accum_iter=4 --eval_batch_size=2", "batch_size accum_iter"),
        ("python t.py --bs 2 --update-freq 4", "bs update-freq"),
        ("python t.py data.batch_size=2 trainer.accumulate_grad_batches=4", None),
        ("TRAIN_BATCH_SIZE=2 EVAL_BATCH_SIZE=8 GRAD_ACCUM=4 python t.py", "TRAIN_BATCH_SIZE GRAD_ACCUM"),
        ("ACCUM_STEPS=4 python t.py --per-gpu-batch-size 2", "per-gpu-batch-size ACCUM_STEPS"),
    ],
)
def test_a_batch_pair_keeps_its_product_under_any_names(script, names):
    names = names or "data.batch_size trainer.accumulate_grad_batches"
    assert combinations(job(script, gpus=1), names) == {(1, 8), (2, 4), (4, 2), (8, 1)}


def test_allow_batch_adds_a_larger_update_and_never_a_smaller():
    workload = job("python t.py --batch-size 4 --accum 2", gpus=1)
    assert combinations(workload, "batch-size accum", "batch") == {(2, 4), (4, 2), (8, 1), (16, 1)}


@pytest.mark.parametrize(
    ("script", "after"),
    [
        ("python t.py --batch-size 4", None),
        ("python t.py --batch-size 4 --grad-accum $(cat steps)", None),
        ("python t.py --batch-size 4 --grad-accum 4", baseline(loader={"arguments": {"batch_size": 1}})),
        ("python t.py --batch-size 4 --grad-accum 4", baseline(options={"--grad-accum": 2})),
    ],
)
def test_a_batch_needs_leave_where_the_update_cannot_be_seen_to_stay_the_same(script, after):
    assert "batch-size" not in picked(job(script, gpus=1), after=after)
    assert "batch-size" in picked(job(script, gpus=1), "batch", after=after)


def test_an_accumulation_that_the_probe_saw_is_added_as_a_flag():
    after = baseline(options={"--batch-size": 2, "--accum-steps": 2})
    pairs = combinations(job("python t.py --batch-size 2", cpu=1), "batch-size accum-steps", after=after)
    assert pairs == {(2, 2), (4, 1)}


def test_a_micro_batch_divides_each_processs_share_of_a_global_batch():
    assert picked(job("GBS=48 MBS=2 python t.py", gpus=4)) == {"MBS": "1,2,3,4,6,12"}


def test_switches_are_tuned_in_the_programs_own_spelling():
    script = "python t.py --activation-checkpointing --offload_activations=1 --cpu-offload True"
    after = baseline(options={"--compile": False}, installed=("triton",))
    assert options(job(script, gpus=1), after=after) == [
        "--switch activation-checkpointing",
        "--flag offload_activations=0,1",
        "--switch compile",
    ]


def test_a_hydra_program_gets_only_the_loader_keys_that_it_has():
    script = "python t.py +data.num_workers=2 val_ds.num_workers=2 data.pin_memory=False lr=1"
    assert options(job(script, cpu=2, gpus=1)) == [
        "--arg data.num_workers=1,2,4",
        "--arg data.pin_memory=False,True",
    ]


@pytest.mark.parametrize(
    ("env", "knob", "texts"),
    [
        ({}, "PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:False,expandable_segments:True"),
        ({"PYTORCH_ALLOC_CONF": "a:1"}, "PYTORCH_ALLOC_CONF", "a:1,a:1,expandable_segments:True"),
        (
            {"PYTORCH_ALLOC_CONF": "a:1", "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True,b:2"},
            "PYTORCH_CUDA_ALLOC_CONF",
            "expandable_segments:True,b:2,b:2,expandable_segments:False",
        ),
    ],
)
def test_the_allocator_has_two_choices_in_the_variable_that_torch_reads(env, knob, texts):
    knobs = picked(job("python t.py", gpus=1, env=env))
    assert {name: each for name, each in knobs.items() if "ALLOC" in name} == {knob: texts}


@pytest.mark.parametrize(
    ("workload", "log", "names"),
    [
        (job("python t.py", gpus=8), "", ""),
        (job("python t.py --backend gloo", gpus=1, workers=2), "", ""),
        (job("python t.py", gpus=8, workers=2), "", "BUFFSIZE SOCKET_NTHREADS NSOCKS_PERTHREAD"),
        (
            job("python t.py", gpus=8, workers=2),
            "NCCL INFO Using network IB",
            "BUFFSIZE IB_QPS_PER_CONNECTION",
        ),
        (job("python t.py", gpus=8, workers=2, more={"rdma/ib": 1}), "", "BUFFSIZE IB_QPS_PER_CONNECTION"),
        (job("python t.py", gpus=8, workers=2, more={"vpc.amazonaws.com/efa": 4}), "", "BUFFSIZE"),
    ],
)
def test_nccl_settings_suit_the_network_between_nodes(workload, log, names):
    knobs = picked(workload, after=baseline(log=log))
    assert [name[5:] for name in knobs if name.startswith("NCCL_")] == names.split()
