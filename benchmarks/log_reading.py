"""How fast logs are read, and whether memory grows with their size.

    python -m benchmarks.log_reading [--large-mb 1000]

Each log is made in memory and goes through the reader that trials use, in a process of its own.
Speeds are per second of CPU time. Finding every metric, as the `metrics` verb does, has no target.
The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import random
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from kubectl_zentune.logs.counters.reader import CounterReader
from kubectl_zentune.logs.reader import LogReader

MIN_MB_PER_SECOND = 30
MAX_MEMORY_RATIO = 1.1
SMALL_MB = 10
SPEED_MB = 50
CHUNK_BYTES = 64 * 1024
MODES = ("by name", "in a trial", "by regex", "all")

Line = Callable[[random.Random, int], str]


def megatron(rng: random.Random, step: int) -> str:
    return (
        f" [2025-01-10 12:00:{step % 60:02}] iteration {step:8}/ 9000000 | "
        f"consumed samples: {step * 256:12} | elapsed time per iteration (ms): {rng.gauss(5400, 50):.1f} | "
        f"learning rate: {rng.random() / 1e4:.6E} | global batch size:   256 | "
        f"lm loss: {rng.uniform(2, 11):.6E} | grad norm: {rng.random() * 20:.3f} |\n"
    )


def hugging_face(rng: random.Random, step: int) -> str:
    loss, norm, rate = round(rng.uniform(1, 3), 4), rng.random() * 3, rng.random() / 1e4
    return f"{ {'loss': loss, 'grad_norm': norm, 'learning_rate': rate, 'epoch': round(step / 1e4, 2)} }\n"


def torchtitan(rng: random.Random, step: int) -> str:
    return (
        f"[rank0]:[titan] 2025-06-01 10:00:00,{step % 1000:03} - root - INFO - \x1b[31mstep: {step}  "
        f"\x1b[32mloss: {rng.uniform(2, 9):7.4f}  \x1b[33mmemory: 49.58GiB(52.19%)  "
        f"\x1b[34mtps: {rng.randint(5900, 6300):,}  \x1b[35mmfu: {rng.uniform(34, 36):.2f}%\x1b[39m\n"
    )


def progress_bar(rng: random.Random, step: int) -> str:
    done = step % 5000
    bar, clock = "█" * (done // 500), f"{done // 600:02}:{done // 10 % 60:02}"
    rate = f"{rng.gauss(9.5, 0.3):5.2f}it/s, v_num=0, train_loss={rng.random():.3f}"
    return f"\rEpoch {step // 5000}: {done // 50:3}%|{bar:10}| {done}/5000 [{clock}<08:12, {rate}]"


def chatter(rng: random.Random, step: int) -> str:
    """No two lines are alike, and one in fifty has the metric."""
    if step % 50 == 0:
        return f"step {step} samples/s: {rng.gauss(900, 9):.1f}\n"
    comm, name = rng.getrandbits(48), rng.getrandbits(64)
    return f"worker-0:41:97 [0] NCCL INFO comm 0x{comm:x} commId 0x{name:x} - Init COMPLETE\n"


def short_lines(rng: random.Random, step: int) -> str:
    return f"step={step} loss={rng.random():.4f} samples/s={rng.gauss(900, 9):.1f}\n"


def no_line_ends(rng: random.Random, step: int) -> str:
    return "." * 100


LOGS: dict[str, tuple[Line, str]] = {
    "Megatron": (megatron, "elapsed time per iteration"),
    "Hugging Face": (hugging_face, "loss"),
    "torchtitan, coloured": (torchtitan, "tps"),
    "progress bar": (progress_bar, "it/s"),
    "NCCL chatter": (chatter, "samples/s"),
    "short lines": (short_lines, "samples/s"),
    "one endless line": (no_line_ends, "loss"),
}


def read(log: str, megabytes: int, mode: str) -> tuple[float, float]:
    """MB a second, and the peak memory in MB."""
    line, name = LOGS[log]
    pattern = r"([\d.]+)it/s" if name == "it/s" else rf"{name}\D{{1,9}}([\d.,]+)"
    regex = pattern if mode == "by regex" else None
    counters = CounterReader("job", "pod")
    reader = LogReader(counters=counters if mode == "in a trial" else None)
    if mode in ("by name", "by regex"):
        reader = LogReader(name, regex)
    rng, step, seconds, size = random.Random(0), 0, 0.0, 0
    while size < megabytes * 1e6:
        block = "".join(line(rng, step + offset) for offset in range(2000)).encode()
        step, size, began = step + 2000, size + len(block), time.process_time()
        for start in range(0, len(block), CHUNK_BYTES):
            reader.feed(block[start : start + CHUNK_BYTES])
            counters.take()
        seconds += time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return size / 1e6 / seconds, peak


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure log reading.")
    parser.add_argument("--large-mb", type=int, default=1000)
    large = parser.parse_args().large_mb
    missed = False
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print(f"{'MB/s':24}" + "".join(f"{mode:>10}" for mode in MODES))
        for log in LOGS:
            speeds = [pool.submit(read, log, SPEED_MB, mode).result()[0] for mode in MODES]
            print(f"{log:24}" + "".join(f"{speed:10.0f}" for speed in speeds), flush=True)
            missed |= min(speeds[:-1]) < MIN_MB_PER_SECOND
        print(f"\n{'Peak memory, MB':24}{SMALL_MB:7} MB{large:7} MB{'ratio':>10}")
        for log in ("Megatron", "NCCL chatter", "one endless line"):
            small, big = (pool.submit(read, log, size, "by name").result()[1] for size in (SMALL_MB, large))
            print(f"{log:24}{small:10.1f}{big:10.1f}{big / small:10.2f}", flush=True)
            missed |= big / small > MAX_MEMORY_RATIO
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
