"""What presets try for a baseline's findings, and for settings that only the code has."""

import pytest

from kubectl_zentune.config.loading import usable_part
from kubectl_zentune.model.budget import PHASES, Finding
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.profile import Call, Option
from kubectl_zentune.planning.presets.picking import pick_knobs
from kubectl_zentune.results.owners_places import in_owners_places
from tests.support.presets import baseline, job, picked

OFF = {"compile": False, "tf32": False, "cudnn_benchmark": False}
TRAINER = {
    "framework": "transformers",
    "trainer": {"gradient_checkpointing": True, "dataloader_num_workers": 0},
}


def shown(cause=None, lines=None, time=None, is_direct=True, **seen):
    lines = {"optimizer": {"model": "net", "convolutions": True}, **(lines or {})}
    calls = {name: Call(name, "/t.py", 3, values, is_direct) for name, values in lines.items()}
    figures = {
        "findings": [Finding(cause, 0.5)] if cause else [],
        "time": dict.fromkeys(PHASES, 0) | (time or {}),
    }
    return baseline(profile=figures, calls=calls, **seen)


def knobs(script, after, *allow, **fields):
    found = picked(job(script, cpu=1, **fields), *allow, after=after)
    return {name: values for name, values in found.items() if not name.isupper()}


@pytest.mark.parametrize(
    ("words", "cause", "seen", "expected"),
    [
        ("", "garbage-collection", {"lines": {"gc_collect": {}}}, {"code.gc_collect": "true,false"}),
        ("", "debugging", {"lines": {"detect_anomaly": {}}}, {"code.detect_anomaly": "true,false"}),
        (
            "--detect-anomaly true",
            "debugging",
            {"lines": {"detect_anomaly": {}}, "options": {"--detect-anomaly": "true"}},
            {"detect-anomaly": "true,false"},
        ),
        ("--pad_to_max_length", "padding", {}, {"pad_to_max_length": "false,true"}),
        ("--padding max_length", "padding", {}, {"padding": "max_length,longest"}),
        ("--eval-batch-size 8", "evaluation", {}, {"eval-batch-size": "8,32"}),
        ("cache=False", "input", {}, {"cache": "False,True"}),
        ("", "checkpoint", {"options": {"--async-save": False}}, {"async-save": "false,true"}),
    ],
)
def test_a_fix_is_tried_only_for_a_cause_that_was_found(words, cause, seen, expected):
    assert knobs(f"python t.py {words}", shown(cause, **seen)) == expected
    assert knobs(f"python t.py {words}", shown(None, **seen)) == {}


def test_packing_needs_leave_and_a_cause_with_no_fix_gets_its_reason():
    after = shown("padding", options={"--packing": False})
    assert (knobs("python t.py", after), list(knobs("python t.py", after, "batch"))) == ({}, ["packing"])
    assert "--allow batch would add packing." in pick_knobs(job("python t.py"), baseline=after).notes
    assert knobs("llamafactory-cli train /sft.yaml", shown("padding"), "batch")["packing"] == "false,true"
    alone = shown(framework="transformers", trainer={"per_device_train_batch_size": 1})
    assert "packing" in knobs("llamafactory-cli train /sft.yaml", alone, "batch")
    notes = pick_knobs(job("python t.py"), baseline=shown("padding")).notes
    assert "No knob is tried for padding: the program has no option for how it pads." in notes


def test_a_gpu_job_with_no_options_is_tuned_in_its_code():
    lines = {"AdamW": {"fused": False}, "DistributedDataParallel": {"find_unused_parameters": True}}
    seen = {"switches": OFF, "installed": ("triton",), "processes": 2}
    after = shown(None, lines, {"optimizer": 0.1}, loader={"arguments": {"pin_memory": False}}, **seen)
    assert set(knobs("torchrun t.py", after, "precision", gpus=2)) == {
        "code.compile", "code.tf32", "code.cudnn_benchmark", "code.AdamW.fused", "loader.pin_memory",
        "code.DistributedDataParallel.find_unused_parameters",
    }  # fmt: skip
    own = knobs("torchrun t.py --compile=False", shown(None, {"AdamW": {"fused": False}}, **seen), gpus=2)
    assert own == {"compile": "False,True", "code.cudnn_benchmark": "false,true"}


def test_a_trainers_settings_are_tuned_where_they_are_written():
    in_code, parsed = (
        shown(None, {"TrainingArguments": {}}, is_direct=at, **TRAINER) for at in (True, False)
    )
    assert knobs("python t.py", in_code) == {"code.TrainingArguments.gradient_checkpointing": "true,false"}
    workload = job("python t.py /a.json", files={"/a.json": '{"output_dir": "out"}'})
    workers = [Setting("code", "TrainingArguments.dataloader_num_workers", "4")]
    tuned = workload.with_settings(in_owners_places(workload, workers, parsed.inspection, None))
    assert tuned.program_view().files == {"/a.json": {"output_dir": "out", "dataloader_num_workers": "4"}}


def test_a_flag_keeps_the_spelling_that_the_job_has():
    seen = baseline().inspection
    seen.options["batch_size"] = Option(8, "--batch-size", spellings=("-b", "--batch-size"))
    workload = job("python t.py -b 8 data")
    tuned = workload.with_settings(
        in_owners_places(workload, [Setting("flag", "batch-size", "16")], seen, None)
    )
    assert tuned.manifest == job("python t.py -b 16 data").manifest


def test_a_job_that_waits_for_data_on_one_core_gets_fewer_workers_and_by_leave_more_cpu():
    after = baseline(wait=0.6, workers=1, options={"--workers": 1})
    assert knobs("python t.py", after) == {"workers": "0,1,2,4,8"}
    assert set(knobs("python t.py", after, "resources")["cpu"].split(",")) == {"1", "2", "4"}
    assert "--allow resources would add cpu." in pick_knobs(job("python t.py", cpu=1), baseline=after).notes
    assert usable_part({"allow": ["batch", "resources"]})[0] == {"allow": ["batch"]}


def test_packing_counts_as_a_change_of_the_batch_so_that_its_leave_covers_it():
    after = shown("padding", options={"--packing": False})
    assert pick_knobs(job("python t.py"), None, ["batch"], after).knobs[0].role == "batch"


def test_no_workers_are_not_tried_where_the_program_always_asks_for_persistent_ones():
    loader = {"arguments": {"num_workers": 4, "persistent_workers": True}}
    after = baseline(wait=0.2, loader=loader, options={"--workers": 4})
    assert knobs("python t.py", after) == {"workers": "1,2,4"}


@pytest.mark.parametrize(("is_named", "share", "is_tried"), [(1, 0.02, 1), (0, 0.02, 0), (1, 0.005, 0)])
def test_a_small_optimizer_is_fused_where_export_can_write_that(is_named, share, is_tried):
    after = shown(None, {"AdamW": {"fused": False, "is_named": is_named}}, {"optimizer": share})
    assert len(knobs("python t.py", after)) == is_tried


@pytest.mark.parametrize(
    ("words", "after", "reason"),
    [
        ("", baseline(), "workers are left alone: it keeps up"),
        ("", baseline(wait=0.5, loader={"in_library": True}), "no option or line of yours sets them"),
        ("", baseline(), "The batch is left alone"),
        ("--bs 2 --accum 2", baseline(), "No large gain is known for OMP_NUM_THREADS and PYTORCH_CUDA"),
        ("", shown(installed=("triton", "flash_attn"), **TRAINER), "not installed are not tried: Liger."),
    ],
)
def test_a_setting_that_is_passed_over_gets_its_reason(words, after, reason):
    assert reason in " ".join(pick_knobs(job(f"python t.py {words}", gpus=1), baseline=after).notes)


def test_a_new_boolean_is_spelled_as_the_jobs_others():
    after = shown("input")
    after.inspection.options["cache"] = Option(False, "cache=")
    assert knobs("yolo train amp=False", after) == {"cache": "False,True"}
    assert pick_knobs(job("yolo train amp=False"), baseline=after).present["cache"] == "False"


def test_an_optimizer_of_sparse_gradients_is_not_fused():
    after = shown(None, {"SGD": {"fused": False}}, {"optimizer": 0.2}, switches={"cannot_fuse": True})
    assert knobs("python t.py", after) == {}
