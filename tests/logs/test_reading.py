import json
import math
import random
import tracemalloc
from collections import Counter

import pytest

from kubectl_zentune.logs.counters.reader import CounterReader
from kubectl_zentune.logs.lines import MAX_LINE_BYTES
from kubectl_zentune.logs.metrics.user_regex import compile_pattern
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.logs.survey import Seen, survey_logs
from kubectl_zentune.measurement.series import Reducer
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.metric import meaning_of, speed_preference
from tests.support.paths import SHARED, needs_corpus

MEGATRON = (
    " iteration       20/    1000 | elapsed time per iteration (ms): 5388.2 | lm loss: 1.043210E+01 | "
    "loss scale: 1.0 | number of nan iterations:   0 |\n"
)
TITAN = "[rank2]:\x1b[31mstep: 10  \x1b[32mloss:  7.12  \x1b[34mtps: 6,104  \x1b[35mmfu: 35.74%\x1b[39m\n"
DEEPSPEED = (
    "[timer.py:260:stop] epoch=0/global_step=10, RunningAvgSamplesPerSec=181.4, CurrSamplesPerSec=183.2\n"
)
TIMM = (
    "Train: 0 [  50/1251 (  4%)]  Loss: 6.91 (6.92)  Time: 0.320s, 3200.00/s  (0.394s, 2598.98/s)\n"
    "Test: [   0/48]  Time: 1.2 (1.2)  Loss:  6.8 ( 6.8)  Acc@1:  0.1 ( 0.1)  Acc@5: 1.0 (1.0)\n"
)
KERAS = "".join(
    f"469/469 ━━━━ \x1b[1m4s\x1b[0m {t}/step - loss: 0.3 - val_loss: 0.9\n" for t in ("1s", "878ms", "950us")
)
MMENGINE = (
    "mmengine - INFO - Epoch(train)  [1][ 50/7330]  eta: 7:45:12  time: 0.31  data_time: 0.01\n"
    "mmengine - INFO - Epoch(val) [1][ 50/625]    eta: 0:00:40  time: 0.07  data_time: 0.002\n"
)
LIGHTNING = (
    "\rSanity Checking: 100%|██| 2/2 [00:00<00:00, 31.00it/s]"
    "\rEpoch 0:  12%|█▏ | 60/500 [00:07<00:51,  8.52it/s, v_num=0]"
    "\n\rValidation DataLoader 0: 50%|█ | 5/10 [00:01<00:01, 30.10it/s]\x1b[A\n"
)
YOLO = (
    "  Epoch  GPU_mem  box_loss  Size\n\r  1/100  2.45G  1.123  640: 100%|██| 8/8 [00:03<00:00,  2.41it/s]\n"
    "\r  Class  Images  mAP50  mAP50-95): 100%|██| 4/4 [00:01<00:00,  3.52it/s]\n  all  128  0.605  0.446\n"
)
LOSS_ON_A_BAR = "".join(
    f"\r{title}: 1/{total} [00:04<00:32, 4.00s/it, loss={loss}]"
    for title, total, loss in (("Epoch 0", 9, 0.9), ("Epoch 1", 8, 0.8))
)
COMPOSER = "[batch=10/100]:\n\t Train time/batch: 9\n\t Train loss/train/total: 9.8\n"
HOROVOD = "Iter #0: 312.4 img/sec per GPU\nTotal img/sec on 8 GPU(s): 2480.8 +-25.6\n"

NAMED = [
    ("loss=0.5 val_loss=9 loss_scale=8\nloss = -1.5e-3\n", "loss", [0.5, -0.0015]),
    ("Elapsed time: 5.31 seconds", "Elapsed time", [5.31]),
    ('{"loss": "0.25", "eval": {"loss": 9}}\n', "loss", [0.25]),
    ("{'eval_runtime': 12.4, 'train_runtime': 412.7}\n", "train_runtime", [412.7]),
    ("  train_runtime = 1 day, 2:06:52.77\n", "train_runtime", [94012.77]),
    ("real\t1m23.5s\n", "real", [83.5]),
    ("tok/sec: 1,303,843.21\n", "tok/sec", [1303843.21]),
    ("speed 1.2k tok/s, 150 tok/s/gpu\n", "tok/s", [1200]),
    ("loss=tensor(0.51, device='cuda:0')\n", "loss", [0.51]),
    ("Loss: 2\n", "loss", [2]),
    ("lm loss: 9\nloss: 2\n", "loss", [2]),
    ("top1: 0.1 top5: 0.5\n", "top5", [0.5]),
    ("version: 2.1.0\nversion: 2024-01-01\n", "version", []),
    ("comm 0x7fab12cd34 loss: 1\ncomm: 0xabcdefabcdef loss: 2\n", "loss", [1, 2]),
    ("comm 0x7fab12cd34 loss: 1\ncomm: 0xabcdefabcdef loss: 2\n", "comm", []),
    (LOSS_ON_A_BAR, "loss", [0.9, 0.8]),
    ("| step | loss |\n|---|---|\n| 1 | 0.9 |\n| 2 | 0.8 |\n", "loss", [0.9, 0.8]),
    ("step,loss\n1,0.9\n2,0.8\n", "loss", [0.9, 0.8]),
    ("\r 1/9 [00:04<00:32,  4.00s/it]\r 2/9 [00:05<00:09,  1.25it/s]", "it/s", [0.25, 1.25]),
    ("\r 1/9 [00:04<00:32,  4.00s/it]\r 2/9 [00:05<00:09,  1.25it/s]", "s/it", [4, 0.8]),
    (b"\xff\xfe loss: 1 \xc3\n\x00loss: 2\r\n", "loss", [1, 2]),
    (MEGATRON, "elapsed time per iteration", [5388.2]),
    (MEGATRON, "loss", [10.4321]),
    (TITAN, "tps", [6104]),
    (DEEPSPEED, "CurrSamplesPerSec", [183.2]),
    (TIMM, "Time", [0.32]),
    (TIMM, "/s", [3200]),
    (TIMM, "Acc@5", [1]),
    (KERAS, "ms/step", [1000, 878, 0.95]),
    (KERAS, "s/step", [1, 0.878, 0.00095]),
    (MMENGINE, "time", [0.31]),
    (LIGHTNING, "it/s", [8.52]),
    (YOLO, "box_loss", [1.123]),
    (YOLO, "mAP50", [0.605]),
    (YOLO, "it/s", [2.41]),
]


def read(log, *arguments, chunk=1 << 20, **options):
    data = log if isinstance(log, bytes) else log.encode()
    reader = LogReader(*arguments, **options)
    return [
        each for at in range(0, len(data), chunk) for each in reader.feed(data[at : at + chunk])
    ] + reader.close()


def in_a_trial(lines, seconds=0, chunk=4093, **options):
    log, readings = "".join(lines).encode(), []
    reader = LogReader(counters=CounterReader("job", "pod"), **options)
    for start in range(0, len(log), chunk):
        readings += reader.feed(log[start : start + chunk], seconds * start / len(log))
    return readings + reader.close()


def values(*arguments, **options):
    return [reading.value for reading in read(*arguments, **options)]


@pytest.mark.parametrize(
    ("log", "name", "expected"), NAMED, ids=[f"{i}-{case[1]}" for i, case in enumerate(NAMED)]
)
def test_a_metric_is_found_by_its_printed_name_however_the_log_is_cut(log, name, expected):
    assert values(log, name) == values(log, name, chunk=1) == expected


@pytest.mark.parametrize(
    ("log", "best"),
    [
        (MEGATRON, "elapsed time per iteration"),
        (TITAN, "tps"),
        (DEEPSPEED, "CurrSamplesPerSec"),
        (TIMM, "Time"),
        (KERAS, "ms/step"),
        (MMENGINE, "time"),
        (LIGHTNING, "it/s"),
        (HOROVOD, "img/sec"),
        (COMPOSER, None),
        ("time: 1736510401.2 loss: 3\n", None),
        ("Test: [1/20] time: 0.3\n", None),
        ("step 1 data wait: 12.0 ms/step, loader 900 samples/s\n", None),
        ("[dataloader] time: 0.02\ndata: batch_time=0.02\nstep time (fetch): 0.02\n", None),
        ("step 1 dl_time=0.02 batch_load_time=0.02 took 12.0 ms/step\n", "ms/step"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_speed_that_is_picked_unasked_is_the_training_speed(log, best):
    names = {reading.name for reading in in_a_trial([log]) if meaning_of(reading.name).is_running_speed}
    assert min(names, key=speed_preference, default=None) == best
    assert "Total img/sec on" not in names


@pytest.mark.parametrize(
    "log", [MEGATRON, TITAN, DEEPSPEED, TIMM, KERAS, MMENGINE, LIGHTNING], ids=lambda log: log[:20]
)
def test_a_discovered_name_reads_the_same_series(log):
    found = read(log)
    assert found
    for name in {reading.name for reading in found}:
        assert values(log, name) == [reading.value for reading in found if reading.name == name], name


def test_a_reading_carries_its_rank_and_its_bars_count_and_clock():
    assert [each.rank for each in read(TITAN * 2, "tps")] == [2] * 2
    assert [(each.step, each.elapsed) for each in read(LIGHTNING, "it/s")] == [(60, 7)]


@pytest.mark.parametrize(
    "line",
    [
        "[W309 08:15:09.503 socket.cpp:200] [c10d] The client's hostname cannot be retrieved. err=-3",
        "[rank1]:[W socket.cpp:464] [c10d] The server socket cannot be initialized (errno: 97).",
        "W0309 08:15:09.503000 71 torch/distributed/run.py:793] Setting threads=1",
        "2026-03-09 08:15:09.503: I tensorflow/core/device.cc:1929] Created device, memory: 30.5",
        "worker-0:41:97 [0] NCCL INFO Init timings: total 0.25 (kernels 0.12)",
        "/lib/loader.py:617: UserWarning: Consider num_workers=7",
    ],
)
def test_a_librarys_own_line_has_no_metric_and_spoils_no_bar_that_it_is_glued_to(line):
    assert read(line) == []
    bar = "Epoch 0: 1/9 [00:04<00:32, 4.00it/s, loss=0.5]"
    assert [each[:2] for each in read(bar + line)] == [each[:2] for each in read(bar)] != []


@pytest.mark.parametrize("log", [MEGATRON, TIMM, MMENGINE, "step,loss\n1,0.9\n2,0.8\n", "loss=1\n"], ids=len)
@pytest.mark.parametrize("form", ["\ufeff{}", "\x1b[1;32m{}\x1b[0m", "\x1b[38:5:2m{}"], ids=range(3))
def test_a_byte_order_mark_colours_and_windows_line_ends_change_nothing(log, form):
    assert read(form.format(log.replace("\n", "\r\n")), chunk=2) == read(log)


def test_a_trial_reads_a_usual_log_in_full():
    readings = in_a_trial((f"step {step} loss={step}.5\n" for step in range(5000)), seconds=60)
    assert [each.value for each in readings if each.name == "loss"] == [step + 0.5 for step in range(5000)]


def test_a_flood_keeps_its_ends_and_no_number_is_cut():
    count, padding = 30_000, "." * 80
    readings = in_a_trial((f"{padding} loss={10**9 + step}\n" for step in range(count)), seconds=10)
    values = [each.value - 10**9 for each in readings]
    assert (values[0], values[-1]) == (0, count - 1)
    assert values == sorted(values) and len(values) < count / 2


def test_a_flood_loses_no_rare_line_and_no_value_that_is_sought():
    flood = [f"a={step} b={step} c={step}\n" for step in range(9000)]
    readings = in_a_trial([*flood, "train_runtime=3\n", *flood], name="a", guarded=["b"])
    counts = Counter(each.name for each in readings)
    assert (counts["a"], counts["b"], counts["train_runtime"]) == (18_000, 18_000, 1)
    assert counts["c"] < 9000


@needs_corpus
def test_every_corpus_log_reads_exactly():
    for case in json.loads((SHARED / "corpus/logs.json").read_text()):
        name, readings = case["metric_name"], []
        found = survey_logs([[case["log"].encode()]], name, on_readings=readings.extend)
        if name:
            assert [reading.value for reading in readings] == case["values"], case["name"]
        assert [failure.reason for failure in found.failures] == [case["failure"]] * bool(case["failure"])


@pytest.mark.parametrize(
    ("log", "regex", "expected"),
    [
        ("Final Loss: 0.25\nLoss: 9\n", r"Final Loss: ([0-9.]+)", [0.25]),
        ("FINAL loss 2\n", r"(?i)final loss (\d+)", [2]),
        ("a 1\nb 2\n", r"a 9|b (\d+)", [2]),
        ("los 1\nloss 2\n", r"loss? (\d+)", [1, 2]),
        ("rank 0 v=1\nrank 1 v=2\nrank 0 v=3\n", r"rank 0 v=(\d+)", [1, 3]),
        ("v=17\nv=92\n", r"v=([1-5]\d)", [17]),
        ("é \x1b[1mt=0:01:30\x1b[0m, n=1,200\n", r"[tn]=(\S+?)(?:, |$)", [90, 1200]),
        ("loss=1\nloss=inf\n", r"loss=([\d.]+)", [1, math.inf]),
        ("0xabcdef01 v=1\n0xabcdee01 v=2\n", r"def\d+ v=(\d+)", [1]),
        ("loss=abc\n", r"loss=(\w+)", []),
    ],
)
def test_a_regex_reads_what_its_group_holds(log, regex, expected):
    assert values(log * 2, "value", regex) == expected * 2


@pytest.mark.parametrize(
    ("regex", "problem"),
    [
        ("loss", "0 groups"),
        ("(a)(b)", "2 groups"),
        ("(a", "not valid"),
        ("(a)" + "b" * 1000, "limit of 1000"),
    ],
    ids=range(4),
)
def test_a_bad_regex_is_refused(regex, problem):
    with pytest.raises(InputError, match=problem):
        compile_pattern(regex)


def test_a_regex_that_would_take_long_to_compile_is_refused():
    with pytest.raises(InputError, match="repeats past the limit"):
        compile_pattern("((?:(?:a{999}){999}){999})")


def test_a_regex_that_backtracks_without_end_is_stopped():
    with pytest.raises(ZentuneError, match="time limit"):
        read("a" * 80 + "!\n", "value", r"^((?:a|aa)+)$")


def test_a_long_line_is_cut_and_no_number_is_split():
    split = "x" * (MAX_LINE_BYTES - len(" loss=12")) + " loss=1234"
    assert values(f"loss=1 {'x' * 3 * MAX_LINE_BYTES} loss=2\n{split}\nloss=3\n", "loss") == [1, 3]


@pytest.mark.parametrize("end", [b"\n", b""])
def test_memory_does_not_grow_with_the_log(end):
    def peak(chunks):
        rng, reader = random.Random(0), LogReader("loss")
        tracemalloc.start()
        for _ in range(chunks):
            reader.feed(
                b"".join(rng.randbytes(500).hex().encode() + end for _ in range(100)) + b" loss=1" + end
            )
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(120) < 1.2 * peak(30)


@pytest.mark.parametrize(
    ("how", "expected"), [("first", 4), ("last", 2), ("min", 1), ("max", 9), ("mean", 4), ("median", 3)]
)
def test_a_reduction_skips_what_is_not_finite_unless_the_series_ends_so(how, expected):
    reducer = Reducer(how)
    for value in values("x=4\nx=nan\nx=1\nx=-inf\nx=9\nx=2\n", "x"):
        reducer.add(value)
    assert reducer.value == pytest.approx(expected)
    reducer.add(math.inf)
    assert math.isnan(reducer.value)


def test_each_series_comes_from_the_first_pod_that_prints_it():
    found = survey_logs([[b"a=1\n"], [b"a=2 b=3\n", b"b=4\n"], [b"b=5\n"]])
    assert found.series == {"a": Seen(1, 1, 1), "b": Seen(3, 4, 2)}
