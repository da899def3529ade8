import pytest

from kubectl_zentune.watch.estimates import Correction, time_to_finish
from kubectl_zentune.watch.queue.ordering import HEAD_START, Slots, Work, choose
from tests.capacity.clusters import demand, ledger_of, node, pod, pods


def work(key, seconds=100, gpu=None, *, namespace="team", group=None, measured=True, at=0.0, placements=()):
    wanted = None if gpu is None else demand(pods(1, gpu=gpu))
    return Work(key, namespace, group or key, seconds, measured, at, wanted, placements)


def keys(waiting, running=(), slots=None, free=None):
    return [each.key for each in choose(waiting, running, slots or Slots(), free)]


def busy_node(*holders, foreign=0):
    """One node of eight GPUs, and running studies that hold (GPUs, seconds left) of it."""
    free, running = ledger_of(node("a", gpu=8), pod("p", "a", gpu=foreign)).free(), []
    for number, (gpus, seconds) in enumerate(holders):
        placements = free.fit(demand(pods(1, gpu=gpus)))
        free.take(placements)
        running.append(work(f"running-{number}", seconds, gpus, placements=placements))
    return {"running": running, "free": free}


def test_limits_hold_and_a_full_namespace_blocks_no_other():
    waiting = [work(f"{namespace}{at}", namespace=namespace, at=at) for at, namespace in enumerate("aaabbbc")]
    assert keys(waiting, [work("old", namespace="a")], Slots(5, 2)) == ["a0", "b3", "b4", "c6"]
    assert keys(waiting, [work("old")], Slots(1)) == []
    assert len(keys(waiting)) == 7


def test_one_study_of_an_unmeasured_group_goes_first_and_then_the_long_ones():
    new = [work(f"new{at}", 50, group="new", measured=False, at=at) for at in (2, 3)]
    waiting = [work("short", 10), work("long", 1000, at=1), *new]
    assert keys(waiting) == ["new2", "long", "new3", "short"]
    assert keys(waiting, [work("probe", group="new")])[0] == "long"


def test_work_that_needs_no_scarce_resource_gets_the_slot():
    waiting = [work("gpu", gpu=8), work("more", gpu=8), work("cpu", gpu=0, at=60)]
    assert keys(waiting, slots=Slots(1), **busy_node()) == ["cpu"]
    assert keys(waiting[1:], slots=Slots(1), **busy_node()) == ["more"]


def test_nothing_that_comes_late_enough_passes_a_waiting_study():
    favourite = work("favourite", 10**6, gpu=0, measured=False, at=HEAD_START + 1)
    waiting = [favourite, work("old", 1, gpu=8), work("rival", 1, gpu=8, at=2 * HEAD_START)]
    assert keys(waiting, slots=Slots(1), **busy_node()) == ["old"]


@pytest.mark.parametrize(
    ("later", "starts"),
    [
        (work("later", 90, gpu=2, at=HEAD_START), True),  # done before the capacity is needed
        (work("later", 110, gpu=2, at=HEAD_START), False),
        (work("later", 90, gpu=2, at=HEAD_START, measured=False), False),  # its length is only a guess
        (work("later", 9999, gpu=1, at=HEAD_START), True),  # it takes what would be left over
        (work("later", 9999, at=HEAD_START), True),  # it does not wait for capacity
    ],
)
def test_work_passes_a_blocked_study_only_if_it_does_not_delay_it(later, starts):
    assert keys([work("wide", gpu=7), later], **busy_node((4, 100))) == ["later"] * starts


def test_no_capacity_is_kept_for_a_study_that_other_peoples_pods_block():
    waiting = [work("wide", gpu=8), work("later", 9999, gpu=2, at=HEAD_START)]
    assert keys(waiting, **busy_node((2, 100), foreign=1)) == ["later"]


def test_a_study_between_two_trials_keeps_its_capacity():
    assert keys([work("next", gpu=4)], [work("running", gpu=6)], free=busy_node()["free"]) == []


def test_studies_of_one_pass_do_not_count_on_the_same_capacity():
    assert keys([work(str(at), gpu=3, at=at) for at in range(4)], **busy_node()) == ["0", "1"]


def test_an_estimate_is_corrected_by_the_first_trial_and_follows_a_lasting_change():
    correction = Correction().after(600, 30)
    assert correction.of(600) == pytest.approx(30)
    assert correction.of(1200) == pytest.approx(60)
    for seconds in [30] * 100 + [90] * 100:
        correction = correction.after(600, seconds)
    assert correction.of(600) == pytest.approx(90, rel=0.02)


@pytest.mark.parametrize(("slots", "seconds"), [(None, 10), (1, 22), (2, 12), (3, 10)])
def test_the_expected_end_counts_the_slots(slots, seconds):
    assert time_to_finish([10], [4, 4, 4], slots) == seconds
