"""The scheduler with real studies, against an API server in memory."""

import json
import sqlite3
from collections import deque
from contextlib import closing
from pathlib import Path

import pytest

from kubectl_zentune.cli.terminal.watch import render, show_watch_summary
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.watch.state import FILE, FOLDER, own_state
from kubectl_zentune.watch.status import Summary
from tests.capacity.clusters import GPU, node, pod
from tests.support.cluster import wait_until
from tests.watch.jobs import ONE_RUN, rules_of, shell_job

ALL_ONCE = {"existing": True, "once": True}
WAITS = rules_of(**ONE_RUN, wait_resources=True)


def gpu_job(name, gpus, **more):
    return shell_job(name, resources={"limits": {GPU: gpus}}, **more)


def until_running(fake, *sources):
    """The pods of exactly these jobs' trials."""

    def pods():
        by_source = {pod["metadata"]["name"].split("-")[0]: pod for pod in fake.running()}
        return sorted(by_source) == sorted(sources) and by_source

    return wait_until(pods, what=f"trials of {sources}")


def test_limits_hold_and_a_freed_slot_is_filled_with_no_recheck(fake, watching):
    fake.trial_seconds = None
    for name in ("a1", "a2", "b1", "c1"):
        fake.create(shell_job(name), name[0])
    limits = {"max_concurrent_tuning": 2, "max_concurrent_tuning_per_namespace": 1, "polling_interval": "1d"}
    watcher = watching(rules_of(limits, **ONE_RUN), **ALL_ONCE)
    pods = until_running(fake, "a1", "b1")
    wait_until(lambda: watcher.now and watcher.now.running == 2)
    table = render(watcher.now, 60, 20)
    assert all(
        words in table for words in ("a/a1  running", "c/c1  queued", "2 running, 2 queued", "left, until")
    )
    assert max(map(len, render(watcher.now, 30, 8).splitlines())) <= 30
    fake.finish(pods["b1"])
    fake.finish(until_running(fake, "a1", "c1")["a1"])
    for each in until_running(fake, "a2", "c1").values():
        fake.finish(each)
    assert watcher.summary()["counts"]["finished"] == 4


def test_one_namespace_is_all_that_is_read_without_all_namespaces(fake, watching):
    fake.create(shell_job("ours"))
    fake.create(shell_job("theirs"), "other")
    assert watching(rules_of(**ONE_RUN), "team", **ALL_ONCE).summary()["counts"]["finished"] == 1
    elsewhere = {path.partition("?")[0] for _, _, path in fake.requests if "/namespaces/team/" not in path}
    of_no_namespace = ("reviews", "priorityclasses", "/nodes/a")  # the last is the trial's own node
    assert {path for path in elsewhere if not path.endswith(of_no_namespace)} == set()


def test_a_job_is_known_by_its_uid_and_one_deleted_in_the_queue_is_dropped(fake, watching):
    fake.trial_seconds = None
    watcher = watching(rules_of({"max_concurrent_tuning": 1}, **ONE_RUN))
    first = fake.create(shell_job("job"))
    trial = until_running(fake, "job")["job"]
    fake.delete(fake.create(shell_job("brief")))
    watcher.until("dropped", "brief")
    fake.trial_seconds = 0
    fake.finish(trial)
    watcher.until("finished", "job")
    fake.delete(fake.put(first | {"metadata": first["metadata"] | {"generation": 2}}))
    fake.create(shell_job("job"))
    wait_until(lambda: watcher.jobs("finished") == ["job", "job"])
    assert watcher.jobs("queued") == ["job", "brief", "job"]
    assert len(fake.trials) == 2


def test_the_summary_counts_failures_and_judges_no_default_guess(fake, watching, capsys):
    fake.trial_seconds = None
    fake.create(shell_job("job"))
    watcher = watching(rules_of(**ONE_RUN | {"n_trials": 2}), **ALL_ONCE)
    trial = until_running(fake, "job")["job"]
    fake.trial_seconds = 0
    fake.finish(trial, 137, "OOMKilled")
    summary = watcher.summary()
    assert (summary["trials"], summary["out_of_memory"]) == (2, {"cpu": 1, "gpu": 0})
    assert summary["estimate_error"] == {"trial": None, "study": None}
    show_watch_summary(watcher.future.result())
    assert "2 run, 1 failed (1 oom-cpu)" in capsys.readouterr().out
    with own_state(Path("state")) as state:
        assert [correction.trials for correction in state.corrections().values()] == [1]


def test_estimates_are_judged_once_a_trial_has_corrected_them(fake, watching):
    fake.create(shell_job("job"))
    watcher = watching(rules_of(**ONE_RUN | {"n_trials": 3}), **ALL_ONCE)
    summary = watcher.future.result(120)
    assert (len(summary.trial_errors), len(summary.study_errors)) == (2, 1)


@pytest.mark.parametrize(
    ("error", "said"), [(0.12, "of 12% for a trial."), (155.57, "156.6x (too long) for")]
)
def test_a_large_miss_is_shown_as_a_factor(error, said, capsys):
    show_watch_summary(Summary(trials=1, trial_errors=deque([error])))
    assert said in capsys.readouterr().out


def test_a_passing_fault_is_tried_again_and_a_lasting_one_stops_only_its_job(fake, watching):
    tries = []

    def refuse(verb, plural, name):
        tries.append(name)
        if name == "never" or (name == "later" and len(watcher.jobs("waits")) < 1):
            return 401 if name == "later" else 403, "refused"
        return None

    watcher = watching(rules_of({"polling_interval": 0.2}, **ONE_RUN))
    fake.refuse = refuse
    for name in ("later", "never"):
        fake.create(shell_job(name))
    assert "tried again" in watcher.until("waits", "later")
    watcher.until("finished", "later")
    assert "refused" in watcher.until("skipped", "never")
    assert tries.count("never") == 1


def test_an_outcome_that_could_not_be_posted_is_posted_on_the_next_start(fake, watching):
    fake.create(shell_job("job"))
    fake.refuse = lambda verb, plural, name: plural == "events" and (403, 'cannot create resource "events"')
    watcher = watching(rules_of(**ONE_RUN), **ALL_ONCE)
    assert watcher.summary()["counts"]["finished"] == 1
    assert "may not create events" in watcher.until("warning")
    fake.refuse = lambda *_: None
    watching(rules_of(**ONE_RUN), once=True).summary()
    assert [event["reason"] for event in fake.items("events")] == ["TuningFinished"]


def test_an_unconfirmed_outcome_says_why_and_no_estimate_passes_the_budget(fake, watching):
    fake.create(shell_job("job"))
    watcher = watching(rules_of(**ONE_RUN, budget="2m"), **ALL_ONCE)
    watcher.summary()
    assert "about 2m" in watcher.until("started", "job")
    assert "nothing to compare with" in fake.items("events")[-1]["message"]
    assert "for PyTorchJob." in watcher.until("watching")


def test_studies_share_the_free_gpus_and_one_that_could_never_fit_is_refused(fake, watching):
    fake.trial_seconds = None
    fake.create(node("a", gpu=8))
    production = fake.create(pod("production", "a", gpu=1))
    watcher = watching(WAITS)
    fake.create(gpu_job("seven", 7))
    trial = until_running(fake, "seven")["seven"]
    for name, gpus in (("eight", 8), ("nine", 9)):
        fake.create(gpu_job(name, gpus))
    assert f"9 {GPU}" in watcher.until("skipped", "nine")
    assert f"8 {GPU}" in watcher.until("waits", "eight")
    fake.finish(trial)
    watcher.until("finished", "seven")
    assert len(fake.trials) == 1
    fake.delete(production)
    until_running(fake, "eight")


def test_a_later_trial_waits_for_capacity_and_a_pause_does_not_wait_for_it(fake, watching):
    fake.trial_seconds = None
    open_node = fake.create(node("a", gpu=8))
    rules = rules_of(**ONE_RUN | {"n_trials": 2}, wait_resources=True, start_timeout=30)
    watcher = watching(rules)
    fake.create(gpu_job("job", 8))
    trial = until_running(fake, "job")["job"]
    fake.put(open_node | {"spec": {"unschedulable": True}})
    fake.finish(trial)
    assert "cordoned" in watcher.until("waits", "job")
    watcher.scheduler.pause()
    assert (watcher.summary()["counts"]["left"], len(fake.trials)) == (1, 1)

    fake.trial_seconds = 0
    watcher = watching(rules, once=True)
    watcher.until("waits", "job")
    fake.put(open_node)
    assert (watcher.summary()["counts"]["finished"], len(fake.trials)) == (1, 2)


def test_a_job_with_a_kueue_queue_is_left_to_kueue(fake, watching):
    job = gpu_job("job", 99)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "main"}
    fake.create(job)
    assert watching(WAITS, **ALL_ONCE).summary()["counts"]["finished"] == 1
    assert not any(path.endswith("/nodes") for _, _, path in fake.requests)


def test_tune_holds_parallel_trials_and_refuses_only_the_sizes_that_never_fit(fake, plugin):
    fake.trial_seconds = None
    fake.create(node("a", gpu=8))
    fake.create(gpu_job("job", 9, config={"variables": []}))
    tune = [
        "tune",
        "job",
        "--kubeconfig",
        "kubeconfig",
        "--wait-resources",
        "--no-baseline",
        "--confirm",
        "0",
    ]
    assert f"9 {GPU}" in plugin.run(*tune, code=2).stderr
    process = plugin.start(
        *tune, "--set", "gpu=5,6,10", "--parallel", 3, "--n-trials", 3, "--sampler", "random"
    )
    assert any("less is free" in line for line in process.stderr)
    trial = until_running(fake, "job")["job"]
    assert len(fake.trials) == 1
    fake.trial_seconds = 0
    fake.finish(trial)
    assert process.wait() == 0
    endings = {trial["params"]["gpu"]: trial["reason"] for trial in plugin.json("show")["trials"]}
    assert len(endings) == 3
    assert {gpus for gpus, reason in endings.items() if reason} == {10}


def test_a_watcher_that_the_cluster_turns_away_still_prints_its_summary(fake, plugin):
    answers = iter([None])  # only the check before the start passes
    fake.refuse = lambda *_: next(answers, (403, "turned away"))
    done = plugin.run("watch", "--kubeconfig", "kubeconfig", "-o", "json", code=1)
    assert "turned away" in done.stderr and json.loads(done.stdout)["counts"]["finished"] == 0


def stored_state(home, script):
    (home / FOLDER).mkdir(parents=True)
    with closing(sqlite3.connect(home / FOLDER / FILE)) as database:
        database.executescript(script)


def test_a_state_of_format_1_goes_on(fake, watching, tmp_path):
    script = Path(__file__).with_name("state_format_1.sql").read_text()
    stored_state(tmp_path / "state", script.replace("SERVER", f"http://127.0.0.1:{fake.server_port}"))
    for name, year in (("done", 2020), ("queued", 2010), ("older", 2020), ("ancient", 2010), ("new", 2021)):
        job = shell_job(name)
        job["metadata"] |= {"uid": name, "creationTimestamp": f"{year}-01-01T00:00:00Z"}
        fake.create(job)
    watcher = watching(rules_of(**ONE_RUN), once=True)
    assert sorted(job["job"] for job in watcher.summary()["jobs"]) == ["team/new", "team/queued"]
    with own_state(tmp_path / "state") as state:
        assert state.get("deleted") is None
        assert state.get("elsewhere").status == "finished"
        assert state.corrections()["0123456789abcdef"].of(600) == pytest.approx(30)


@pytest.mark.parametrize(
    ("damage", "words"), [("PRAGMA user_version = 2", "Upgrade"), (None, "Move that file")]
)
def test_a_state_that_cannot_be_read_is_refused_and_left_alone(tmp_path, damage, words):
    stored_state(tmp_path, damage or "")
    path = tmp_path / FOLDER / FILE
    if damage is None:
        path.write_text("not a database" * 20)
    before = path.read_bytes()
    with pytest.raises(InputError, match=words), own_state(tmp_path):
        pass
    assert path.read_bytes() == before


def test_watch_gives_the_warnings_that_tune_gives(fake, watching):
    knob = {"name": "dataloader_num_worker", "type": "int", "range": [1, 2]}
    job = shell_job("job", config={"variables": [knob]})
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]["env"].append(
        {"name": "DATALOADER_NUM_WORKERS", "value": "1"}
    )
    fake.create(job)
    watcher = watching(rules_of(**ONE_RUN), **ALL_ONCE)
    assert "Did you mean 'DATALOADER_NUM_WORKERS'?" in watcher.until("warning", "job")


def heavy_job():
    script = "".join(f'export V{i}=/data/{i}\necho "$V{i}"\n' for i in range(300)) + "torchrun train.py"
    fields = {
        "memory": [f"{i}Mi" for i in range(33, 49)],
        "cpu": [f"{i}m" for i in range(50, 66)],
        "nproc": [1],
    }
    variables = [
        {"name": k, "type": "categorical", "choices": v, "target_field": k} for k, v in fields.items()
    ]
    return shell_job(
        "heavy", script, {"variables": variables}, resources={"limits": {"cpu": 1, "memory": "1Gi"}}
    )


def test_a_job_that_is_slow_to_judge_delays_neither_another_job_nor_the_end(fake, watching, monkeypatch):
    monkeypatch.setattr("kubectl_zentune.watch.judge.JUDGING_SECONDS", 3600)
    watcher = watching(rules_of({"max_concurrent_tuning": 1}, **ONE_RUN))
    fake.create(heavy_job())
    fake.create(shell_job("light"))
    watcher.until("finished", "light")
    watcher.scheduler.pause()
    assert watcher.summary()["counts"]["finished"] == 1
    assert "heavy" not in [job for _, job, _ in watcher.events]


def test_judging_has_a_time_limit(fake, watching, monkeypatch):
    monkeypatch.setattr("kubectl_zentune.watch.judge.JUDGING_SECONDS", 0.1)
    fake.create(heavy_job())
    assert "limit of 0.1 s" in watching(rules_of(**ONE_RUN), **ALL_ONCE).until("skipped", "heavy")


def test_an_event_has_no_text_of_a_log_and_nothing_shows_a_secrets_value(fake, watching):
    fake.trial_seconds = None
    fake.create({"kind": "Secret", "metadata": {"name": "db"}, "data": {"word": "aHVudGVyMjI="}})
    fake.log = lambda pod, query: [b"2030-01-01T00:00:00.000000000Z ValueError: hunter22 was refused\n"]
    fake.create(shell_job("job", envFrom=[{"secretRef": {"name": "db"}}]))
    watcher = watching(rules_of(**ONE_RUN), **ALL_ONCE)
    fake.finish(until_running(fake, "job")["job"], code=1)
    watcher.summary()
    [failed] = [each["message"] for each in fake.items("events") if each["reason"] == "TuningFailed"]
    assert "(crashed)" in failed and "refused" not in failed
    assert "*** was refused" in str(watcher.events) and "hunter22" not in str(watcher.events)
