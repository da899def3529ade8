import pytest

from kubectl_zentune.logs.diagnosis import diagnose, root_cause
from kubectl_zentune.logs.failures import patterns
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.events import Failure

STEPS = "".join(f"step {step} loss=0.5\n" for step in range(3))
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    main()\n'
LAUNCHER = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n  exitcode  : 1 (pid: 7)\n"
GPU = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"


def read(log):
    reader = LogReader("loss")
    reader.feed(log.encode())
    reader.close()
    return reader


def reason(log, code, oom_killed=False):
    failure = diagnose(read(log), code, oom_killed)
    return failure and failure.reason


@pytest.mark.parametrize("code", [1, 0], ids=["exit-1", "behind-tee"])
@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (TRACEBACK + GPU + LAUNCHER, "oom-gpu"),
        ("[rank3]: RuntimeError: HIP out of memory\n", "oom-gpu"),
        ("cublas status CUBLAS_STATUS_ALLOC_FAILED\n", "oom-gpu"),
        ("OOM when allocating tensor with shape[8]\n", "oom-gpu"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.\n", "oom-cpu"),
        ("run.sh: line 3:    41 Killed                  python train.py\n", "oom-cpu"),
        ("  what():  std::bad_alloc\n", "oom-cpu"),
        ("fork: Cannot allocate memory\n", "oom-cpu"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error.\n", "shm"),
        (
            "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x\nncclSystemError: failed\n",
            "shm",
        ),
        ("[E ProcessGroupNCCL.cpp:475] Watchdog caught collective operation timeout\n", "nccl"),
        ("NCCL communicator was aborted on rank 1\n", "nccl"),
        ("train.py: error: unrecognized arguments: --workers 4\n" + LAUNCHER, "bad-flag"),
        ("Could not override 'trainer.x'.\n", "bad-flag"),
        ("Key 'x' is not in struct\n", "bad-flag"),
        ("FATAL Flags: Unknown command line flag 'x'\n", "bad-flag"),
        ("Invalid value for '--n': 'x'\n", "bad-flag"),
        (TRACEBACK + "OSError: [Errno 30] Read-only file system: '/data/out'\n", "read-only"),
        (TRACEBACK + "ValueError: no\n", "crashed"),
        (TRACEBACK + "ValueError: no\nElapsed time: 0.1\n", "crashed"),
        ("Segmentation fault\n", "crashed"),
        ("bash: line 1: trian: command not found\n", "crashed"),
    ],
    ids=lambda value: value.splitlines()[-1][:30],
)
def test_the_log_names_the_reason(ending, expected, code):
    assert reason(STEPS + ending, code) == expected


@pytest.mark.parametrize(
    "log",
    [
        STEPS,
        GPU + STEPS,
        TRACEBACK + "ConnectionError: reset\nRetrying in 1s\n" + STEPS,
        STEPS + "WARNING: CUDA out of memory, skipping batch\n",
        STEPS + "Exception ignored in: <function __del__>\n" + TRACEBACK + "AttributeError: gone\n",
        STEPS + "RelativeError: 0.03\n",
    ],
    ids=range(6),
)
def test_an_error_that_the_program_survived_is_no_failure(log):
    assert reason(log, 0) is None


@pytest.mark.parametrize(
    ("code", "oom_killed", "expected"),
    [(137, True, "oom-cpu"), (137, False, "crashed"), (135, False, "shm"), (3, False, "crashed")],
)
def test_a_silent_death_is_named_by_its_exit(code, oom_killed, expected):
    assert reason(STEPS, code, oom_killed) == expected


def test_a_rule_of_dashes_is_not_quoted_as_the_last_line():
    log = "--------\nORTE was unable to start a daemon.\n--------\n"
    assert diagnose(read(log), 255, False).message.endswith("line: ORTE was unable to start a daemon.")


def test_the_cure_for_a_write_to_a_file_names_its_folder():
    message = patterns.failure(
        "read-only", "OSError: [Errno 30] Read-only file system: '/out/run/last.pt'"
    ).message
    assert "--scratch /out/run," in message


def test_a_read_only_failure_names_the_path_and_the_cure():
    failure = diagnose(read("mkdir: cannot create directory '/data/out': Read-only file system\n"), 1, False)
    assert "--scratch /data/out" in failure.message


def test_a_cause_outranks_its_echo_on_another_replica():
    echo, cause = (
        Failure("crashed", "RuntimeError: Connection reset by peer"),
        Failure("nccl", "Watchdog caught"),
    )
    assert root_cause([echo, cause]) is cause
    assert root_cause([cause, Failure("oom-gpu", "")]).reason == "oom-gpu"


@pytest.mark.parametrize(
    ("line", "resumed"),
    [
        ("Resuming from checkpoint /ckpt/step-100", True),
        ("Continuing training from checkpoint, will skip to saved global_step", True),
        ("=> loaded checkpoint 'a.pt' (epoch 3)", True),
        ("Restoring states from the checkpoint path at /x.ckpt", True),
        ("No checkpoint to resume from, starting from scratch", False),
        ("resume_from_checkpoint=None,", False),
        ("Loading checkpoint shards: 100%", False),
    ],
)
def test_a_resume_from_a_checkpoint_is_noticed(line, resumed):
    assert bool(read(f"{line}\n{STEPS}").errors.resumed) is resumed


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (
            "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.\n"
            "Memory on the node was 61.02GB / 64.00GB (0.953)\nTop 10 memory users:\nthreshold: 0.95\n",
            "oom-cpu",
        ),
        (
            "(EngineCore_DP0 pid=7) ERROR 10-25 13:08:43 [core.py:708] ValueError: No available memory for "
            "the cache blocks.\nRuntimeError: Engine core initialization failed.\n",
            "oom-gpu",
        ),
    ],
)
def test_rays_and_vllms_lack_of_memory_is_named_behind_tee(log, reason):
    reader = LogReader.without_metrics()
    reader.feed(f"step 1 loss=2.0\n{log}".encode())
    assert diagnose(reader, 0, False).reason == reason


@pytest.mark.parametrize(
    "prefix",
    ["", "E0104 12:13:40.035000 15 site-packages/torch/distributed/elastic/agent/server/api.py:1008] "],
)
def test_torchruns_error_at_its_exit_barrier_is_no_failure_and_hides_no_later_one(prefix):
    logged = [
        "Error waiting on exit barrier. Elapsed: 0.013 seconds",
        "Traceback (most recent call last):",
        '  File "/lib/torch/distributed/elastic/agent/server/api.py", line 994, in _exit_barrier',
        "    store_util.barrier(",
        "torch.distributed.DistNetworkError: Failed to recv, got 0 bytes.",
    ]
    frame = "frame #2: c10::DistNetworkError::DistNetworkError(c10::SourceLocation) + 0x81\n\n"
    log = frame + "".join(f"{prefix}{line}\n" for line in logged)
    crash = 'Traceback (most recent call last):\n  File "test.py", line 1, in <module>\nValueError: bad\n'
    assert reason(frame, 0) == "nccl"
    assert reason(log, 0) is None
    assert diagnose(read(log + crash), 0, False).message == "ValueError: bad"
