import json
import random

import pytest

from kubectl_zentune.logs.probe.reader import ProbeReader
from kubectl_zentune.logs.probe.records import RecordSplitter
from kubectl_zentune.model.events import Inspected, Milestone, ProbeFailed, Progress, Sample
from kubectl_zentune.model.profile import Option
from kubectl_zentune.probe.protocol import MARKER, VERSION


@pytest.mark.parametrize("seed", range(20))
def test_cutting_the_records_out_gives_back_the_programs_own_bytes(seed):
    rng = random.Random(seed)
    texts = [
        rng.choice([b"loss=1\n", b"\r 5%|#| 5/99", b"\x1e", b"\x1ezen", b"", b"\xff\n"]) for _ in range(50)
    ]
    records = [b'{"n":%d}' % number for number in range(49)]
    log = b"".join(text + MARKER + record + b"\n" for text, record in zip(texts, records, strict=False))
    log += texts[-1] + rng.choice([b"", MARKER + b'{"cut'])
    splitter, size = RecordSplitter(), rng.choice([1, 7, 100])
    parts = [splitter.feed(log[start : start + size]) for start in range(0, len(log), size)]
    parts = [*filter(None, parts), splitter.close()]
    assert b"".join(part.text for part in parts) == b"".join(texts)
    assert [record for part in parts for record in part.records][:49] == records


def record(kind, sender="a", clock=0, **fields):
    return json.dumps(
        {"v": VERSION, "kind": kind, "sender": sender, "clock": clock, "ago": 0, **fields}
    ).encode()


def events_of(kind, *lines):
    reader = ProbeReader("job", "worker-0")
    return [event for line in lines for event in reader.read(line, 5.0) if isinstance(event, kind)]


def values_of(name, *lines):
    return [each.reading.value for each in events_of(Sample, *lines) if each.reading.name == name]


@pytest.mark.parametrize("seed", range(20))
def test_a_one_off_record_is_read_once_and_in_order_if_either_copy_arrives(seed):
    rng = random.Random(seed)
    lines = [record("milestone", number=number, name="epoch", seconds=number) for number in range(1, 30)]
    torn = [rng.choice(["first", "second", None]) for _ in lines]
    heard = [
        line[:9] if which == copy else line
        for copy in ("first", "second")
        for line, which in zip(lines, torn, strict=True)
    ]
    assert [each.seconds for each in events_of(Milestone, *heard)] == list(range(1, 30))


def test_a_record_that_is_lost_twice_does_not_hold_back_the_rest():
    lines = [record("milestone", number=number, name="epoch", seconds=number) for number in (1, 3, 4)]
    assert [each.seconds for each in events_of(Milestone, *lines, *lines)] == [1, 3, 4]


def test_each_ranks_gauges_count_and_a_sound_rank_hides_no_other():
    def gauges(clock):
        ranks = {"a": (0.07, 1.0, 10), "b": (0.9, float("nan"), 30), "c": (0.1, 1.0, 20)}
        for sender, (share, loss, peak) in ranks.items():
            values = {"loss": loss, "peak_gpu_memory": peak, "gpu_memory": 80}
            yield record("gauges", sender, clock, wait=share * clock, values=values)

    lines = [line for clock in range(4) for line in gauges(clock)]
    last = [values_of(name, *lines)[-1] for name in ("input_wait", "not_finite", "peak_gpu_memory")]
    assert last == pytest.approx([0.9, 4, 30])


def test_what_a_trainer_logs_by_a_gauges_name_is_not_that_gauge():
    line = record("gauges", wait=0, values={"logged:peak_gpu_memory": 41, "logged:val_loss": 2})
    assert (values_of("peak_gpu_memory", line), values_of("val_loss", line)) == ([], [2])


def test_a_program_that_has_ended_does_not_speak_for_the_next():
    first = [record("gauges", "a", clock, wait=clock, values={}, is_last=clock == 1) for clock in (0, 1)]
    second = [record("gauges", "b", clock, wait=0, values={}) for clock in (2, 3)]
    assert values_of("input_wait", *first, *second) == [1, 0]


def test_the_same_error_from_each_rank_is_told_once():
    lines = [record("error", rank, number=1, module="loop.py", line=7, exception="KeyError") for rank in "ab"]
    assert [each.message for each in events_of(ProbeFailed, *lines)] == ["loop.py, line 7: KeyError"]


def test_the_records_of_the_release_before_are_read():
    lines = [
        b'{"kind":"settings","pid":7,"clock":1,"group":"general","values":{"torch":"2.1"}}',
        b'{"kind":"settings","pid":7,"clock":1,"group":"general","values":{"variables":{"A":"1"}}}',
        b'{"kind":"settings","pid":7,"clock":1,"group":"options","values":{"n":[3,"--n",false]}}',
        b'{"kind":"inspected","pid":7,"clock":1}',
        b'{"kind":"gauges","pid":7,"clock":2,"values":{"loss":NaN}}',
        b'{"kind":"milestone","pid":7,"clock":3,"name":"checkpoint","seconds":2}',
    ]
    [inspected] = events_of(Inspected, *lines)
    seen = inspected.inspection
    assert (seen.trains, seen.variables, seen.options) == (True, {"A": "1"}, {"n": Option(3, "--n")})
    assert values_of("not_finite", *lines) == [1]
    assert [(each.at, each.kind) for each in events_of(Milestone, *lines)] == [(7, "checkpoint")]


def test_the_records_of_a_later_release_are_not_guessed_at():
    line = record("milestone", name="epoch", seconds=1, v=VERSION + 1)
    assert [type(each) for each in events_of(object, line, line)] == [ProbeFailed]


def progress(pid, clock, steps, kind="progress"):
    counts = {"steps": steps, "samples": 8 * steps, "batches": steps, "total_steps": None, "skipped": 0}
    return json.dumps({"kind": kind, "pid": pid, "clock": clock, "ago": 0, "wait": None, **counts}).encode()


def steps_of(*lines):
    reader = ProbeReader("job", "worker-0")
    events = [event for line in lines for event in reader.read(line, 5.0)]
    return [(each.at, each.steps, each.samples) for each in events if isinstance(each, Progress)]


def test_steps_are_timed_by_the_pods_clock_and_not_by_their_arrival():
    assert steps_of(progress(1, 100, 1), progress(1, 102, 9)) == [(5, 1, 8), (7, 9, 72)]


def test_a_second_program_counts_on_from_the_first_and_one_beside_it_is_ignored():
    lines = [progress(1, 0, 4), progress(2, 1, 50), progress(1, 2, 5, "finished"), progress(3, 3, 2)]
    assert [steps for _, steps, _ in steps_of(*lines)] == [4, 5, 7]


@pytest.mark.parametrize(
    "line", [b"", b'{"kind":"prog', b"[]", b'{"kind":"progress","clock":1}', b"[" * 3000]
)
def test_a_torn_record_is_passed_over(line):
    assert steps_of(line, progress(1, 1, 1)) == [(5, 1, 8)]


@pytest.mark.parametrize(
    ("looped", "batches", "total"),
    [
        ([None, 300], [1, 2, 3, 4], 300),
        ([None, 320], [9, 17, 25, 33], 40),  # its loader is one batch ahead
        ([50, 300], [1, 2, 3, 4], 50),
        ([500, 300], [4, 8, 12, 16], 75),
        ([None, 106], [1, 2, 4, 6], 54),  # its accumulation grows
        ([None, None], [1, 2, 3, 4], None),
        ([3, None], [1, 2, 3, 4], None),  # it has gone past that
    ],
)
def test_a_run_ends_at_the_first_limit_of_its_loops(looped, batches, total):
    counts = {"samples": None, "total_steps": None, "skipped": 0, "looped": looped}
    lines = [
        record("progress", clock=n, steps=n, batches=each, **counts) for n, each in enumerate(batches, 1)
    ]
    assert events_of(Progress, *lines)[-1].total_steps == total
