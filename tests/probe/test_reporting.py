"""How the probe's records reach the log: when that is full, from many ranks, and when the probe fails."""

import subprocess
import sys
from pathlib import Path

from kubectl_zentune import probe
from kubectl_zentune.probe.protocol import CODE_NAME, PIPES_VARIABLE
from tests.probe.running import probed_environment, reported, run_probed

FILLS_THE_LOG = """
import argparse, contextlib, os
from zentune_probe.loop import loop

filler = os.open("/proc/self/fd/2", os.O_WRONLY | os.O_NONBLOCK)
with contextlib.suppress(BlockingIOError):
    while True:
        os.write(filler, b"." * 63 + b"\\n")
parser = argparse.ArgumentParser()
for number in range(300):
    parser.add_argument(f"--option-{number}", default=number)
parser.parse_args([])
loop.backward()
loop.milestone("checkpoint", 1.0)
print("went on", flush=True)
"""


def test_a_full_log_neither_holds_the_program_up_nor_loses_a_one_off_record(tmp_path):
    env = probed_environment(tmp_path, {PIPES_VARIABLE: "/proc/self/fd/2"})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FILLS_THE_LOG], env=env, **pipes) as process:
        assert process.stdout.readline() == b"went on\n"
        seen = reported(process.stderr.read())
    assert (len(seen.inspection.options), seen.inspection.trains) == (300, True)
    assert seen.milestones == ["checkpoint"]


def test_a_forked_process_does_not_repeat_or_hide_its_parents_records(tmp_path):
    code = """
import os
from zentune_probe.loop import loop
loop.backward()
loop.milestone("epoch", 0)
if os.fork() == 0:
    loop.milestone("checkpoint", 0)
else:
    os.wait()
    loop.milestone("evaluation", 0)
"""
    seen = reported(run_probed(tmp_path, sys.executable, "-c", code).stderr)
    assert seen.milestones == ["epoch", "checkpoint", "evaluation"]


A_RANK = """
import sys
from zentune_probe.loop import loop
from zentune_probe.meters import gauges, progress

loop.find_ranks = lambda: (9, 512, 512)
gauges.readers["test"] = lambda _: {"peak_gpu_memory": 2 if second >= 300 else 1, "second": second}
gauges.clock = lambda: second
for second in range(600):
    loop.backward()
"""


def test_one_of_512_ranks_is_heard_early_then_seldom_and_at_once_with_news(tmp_path):
    records = reported(run_probed(tmp_path, sys.executable, "-c", A_RANK).stderr).records
    assert {record["kind"] for record in records} == {"gauges"}
    seconds = [record["values"]["second"] for record in records]
    assert len([second for second in seconds if second <= 10]) >= 4
    assert len(seconds) < 30 and 300 in seconds


def test_such_a_rank_tells_its_time_with_its_gauges_and_at_once_after_a_long_stall(tmp_path):
    code = A_RANK.replace("gauges, progress", "gauges, sampler").replace(
        "range(600)", "[*range(130), *range(150, 600)]"
    )
    records = reported(run_probed(tmp_path, sys.executable, "-c", code).stderr).records
    kinds = [record["kind"] for record in records]
    assert 10 < kinds.count("time") < kinds.count("gauges") < 30
    assert 150 in [record["values"]["second"] for record in records if record["kind"] == "gauges"]


def test_its_own_error_is_reported_once_by_module_and_line_and_the_program_goes_on(tmp_path):
    (tmp_path / "click").mkdir()
    (tmp_path / "click/core.py").write_text("class Command:\n    def invoke(self, context): return context")
    code = "from click.core import Command; print(sum(Command().invoke(1) for _ in range(100)))"
    (tmp_path / "click/__init__.py").touch()
    done = run_probed(tmp_path, sys.executable, "-c", code)
    seen = reported(done.stderr)
    assert (done.returncode, done.stdout, seen.text) == (0, b"100\n", b"")
    source = Path(probe.__file__).with_name("adapters").joinpath("options.py").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "command.params" in text)
    assert seen.errors == [
        f"adapters/options.py, line {line}: AttributeError: 'Command' object has no attribute 'params'"
    ]
    assert len(seen.records) == 2  # and its second copy


def test_an_error_does_not_quote_the_programs_data(tmp_path):
    code = "from zentune_probe.errors import guarded; guarded(int)('hunter22')"
    done = run_probed(tmp_path, sys.executable, "-c", code)
    assert b"hunter22" not in done.stderr
    assert reported(done.stderr).errors[0].endswith("ValueError")


def test_a_traceback_through_its_code_names_it(tmp_path):
    done = run_probed(
        tmp_path, sys.executable, "-c", "from zentune_probe.loop import loop; loop.drew(0, 0, 0, 0)"
    )
    assert f'File "/{CODE_NAME}/loop.py"'.encode() in done.stderr
