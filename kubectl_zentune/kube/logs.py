"""Read a container's log: once, or followed to its end with no line lost or doubled."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kubectl_zentune.kube.cluster import Cluster, path_of
from kubectl_zentune.kube.errors import Backoff, BusyError, is_denial, is_outage
from kubectl_zentune.kube.log_cursor import NANO, LogCursor, Position
from kubectl_zentune.kube.objects import PODS
from kubectl_zentune.kube.transport import Reply, SilenceError
from kubectl_zentune.model.errors import ClusterError

SILENCE_SECONDS = 20.0  # a followed log can stall without a sign when the kubelet rotates it
_LONGEST_SILENCE = 160.0  # the wait doubles up to this for a program that is really quiet
_EXIT_NEWS_SECONDS = 1.5  # a stream ends at the container's exit, which the pod's status shows a bit later
_NODE_FAULT_SECONDS = 90.0  # after the exit, how long a node that does not serve the log is waited for
_SMALL_LOG_BYTES = 2**16  # no flood is under way, so a stream can be cut and read again at no risk
_SMALL_LOG_IDLE_SECONDS = 0.05
_LARGE_LOG_IDLE_SECONDS = 15.0  # its stream may hold a file that has been rotated away

Sink = Callable[[bytes, float, Position], None]


@dataclass(frozen=True)
class LogSource:
    namespace: str
    pod: str
    container: str

    @property
    def path(self) -> str:
        return f"{path_of(PODS, self.namespace, self.pod)}/log"


def read_log(cluster: Cluster, source: LogSource, tail_lines: int | None = None) -> Iterator[bytes]:
    """What the kubelet has of a log now."""
    query = {"container": source.container, "tailLines": tail_lines}
    yield from cluster.open_retried(source.path, query).chunks()


class LogFollower:
    """Passes a log to `sink(text, seconds since the epoch on the node, position)` from a thread of its own.

    `on_change` is called when `done` or `dry_since` changes. After `done`, `error` holds a denial or what
    the sink raised, and `gap` says why the log's end could not be read.
    """

    def __init__(
        self,
        cluster: Cluster,
        source: LogSource,
        sink: Sink,
        on_change: Callable[[], None],
        position: Position | None = None,
        silence: float = SILENCE_SECONDS,
    ) -> None:
        self._cluster, self._source, self._sink, self._on_change = cluster, source, sink, on_change
        self._position = position or Position()
        self._first_silence = self._silence = silence
        self._finishing, self._stopped = threading.Event(), threading.Event()
        self._previous = self._previous_is_gone = False
        self._lock = threading.Lock()  # held while the sink runs
        self._followed: Reply | None = None
        self._idle_since: float | None = None
        self._bytes = 0
        self._lost_track = bool(self._position.stamp)  # a stream broke, and none has shown a line since
        self._line_began = time.monotonic()
        self.dry_since: float | None = None  # when the server ended the stream, as it does at the exit
        self.done = False
        self.error: Exception | None = None
        self.gap = ""

    def start(self) -> None:
        threading.Thread(target=self._run, name=f"log-{self._source.pod}", daemon=True).start()

    def finish(self, previous: bool = False) -> None:
        """Read what there is, then end. `previous` is for a container that was restarted.

        Call it again every so often until `done`: it cuts a stream that has nothing more to give.
        """
        self._previous = previous
        self._finishing.set()
        reply, idle_since = self._followed, self._idle_since
        idle_limit = _SMALL_LOG_IDLE_SECONDS if self._bytes < _SMALL_LOG_BYTES else _LARGE_LOG_IDLE_SECONDS
        if reply and idle_since and time.monotonic() - idle_since > idle_limit:
            reply.abort()

    def stop(self) -> None:
        """End now. The sink is not called after this returns."""
        self._stopped.set()
        self._finishing.set()
        with self._lock:
            reply = self._followed
            if reply:
                reply.abort()

    def _run(self) -> None:
        try:
            self._follow()
            self._read_rest()
        except Exception as error:
            self.error = error
        self.done = True
        self._on_change()

    def _follow(self) -> None:
        backoff = Backoff()
        while not self._finishing.is_set():
            before, fault = self._position, None
            try:
                self._read(follow=True)
                self.dry_since = self.dry_since or time.monotonic()
                self._on_change()
            except ClusterError as error:
                fault = error
                if is_outage(error):
                    self.dry_since = None
                    self._lost_track |= bool(self._position.stamp) and not isinstance(error, SilenceError)
                if not backoff.should_retry(error) and is_denial(error):
                    raise
            if self._position != before:
                backoff.reset()
                self._silence = self._first_silence
            elif isinstance(fault, SilenceError):
                backoff.reset()
                self._silence = min(self._silence * 2, _LONGEST_SILENCE)
            self._finishing.wait(max(backoff.pause(fault), 0 if fault else _EXIT_NEWS_SECONDS))

    def _read_rest(self) -> None:
        """A stream opened before the exit was known may have ended early, with nothing to show for it."""
        backoff, give_up = Backoff(), time.monotonic() + _NODE_FAULT_SECONDS
        while not self._stopped.is_set():
            try:
                self._read(follow=False)
                if self._lost_track:  # not even the last line that we have is there
                    self.gap = "the kubelet rotated it away while it could not be read."
                break
            except ClusterError as error:
                is_unread = self._position == Position() and not is_outage(error)
                if is_unread and self._previous and not self._previous_is_gone:
                    # The kubelet keeps one dead container. A later run's crash is the best sign left.
                    self._previous_is_gone = True
                    continue
                if error.status == 0:
                    give_up = time.monotonic() + _NODE_FAULT_SECONDS
                if not backoff.should_retry(error) or time.monotonic() > give_up:
                    if is_denial(error):
                        raise
                    self.gap = "" if self.dry_since else error.message
                    break
                self._stopped.wait(backoff.pause(error))

    def _read(self, follow: bool) -> None:
        query = {
            "container": self._source.container,
            "timestamps": "true",
            "follow": "true" if follow else "",
            "previous": "true" if self._previous and not self._previous_is_gone else "",
            "sinceTime": self._position.since_time(),
        }
        reply, cursor = self._cluster.open(self._source.path, query, self._silence), LogCursor(self._position)
        self._followed, self._idle_since = reply if follow else None, time.monotonic()
        if self._stopped.is_set():
            reply.abort()
        for chunk in reply.chunks():
            self._idle_since, self._bytes = None, self._bytes + len(chunk)
            with self._lock:
                if self._stopped.is_set():
                    return
                for text, position in cursor.feed(chunk):
                    self._deliver(text, position)
            self._lost_track &= not cursor.saw_a_line
            self._idle_since = time.monotonic()
        cursor.end()
        if cursor.complaint:
            words = cursor.complaint.decode(errors="replace").strip()
            raise BusyError(words, status=500) if follow else ClusterError(words, status=404)

    def _deliver(self, text: bytes, position: Position) -> None:
        # A progress bar is one endless line with one stamp, so its later parts are timed by their arrival.
        now = time.monotonic()
        if position[:2] != self._position[:2]:
            self._line_began = now
        self._sink(text, position.stamp / NANO + (now - self._line_began), position)
        self._position, self.dry_since = position, None
