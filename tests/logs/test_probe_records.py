import json
import random

import pytest

from kubectl_zentune.logs.probe.length import counts_in_files, total_steps
from kubectl_zentune.logs.probe.reader import ProbeReader
from kubectl_zentune.logs.probe.records import RecordSplitter
from kubectl_zentune.model.events import Progress
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.profile import Inspection, Loader, Option
from kubectl_zentune.probe.sitecustomize import MARKER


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
    ("options", "batches", "accumulation", "total"),
    [
        ({"epochs": 3}, 100, 1, 300),
        ({"trainer.num_epochs": 3, "warmup_epochs": 1, "log_steps": 5}, 100, 8, 39),
        ({"epochs": 3}, None, 1, None),
        ({"epochs": 3, "max_steps": 50}, 100, 1, 50),
        ({"epochs": 3, "max_steps": -1}, 100, 1, 300),
        ({"epochs": 3, "steps": 50}, 100, 1, None),
        ({"steps": 50}, None, 1, 50),
        ({"steps": 50}, 100, 4, None),
    ],
)
def test_a_scripts_length_comes_from_its_options_where_they_leave_no_doubt(
    options, batches, accumulation, total
):
    seen = Inspection(
        options={name: Option(value) for name, value in options.items()}, loader=Loader(batches=batches)
    )
    assert total_steps(seen, accumulation, {}) == total
    assert total_steps(seen, accumulation, {"epochs": 77}) == total


@pytest.mark.parametrize(
    ("files", "flags", "total"),
    [
        ([{"train.epochs": "40", "warmup.epochs": "1", "logging.steps": "5"}], {}, 4000),
        ([{"max_steps": "250", "num_epochs": None}], {}, 250),
        ([{"scheduler.max_steps": "250"}], {}, None),
        ([{"epochs": "40"}], {"train.epochs": "2"}, None),
        ([{"epochs": "40"}, {"epochs": "2"}], {}, None),
        ([{"epochs": "${base.epochs}"}], {}, None),
    ],
)
def test_without_such_an_option_the_length_comes_from_a_config_file(files, flags, total):
    view = ProgramView("train.py", flags, files={f"{n}.yaml": values for n, values in enumerate(files)})
    assert total_steps(Inspection(loader=Loader(batches=100)), 1, counts_in_files(view)) == total
