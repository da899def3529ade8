import random
import threading
from datetime import UTC, datetime

import pytest

from kubectl_zentune.kube import logs
from kubectl_zentune.kube.log_cursor import NANO, LogCursor, Position
from tests.support.api_server import drop, hang, status, stream
from tests.support.cluster import wait_until

SOURCE = logs.LogSource("team", "pod", "pytorch")
EPOCH = 1_800_000_000 * NANO


def made_up_log(rng, count=60):
    """(stamp, line) pairs with equal lines, equal stamps, stamps that step back, and no last newline."""
    texts = [
        b"same\n",
        b"\n",
        "損失 1.5\n".encode(),
        b"1%\r2%\r3%\n",
        b"2027-01-15T08:00:00Z a stamp of its own\n",
    ]
    stamp, lines = EPOCH, []
    for number in range(count):
        stamp += rng.choice([0, 0, 1000, -7, NANO // 3, 2 * NANO])
        lines.append((stamp, rng.choice([*texts, b"step %d\n" % number])))
    return [*lines, (stamp + 1, b"loss: 0.25")]


def served(lines, since=None):
    """What the kubelet sends for `timestamps=true`."""
    first = datetime.fromisoformat(since).timestamp() * NANO if since else 0
    return b"".join(
        f"{datetime.fromtimestamp(stamp // NANO, UTC):%Y-%m-%dT%H:%M:%S}.{stamp % NANO:09}Z ".encode() + text
        for stamp, text in lines
        if stamp >= first
    )


def text_of(lines):
    return b"".join(text for _, text in lines)


def kubelet(lines, share=1.0, then=None):
    def answer(call):
        data = served(lines, call.query.get("sinceTime"))
        stream(data[: int(len(data) * share)], then=then)(call)

    return answer


class Following:
    def __init__(self, cluster, **options):
        self.text, self._changed = b"", threading.Event()
        self.follower = logs.LogFollower(cluster, SOURCE, self._save, self._changed.set, **options)
        self.follower.start()

    def _save(self, text, _at, _position):
        self.text += text

    def finish(self):
        while not self.follower.done:
            self.follower.finish()
            self._changed.wait(0.05)
        return self.text


@pytest.mark.parametrize("seed", range(30))
def test_a_stream_cut_at_any_byte_loses_and_doubles_nothing(seed):
    rng = random.Random(seed)
    lines, position, text = made_up_log(rng), Position(), b""
    for is_last in [False] * 25 + [True]:
        data, cursor = served(lines, position.since_time()), LogCursor(position)
        data = data if is_last else data[: rng.randrange(400)]
        while data:
            size = rng.choice([1, 7, 90])
            for piece, position in cursor.feed(data[:size]):  # noqa: B007
                text += piece
            data = data[size:]
    assert text == text_of(lines)


def test_a_quiet_trials_log_is_whole_after_drops_stalls_and_errors(server, cluster):
    """User report 5."""
    lines = made_up_log(random.Random(0))
    faulty = [kubelet(lines, 0.2, drop), status(503), kubelet(lines, 0.3, hang), drop, status(429)]
    server.on(
        "GET", SOURCE.path, *faulty, kubelet(lines, 0.5, drop), kubelet(lines, then=hang), kubelet(lines)
    )
    following = Following(cluster, silence=0.5)
    wait_until(lambda: following.text.endswith(b"loss: 0.25"))
    assert following.finish() == text_of(lines)
    assert (following.follower.error, following.follower.gap) == (None, "")


def test_what_is_printed_after_a_rotation_is_read_after_the_exit(server, cluster):
    old, new = [(EPOCH, b"first\n")], [(EPOCH + 5, b"last\n")]
    server.on("GET", SOURCE.path, kubelet(old, then=hang), kubelet(new))
    following = Following(cluster)
    wait_until(lambda: following.text)
    assert following.finish() == b"first\nlast\n"


@pytest.mark.parametrize(
    ("ending", "is_whole"), [(drop, False), (None, True)], ids=["dropped", "read through"]
)
def test_an_end_that_may_have_rotated_away_unread_is_a_gap(server, cluster, ending, is_whole):
    server.on("GET", SOURCE.path, kubelet([(EPOCH, b"loss: 9\n")], then=ending), kubelet([]))
    following = Following(cluster)
    wait_until(lambda: following.follower.dry_since)
    assert following.finish() == b"loss: 9\n"
    assert (following.follower.gap == "") is is_whole


def test_the_kubelets_own_error_is_not_taken_for_the_programs_output(server, cluster):
    lines = [(EPOCH, b"one\n"), (EPOCH + 5, b"two\n")]
    server.on(
        "GET", SOURCE.path, stream(served(lines[:1]), b"failed to create fsnotify watcher"), kubelet(lines)
    )
    following = Following(cluster)
    wait_until(lambda: b"two" in following.text)
    assert following.finish() == b"one\ntwo\n"


def test_a_log_whose_end_cannot_be_read_says_so(server, cluster):
    server.on("GET", SOURCE.path, kubelet([(EPOCH, b"one\n")], then=drop), status(404, "pod is gone"))
    following = Following(cluster)
    wait_until(lambda: following.text)
    assert (following.finish(), following.follower.gap) == (b"one\n", "pod is gone")


def test_a_restarted_containers_next_run_is_read_once_its_first_is_gone(server, cluster):
    gone = stream(b"unable to retrieve container logs for containerd://0a1b2c")

    def answer(call):
        (gone if call.query.get("previous") else kubelet([(EPOCH, b"again\n")]))(call)

    server.on("GET", SOURCE.path, answer)
    pieces = []
    follower = logs.LogFollower(cluster, SOURCE, lambda text, *_: pieces.append(text), lambda: None)
    follower.finish(previous=True)
    follower.start()
    wait_until(lambda: follower.done)
    assert pieces == [b"again\n"]
