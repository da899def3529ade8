"""kubectl zentune's probe. Python loads it at start-up in a tuning trial, and in no other job.

It counts training steps and samples, and reports them with the program's settings as lines in the container's
log. It uses the standard library of Python 3.8, patches a package only once the program has imported it,
swallows its own errors, and never waits for a GPU. `--no-probe` leaves it out.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import functools
import importlib.util
import json
import math
import os
import re
import site
import stat
import sys
import time
import weakref

TYPE_CHECKING = False  # importing `typing` would slow down every Python in the container
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

    Hook = Callable[..., Any]

MARKER = b"\x1ezentune "
RECORD_BYTES = 4000  # a pipe keeps a write of this size in one piece
PROGRESS_EVERY = 0.2  # seconds
GAUGES_EVERY = 1.0
BEAT_EVERY = 0.5
OTHER_RANKS_EVERY = 5.0
MOST_SETTINGS = 600
SAVE_AFTER = 5  # steps from an evaluation that was brought forward to such a save
KERNEL_PACKAGES = (
    "flash_attn",
    "flash_attn_interface",
    "liger_kernel",
    "triton",
    "apex",
    "transformer_engine",
)
LOADER_ARGUMENTS = ("num_workers", "prefetch_factor", "pin_memory", "persistent_workers")
LIGHTNING_ARGUMENTS = ("accumulate_grad_batches", "precision", "max_epochs", "max_steps", "num_devices")
MODEL_SETTINGS = (
    "num_attention_heads",
    "num_key_value_heads",
    "num_hidden_layers",
    "_attn_implementation",
    "output_router_logits",
)

SETTINGS: dict[str, Any] = {}  # from the variable ZENTUNE_PROBE
OWN_CODE = sys._getframe().f_code
clock = time.monotonic
to_json = json.JSONEncoder(separators=(",", ":")).encode


def guarded(function: Hook) -> Hook:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception:
            return None

    return call


# Reporting


def log_pipes() -> list[str]:
    """The container's standard error and output, which the program's own redirections leave alone."""
    return os.environ.get("ZENTUNE_PROBE_LOG", "").split()


def write_to_pipe(path: str, line: bytes) -> bool:
    # Opened each time, since the program may close a descriptor and use its number again.
    try:
        if not stat.S_ISFIFO(os.stat(path).st_mode):
            return False
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with contextlib.suppress(OSError):  # a full pipe loses this record, and the next has the totals again
        os.write(descriptor, line)
    os.close(descriptor)
    return True


def send(kind: str, **fields: Any) -> None:
    record = {"kind": kind, "pid": os.getpid(), "clock": round(clock(), 4), **fields}
    line = MARKER + to_json(record).encode() + b"\n"
    if len(line) <= RECORD_BYTES and not any(write_to_pipe(path, line) for path in log_pipes()[:1]):
        os.write(2, line)


def send_settings(**groups: dict[str, Any]) -> None:
    for group, settings in groups.items():
        items = [item for item in settings.items() if len(item[0]) < 100][:MOST_SETTINGS]
        for start in range(0, len(items), 10):
            send("settings", group=group, values=dict(items[start : start + 10]))
    send("inspected")


# Settings, without anything that may be a secret

SECRET_NAME = r"(?i)passw|passphrase|secret|credential|(?<![a-z])(pwd|pass|auth)(?![a-z])|(token|key)$"
PLAIN_TEXT = r"[\w./+,:-]{0,120}"  # no query, no user@host, no sentence
SECRET_TEXT = (
    r"[A-Za-z0-9+]{20}|(?=[\w-]*\d)(?=[\w-]*[A-Z])[\w-]{32}|^(hf_|sk-|gh._|glpat-|xox.-)|[\da-f-]{36}"
)


def plain(name: str, value: Any) -> Any:
    """The value if it is a number, a switch or a short name, and looks like no secret. Otherwise None."""
    if isinstance(value, sys.modules["enum"].Enum):
        value = value.value
    if isinstance(value, bool):
        return value
    if re.search(SECRET_NAME, name):
        return None
    if isinstance(value, (int, float)):
        return value if math.isfinite(value) else None
    if not isinstance(value, (str, os.PathLike)):
        return None
    text = str(value)
    secrets = (held for key, held in os.environ.items() if len(held) > 5 and re.search(SECRET_NAME, key))
    if not re.fullmatch(PLAIN_TEXT, text, re.ASCII) or re.search(SECRET_TEXT, text):
        return None
    return None if any(secret in text for secret in secrets) else text


def flattened(settings: Any, prefix: str = "") -> dict[str, Any]:
    """Nested mappings by their dotted keys."""
    flat = {}
    for key, value in settings.items():
        name = prefix + str(key)
        if isinstance(value, dict) and name.count(".") < 6:
            flat.update(flattened(value, name + "."))
        elif not name.startswith("_"):
            flat[name] = plain(name, value)
    return flat


def attributes(holder: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name.lstrip("_"): plain(name, getattr(holder, name, None)) for name in names}


class Program:
    """The settings. They are read at the first update, once the program has done changing them."""

    def __init__(self) -> None:
        self.parsed: dict[int, tuple[Any, Any]] = {}  # each parser, with what it last gave
        self.configs: list[Hook] = []  # each gives options as [value, flag, whether it is a switch]
        self.trainer: Any = None
        self.framework: str | None = None
        self.trainer_place: tuple[str, int] | None = None
        self.has_batch_norm = False
        self.stream_shards_itself = False

    def options(self) -> dict[str, Any]:
        options = {}
        for parser, namespace in self.parsed.values():
            for action in reversed(parser._actions):  # so that `--x` wins over the `--no-x` that follows it
                if action.dest in vars(namespace):
                    flag = max(action.option_strings, key=lambda each: each[:2] == "--", default="")
                    value = plain(action.dest, vars(namespace)[action.dest])
                    options[action.dest] = [value, flag, action.nargs == 0]
        for config in self.configs:
            options.update(guarded(config)() or {})
        return options

    def trainer_arguments(self) -> dict[str, Any]:
        if self.framework == "transformers":
            return flattened(vars(self.trainer.args))
        if self.framework == "lightning":
            strategy = type(self.trainer.strategy).__name__
            return {**attributes(self.trainer, LIGHTNING_ARGUMENTS), "strategy": strategy}
        return {}

    def steps_left(self) -> Any:
        """By the Trainer's own count, which may have started from a checkpoint."""
        if self.framework == "transformers":
            return self.trainer.state.max_steps - self.trainer.state.global_step
        if self.framework == "lightning" and self.trainer.estimated_stepping_batches > 0:
            return plain("steps", self.trainer.estimated_stepping_batches - self.trainer.global_step)
        return None

    def bring_forward(self, steps: int) -> tuple[str, float] | None:
        """Asks the Trainer to evaluate or save after this step. Returns which, and its usual interval."""
        order = SETTINGS["bring_forward"]
        kind = {order["at"]: "eval", order["at"] + SAVE_AFTER: "save"}.get(steps)
        if kind is None or self.framework != "transformers":
            return None
        args, state = self.trainer.args, self.trainer.state
        strategy = getattr(args, kind + "_strategy", None) or args.evaluation_strategy
        every = state.max_steps / max(state.num_train_epochs, 1)
        if strategy == "steps":
            every = min(
                getattr(state, kind + "_steps", None) or getattr(args, kind + "_steps"), state.max_steps
            )
        if strategy not in ("steps", "epoch") or every <= 2 * steps:
            return None  # it never comes, or comes soon by itself
        if kind == "eval":
            self.trainer.control.should_evaluate = True
            return "evaluation", every
        if not order["save"] or args.push_to_hub:
            return None
        args.save_total_limit = None  # so that no older checkpoint is deleted
        self.trainer.control.should_save = True
        return "checkpoint", every

    def model(self) -> dict[str, Any]:
        config = getattr(getattr(self.trainer, "model", None), "config", None)
        return {**attributes(config, MODEL_SETTINGS), "batch_norm": self.has_batch_norm}

    def general(self) -> dict[str, Any]:
        found = {"program": plain("program", os.path.basename(sys.argv[0])), "framework": self.framework}
        names = [name for name in SETTINGS.get("variables", ()) if name in os.environ][:20]
        found["variables"] = {name: plain(name, os.environ[name]) for name in names}
        found["trainer_place"] = self.trainer_place
        if self.trainer is not None:
            found["trainer_class"] = type(self.trainer).__name__
        with contextlib.suppress(Exception):
            found["cpu"] = re.findall(r"model name\s*: (.{1,100})", read("/proc/cpuinfo"))[0]
        return found


# The container and the GPU


def read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read(1 << 14).decode()


class Cgroup:
    def __init__(self) -> None:
        self.peak = 0
        self.most_cache = 0
        self.paths: dict[str, str | None] = {}

    def find(self, name: str) -> str | None:
        own = re.findall(r"(?m)^0::(/.*)", read("/proc/self/cgroup"))  # a privileged container sees them all
        controller = name.partition(".")[0]
        paths = [f"/sys/fs/cgroup{folder}/{name}" for folder in (f"/{controller}", *own, "")]
        return next(filter(os.path.exists, paths), None)

    def text(self, name: str) -> str:
        """A file of the container's cgroup, in version 1 or 2; empty if there is none of this name."""
        if name not in self.paths:
            self.paths[name] = self.find(name)
        path = self.paths[name]
        return read(path) if path else ""

    def table(self, name: str) -> dict[str, int]:
        words = self.text(name).split()
        return dict(zip(words[::2], map(int, words[1::2])))

    def gauges(self) -> dict[str, Any]:
        cpu, memory = self.table("cpu.stat"), self.table("memory.stat")
        used = cpu.get("usage_usec", 0) / 1e6 or int(self.text("cpuacct.usage") or 0) / 1e9
        held = memory.get("anon", memory.get("rss", 0)) + memory.get("shmem", 0)
        # The kernel's own peak sees short spikes too, but it counts file cache, which no job is killed for.
        cache = memory.get("file", memory.get("cache", 0)) - memory.get("shmem", 0)
        self.most_cache = max(self.most_cache, cache + memory.get("slab_reclaimable", 0))
        peak = self.text("memory.peak") or self.text("memory.max_usage_in_bytes")
        self.peak = max(self.peak, held, int(peak or 0) - self.most_cache)
        return {
            "cpu_seconds": round(used, 3),
            "periods": cpu.get("nr_periods"),
            "throttled": cpu.get("nr_throttled"),
            "memory": held,
            "peak_memory": self.peak,
        }


def heartbeat() -> None:
    """Any line makes the container's runtime pass on a progress bar that it holds for want of a newline."""
    gauges = guarded(Cgroup().gauges)

    @guarded
    def beat() -> None:
        send("container", **(gauges() or {}))
        for path in log_pipes()[1:]:
            write_to_pipe(path, MARKER + b"\n")

    atexit.register(beat)
    while True:
        beat()
        time.sleep(BEAT_EVERY)


class Tensors:
    """Reads tensors without waiting: one on a GPU is copied behind its work, and looked at later."""

    def __init__(self) -> None:
        self.copies: dict[str, tuple[Any, Any]] = {}

    def ask(self, name: str, tensor: Any) -> None:
        torch = sys.modules["torch"]
        tensor = getattr(tensor, "_local_tensor", tensor)  # of a sharded one
        if type(tensor) is not torch.Tensor or not 0 < tensor.numel() <= 1 << 20 or name in self.copies:
            return
        if tensor.device.type not in ("cpu", "cuda") or is_capturing():
            return
        value = tensor.detach() if tensor.numel() == 1 else tensor.detach().abs().max()
        copied = None
        if value.is_cuda:
            stream = torch.cuda.current_stream(value.device)
            value = value.to("cpu", non_blocking=True)
            copied = stream.record_event()
        self.copies[name] = (value, copied)

    def ready(self) -> dict[str, float]:
        names = [name for name, (_, copied) in self.copies.items() if copied is None or copied.query()]
        return {name: float(self.copies.pop(name)[0]) for name in names}


def gpu() -> Any:
    """`torch.cuda`, if the program has started it."""
    cuda = sys.modules["torch"].cuda
    return cuda if cuda.is_initialized() else None


def is_capturing() -> bool:
    """While a CUDA graph is recorded, a copy or a query would spoil it."""
    return bool(gpu() and getattr(gpu(), "is_current_stream_capturing", bool)())


# Training


class Loader:
    """What is known of one DataLoader."""

    def __init__(self, loader: Any, place: dict[str, Any]) -> None:
        self.place = place
        self.arguments = attributes(loader, LOADER_ARGUMENTS)
        sampler = loader.batch_sampler
        size = loader.batch_size or getattr(sampler, "batch_size", None)
        self.arguments["batch_size"] = self.batch_size = size if isinstance(size, int) else None
        self.is_stream = isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset)
        self.batches: int | None = None
        self.drawn = 0  # in this epoch
        self.shards = None
        for holder in (loader.dataset, loader.sampler, getattr(sampler, "sampler", None), sampler):
            for name in ("num_replicas", "num_processes", "data_parallel_size"):
                held = getattr(holder, "__dict__", {})
                if isinstance(held.get(name), int):
                    self.shards = 1 if held.get("split_batches") else held[name]

    def size_of(self, batch: Any) -> int | None:
        # A packed batch has one row, whatever its samples, so rows count only where the loader cannot tell.
        if self.batch_size and self.drawn != self.batches:
            return self.batch_size
        rows = first_length(batch)
        return min(filter(None, (rows, self.batch_size)), default=None)


def first_length(batch: Any, depth: int = 3) -> int | None:
    if getattr(batch, "ndim", 0):
        return int(batch.shape[0])
    parts = list(batch.values()) if hasattr(batch, "keys") else batch
    if depth == 0 or not isinstance(parts, (list, tuple)):
        return None
    return next(filter(None, (first_length(part, depth - 1) for part in parts[:8])), None)


class Draws:
    """Calls to one loader in a row. They were for training if a backward pass follows them."""

    def __init__(self, loader: Loader, has_gradients: bool, began: float) -> None:
        self.loader, self.has_gradients, self.began = loader, has_gradients, began
        self.calls = self.samples = 0
        self.began_epoch = self.ended_epoch = False
        self.thread = _thread.get_ident()


class Training:
    def __init__(self) -> None:
        self.steps = self.samples = self.batches = self.backwards = self.skipped = 0
        self.wait = 0.0
        self.sees_wait = False
        self.thread = _thread.get_ident()
        self.loader: Loader | None = None
        self.draws: Draws | None = None
        self.has_optimizer = False
        self.leader: int | None = None  # the optimizer whose steps are the updates
        self.others: dict[int, int] = {}  # the steps of the rest since the leader's last
        self.backwards_at: dict[int, int] = {}  # at each optimizer's last step
        self.steps_at_scaling = 0
        self.rank = 0
        self.data_parallel = 1
        self.mesh_split = 1  # ranks that share their samples, by a device mesh
        self.total_steps: int | None = None
        self.updated_at = self.next_progress = self.next_gauges = 0.0
        self.forwarded: tuple[str, float] | None = None
        self.wants_loss = True
        self.tensors = Tensors()
        self.peak_gpu_memory = 0
        self.inspected: Loader | bool | None = False

    def called(self, loader: Loader, began: float) -> Draws:
        has_gradients = sys.modules["torch"].is_grad_enabled()
        draws = self.draws
        if draws is None or draws.loader is not loader or draws.has_gradients != has_gradients:
            self.end_other_draws(began)
            draws = self.draws = Draws(loader, has_gradients, began)
        draws.calls += 1
        if draws.thread == self.thread:
            self.wait += clock() - began
        return draws

    def end_other_draws(self, ended: float) -> None:
        draws, self.draws = self.draws, None
        # A single call is a second training loader's, as under `zip`.
        if draws and draws.calls > 1 and (draws.loader is not self.loader or not draws.has_gradients):
            self.milestone("evaluation", ended - draws.began)

    def milestone(self, name: str, seconds: float) -> None:
        if self.steps and self.rank == 0:
            send("milestone", name=name, seconds=round(seconds, 3))

    def take_draws(self) -> None:
        draws = self.draws
        if draws is None:
            return
        is_whole_pass = draws.began_epoch and draws.ended_epoch and draws.loader.drawn > 1
        if not draws.has_gradients or (is_whole_pass and draws.loader is not self.loader):
            self.end_other_draws(clock())
            return
        if draws.began_epoch:
            self.milestone("epoch", 0.0)
        self.loader, self.draws = draws.loader, None
        self.samples += draws.samples
        self.sees_wait = draws.thread == self.thread

    def backward(self, tensors: Any, *_args: Any, **_kwargs: Any) -> None:
        self.thread = _thread.get_ident()
        self.backwards += 1
        self.take_draws()
        if self.wants_loss:
            self.wants_loss = False
            self.tensors.ask("loss", tensors[0] if isinstance(tensors, (list, tuple)) else tensors)
        if not self.has_optimizer:
            self.update(None)

    def stepped(self, optimizer: Any, *_args: Any) -> None:
        """Several optimizers, and one that steps in parts as under ZeRO-3, make one update."""
        key = id(optimizer)
        if self.backwards and self.backwards_at.get(key) == self.backwards:
            return
        self.backwards_at[key] = self.backwards
        self.others[key] = self.others.get(key, 0) + 1
        if self.leader in (None, key) or self.others[key] > 10:  # or else the leader has retired
            self.steps += self.others[key] - 1
            self.leader, self.others = key, {}
            if self.draws:
                self.take_draws()
            self.update(optimizer)

    def scaled(self) -> None:
        """A gradient scaler has ended a step, which it skips on overflow."""
        if self.steps == self.steps_at_scaling:
            self.skipped += 1
            self.report(None)
        self.steps_at_scaling = self.steps

    def update(self, optimizer: Any) -> None:
        self.steps += 1
        before, self.updated_at = self.updated_at, clock()
        if self.forwarded and self.rank == 0:
            name, every = self.forwarded
            send("milestone", name=name, seconds=round(self.updated_at - before, 3), every=every)
        if "bring_forward" in SETTINGS:
            self.forwarded = guarded(program.bring_forward)(self.steps)
        if self.inspected is False or (self.inspected is None and self.loader):
            self.inspected = self.loader
            guarded(self.inspect)()
        if self.updated_at >= self.next_progress:
            self.report(optimizer)

    def report(self, optimizer: Any) -> None:
        now = clock()
        if now < self.next_progress:
            return
        self.next_progress = now + (OTHER_RANKS_EVERY if self.rank else PROGRESS_EVERY)
        if self.rank == 0:
            self.send_progress("progress")
        if now >= self.next_gauges and not is_capturing():
            self.next_gauges = now + GAUGES_EVERY
            self.send_gauges(optimizer)

    def send_progress(self, kind: str) -> None:
        send(
            kind,
            ago=round(clock() - self.updated_at, 4),
            steps=self.steps,
            samples=self.samples * self.data_parallel or None,
            batches=self.batches,
            total_steps=self.total_steps,
            skipped=self.skipped,
            wait=round(self.wait, 4) if self.sees_wait else None,
        )

    def send_gauges(self, optimizer: Any) -> None:
        self.wants_loss = True
        for parameter in optimizer.param_groups[0]["params"][:3] if optimizer is not None else ():
            guarded(self.tensors.ask)("gradient", parameter.grad)
        if program.framework == "lightning":  # which prints none of them without a terminal
            for name, value in list(program.trainer._logger_connector._callback_metrics.items())[:20]:
                guarded(self.tensors.ask)("logged:" + name[:80], value)
        gauges: dict[str, Any] = self.tensors.ready()
        cuda = gpu()
        if cuda:
            self.peak_gpu_memory = max(self.peak_gpu_memory, cuda.max_memory_allocated())
            gauges["peak_gpu_memory"] = self.peak_gpu_memory
            gauges["gpu_memory"] = cuda.get_device_properties(cuda.current_device()).total_memory
        send("gauges", values=gauges)

    def inspect(self) -> None:
        torch = sys.modules["torch"]
        processes = 1
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self.rank, processes = torch.distributed.get_rank(), torch.distributed.get_world_size()
        self.data_parallel = guarded(self.count_shards)(processes) or processes
        left = guarded(program.steps_left)()
        self.total_steps = left and left + self.steps - 1
        if self.rank:
            return
        general = program.general()
        general.update(torch=str(torch.__version__), processes=processes, data_parallel=self.data_parallel)
        general["installed"] = [name for name in KERNEL_PACKAGES if guarded(importlib.util.find_spec)(name)]
        if gpu():
            general["gpu"] = gpu().get_device_name(gpu().current_device())
        if self.loader:
            general["loader"] = {
                **self.loader.place,
                "arguments": self.loader.arguments,
                "batches": self.loader.batches,
                "is_stream": self.loader.is_stream,
                "shards_itself": program.stream_shards_itself,
            }
        send_settings(
            general=general,
            options=guarded(program.options)() or {},
            trainer=guarded(program.trainer_arguments)() or {},
            model=guarded(program.model)() or {},
        )

    def count_shards(self, processes: int) -> int:
        """How many ranks see samples that this one does not. Those of one tensor group see the same."""
        if self.loader and self.loader.shards:
            return self.loader.shards
        megatron = sys.modules.get("megatron.core.parallel_state")
        if megatron and megatron.model_parallel_is_initialized():
            return int(megatron.get_data_parallel_world_size())
        return max(processes // self.mesh_split, 1)

    def finish(self) -> None:
        if self.steps and self.rank == 0:
            self.end_other_draws(clock())
            self.send_gauges(None)
            self.send_progress("finished")


class InLoader(_thread._local):
    drawing: Loader | None = None  # the loader whose batch this thread is waiting for


program = Program()
training = Training()
loaders: Any = weakref.WeakKeyDictionary()  # a Loader for each DataLoader
places: dict[int, dict[str, Any]] = {}  # by dataset, where its last loader outside a library was made
in_loader = InLoader()


# Patches


def observe(holder: Any, name: str, before: Hook | None = None, after: Hook | None = None) -> None:
    """`before` gets the call's arguments; `after` gets its start, its result, and then the arguments."""
    original = getattr(holder, name)
    before, after = before and guarded(before), after and guarded(after)

    @functools.wraps(original)
    def observed(*args: Any, **kwargs: Any) -> Any:
        if before:
            before(*args, **kwargs)
        began = clock()
        result = original(*args, **kwargs)
        if after:
            after(began, result, *args, **kwargs)
        return result

    setattr(holder, name, observed)


def caller(*passed: str) -> Any:
    """The nearest frame that is not the probe's, and whose file's path has none of these parts."""
    frame: Any = sys._getframe()
    while any(part in frame.f_code.co_filename for part in (OWN_CODE.co_filename, *passed)):
        frame = frame.f_back
    return frame


def file_of(frame: Any) -> str:
    return re.sub(SETTINGS.get("local_root", "^"), "", frame.f_code.co_filename)[:300]


def place_of_loader(dataset: Any) -> dict[str, Any]:
    frame = caller("/torch/utils/data/", "/torchdata/", "fabric/utilities/data.py")
    file = file_of(frame)
    place = {"file": file, "line": frame.f_lineno, "in_library": "-packages/" in file}
    if not place["in_library"]:
        places[id(dataset)] = place
    # accelerate and Lightning make the user's loader again, around the same dataset.
    inner = getattr(dataset, "__dict__", {}).get("dataset")
    return places.get(id(dataset)) or places.get(id(inner)) or place


def set_arguments(loader: Any, arguments: dict[str, Any]) -> None:
    """For a `--loader` knob: as if the line that makes the loader had passed these."""
    had_workers = loader.num_workers > 0
    for name, value in arguments.items():
        setattr(loader, name, value)
    if loader.num_workers > 0:
        loader.prefetch_factor = loader.prefetch_factor or 2
    elif had_workers or "prefetch_factor" in arguments or "persistent_workers" in arguments:
        # What a loader without workers must have, since accelerate and Lightning make it again.
        is_before_2 = sys.modules["torch"].__version__.startswith("1.")
        loader.prefetch_factor, loader.persistent_workers = 2 if is_before_2 else None, False
        loader.timeout, loader.multiprocessing_context = 0, None


def patch_loader(module: Any) -> None:
    def made(_began: float, _result: Any, loader: Any, *_args: Any, **_kwargs: Any) -> None:
        place, wanted = place_of_loader(loader.dataset), SETTINGS.get("loader")
        if wanted and (place["file"], place["line"]) == (wanted["file"], wanted["line"]):
            set_arguments(loader, wanted["arguments"])
        loaders[loader] = Loader(loader, place)

    def began_epoch(began: float, iterator: Any, loader: Any) -> None:
        if in_loader.drawing:
            return
        known = loaders.get(loader) or loaders.setdefault(loader, Loader(loader, {}))
        iterator._zentune_loader = known
        known.drawn = 0
        training.called(known, began).began_epoch = True
        if known.batches is None and not known.is_stream:
            known.batches = len(loader)

    @guarded
    def drew(known: Loader, began: float, batch: Any) -> None:
        draws = training.called(known, began)
        draws.ended_epoch = False
        known.drawn += 1
        training.batches += known is training.loader
        draws.samples += known.size_of(batch) or 0

    @guarded
    def ended_epoch(known: Loader, began: float) -> None:
        training.called(known, began).ended_epoch = True

    draw = module._BaseDataLoaderIter.__next__

    @functools.wraps(draw)
    def timed_draw(iterator: Any) -> Any:
        known = getattr(iterator, "_zentune_loader", None)
        if known is None or in_loader.drawing:  # the latter in a dataset with a loader of its own
            return draw(iterator)
        began, in_loader.drawing = clock(), known
        try:
            batch = draw(iterator)
        except StopIteration:
            ended_epoch(known, began)
            raise
        finally:
            in_loader.drawing = None
        drew(known, began, batch)
        return batch

    observe(module.DataLoader, "__init__", after=made)
    observe(module.DataLoader, "__iter__", after=began_epoch)
    module._BaseDataLoaderIter.__next__ = timed_draw


def patch_worker(module: Any) -> None:
    def asked() -> None:
        code = caller().f_code
        in_stream = code.co_name == "__iter__" or (in_loader.drawing and in_loader.drawing.is_stream)
        if in_stream and "/torch/" not in code.co_filename:
            program.stream_shards_itself = True

    observe(module, "get_worker_info", before=asked)


def patch_dispatcher(module: Any) -> None:
    def made(_began: float, _result: Any, dispatcher: Any, *_args: Any, **_kwargs: Any) -> None:
        loaders[getattr(dispatcher, "base_dataloader", dispatcher)].shards = 1  # rank 0 draws for all

    observe(module.DataLoaderDispatcher, "__init__", after=made)


def patch_optimizer(module: Any) -> None:
    stepped = guarded(training.stepped)
    patched: set[type] = set()

    def made(_began: float, _result: Any, optimizer: Any, *_args: Any, **_kwargs: Any) -> None:
        training.has_optimizer = True
        if not hasattr(module, "register_optimizer_step_post_hook"):  # before PyTorch 2.0
            if type(optimizer) not in patched:
                observe(type(optimizer), "step", after=lambda _, __, own, *a, **k: stepped(own))
        elif not patched:
            # torch.compile must not trace the hook into a graph, where it would run only once.
            dynamo = sys.modules.get("torch._dynamo")
            module.register_optimizer_step_post_hook(dynamo.disable(stepped) if dynamo else stepped)
        patched.add(type(optimizer))

    observe(module.Optimizer, "__init__", after=made)


def patch_autograd(module: Any) -> None:
    observe(module, "backward", before=training.backward)


def patch_scaler(module: Any) -> None:
    if "update" in vars(module.GradScaler):
        observe(module.GradScaler, "update", after=lambda *_args, **_kwargs: training.scaled())


def patch_batch_norm(module: Any) -> None:
    def made(*_args: Any, **_kwargs: Any) -> None:
        program.has_batch_norm = True

    observe(module._BatchNorm, "__init__", before=made)


def patch_mesh(module: Any) -> None:
    def made(_began: float, _result: Any, mesh: Any, *_args: Any, **_kwargs: Any) -> None:
        sizes = zip(mesh.mesh_dim_names or (), mesh.shape)
        split = math.prod(size for name, size in sizes if name in ("tp", "cp", "sp", "pp", "tensor_parallel"))
        training.mesh_split = max(training.mesh_split, split)

    observe(module.DeviceMesh, "__init__", after=made)


def patch_saving(name: str) -> Hook:
    def saved(began: float, *_args: Any, **_kwargs: Any) -> None:
        if not caller().f_code.co_filename.endswith("torch/storage.py"):  # which only pickles a tensor
            training.milestone("checkpoint", clock() - began)

    return lambda module: observe(module, name, after=saved)


def patch_trainer(framework: str, method: str) -> Hook:
    def began(trainer: Any, *_args: Any, **_kwargs: Any) -> None:
        program.trainer, program.framework = trainer, framework

    return lambda module: observe(module.Trainer, method, before=began)


def patch_training_arguments(module: Any) -> None:
    def made(*_args: Any, **_kwargs: Any) -> None:
        frame = caller("-packages/", "<")  # a dataclass's `__init__` is in `<string>`
        program.trainer_place = (file_of(frame), frame.f_lineno)

    observe(module.TrainingArguments, "__post_init__", before=made)


def patch_argparse(module: Any) -> None:
    def parsed(_began: float, result: Any, parser: Any, *_args: Any, **_kwargs: Any) -> None:
        if "/ray/" in sys.argv[0] and sys.argv[0].endswith("_worker.py"):
            return  # these are Ray's options, and not the program's
        is_new = id(parser) not in program.parsed
        if len(program.parsed) < 16 or not is_new:
            program.parsed[id(parser)] = (parser, result[0])
        # A program without PyTorch has no first update to wait for.
        if "torch" not in sys.modules and log_pipes() and os.environ.get("LOCAL_RANK", "0") == "0":
            send_settings(general=program.general(), options=program.options())

    observe(module.ArgumentParser, "parse_known_args", after=parsed)


def patch_click(module: Any) -> None:
    def invoked(command: Any, context: Any) -> None:
        options = {
            each.name: [
                plain(each.name, context.params.get(each.name)),
                max(each.opts, key=len),
                each.is_flag,
            ]
            for each in command.params
            if isinstance(each, module.Option)
        }
        program.configs.append(lambda: options)

    observe(module.Command, "invoke", before=invoked)


def patch_hydra(module: Any) -> None:
    def began(*_args: Any, config: Any, **_kwargs: Any) -> None:
        settings = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
        settings.pop("hydra", None)
        program.configs.append(
            lambda: {key: [value, "", False] for key, value in flattened(settings).items()}
        )

    observe(module, "run_job", before=began)


def patch_lightning_cli(module: Any) -> None:
    def began(cli: Any, *_args: Any, **_kwargs: Any) -> None:
        settings = flattened(cli.config.get(str(cli.subcommand), cli.config).as_dict())
        program.parsed.clear()
        options = {key: [value, "--" + key, False] for key, value in settings.items()}
        program.configs.append(lambda: options)

    observe(module.LightningCLI, "instantiate_classes", before=began)


def patch_dynamo(module: Any) -> None:
    def nested(code: Any) -> Iterator[Any]:
        yield code
        for constant in code.co_consts:
            if isinstance(constant, type(code)):
                yield from nested(constant)

    for code in nested(OWN_CODE):
        module.skip_code(code)  # so that torch.compile spends no time on the probe's frames


PATCHES: dict[str, Hook] = {
    "argparse": patch_argparse,
    "click.core": patch_click,
    "hydra.core.utils": patch_hydra,
    "torch.autograd": patch_autograd,
    "torch.optim.optimizer": patch_optimizer,
    "torch.amp.grad_scaler": patch_scaler,
    "torch.cuda.amp.grad_scaler": patch_scaler,
    "torch.utils.data.dataloader": patch_loader,
    "torch.utils.data._utils.worker": patch_worker,
    "torch.nn.modules.batchnorm": patch_batch_norm,
    "torch.distributed.device_mesh": patch_mesh,
    "torch._dynamo.eval_frame": patch_dynamo,
    "torch.serialization": patch_saving("save"),
    "torch.distributed.checkpoint.state_dict_saver": patch_saving("save"),
    "safetensors.torch": patch_saving("save_file"),
    "accelerate.data_loader": patch_dispatcher,
    "transformers.training_args": patch_training_arguments,
    "transformers.trainer": patch_trainer("transformers", "train"),
    "lightning.pytorch.trainer.trainer": patch_trainer("lightning", "fit"),
    "pytorch_lightning.trainer.trainer": patch_trainer("lightning", "fit"),
    "lightning.pytorch.cli": patch_lightning_cli,
    "pytorch_lightning.cli": patch_lightning_cli,
}


class ImportWatcher:
    """A finder that lets the others find a module, and patches it once it has run."""

    def __init__(self) -> None:
        self.finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in PATCHES or name in self.finding:
            return None
        self.finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
            if hasattr(spec.loader, "path"):  # a loader of this one file, which no other module shares
                observe(spec.loader, "exec_module", after=lambda _, __, module: PATCHES[name](module))
                return spec
        except Exception:
            pass
        finally:
            self.finding.discard(name)
        return None


# Start-up


def restore_user_site(folder: str) -> None:
    """PYTHONUSERBASE is the way in where a script sets PYTHONPATH anew. The program gets its own back."""
    if os.environ.get("PYTHONUSERBASE") != folder:
        return
    del os.environ["PYTHONUSERBASE"]
    if os.environ.get("ZENTUNE_USERBASE"):
        os.environ["PYTHONUSERBASE"] = os.environ["ZENTUNE_USERBASE"]
    stand_in, site.USER_BASE, site.USER_SITE = site.USER_SITE, None, None
    if stand_in in sys.path:
        index = sys.path.index(stand_in)
        later = sys.path[index + 1 :]
        del sys.path[index:]
        site.addusersitepackages(set(sys.path + later))
        sys.path.extend(later)
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if folder not in paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, *paths]))


@guarded
def start() -> None:
    if any(type(finder).__name__ == ImportWatcher.__name__ for finder in sys.meta_path):
        return
    folder = re.sub(r"(/lib/python[^/]*/site-packages)?/\w+\.py$", "", OWN_CODE.co_filename)
    guarded(restore_user_site)(folder)
    sys.path[:] = [path for path in sys.path if path != folder]
    SETTINGS.update(json.loads(os.environ.get("ZENTUNE_PROBE") or "{}"))
    sys.meta_path.insert(0, ImportWatcher())
    for name in PATCHES.keys() & sys.modules.keys():
        guarded(PATCHES[name])(sys.modules[name])
    atexit.register(guarded(training.finish))
    if SETTINGS.get("heartbeat") and log_pipes() and "ZENTUNE_PROBE_BEATS" not in os.environ:
        os.environ["ZENTUNE_PROBE_BEATS"] = "1"  # one is enough, so this process's children have none
        _thread.start_new_thread(heartbeat, ())


def run_hidden_module() -> None:
    """The program's own module of this name, which this one stands in front of."""
    this = sys.modules.pop(__name__)
    try:
        spec = importlib.util.find_spec(__name__)
        if spec and spec.origin != OWN_CODE.co_filename:
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ in ("sitecustomize", "usercustomize"):
    start()
    run_hidden_module()
