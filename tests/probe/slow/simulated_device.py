"""A device for PyTorch that needs no hardware, under the name `sim`.

The host does its arithmetic at once. What is simulated is its time: a launch returns at once and lengthens a
queue, an event is reached when the queue gets there, and a read waits. Autograd gives it a real thread.
"""

import sys
import time

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

GIB = 2**30


class Event:
    def __init__(self, queue):
        self._queue, self._at = queue, queue.empty_at

    def query(self):
        self._queue.note_query()
        return time.monotonic() >= self._at


class Queue:
    def __init__(self):
        self.empty_at = 0.0
        self.is_capturing = False
        self.offences = []  # what would harm a job on a real device

    def launch(self, seconds):
        self.empty_at = max(self.empty_at, time.monotonic()) + seconds

    def synchronize(self):
        frame = sys._getframe()
        while frame and "zentune-probe/adapters" not in frame.f_code.co_filename:
            frame = frame.f_back
        if frame:
            self.offences.append("the probe waited")
        time.sleep(max(self.empty_at - time.monotonic(), 0))

    def note_query(self):
        if self.is_capturing:
            self.offences.append("a query in a capture")

    def query(self):
        return Event(self).query()

    def record_event(self):
        self.note_query()
        return Event(self)


queue = Queue()


class CUDAGraph:
    def capture_begin(self):
        queue.is_capturing = True

    def capture_end(self):
        queue.is_capturing = False


class Backend(_DummyBackendModule):
    """`torch.sim`. PyTorch uses two of its three devices, and another process holds most of the second."""

    tensors, cached, others = [2 * GIB, GIB, 0], [3 * GIB, GIB, 0], [GIB, 13 * GIB, 0]

    def device_count(self):
        return len(self.tensors)

    def set_device(self, _device):
        pass

    def current_stream(self, _device=None):
        return queue

    def get_device_name(self, _device):
        return "Simulated"

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def max_memory_allocated(self, index):
        return self.tensors[index]

    def memory_allocated(self, index):
        return self.tensors[index] // 4

    def memory_reserved(self, index):
        return self.tensors[index] + self.cached[index]

    def mem_get_info(self, index):
        if not self.tensors[index]:
            queue.offences.append("a context on an unused device")
        return 16 * GIB - self.memory_reserved(index) - self.others[index], 16 * GIB


class Remote(torch.Tensor):
    """A tensor on the device, whose numbers are in `held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        made = cls._make_wrapper_subclass(cls, held.shape, device=torch.device("sim", 0), **layout)
        made.held = held
        return made

    @classmethod
    def __torch_dispatch__(cls, operation, _types, args=(), kwargs=None):
        options = dict(kwargs or {})
        goes_home = options.get("device") == torch.device("cpu")
        if operation is torch.ops.aten._local_scalar_dense.default or (
            goes_home and not options.get("non_blocking")
        ):
            queue.synchronize()
        options.update({name: None for name in ("device", "pin_memory") if name in options})
        plain_args, options = tree_map_only(Remote, lambda each: each.held, (args, options))
        result = operation(*plain_args, **options)
        if args and result is plain_args[0]:  # done in place
            return args[0]
        return result if goes_home else tree_map_only(torch.Tensor, Remote, result)


def install():
    _setup_privateuseone_for_python_backend("sim", Backend())
