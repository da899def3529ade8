"""A trial's own version of a mounted file."""

import pytest

from kubectl_zentune.lookup.given_files import differing_from, with_bare_files
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.kinds import workload_for
from kubectl_zentune.workloads.trials import as_trial, safety_notes, sample_identity
from tests.support.builders import mpijob, runtime, trainjob
from tests.support.recipes import MOUNTS, RECIPE, files_of, pod_with, recipe_job, recipe_map

MOVED = RECIPE.replace("/data/out", "/zentune-scratch/data/out")
WORKERS = [Setting("key", "data.workers", "4")]
SCRIPT = "python t.py --config /cfg/a.yaml"


def trial(job):
    """With the references that the cluster has, so that only what travels shows."""
    made = as_trial(job, sample_identity(job), Protection())
    served = [each for each in job.references if "data" not in each]
    return workload_for(made.manifest, [*served, recipe_map()])


@pytest.mark.parametrize(
    "job",
    [
        recipe_job(master=True),
        workload_for(trainjob(SCRIPT), [runtime(pod=pod_with(), volumeMounts=MOUNTS), recipe_map()]),
        workload_for(
            mpijob(
                f"mpirun {SCRIPT}",
                launcher={"pod": pod_with(), "volumeMounts": MOUNTS},
                pod=pod_with(),
                volumeMounts=MOUNTS,
            ),
            [recipe_map()],
        ),
    ],
    ids=lambda job: job.resource.kind,
)
def test_every_pod_carries_the_knob_and_the_moved_output(job):
    for pod_set in trial(job.with_settings(WORKERS)).templates():
        assert (
            MOVED.replace("workers: 0", "workers: 4") in pod_set.template["metadata"]["annotations"].values()
        )
        mounts = pod_set.pod["containers"][0]["volumeMounts"]
        assert "/zentune-scratch" in [each["mountPath"] for each in mounts]


@pytest.mark.parametrize(
    ("recipe", "carried"),
    [
        ("root: /data\noutput_dir: ${root}/o\nlog_dir: ${output_dir}/l\n",
         "root: /data\noutput_dir: @/o\nlog_dir: ${output_dir}/l\n"),
        ("output_dir: &o /data/o\nlog_dir: *o\n", "output_dir: &o @/o\nlog_dir: @/o\n"),
        ("callbacks:\n- dirpath: '/data/o'\n", "callbacks:\n- dirpath: '@/o'\n"),
    ],
)  # fmt: skip
def test_a_recipe_is_made_harmless(recipe, carried):
    made = trial(recipe_job(files={"a.yaml": recipe}))
    assert files_of(made)["/cfg/a.yaml"] == carried.replace("@", "/zentune-scratch/data")


def test_a_file_that_needs_no_change_does_not_travel():
    made = trial(recipe_job(files={"a.yaml": "dataset: /data/in"}))
    assert "zentune/file-" not in str(made.manifest)


def test_a_path_is_spelled_out_by_one_source_only_and_keeps_its_mode():
    items = [{"key": "a.yaml", "path": "in/b.yaml", "mode": 0o400}]
    job = recipe_job("python t.py /cfg/in/b.yaml", volume={"configMap": {"name": "recipe", "items": items}})
    made = trial(job)
    [source] = next(each for each in made.templates()[0].pod["volumes"] if "projected" in each)["projected"][
        "sources"
    ]
    assert [(each["path"], each["mode"]) for each in source["downwardAPI"]["items"]] == [("in/b.yaml", 0o400)]
    assert files_of(made) == {"/cfg/in/b.yaml": MOVED}


def test_a_large_file_is_refused_for_a_knob_and_only_noted_for_an_output():
    job = recipe_job(files={"a.yaml": f"{RECIPE}#{'x' * 200_000}\n"})
    assert (
        "Could not be sent to an empty folder: output_dir" in safety_notes(job, Protection()).unprotected[0]
    )
    with pytest.raises(InputError, match=r"/cfg/a\.yaml is too large.*\n.*--flag"):
        trial(job.with_settings(WORKERS))


def test_the_baseline_reads_the_users_file_where_the_clusters_differs():
    job = differing_from(recipe_job(files={"a.yaml": "w: 1"}), [recipe_map()])
    assert files_of(trial(job)) == {"/cfg/a.yaml": "w: 1"}


def test_a_bare_file_takes_the_place_of_the_images():
    job = with_bare_files(recipe_job("python t.py --config conf/b.yaml"), {"b.yaml": RECIPE}, None)
    assert (
        trial(job).program_view().files["/zentune-files/b.yaml"]["output_dir"] == "/zentune-scratch/data/out"
    )


def test_a_copy_of_a_secrets_file_never_travels():
    with pytest.raises(InputError, match=r"a\.yaml in a Secret"):
        with_bare_files(recipe_job(volume={"secret": {"secretName": "s"}}), {"a.yaml": RECIPE}, None)
