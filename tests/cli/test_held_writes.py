"""What users see of the fence: the result's list, the reason `held-write`, and the ways to allow a write."""

import sys

import pytest

from kubectl_zentune.model.events import Failure, Held
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from kubectl_zentune.study.trials.held_writes import HeldWrites
from tests.support.builders import pytorchjob
from tests.support.recorder import recording

LOCAL = ("--backend", "local")
PROGRAM = """
import json, time, urllib.request
def put():
    request = urllib.request.Request("{url}/latest?sig=abc", b"x", method="PUT")
    return json.load(urllib.request.urlopen(request))
def train():
    for step in range(1, 21):
        time.sleep(0.2); print(f"step {{step}}/20 loss=0.5", flush=True)
"""


@pytest.fixture
def server():
    with recording() as made:
        yield made


def job_file(plugin, server, code):
    return plugin.write("job.yaml", pytorchjob([sys.executable, "-c", PROGRAM.format(url=server.url) + code]))


@pytest.mark.parametrize("words", [(), ("--no-probe",)])
def test_the_result_lists_what_was_held_and_says_that_it_was_not_timed(plugin, server, words):
    file = job_file(plugin, server, "put(); put(); print('loss=1')")
    result = plugin.json(
        "tune", "-f", file, *LOCAL, "--env", "X=1", "--minimize", "loss", "--confirm", 0, *words
    )
    assert result["held_writes"] == [{"method": "PUT", "address": f"{server.url}/latest", "count": 4}]
    assert any("was not measured" in each for each in result["cautions"])
    assert server.seen == []


def test_a_program_that_needs_the_reply_ends_with_the_address_and_the_way_on(plugin, server):
    file = job_file(plugin, server, "put()['real']; train()")
    said = " ".join(plugin.run("profile", "-f", file, *LOCAL, code=1).stderr.split())
    assert f"(held-write): The program could not go on after PUT {server.url}/latest was held" in said
    assert (f"--allow-writes '{server.host}'" in said, server.seen) == (True, [])

    profile = plugin.json("profile", "-f", file, *LOCAL, "--allow-writes", server.host)
    assert (profile["held_writes"], server.unsafe) == ([], [("PUT", "/latest?sig=abc")])


def test_a_run_that_dies_at_its_upload_keeps_its_speed(plugin, server):
    profile = plugin.json("profile", "-f", job_file(plugin, server, "train(); put()['real']"), *LOCAL)
    assert (profile["pace"]["unit"], len(profile["held_writes"])) == ("steps/s", 1)
    assert [(each["state"], each["reason"]) for each in plugin.json("show")["trials"]] == [
        ("complete", "held-write")
    ]


def test_only_the_user_can_allow_a_host(plugin):
    job = pytorchjob()
    words = ("tune", "--env", "X=1", "--dry-run", "-f")
    said = plugin.run(*words, plugin.write("job.yaml", job), "--allow-writes", "https://a/b", code=2).stderr
    assert "is not a host" in said
    job["metadata"]["annotations"] = {CONFIG_ANNOTATION: "allow_writes: '*'"}
    assert "may not set 'allow_writes'" in plugin.run(*words, plugin.write("job.yaml", job), code=2).stderr


def test_a_missing_file_is_not_laid_to_an_earlier_request(plugin, server):
    file = job_file(plugin, server, "put(); open('/no/data')")
    assert "(crashed): FileNotFoundError" in " ".join(
        plugin.run("profile", "-f", file, *LOCAL, code=1).stderr.split()
    )


def held(at, is_retry=False):
    return Held("job", at, "POST", "https://tracker.invalid/log", is_retry)


@pytest.mark.parametrize("trains", [False, True])
def test_retries_end_a_trial_unless_it_trains_between_them(trains):
    writes, failures = HeldWrites(), []
    for second in range(0, 60, 4):
        failures.append(writes.add(held(second, is_retry=second > 0)))
        if trains:
            writes.went_on(second)
    assert {each.reason for each in failures if each} == (set() if trains else {"held-write"})


@pytest.mark.parametrize(
    ("stepped_at", "died_at", "given", "reason"),
    [
        (9, 11, "crashed", "held-write"),
        (20, 21, "crashed", "crashed"),
        (9, 500, "crashed", "crashed"),
        (9, 11, "oom-gpu", "oom-gpu"),
    ],
)
def test_a_failure_of_its_own_is_not_laid_to_the_fence(stepped_at, died_at, given, reason):
    writes = HeldWrites()
    writes.add(held(10))
    writes.went_on(stepped_at)
    writes.add(held(died_at))
    assert writes.blame(Failure(given, "Error"), died_at).reason == reason


def test_the_fallback_to_no_probe_leaves_the_users_files_alone(plugin):
    model = plugin.write("model.pt", "precious")
    job = pytorchjob([sys.executable, "-c", "open('model.pt', 'w').write('trial'); raise OSError('broken')"])
    words = ("profile", "-f", plugin.write("job.yaml", job), *LOCAL, "--allow-writes", "*")
    assert "without the probe" in " ".join(plugin.run(*words, code=1).stderr.split())
    assert (plugin.folder / model).read_text() == "precious"
