"""Jobs that come back under `watch`, against an API server in memory."""

from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.watch.context import WatchScope
from kubectl_zentune.watch.dry_run import preview
from tests.watch.jobs import ONE_RUN, X, rule_set_of, rules_of, shell_job

ALL_ONCE = {"existing": True, "once": True}


def test_of_like_jobs_one_is_tuned_and_the_other_is_told_its_result(fake, watching, tmp_path):
    fake.create(shell_job("monday", image="example.test/train:1"))
    fake.create(shell_job("tuesday", image="example.test/train:2"), "other")
    rules = rules_of({"polling_interval": 0.1}, **ONE_RUN, reuse="7d")
    first, second = watching(rules, **ALL_ONCE).summary()["jobs"]
    assert (first["status"], first["study"]) == ("finished", second["study"])
    assert len(fake.trials) == 1
    best = first["message"].partition("Best: ")[2]
    (told,) = (each for each in fake.items("events") if "gets no study" in each["message"])
    assert told["reason"] == "TuningFinished" and best and best in told["message"]

    fake.create(shell_job("like"))
    fake.create(shell_job("like-too", image="example.test/train:3"))
    fake.create(shell_job("folder", image="example.test/train:3", workingDir="/other-model"))
    fake.create(shell_job("program", "sleep 0", image="example.test/train:3"))
    fake.create(
        shell_job("space", config={"variables": [X | {"range": [1, 20]}]}, image="example.test/train:3")
    )
    fake.create(shell_job("aim", config={"objective": {"name": "wer"}}, image="example.test/train:3"))

    def reusing(seconds):
        rule_set, scope = rule_set_of(rules_of(**ONE_RUN, reuse=seconds)), WatchScope("team", existing=True)
        found = preview(connect(ConnectionOptions()), rule_set, tmp_path / "state", scope)
        return [each.job for each in found if each.action == "reuse"]

    assert reusing("7d") == ["team/like-too"]
    assert reusing("1ms") == []


def test_with_no_reuse_the_second_job_gets_a_shorter_study(fake, watching):
    rules = rules_of({"max_concurrent_tuning": 1}, **ONE_RUN | {"n_trials": 4})
    for name in ("monday", "tuesday"):
        fake.create(shell_job(name))
    watcher = watching(rules, **ALL_ONCE)
    assert watcher.summary()["trials"] == 4 + 2
    assert watcher.jobs("history") == ["tuesday"] * 2
