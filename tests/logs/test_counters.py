"""Training's progress, from the counters in a log."""

import random

import pytest

from kubectl_zentune.logs.counters.reader import CounterReader
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.events import Milestone, Progress, Sample


def read(lines, kind=Progress, seconds=1.0):
    counters, events = CounterReader("job", "pod"), []
    reader = LogReader(counters=counters)
    for index, line in enumerate(lines):
        reader.feed(f"{line}\n".encode(), index * seconds)
        events += counters.take()
    return [event for event in events if isinstance(event, kind)]


def bar(title, count, total, tail="", clock=1):
    return f"\r{title} 10%|#  | {count}/{total} [00:{clock:02}<00:09, 4.00it/s{tail}]"


def epochs(form, count=2, steps=(10, 20, 30)):
    return [form.format(e=epoch, s=step) for epoch in range(1, count + 1) for step in steps]


# lines: the last progress's steps, total_steps and epoch_steps
FORMS = {
    "step": (epochs("step {s} loss=1.0", 1), (30, None, None)),
    "step of": (epochs("iteration {s}/ 400 | lm loss: 1.0", 1), (30, 400, None)),
    "coloured": (epochs("[rank2]:\x1b[31mstep: {s}  \x1b[32mloss: 7.1", 1), (30, None, None)),
    "restarts": (epochs("epoch {e}, step {s}, loss 1.0"), (60, None, None)),
    "from zero": (epochs("epoch {e}, step {s}, loss 1.0", steps=(0, 10, 20)), (50, None, None)),
    "one line an epoch": (epochs("epoch {e} step {s} loss=1.0", 3, (8,)), (24, None, None)),
    "epoch's total": (epochs("Epoch: [{e}][{s}/35]\tLoss 1.0"), (65, None, 35)),
    "both totals": (epochs("Epoch [{e}/5], Step [{s}/35], Loss: 1.0"), (65, 175, 35)),
    "both, unlabelled": (epochs("Epoch [{e}/5] [{s}/35] loss: 1.0"), (65, 175, 35)),
    "global step": ([f"epoch {s // 20} step {s}/90 loss 1.0" for s in (10, 20, 30)], (30, 90, None)),
    "keras": (["Epoch 1/3", *epochs("{s}/60 ━━━ 7s 125ms/step - loss: 2.3", 1)], (30, 180, 60)),
    "fraction": ([f"{{'loss': 1.0, 'epoch': {e}}}" for e in (0.1, 0.1, 0.25)], (0.25, None, 1)),
    "ranks": ([f"step {s} loss=1.0" for s in (10, 10, 20, 30, 20, 30)], (30, None, None)),
    "settings first": (["step: 500", *epochs("step {s} loss=1.0", 1)], (30, None, None)),
    "validation": ([*epochs("step {s} loss=1.0", 1), "Test: [5/20]\tLoss 1.0"], (30, None, None)),
    "epoch's summary": (epochs("[epoch {e}/9] train loss: 0.8 | eval loss: 0.9", 3, (1,)), (3, 9, 1)),
    "summary, dotted": (epochs("Epoch: 0{e} | Train Loss: 0.8 | Val. Loss: 0.9", 3, (1,)), (3, None, 1)),
    "summary, untitled": (epochs("Epoch {e} - loss 0.8 | val acc 0.9", 3, (1,)), (3, None, 1)),
    "bar": ([bar("Epoch 0:", n, 50) for n in (1, 2, 3)], (3, None, 50)),
    "other bars": (
        [bar("Sorting:", 90, 99), bar("Steps:", 1, 50), bar("Steps:", 2, 50), bar("", 7, 8)],
        (2, 50, None),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_counter_adds_up_over_epochs_and_knows_what_its_total_is_of(name):
    lines, expected = FORMS[name]
    last = read(lines)[-1]
    assert (last.steps, last.total_steps, last.epoch_steps, last.is_training) == (*expected, True)


def printed(form, count=30, stride=10, seconds=3.0, seed=0):
    rng = random.Random(seed)
    lines = [
        form.format(
            s=stride * n,
            since=stride * n - stride + 1,
            t=round(seconds * n),
            unix=1_800_000_000 + round(seconds * n),
            tokens=4096 * stride * n,
            any=rng.randrange(64),
            loss=round(rng.uniform(1, 3), 3),
        )
        for n in range(1, count + 1)
    ]
    return read(lines, seconds=seconds)


COUNTERS = {
    "update {s}/8000": 8000,
    "[{s}/8000]": 8000,
    "[{s}/8000] loss {loss}": 8000,
    "Step {s:,} of 8,000 | loss {loss}": 8000,
    "Schritt {s}/8000": 8000,
    "it {s}": None,
    "update {s} elapsed time {t} tokens per second {any}": None,
    "1epoch:train:{s}batch": None,
    "2026-01-02 10:00:01,120 (trainer:732) INFO: 1epoch:train:{since}-{s}batch: loss={loss}": None,
    "wall={t} tokens={tokens} num_updates={s} loss={loss}": None,
    "Zeit {t} Schritt {s} Verlust {loss}": None,
    "第{s}步 损失\uff1a{loss}": None,
    "{unix} mem {tokens}MB len {any} n {s} loss {loss}": None,
    "#{s} loss={loss} correct {any}/64": None,
    "I0309 08:15:02.791753 1401460 writer.py:48] [{s}] loss={loss}": None,
}


@pytest.mark.parametrize("form", COUNTERS)
def test_a_number_that_rises_steadily_counts_whatever_it_is_called_and_however_fast(form):
    slow, fast = printed(form), printed(form, seconds=0.5, seed=1)
    assert [(each.at, each.steps) for each in slow] == [(3 * n, 10 * n + 10) for n in range(30)]
    assert {(each.counter, each.total_steps) for each in slow + fast} == {(slow[0].counter, COUNTERS[form])}


@pytest.mark.parametrize(
    "form",
    [
        "loss={loss} tokens={tokens}",
        "loss={loss} elapsed={t} t={t}s mem={tokens}",
        "{unix} Zeit {t} loss={loss}",
        "lr=3e-{s} loss={loss}",
        "worker {s} loss={loss}",
        "processed {tokens} rows",
        "processed {tokens} tokens loss {loss}",
        "Downloading file {s}/8000",
        "[{s}/8000] Building CXX object a.o",
        "Waiting for the master, attempt {s}/8000",
        "val batch {s}/8000 loss {loss}",
    ],
)
def test_a_time_an_amount_or_the_count_of_other_work_is_no_counter(form):
    assert printed(form) == []


def test_a_number_that_goes_up_and_down_is_no_counter():
    assert not any(printed("loss {loss} length {any}", count=100, seed=seed) for seed in range(50))


def test_a_counter_that_is_printed_by_the_clock_has_strides_that_are_only_alike():
    assert read([f"update {step} loss 1.0" for step in (37, 75, 110, 151)])[-1].steps == 151


def test_the_inner_count_leads_and_a_rank_does_not():
    steps = [(lap, step) for lap in (1, 2, 3) for step in range(1, 9)]
    lines = [f"[{rank}] Runde {lap} Schritt {step} Verlust 0.5" for lap, step in steps for rank in range(4)]
    assert read(lines, seconds=0.01)[-1].steps == 24


def test_a_count_of_rare_events_does_not_replace_the_epochs_fraction():
    last = read([f"loss 1.0 epoch {n / 100} retries {n // 10}" for n in range(1, 100)])[-1]
    assert (last.steps, last.epoch_steps) == (0.99, 1)


def test_a_full_bar_that_takes_the_next_epochs_title_has_done_no_more():
    shown = [(0, 10), (0, 20), (1, 20), (1, 0), (1, 10)]  # as Lightning's does
    assert read([bar(f"Epoch {epoch}:", count, 20) for epoch, count in shown])[-1].steps == 30


@pytest.mark.parametrize("title", ["Validation:", "Dropping long rows:", "Processed prompts:", "Map:"])
def test_a_bar_with_some_other_title_is_never_training(title):
    assert read([bar(title, count, 50) for count in range(1, 20)]) == []


@pytest.mark.parametrize("form", ["Epoch {e} Validation: loss 0.1", "Epoch {e} loss 0.1 (validation)"])
def test_an_evaluations_own_line_counts_no_epoch(form):
    assert read(epochs(form, 3, (1,))) == []


def test_a_bar_with_no_title_is_training_once_a_loss_is_printed_beside_it():
    seen = read([bar("", 1, 9), bar("", 9, 9), bar("", 1, 50), "{'loss': 2.0, 'epoch': 0.1}", bar("", 2, 50)])
    assert [(each.steps, each.is_training) for each in seen] == [
        (1, False),
        (9, False),
        (1, False),
        (2, True),
    ]
    assert seen[1].counter != seen[2].counter == seen[3].counter


def test_a_bar_that_arrives_in_one_burst_is_timed_by_its_own_clock():
    burst = "".join(bar("Steps:", count, 99, clock=count // 2) for count in range(1, 21)) + "\n"
    seen = read(["", burst], seconds=100)
    assert len(seen) > 5
    assert all(each.at == pytest.approx(90 + each.steps / 2, abs=0.5) for each in seen)


def test_an_evaluation_or_a_checkpoint_counts_once_training_has_gone_on():
    lines = [
        "eval_steps: 5",
        *epochs("step {s} loss=1", 1),
        "eval_loss=1.0",
        "step 40 loss=1",
        "Saving model",
    ]
    assert [each.kind for each in read(lines, Milestone)] == ["evaluation"]
    assert [each.kind for each in read([*lines, "step 50 loss=1"], Milestone)] == ["evaluation", "checkpoint"]
    assert all(each.is_printed for each in read(lines, Milestone))


def test_skipped_steps_are_counted_by_their_cause():
    lines = ["CUDA out of memory; skipping batch", "OVERFLOW! Rank 0 Skipping step.", "OOM, skip it"]
    counts = {each.reading.name: each.reading.value for each in read(lines, Sample)}
    assert counts == {"skipped_for_memory": 2, "skipped_steps": 1}
